/* importer.h - what the readers of each format share. */
#pragma once

#include "policies/import/import.h"
#include "share/base/json.h"

struct importer {
    const struct import_source *source;
    struct string_list *lines;
    struct string_list *notes;
    struct error *error;
    int result; /* the first error; later ones are ignored */
};

/* Adds a line that stands for the text `from`, or a note if it is not valid. */
void importer_add(struct importer *importer, const char *from, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void importer_skip(struct importer *importer, const char *what, const char *why);

/* Each removes its key from the object, which may be NULL. A value of another type is an error.
 * The caller releases what importer_take returns. */
struct json_object *importer_take(struct importer *importer, struct json_object *object,
                                  const char *key, enum json_type type);
void importer_take_words(struct importer *importer, struct json_object *object, const char *key,
                         struct string_list *words);

/* Notes each key that nothing has taken. */
void importer_skip_rest(struct importer *importer, struct json_object *object, const char *prefix);

/* Adds "START PATH" for base followed by a path in which * is a wildcard. */
void importer_add_path(struct importer *importer, const char *from, const char *start,
                       const char *base, const char *path);

/* The same for a path that is absolute, starts with ~, or lies in base. */
void importer_add_plain_path(struct importer *importer, const char *start, const char *base,
                             const char *path);

/* Whether the path is ~ or starts with ~/. */
bool importer_is_in_home(const char *path);

/* Appends text as part of a word, with each * left a wildcard. */
void importer_quote_glob(struct buffer *out, const char *text);

void import_claude(struct importer *importer, struct json_object *settings);
void import_srt(struct importer *importer, struct json_object *settings, const char *base);
void import_devcontainer(struct importer *importer, struct json_object *settings);
