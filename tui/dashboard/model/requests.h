/* requests.h - the requests that wait, in groups that share a run, a kind, and a folder, host or
 * program. Groups and their members keep the order in which they came. */
#pragma once

#include "share/base/hash_table.h"
#include "tui/dashboard/model/label.h"
#include "tui/dashboard/model/runs.h"

/* Hubs choose ids, and may repeat one after a link has dropped. Whatever must reach only what the
 * person saw holds serials, which the dashboard never reuses. */
struct entry {
    int64_t serial;
    int64_t id;
    struct group *group;
    struct entry *previous, *next;
    char *target;
    char *line; /* the event as it came, which takes a tenth of the memory of its objects */
    size_t line_size;
    int64_t count;
    int64_t asked_ms;
    int64_t born_ms; /* steady: when it first could be seen as a member */

    bool late; /* it came while the cursor was on its group, and is not yet a member */
    bool marked;
    bool answered; /* and the answer is on its way */
    bool shown;    /* it passes the filter */
    int64_t chosen_frame;
};

enum fold { FOLD_TO_FIT, FOLD_SHUT, FOLD_OPEN };

struct group {
    int64_t serial;
    struct known_run *run;
    struct badge badge;
    char *title; /* the folder, host or program */
    char *key;
    bool sensitive; /* it has one member, and gets no more */
    struct entry *first, *last;
    struct group *previous, *next;

    enum fold fold;
    size_t members; /* shown and not late, as of the last frame */
    size_t late;
    size_t marked;
};

/* Zeroed, it is empty. */
struct inbox {
    struct group *first, *last;
    size_t count;
    bool changed; /* since the rows were last built */
    int64_t last_serial;
    struct hash_table by_id;
    struct hash_table by_serial;
    struct hash_table groups;
};

/* NULL if it is known already, or if its host has too many. With by_age, a new group goes among
 * the others by its age, and not to the end. */
struct entry *inbox_add(struct inbox *inbox, struct known_run *run,
                        const struct json_lines_line *line, bool by_age);

struct entry *inbox_find(const struct inbox *inbox, const struct known_run *run, int64_t id);
struct entry *inbox_by_serial(const struct inbox *inbox, int64_t serial);
void inbox_remove(struct inbox *inbox, struct entry *entry);

/* NULL stands for every run. */
void inbox_remove_run(struct inbox *inbox, const struct known_run *run);
void inbox_release(struct inbox *inbox);

/* The first entry after that one (NULL: the very first), in the order shown. */
struct entry *inbox_next(const struct inbox *inbox, const struct entry *entry);

/* The request in full. The caller releases it. */
struct json_object *entry_request(const struct entry *entry);

/* The target without what its group's title says. */
const char *entry_name(const struct entry *entry);

/* Some requests, by serial. Zeroed, it is empty. */
struct choice {
    int64_t *serials;
    size_t count;
};

void choice_add(struct choice *choice, int64_t serial);
void choice_copy(struct choice *to, const struct choice *from);
void choice_release(struct choice *choice);
