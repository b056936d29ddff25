/* queue_cursor.h - the rows of the Queue view, its cursor and marks, and the selection: the
 * requests that an answer key applies to. It draws nothing, and takes its clock as an argument.
 *
 * A run decides when its requests come and go, so it could slip one under the cursor just as the
 * user presses `a`. Two things prevent that:
 *   Late     A request that arrives in the group under the cursor does not join it until the
 *            user asks for that, or moves away.
 *   Guarded  When the selection gains a request without the user's doing, the allow keys are
 *            disabled until neither the selection has grown nor a key been pressed for
 *            QUEUE_QUIET_MS. */
#pragma once

#include "tui/dashboard/model/requests.h"

enum { QUEUE_QUIET_MS = 500 };

enum queue_row_type {
    ROW_STEP,   /* heads the groups of a step that has several; `group` is the first */
    ROW_SINGLE, /* a group of one */
    ROW_GROUP,
    ROW_MEMBER,
    ROW_LATE, /* counts the group's late requests; the cursor skips it */
};

struct queue_row {
    enum queue_row_type type;
    struct request_group *group;
    struct queued_request *entry; /* the first member, for a group */
    bool open;
    size_t plain_groups; /* of a step: those that are not sensitive. The cursor stops only at two or
                            more */
};

/* Zeroed, it is empty. The rows point into the request list, so build again after it changes. */
struct queue_cursor {
    struct queue_row *rows;
    size_t count;
    size_t capacity;
    char *filter;

    size_t cursor;
    int64_t cursor_group; /* serials; the entry is 0 on a group's own row */
    int64_t cursor_entry;
    int64_t next_group;    /* where the cursor goes if its group does, or 0 */
    bool on_step;          /* it is on the row of the step that cursor_group is the first of */
    bool by_user;          /* the user has moved, folded or marked since the last build */
    int64_t auto_moved_ms; /* when the cursor came onto its group by itself, or 0 */

    int64_t frame;
    struct selection selection; /* the marks, else what the cursor's row stands for */
    size_t selection_groups;
    size_t marked;
    size_t shown;
    int64_t oldest_ms; /* when the oldest request was made */
    size_t room;

    /* Set while the selection holds a request that the user may not have seen. */
    bool guarded;
    int64_t guarded_ms;
};

/* room is how many rows fit on the screen. */
void queue_cursor_build(struct queue_cursor *queue, struct request_list *requests, size_t room,
                        int64_t now_ms);

/* Marks a new request as late if it arrives in the group under the cursor. */
void queue_cursor_arrive(struct queue_cursor *queue, struct queued_request *entry, int64_t now_ms);

/* When allow keys work again, given the time of the last key; 0 if they do now. */
int64_t queue_cursor_armed_ms(struct queue_cursor *queue, int64_t key_ms, int64_t now_ms);

/* NULL if there are no rows. */
const struct queue_row *queue_cursor_row(const struct queue_cursor *queue);

/* The requests that a row stands for, in order; NULL starts and ends them. A step's row stands for
 * none that is sensitive. */
struct queued_request *queue_row_next(const struct queue_row *row,
                                      const struct queued_request *after);

void queue_cursor_move(struct queue_cursor *queue, long rows);
void queue_cursor_fold(struct queue_cursor *queue, enum fold fold);

/* Lets the late requests of the group under the cursor join it. */
void queue_cursor_admit(struct queue_cursor *queue, int64_t now_ms);

/* Marks the row, or unmarks it. False for a sensitive one. */
bool queue_cursor_mark(struct queue_cursor *queue);

/* Marks all that is shown and not sensitive, or unmarks it all if it is marked already. Returns
 * how many sensitive ones it left out. */
size_t queue_cursor_mark_all(struct queue_cursor *queue, struct request_list *requests,
                             int64_t now_ms);
void queue_cursor_unmark(struct queue_cursor *queue, struct request_list *requests);

void queue_cursor_filter(struct queue_cursor *queue, struct request_list *requests,
                         const char *filter);
void queue_cursor_release(struct queue_cursor *queue);
