#include "policies/redact/placeholder.h"

#include "share/base/digest.h"
#include "share/base/text.h"

#include <string.h>

#define LONG_PREFIX "gatehouse-masked-"
#define SHORT_PREFIX "MASKED"
#define LONG_ALPHABET "0123456789abcdef"
#define SHORT_ALPHABET "abcdefghijklmnopqrstuvwxyz"

enum { MIN_SHORT_LENGTH = 8 };

void placeholder_add(struct buffer *text, const char *seed, size_t value_length)
{
    const struct hex_digest digest = sha256_hex(seed, strlen(seed));
    if (value_length < MIN_SHORT_LENGTH || value_length >= PLACEHOLDER_LONG_LENGTH) {
        buffer_add_text(text, LONG_PREFIX);
        buffer_add(text, digest.text, PLACEHOLDER_LONG_LENGTH - strlen(LONG_PREFIX));
        for (size_t i = PLACEHOLDER_LONG_LENGTH; i < value_length; i++)
            buffer_add_byte(text, '0');
        return;
    }
    buffer_add_text(text, SHORT_PREFIX);
    for (size_t i = 0; i < value_length - strlen(SHORT_PREFIX); i++) {
        const char pair[] = { digest.text[2 * i], digest.text[2 * i + 1], 0 };
        buffer_add_byte(text, SHORT_ALPHABET[strtoul(pair, NULL, 16) % strlen(SHORT_ALPHABET)]);
    }
}

size_t placeholder_length(const char *text)
{
    if (text_starts(text, LONG_PREFIX))
        return strlen(LONG_PREFIX) + strspn(text + strlen(LONG_PREFIX), LONG_ALPHABET);
    if (!text_starts(text, SHORT_PREFIX))
        return 0;
    size_t length = strlen(SHORT_PREFIX) + strspn(text + strlen(SHORT_PREFIX), SHORT_ALPHABET);
    return length >= MIN_SHORT_LENGTH ? length : 0;
}

bool placeholder_is_whole(const char *text)
{
    return placeholder_length(text) >=
           (text_starts(text, LONG_PREFIX) ? PLACEHOLDER_LONG_LENGTH : MIN_SHORT_LENGTH);
}

const char *placeholder_find(const struct buffer *text, const char *from)
{
    for (const char *end = buffer_text(text) + text->length; from < end; from++)
        if ((*from == *LONG_PREFIX || *from == *SHORT_PREFIX) && placeholder_length(from))
            return from;
    return NULL;
}

bool placeholder_occurs_in(const struct buffer *text)
{
    return placeholder_find(text, buffer_text(text));
}
