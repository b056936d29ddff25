/* importer.h - what the readers of each format share. */
#pragma once

#include "policies/import/import.h"
#include "share/base/hash_table.h"
#include "share/base/json.h"

struct importer {
    const struct import_source *source;
    struct lines lines;             /* each with the setting that it stands for as its origin */
    struct hash_table seen;         /* the text of each line and note */
    struct hash_table soft_asks;    /* the text of each `ask` that the source has exceptions to */
    struct hash_table withheld;     /* variables that the source keeps from commands */
    struct string_list model_hosts; /* as HOST:PORT */
    struct string_list *notes;
    struct error *error;
    int result; /* the first error; later ones are ignored */
};

/* Reading JSON: import.c. */

/* Each removes its key from the object, which may be NULL. A value of another type is an error.
 * The caller releases what importer_take returns. */
struct json_object *importer_take(struct importer *importer, struct json_object *object,
                                  const char *key, enum json_type type);
void importer_take_words(struct importer *importer, struct json_object *object, const char *key,
                         struct string_list *words);

/* Notes each key that nothing has taken. why may be NULL. */
void importer_skip_rest(struct importer *importer, struct json_object *object, const char *prefix,
                        const char *why);

/* Writing lines and notes, each once: import_lines.c. */

void importer_note(struct importer *importer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void importer_skip(struct importer *importer, const char *what, const char *why);

/* Adds a line that stands for the setting `from`, or a note if it is not valid. */
void importer_add(struct importer *importer, const char *from, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds a rule for a path that is written as a word of a line. */
void importer_add_path(struct importer *importer, const char *from, enum verdict verdict,
                       enum kind kind, const char *word);

/* Adds a `deny` for such a word; or if the source allows something within it, an `ask`, since only
 * that can have exceptions. */
void importer_add_denial(struct importer *importer, const char *from, enum kind kind,
                         const char *word, bool has_exceptions);

/* Adds a rule for a host, in which * is a wildcard. A `deny` never blocks the model's host. */
void importer_add_host(struct importer *importer, const char *from, enum verdict verdict,
                       const char *host);

/* Adds the hosts of the `model` lines among these to model_hosts. */
void importer_find_models(struct importer *importer, const struct lines *lines);

/* The word for base followed by a pattern with gitignore's wildcards; the caller frees it. NULL,
 * with a note, if a rule with that verdict cannot express it. */
char *importer_pattern(struct importer *importer, const char *from, enum verdict verdict,
                       const char *base, const char *pattern);

/* The same for a pattern that is absolute, starts with ~, or lies in base. */
char *importer_plain_pattern(struct importer *importer, const char *from, enum verdict verdict,
                             const char *base, const char *pattern);

bool importer_is_variable(const char *name);

/* A set of paths that can be asked whether a folder holds any of them. They are given as words of
 * a line. Sort the set after the last addition. */
void path_set_add(struct string_list *set, const struct importer *importer, const char *word);
bool path_set_has_within(const struct string_list *set, const struct importer *importer,
                         const char *word);

/* Gives the lines, without each `allow` that would override an `ask`: import_review.c. */
int importer_review(struct importer *importer, struct string_list *lines);

void import_claude(struct importer *importer, struct json_object *settings);
void import_srt(struct importer *importer, struct json_object *settings);
void import_devcontainer(struct importer *importer, struct json_object *settings);

/* The keys that srt's settings share with the `sandbox` part of Claude Code's. Relative paths lie
 * in base. Without may_send_secrets, a masked variable gets a note and no `secret` line. */
void import_sandbox(struct importer *importer, struct json_object *settings, const char *base,
                    bool may_send_secrets);
