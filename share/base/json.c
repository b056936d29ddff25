#include "share/base/json.h"

#include "share/base/text.h"

#include <limits.h>

enum { MAX_DEPTH = 16 };

void json_release(struct json_object **object)
{
    json_object_put(*object);
    *object = NULL;
}

static struct json_object *from_bytes(const char *bytes, size_t size)
{
    AUTO_BUFFER struct buffer escaped = { 0 };
    text_add_escaped(&escaped, bytes, size);
    return json_object_new_string(buffer_text(&escaped));
}

struct json_object *json_from_text(const char *text)
{
    return text ? from_bytes(text, strlen(text)) : NULL;
}

void json_set_text(struct json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_from_text(text));
}

void json_set_bytes(struct json_object *object, const char *key, const char *bytes, size_t size)
{
    json_object_object_add(object, key, from_bytes(bytes, size));
}

void json_set_strings(struct json_object *object, const char *key, const struct string_list *words)
{
    struct json_object *array = json_object_new_array();
    for (size_t i = 0; i < words->count; i++)
        json_object_array_add(array, json_from_text(words->items[i]));
    json_object_object_add(object, key, array);
}

void json_set_int(struct json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, json_object_new_int64(value));
}

void json_set_bool(struct json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

struct json_object *json_get(struct json_object *object, const char *key, enum json_type type)
{
    struct json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return json_object_is_type(value, type) ? value : NULL;
}

const char *json_get_name(struct json_object *object, const char *key)
{
    return json_object_get_string(json_get(object, key, json_type_string));
}

char *json_to_text(struct json_object *string)
{
    if (!json_object_is_type(string, json_type_string))
        return NULL;
    struct buffer text = { 0 };
    text_add_unescaped(&text, json_object_get_string(string),
                       (size_t)json_object_get_string_len(string));
    return buffer_take(&text);
}

char *json_get_text(struct json_object *object, const char *key)
{
    return json_to_text(json_get(object, key, json_type_string));
}

void json_get_strings(struct json_object *object, const char *key, struct string_list *words)
{
    struct json_object *array = json_get(object, key, json_type_array);
    for (size_t i = 0; array && i < json_object_array_length(array); i++) {
        char *word = json_to_text(json_object_array_get_idx(array, i));
        if (word)
            string_list_give(words, word);
    }
}

int64_t json_get_int(struct json_object *object, const char *key)
{
    return json_object_get_int64(json_get(object, key, json_type_int));
}

bool json_get_bool(struct json_object *object, const char *key)
{
    return json_object_get_boolean(json_get(object, key, json_type_boolean));
}

void json_add_line(struct buffer *out, struct json_object *object)
{
    size_t size = 0;
    const char *text = json_object_to_json_string_length(
        object, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
    size_t plain = 0;
    for (size_t at = 0; at < size; at++) {
        uint32_t character;
        if ((unsigned char)text[at] < 0x7f)
            continue;
        size_t length = text_decode(text + at, size - at, &character);
        if (length && !text_is_unsafe(character)) {
            at += length - 1;
            continue;
        }
        /* A parsed object keeps whatever bytes its sender put in it. */
        if (!length) {
            character = 0xfffd;
            length = 1;
        }
        buffer_add(out, text + plain, at - plain);
        if (character > 0xffff) {
            buffer_add_format(out, "\\u%04x", 0xd7c0 + (character >> 10));
            character = 0xdc00 + (character & 0x3ff);
        }
        buffer_add_format(out, "\\u%04x", character);
        plain = at + length;
        at = plain - 1;
    }
    buffer_add(out, text + plain, size - plain);
    buffer_add_byte(out, '\n');
}

void json_print_line(struct json_object *object)
{
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, object);
    fwrite(line.data, 1, line.length, stdout);
}

struct json_object *json_parse_line(const char *line, size_t size)
{
    struct json_tokener *tokener = size < INT_MAX ? json_tokener_new_ex(MAX_DEPTH) : NULL;
    if (!tokener)
        return NULL;
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON struct json_object *object = json_tokener_parse_ex(tokener, line, (int)size);
    bool whole = json_tokener_get_parse_end(tokener) == size;
    json_tokener_free(tokener);
    return whole && json_object_is_type(object, json_type_object) ? TAKE(object) : NULL;
}
