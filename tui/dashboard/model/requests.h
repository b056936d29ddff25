/* requests.h - the requests that wait, in groups that share a run, a kind, a risk, and a folder,
 * host or program. The groups of one step lie together. Otherwise groups and their members keep the
 * order in which they came. */
#pragma once

#include "share/base/hash_table.h"
#include "tui/dashboard/model/known_runs.h"
#include "tui/dashboard/model/label.h"

/* A waiting request. Hubs choose the ids, and may repeat one after a link has dropped. Selections
 * hold serials instead, which the dashboard never reuses, so that an answer reaches only what the
 * user saw. */
struct queued_request {
    int64_t serial;
    int64_t id;
    struct request_group *group;
    struct queued_request *previous, *next;
    char *target;
    char *line; /* the event as text, which takes a tenth of the memory of parsed JSON */
    size_t line_size;
    int64_t count;
    bool has_preview;
    int64_t asked_ms;
    int64_t joined_ms; /* when it became a member of its group, on the steady clock */

    bool late; /* it came while the cursor was on its group, and is not yet a member */
    bool marked;
    bool answered; /* an answer has been sent, and the request has not gone yet */
    bool shown;    /* it passes the filter */
    int64_t selected_frame;
    int64_t in_step_frame; /* the last in which the cursor was on its step's row */
};

enum fold { FOLD_TO_FIT, FOLD_CLOSED, FOLD_OPEN };

struct request_group {
    int64_t serial;
    struct known_run *run;
    struct badge badge;
    char *title; /* the folder, host or program */
    char *key;
    int64_t step;     /* of all its members, or 0 */
    char *step_title; /* the agent's reason for it, or what it runs */
    bool sensitive;   /* it has one member, and gets no more */
    struct queued_request *first, *last;
    struct request_group *previous, *next;

    enum fold fold;
    size_t members; /* shown and not late, as of the last frame */
    size_t late;
    size_t marked;
};

/* Zeroed, it is empty. */
struct request_list {
    struct request_group *first, *last;
    size_t count;
    bool changed; /* since the rows were last built */
    int64_t last_serial;
    struct hash_table by_id;
    struct hash_table by_serial;
    struct hash_table groups;
};

/* Returns NULL if the request is known already, or its machine has too many. With by_age, a new
 * group is inserted in order of age instead of at the end. */
struct queued_request *requests_add(struct request_list *requests, struct known_run *run,
                                    const struct json_lines_line *line, bool by_age);

struct queued_request *requests_find(const struct request_list *requests,
                                     const struct known_run *run, int64_t id);
struct queued_request *requests_by_serial(const struct request_list *requests, int64_t serial);
void requests_remove(struct request_list *requests, struct queued_request *entry);

/* NULL stands for every run. */
void requests_remove_run(struct request_list *requests, const struct known_run *run);
void requests_release(struct request_list *requests);

/* The first entry after that one (NULL: the very first), in the order shown. */
struct queued_request *requests_next(const struct request_list *requests,
                                     const struct queued_request *entry);

/* Whether both groups are of one step. Either may be NULL. */
bool requests_share_step(const struct request_group *a, const struct request_group *b);

/* The request in full. The caller releases it. */
struct json_object *requests_parse(const struct queued_request *entry);

/* The target, without the prefix that its group's title shows. */
const char *requests_short_target(const struct queued_request *entry);

/* Some requests, by serial. Zeroed, it is empty. */
struct selection {
    int64_t *serials;
    size_t count;
};

void selection_add(struct selection *selection, int64_t serial);
void selection_copy(struct selection *to, const struct selection *from);
void selection_release(struct selection *selection);
