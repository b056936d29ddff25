/* Any bytes are safe to show, and come back unchanged from their escapes and from JSON. */
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <assert.h>

static void assert_safe(const char *text, size_t size, bool ascii)
{
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = text_decode(text + at, size - at, &character);
        assert(length > 0 && !text_is_unsafe(character) && (!ascii || character < 0x7f));
        at += length;
    }
}

static void check_safe(const char *bytes, size_t size, bool ascii)
{
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, bytes, size, ascii);
    assert_safe(safe.data, safe.length, ascii);
}

static void check_escapes(const char *bytes, size_t size)
{
    AUTO_BUFFER struct buffer escaped = { 0 };
    AUTO_BUFFER struct buffer back = { 0 };
    text_add_escaped(&escaped, bytes, size);
    assert(strlen(buffer_text(&escaped)) == escaped.length);
    text_add_unescaped(&back, buffer_text(&escaped), escaped.length);
    assert(back.length == size && memcmp(buffer_text(&back), bytes, size) == 0);
}

/* The caller releases what the line reads back as. */
static struct json_object *through_a_line(struct json_object *object)
{
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, object);
    assert(line.data[line.length - 1] == '\n');
    assert_safe(line.data, line.length - 1, false);
    return json_parse_line(line.data, line.length - 1);
}

static void check_json_text(const char *text)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "text", text);
    AUTO_JSON struct json_object *back = through_a_line(object);
    AUTO_FREE char *same = json_get_text(back, "text");
    assert(text_equal(same, text));
}

static void check_json_line(const char *bytes, size_t size)
{
    AUTO_JSON struct json_object *object = json_parse_line(bytes, size);
    if (!object)
        return;
    AUTO_STRINGS struct string_list words = { 0 };
    json_get_strings(object, "argv", &words);
    free(json_get_text(object, "text"));
    json_get_int(object, "id");
    json_object_put(through_a_line(object));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    AUTO_FREE char *text = memory_copy(bytes, size);
    check_safe(bytes, size, false);
    check_safe(bytes, size, true);
    check_escapes(bytes, size);
    check_json_text(text);
    check_json_line(bytes, size);
    return 0;
}
