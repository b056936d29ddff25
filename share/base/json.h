/* json.h - json-c objects whose strings are bytes, escaped as text_add_escaped does. Getters take
 * untrusted objects: a missing field or one of another type gives NULL, 0 or false. */
#pragma once

#include "share/base/string_list.h"

#include <json-c/json.h>
#include <stdint.h>

#define AUTO_JSON AUTO(json_release)

/* Visits the members of an object, which may be NULL. lh_entry_k and lh_entry_v give a member's
 * name and value. */
#define FOR_EACH_JSON_MEMBER(member, object)                                                       \
    for (struct lh_entry * (member) = (object) ? json_object_get_object(object)->head : NULL;      \
         (member); (member) = (member)->next)

void json_release(struct json_object **object);

/* NULL becomes null. */
struct json_object *json_from_text(const char *text);
void json_set_text(struct json_object *object, const char *key, const char *text);
void json_set_bytes(struct json_object *object, const char *key, const char *bytes, size_t size);
void json_set_strings(struct json_object *object, const char *key, const struct string_list *words);
void json_set_int(struct json_object *object, const char *key, int64_t value);
void json_set_bool(struct json_object *object, const char *key, bool value);

/* Borrowed from the object. json_get_name is for keywords, and undoes no escapes. */
struct json_object *json_get(struct json_object *object, const char *key, enum json_type type);
const char *json_get_name(struct json_object *object, const char *key);

/* The caller frees the text. */
char *json_to_text(struct json_object *string);
char *json_get_text(struct json_object *object, const char *key);
void json_get_strings(struct json_object *object, const char *key, struct string_list *words);
int64_t json_get_int(struct json_object *object, const char *key);
bool json_get_bool(struct json_object *object, const char *key);

/* One line with its newline, safe on a terminal: unsafe characters are written as \uNNNN. */
void json_add_line(struct buffer *out, struct json_object *object);
void json_print_line(struct json_object *object);

/* NULL unless the line is exactly one object, nested at most 16 deep. */
struct json_object *json_parse_line(const char *line, size_t size);
