#include "share/base/text.h"

#include "share/base/memory.h"

#include <ctype.h>

size_t text_decode(const char *bytes, size_t size, uint32_t *character)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (!size)
        return 0;
    uint32_t value = (unsigned char)bytes[0];
    if (value < 0x80) {
        *character = value;
        return 1;
    }
    size_t length = value >= 0xf0 ? 4 : value >= 0xe0 ? 3 : 2;
    if (value < 0xc0 || value > 0xf4 || length > size)
        return 0;
    value &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

bool text_is_unsafe(uint32_t character)
{
    static const uint32_t ranges[][2] = {
        { 0x00, 0x1f },     { 0x7f, 0x9f },     { 0xad, 0xad },       { 0x34f, 0x34f },
        { 0x61c, 0x61c },   { 0x115f, 0x1160 }, { 0x180e, 0x180e },   { 0x200b, 0x200f },
        { 0x2028, 0x202e }, { 0x2060, 0x206f }, { 0x3164, 0x3164 },   { 0xfeff, 0xfeff },
        { 0xffa0, 0xffa0 }, { 0xfff9, 0xfffb }, { 0xe0000, 0xe0fff },
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1])
            return true;
    return false;
}

void text_add_safe(struct buffer *out, const char *bytes, size_t size, bool ascii)
{
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = text_decode(bytes + at, size - at, &character);
        if (length && !text_is_unsafe(character) && (length == 1 || !ascii))
            buffer_add(out, bytes + at, length);
        else if (length > 1)
            buffer_add_format(out, "\\u{%x}", character);
        else if (character == '\n' || character == '\t' || character == '\r')
            buffer_add_text(out, character == '\n' ? "\\n" : character == '\t' ? "\\t" : "\\r");
        else
            buffer_add_format(out, "\\x%02x", (unsigned char)bytes[at]);
        at += length ? length : 1;
    }
}

char *text_safe(const char *text)
{
    struct buffer out = { 0 };
    text_add_safe(&out, text, strlen(text), false);
    return buffer_take(&out);
}

static bool is_escape(const char *text, size_t size)
{
    return size >= 4 && text[0] == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
           isxdigit((unsigned char)text[3]);
}

void text_add_escaped(struct buffer *out, const char *bytes, size_t size)
{
    size_t plain = 0;
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = text_decode(bytes + at, size - at, &character);
        if (character && !is_escape(bytes + at, size - at)) {
            at += length;
            continue;
        }
        buffer_add(out, bytes + plain, at - plain);
        buffer_add_format(out, "\\x%02x", (unsigned char)bytes[at]);
        plain = ++at;
    }
    buffer_add(out, bytes + plain, size - plain);
}

void text_add_unescaped(struct buffer *out, const char *text, size_t size)
{
    size_t plain = 0;
    for (size_t at = 0; at < size; at++) {
        if (!is_escape(text + at, size - at))
            continue;
        char digits[] = { text[at + 2], text[at + 3], '\0' };
        buffer_add(out, text + plain, at - plain);
        buffer_add_byte(out, (char)strtol(digits, NULL, 16));
        at += 3;
        plain = at + 1;
    }
    buffer_add(out, text + plain, size - plain);
}
