#include "supervisor/helpers/http/mask.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

static bool is_token_byte(unsigned char byte)
{
    return byte && byte < 0x80 && (isalnum(byte) || strchr("-_.~+/=%\\", byte));
}

void base64_add(struct buffer *out, const char *bytes, size_t size)
{
    unsigned char *room = (unsigned char *)buffer_room(out, size / 3 * 4 + 5);
    int added = EVP_EncodeBlock(room, (const unsigned char *)bytes, (int)size);
    buffer_resize(out, out->length + added);
}

void mask_add(struct mask *mask, const char *hidden, const char *shown)
{
    size_t size = strlen(hidden);
    if (size == 0 || string_list_contains(&mask->hidden, hidden))
        return;
    AUTO_BUFFER struct buffer padded = { 0 };
    buffer_add_text(&padded, shown);
    while (padded.length < size)
        buffer_add_byte(&padded, 'x');
    string_list_add(&mask->hidden, hidden);
    string_list_add(&mask->shown, padded.data);
    if (size > mask->longest)
        mask->longest = size;
    for (size_t i = 0; i < size; i++)
        mask->unusual |= !is_token_byte(hidden[i]);
}

/* The base64 digits that depend on the text alone, when offset bytes of a group come before it. */
static char *base64_within(const char *text, size_t offset)
{
    AUTO_BUFFER struct buffer shifted = { 0 };
    AUTO_BUFFER struct buffer digits = { 0 };
    buffer_add(&shifted, "xx", offset);
    buffer_add_text(&shifted, text);
    base64_add(&digits, shifted.data, shifted.length);
    buffer_resize(&digits, shifted.length * 8 / 6);
    buffer_drop(&digits, (offset * 8 + 5) / 6);
    return buffer_take(&digits);
}

static void add_escaped_forms(struct mask *mask, const char *value, const char *placeholder)
{
    AUTO_BUFFER struct buffer url = { 0 };
    AUTO_BUFFER struct buffer json = { 0 };
    AUTO_BUFFER struct buffer json_slashes = { 0 };
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        bool plain = *at < 0x80 && (isalnum(*at) || strchr("-._~", *at));
        buffer_add_format(&url, plain ? "%c" : "%%%02X", *at);
        buffer_add_format(&json, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
        buffer_add_format(&json_slashes, strchr("\"\\/", *at) ? "\\%c" : "%c", *at);
    }
    mask_add(mask, buffer_text(&url), placeholder);
    mask_add(mask, buffer_text(&json), placeholder);
    mask_add(mask, buffer_text(&json_slashes), placeholder);
}

void mask_add_secret(struct mask *mask, const char *value, const char *placeholder)
{
    mask_add(mask, value, placeholder);
    add_escaped_forms(mask, value, placeholder);
    for (size_t offset = 0; offset < 3; offset++) {
        AUTO_FREE char *hidden = base64_within(value, offset);
        AUTO_FREE char *shown = base64_within(placeholder, offset);
        mask_add(mask, hidden, shown);
    }
}

/* Searching what arrived, not what is already masked, finds values that overlap as well. */
static void replace_all(struct mask *mask, const char *hidden, const char *shown)
{
    size_t size = strlen(hidden);
    const char *start = mask->arrived.data;
    const char *end = start + mask->arrived.length;
    for (const char *at = start; (at = memmem(at, end - at, hidden, size)); at++)
        memcpy(mask->leaving.data + (at - start), shown, size);
}

/* This must not depend on whether the bytes match a value's start. Were only those held back, a run
 * could have a server echo guesses and learn the value a byte at a time from the delays. */
static size_t unfinished_size(const struct mask *mask)
{
    size_t size = 0;
    for (; size + 1 < mask->longest && size < mask->arrived.length; size++) {
        unsigned char byte = mask->arrived.data[mask->arrived.length - 1 - size];
        if (mask->unusual ? byte < ' ' : !is_token_byte(byte))
            break;
    }
    return size;
}

static void emit(struct mask *mask, size_t size, struct buffer *out)
{
    if (size == 0)
        return;
    buffer_add(out, mask->leaving.data, size);
    buffer_drop(&mask->leaving, size);
    buffer_drop(&mask->arrived, size);
}

void mask_feed(struct mask *mask, const char *bytes, size_t size, struct buffer *out)
{
    if (size == 0)
        return;
    if (mask->hidden.count == 0) {
        buffer_add(out, bytes, size);
        return;
    }
    buffer_add(&mask->arrived, bytes, size);
    buffer_add(&mask->leaving, bytes, size);
    for (size_t i = 0; i < mask->hidden.count; i++)
        replace_all(mask, mask->hidden.items[i], mask->shown.items[i]);
    emit(mask, mask->arrived.length - unfinished_size(mask), out);
}

void mask_flush(struct mask *mask, struct buffer *out)
{
    emit(mask, mask->arrived.length, out);
}

void mask_release(struct mask *mask)
{
    string_list_release(&mask->hidden);
    string_list_release(&mask->shown);
    buffer_release(&mask->arrived);
    buffer_release(&mask->leaving);
    *mask = (struct mask){ 0 };
}
