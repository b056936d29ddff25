#include "supervisor/core/url_normalise.h"

#include "share/base/host_name.h"
#include "share/base/text.h"

#include <openssl/crypto.h>

static bool is_unreserved(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte && strchr("-._~", byte));
}

/* The byte that %XX stands for, or -1. */
static int escape_value(const char *text, size_t size)
{
    int high = size >= 3 ? OPENSSL_hexchar2int(text[1]) : -1;
    int low = size >= 3 ? OPENSSL_hexchar2int(text[2]) : -1;
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static const char *normalise_escapes(const char *path, size_t size, struct buffer *out)
{
    for (size_t i = 0; i < size; i++) {
        bool escaped = path[i] == '%';
        int byte = escaped ? escape_value(path + i, size - i) : (unsigned char)path[i];
        if (byte < 0)
            return "the path has a % that starts no escape";
        if (byte < ' ' || byte == 0x7f || byte == '\\')
            return "the path has a control character or a backslash";
        if (!escaped && strchr(" #?", byte))
            return "the path has a space or a fragment";
        if (is_unreserved(byte) || (!escaped && byte < 0x80))
            buffer_add_byte(out, (char)byte);
        else
            buffer_add_format(out, "%%%02X", byte);
        i += escaped ? 2 : 0;
    }
    return NULL;
}

static void remove_dot_segments(const char *path, struct buffer *out)
{
    while (*path) {
        const char *segment = path + 1;
        path = strchrnul(segment, '/');
        size_t size = path - segment;
        bool is_dots_or_empty = size <= 2 && strncmp(segment, "..", size) == 0;
        if (!is_dots_or_empty)
            buffer_add(out, segment - 1, size + 1);
        if (is_dots_or_empty && size == 2 && out->length)
            buffer_resize(out, strrchr(out->data, '/') - out->data);
        if (is_dots_or_empty && !*path)
            buffer_add_byte(out, '/');
    }
}

void url_add_lax(struct buffer *out, const char *path)
{
    bool in_parameters = false;
    int last = 0;
    for (size_t i = 0, size = strlen(path); i < size; i++) {
        int decoded = path[i] == '%' ? escape_value(path + i, size - i) : -1;
        int byte = decoded < 0 ? path[i] : decoded;
        i += decoded < 0 ? 0 : 2;
        in_parameters = byte == ';' || (in_parameters && byte != '/');
        if (in_parameters || (byte == '/' && last == '/'))
            continue;
        buffer_add_byte(out, (char)byte);
        last = byte;
    }
}

static bool hides_dot_segment(const char *path)
{
    AUTO_BUFFER struct buffer lax = { 0 };
    url_add_lax(&lax, path);
    buffer_add_byte(&lax, '/');
    return strstr(lax.data, "/../") || strstr(lax.data, "/./");
}

const char *url_normalise(const char *path, size_t size, struct buffer *out)
{
    if (size == 0 || path[0] != '/')
        return "the request's target is not a path";
    AUTO_BUFFER struct buffer escaped = { 0 };
    const char *fault = normalise_escapes(path, size, &escaped);
    if (fault)
        return fault;
    if (escaped.length > MAX_PATH)
        return "the path is longer than 8192 bytes";
    AUTO_BUFFER struct buffer normal = { 0 };
    remove_dot_segments(buffer_text(&escaped), &normal);
    if (hides_dot_segment(buffer_text(&normal)))
        return "the path hides a dot segment behind %2F or a semicolon";
    buffer_add(out, normal.data, normal.length);
    return NULL;
}

static bool names_exactly(const char *authority, size_t size, const char *host)
{
    size_t digits = size;
    while (digits > 0 && authority[digits - 1] >= '0' && authority[digits - 1] <= '9')
        digits--;
    if (digits > 0 && authority[digits - 1] == ':')
        size = digits - 1;
    if (strchr(host, ':')) {
        if (size < 2 || authority[0] != '[' || authority[size - 1] != ']')
            return false;
        authority++;
        size -= 2;
    } else if (size > 0 && authority[size - 1] == '.') {
        size--;
    }
    return size == strlen(host) && strncasecmp(authority, host, size) == 0;
}

bool url_names_host(const char *authority, size_t size, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_spellings(host, &spellings);
    for (size_t i = 0; i < spellings.count; i++)
        if (names_exactly(authority, size, spellings.items[i]))
            return true;
    return false;
}

bool url_is_method(const char *method)
{
    size_t size = strlen(method);
    return size > 0 && size <= 20 && strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == size;
}
