#include "supervisor/helpers/http/host_credentials.h"

#include "policies/content/masked.h"
#include "policies/redact/placeholder.h"
#include "share/base/host_name.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>
#include <netinet/in.h>
#include <openssl/evp.h>

/* A shorter value would turn up by chance in responses, so it is not looked for there. */
enum { MIN_HIDDEN = 8, MAX_VALUE = 16 * 1024, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* As lenient as Node is: either alphabet, and padding is optional. NULL if it is no base64. */
static char *base64_decode(const char *text)
{
    AUTO_BUFFER struct buffer digits = { 0 };
    for (; *text && *text != '='; text++)
        buffer_add_byte(&digits, *text == '-' ? '+' : *text == '_' ? '/' : *text);
    size_t size = digits.length * 6 / 8;
    while (digits.length % 4)
        buffer_add_byte(&digits, 'A');
    AUTO_FREE unsigned char *bytes = memory_new(digits.length + 1);
    if (EVP_DecodeBlock(bytes, (const unsigned char *)buffer_text(&digits), (int)digits.length) < 0)
        return NULL;
    return memory_copy(bytes, size);
}

static char *percent_decode(const char *text)
{
    struct buffer bytes = { 0 };
    for (; *text; text++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        buffer_add_byte(&bytes, is_escape ? (char)strtol((char[]){ text[1], text[2], 0 }, NULL, 16)
                                          : *text);
        text += is_escape ? 2 : 0;
    }
    return buffer_take(&bytes);
}

static char *remove_backslashes(const char *text)
{
    struct buffer bytes = { 0 };
    for (; *text; text++)
        buffer_add_byte(&bytes, *(text += *text == '\\' && text[1]));
    return buffer_take(&bytes);
}

/* NULL if no header could carry it. */
static char *decode_value(const struct buffer *content, const struct masked_credential *found)
{
    AUTO_FREE char *written = memory_copy(content->data + found->value.start, found->value.length);
    enum credential_form form = found->host.form;
    bool in_url = form == CREDENTIAL_URL_USER || form == CREDENTIAL_URL_PASSWORD;
    bool quoted = found->value.start && content->data[found->value.start - 1] == '"';
    AUTO_FREE char *value = form == CREDENTIAL_NPM_PASSWORD ? base64_decode(written)
                            : in_url                        ? percent_decode(written)
                            : quoted                        ? remove_backslashes(written)
                                                            : string_copy(written);
    for (const char *at = value; at && *at; at++)
        if (iscntrl((unsigned char)*at))
            return NULL;
    return value && *value && strlen(value) <= MAX_VALUE ? TAKE(value) : NULL;
}

void host_credentials_add(struct host_credentials *credentials, size_t file, const char *path,
                          const struct buffer *content)
{
    struct masked_credential *found;
    size_t count = masked_list(path, content, &found);
    for (size_t i = 0; i < count && credentials->count < MAX_HOST_CREDENTIALS; i++) {
        char *value = found[i].host.name ? decode_value(content, &found[i]) : NULL;
        if (!value)
            continue;
        credentials->items =
            memory_resize(credentials->items, credentials->count + 1, sizeof *credentials->items);
        credentials->items[credentials->count++] =
            (struct host_credential){ found[i].host, file,
                                      .placeholder = string_copy(found[i].placeholder), value };
        found[i].host.name = NULL;
    }
    masked_list_free(found, count);
}

void host_credentials_describe(const struct host_credentials *credentials,
                               struct json_object *report)
{
    struct json_object *list = json_object_new_array();
    for (size_t i = 0; i < credentials->count; i++) {
        const struct host_credential *credential = &credentials->items[i];
        struct json_object *item = json_object_new_object();
        json_set_int(item, "file", (int64_t)credential->file);
        json_set_text(item, "host", credential->host.name);
        json_set_int(item, "port", credential->host.port);
        json_set_int(item, "form", credential->host.form);
        json_object_array_add(list, item);
    }
    json_object_object_add(report, "credentials", list);
}

void host_credentials_release(struct host_credentials *credentials)
{
    for (size_t i = 0; i < credentials->count; i++) {
        free(credentials->items[i].host.name);
        free(credentials->items[i].placeholder);
        free(credentials->items[i].value);
    }
    free(credentials->items);
    *credentials = (struct host_credentials){ 0 };
}

bool credential_host_covers(const struct credential_host *owner, const char *host, uint16_t port)
{
    /* The other reserved ports are those of mail, ssh and the like. */
    bool may_be_web = port == HTTP_PORT || port == HTTPS_PORT || port >= IPPORT_RESERVED;
    if (owner->port ? owner->port != port : !may_be_web)
        return false;
    if (owner->form == CREDENTIAL_GH_TOKEN &&
        (text_starts(host, "api.") || text_starts(host, "uploads.")) &&
        text_equal(strchr(host, '.') + 1, owner->name))
        return true;
    if (!host_name_is_loopback(host))
        return text_equal(host, owner->name);
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_spellings(host, &spellings);
    return string_list_contains(&spellings, owner->name);
}

static bool is_user_name(const struct host_credential *credential)
{
    return credential->host.form == CREDENTIAL_URL_USER ||
           credential->host.form == CREDENTIAL_NETRC_LOGIN;
}

/* npm decodes the placeholder as base64 and then as UTF-8, which keeps only the ASCII bytes. */
static bool is_decoded_placeholder(const char *text, const char *placeholder)
{
    AUTO_FREE char *decoded = base64_decode(placeholder);
    for (const char *at = decoded;; at++, text++) {
        while (!isascii(*at))
            at++;
        while (!isascii(*text))
            text++;
        if (*at != *text || !*at)
            return *at == *text;
    }
}

/* x-oauth-basic is the password that goes with a token as the user name. */
static void hide(struct mask *mask, const char *value, const char *placeholder)
{
    if (strlen(value) >= MIN_HIDDEN && !text_equal(value, "x-oauth-basic"))
        mask_add_secret(mask, value, placeholder);
}

struct substitution {
    const struct host_credentials *credentials;
    const char *host;
    uint16_t port;
    struct mask *mask;
    bool has_secrets;
    const struct host_credential *used;
};

static bool may_use(const struct substitution *request, const struct host_credential *credential)
{
    const struct host_credential *used = request->used;
    return credential_host_covers(&credential->host, request->host, request->port) &&
           !(credential->in_workspace && request->has_secrets) &&
           (!used ||
            (used->file == credential->file && used->host.entry == credential->host.entry));
}

/* Servers log and show user names, so a password is never put in the place of one. */
static void add_part(struct substitution *request, const char *text, bool as_user_name,
                     struct buffer *real)
{
    for (size_t i = 0; i < request->credentials->count; i++) {
        const struct host_credential *credential = &request->credentials->items[i];
        if (is_user_name(credential) != as_user_name || !may_use(request, credential))
            continue;
        const char *at = strstr(text, credential->placeholder);
        if (at)
            buffer_add_format(real, "%.*s%s%s", (int)(at - text), text, credential->value,
                              at + strlen(credential->placeholder));
        else if (credential->host.form == CREDENTIAL_NPM_PASSWORD &&
                 is_decoded_placeholder(text, credential->placeholder))
            buffer_add_text(real, credential->value);
        else
            continue;
        request->used = credential;
        /* Responses have good reason to hold a person's mail address. */
        if (!as_user_name || !strchr(credential->value, '@'))
            hide(request->mask, credential->value, credential->placeholder);
        return;
    }
    buffer_add_text(real, text);
}

/* The decoded USER:PASSWORD of a header's value, or NULL. */
static char *decode_basic(const char *header)
{
    if (strncasecmp(header, "Basic ", strlen("Basic ")) != 0)
        return NULL;
    header += strlen("Basic");
    AUTO_FREE char *pair = base64_decode(header + strspn(header, " "));
    return pair && strchr(pair, ':') ? TAKE(pair) : NULL;
}

/* A value such as npm's _auth is Basic credentials already, so the header is decoded again. */
static void hide_header(struct mask *mask, const char *real, const char *placeholder)
{
    AUTO_FREE char *pair = decode_basic(real);
    if (!pair)
        return;
    hide(mask, strrchr(real, ' ') + 1, placeholder);
    hide(mask, strchr(pair, ':') + 1, placeholder);
}

const struct host_credential *
host_credentials_substitute(const struct host_credentials *credentials, const char *host,
                            uint16_t port, const char *header, struct buffer *real,
                            struct mask *mask)
{
    struct substitution request = { credentials, host, port, mask,
                                    .has_secrets = mask->hidden.count };
    AUTO_BUFFER struct buffer text = { 0 };
    const struct buffer given = { .data = (char *)header, .length = strlen(header) };
    AUTO_FREE char *user = placeholder_occurs_in(&given) ? NULL : decode_basic(header);
    if (user) {
        char *password = strchr(user, ':');
        *password++ = 0;
        AUTO_BUFFER struct buffer pair = { 0 };
        add_part(&request, user, true, &pair);
        buffer_add_byte(&pair, ':');
        add_part(&request, password, false, &pair);
        buffer_add_text(&text, "Basic ");
        base64_add(&text, pair.data, pair.length);
    } else {
        add_part(&request, header, false, &text);
    }
    if (!request.used)
        return NULL;
    hide_header(mask, text.data, request.used->placeholder);
    buffer_add_text(real, text.data);
    return request.used;
}
