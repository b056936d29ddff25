#include "supervisor/helpers/relay/tls_sni.h"

#include "share/base/buffer.h"

#include <string.h>

enum {
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_HEADER = 5,
    MAJOR_VERSION = 3,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 2 + 32,
    SERVER_NAME = 0,
    HOST_NAME = 0,
};

/* Reading past the end gives zeros and sets failed. */
struct tls_reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static struct tls_reader take(struct tls_reader *reader, size_t size)
{
    if (reader->failed || size > reader->left) {
        *reader = (struct tls_reader){ .failed = true };
        return *reader;
    }
    struct tls_reader part = { reader->at, size, false };
    reader->at += size;
    reader->left -= size;
    return part;
}

static size_t take_number(struct tls_reader *reader, size_t width)
{
    struct tls_reader digits = take(reader, width);
    size_t number = 0;
    for (size_t i = 0; i < digits.left; i++)
        number = number << 8 | digits.at[i];
    return number;
}

static struct tls_reader take_vector(struct tls_reader *reader, size_t width)
{
    return take(reader, take_number(reader, width));
}

static bool read_server_name(struct tls_reader extension, struct host_name *name)
{
    struct tls_reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct tls_reader text = take_vector(&list, 2);
    bool only_one = list.left == 0 && extension.left == 0 && name->text[0] == '\0';
    if (!only_one || type != HOST_NAME || text.left == 0 || text.left > MAX_HOST_NAME ||
        memchr(text.at, '\0', text.left))
        return false;
    memcpy(name->text, text.at, text.left);
    name->text[text.left] = '\0';
    return true;
}

static bool read_body(struct tls_reader body, struct host_name *name)
{
    take(&body, VERSION_AND_RANDOM);
    take_vector(&body, 1); /* session */
    take_vector(&body, 2); /* ciphers */
    take_vector(&body, 1); /* compression */
    if (body.left == 0)
        return !body.failed;
    struct tls_reader extensions = take_vector(&body, 2);
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct tls_reader extension = take_vector(&extensions, 2);
        if (type == SERVER_NAME && !read_server_name(extension, name))
            return false;
    }
    return !extensions.failed && body.left == 0;
}

static bool could_be_record(const uint8_t *bytes, size_t size)
{
    return (size < 1 || bytes[0] == RECORD_HANDSHAKE || bytes[0] == RECORD_ALERT) &&
           (size < 2 || bytes[1] == MAJOR_VERSION);
}

/* Servers pass over empty records and warnings before a hello, so this does too. Anything else
 * there is another protocol that happens to begin alike, as one that starts with a length can. */
enum tls_sni_result tls_sni_read(const uint8_t *bytes, size_t size, struct host_name *name)
{
    AUTO_BUFFER struct buffer handshake = { 0 };
    struct tls_reader input = { bytes, size, false };
    name->text[0] = '\0';
    for (;;) {
        if (!could_be_record(input.at, input.left))
            return handshake.length > 0 ? HELLO_MALFORMED : HELLO_NOT_TLS;
        if (input.left <= RECORD_HEADER)
            return HELLO_INCOMPLETE;
        bool alert = take_number(&input, 1) == RECORD_ALERT;
        take(&input, 2);
        size_t length = take_number(&input, 2);
        if (handshake.length == 0 && (alert ? length > 2 : length > 0 && *input.at != CLIENT_HELLO))
            return HELLO_NOT_TLS;
        struct tls_reader record = take(&input, length);
        if (record.failed)
            return HELLO_INCOMPLETE;
        if (alert || length == 0)
            continue;

        buffer_add(&handshake, record.at, record.left);
        struct tls_reader message = { (const uint8_t *)handshake.data, handshake.length, false };
        take(&message, 1);
        struct tls_reader body = take_vector(&message, 3);
        if (!body.failed)
            return read_body(body, name) ? HELLO_FOUND : HELLO_MALFORMED;
    }
}
