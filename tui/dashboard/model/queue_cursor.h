/* queue_cursor.h - the queue as the person sees it: rows, the cursor, the marks, and from those
 * what an answer key reaches. It draws nothing, and takes its clock as an argument. */
#pragma once

#include "tui/dashboard/model/requests.h"

enum { LINEUP_QUIET_MS = 500 };

enum row_type {
    ROW_SINGLE, /* a group of one */
    ROW_GROUP,
    ROW_MEMBER,
    ROW_LATE, /* counts what is not included; the cursor skips it */
};

struct row {
    enum row_type type;
    struct group *group;
    struct entry *entry; /* the first member, for a group */
    bool open;
};

/* Zeroed, it is empty. The rows point into the inbox, so build again after any change to that. */
struct lineup {
    struct row *rows;
    size_t count;
    size_t capacity;
    char *filter;

    size_t cursor;
    int64_t cursor_group; /* serials; the entry is 0 on a group's own row */
    int64_t cursor_entry;
    bool by_person;    /* the person has moved, folded or marked since the last build */
    int64_t landed_ms; /* when the cursor came onto its group by itself, or 0 */

    int64_t frame;
    struct choice choice; /* the marks, else the row or group under the cursor */
    size_t choice_groups;
    size_t marked;
    size_t shown;
    int64_t oldest_ms; /* when the oldest request was made */
    size_t room;

    /* While guarded, the choice holds something that the person did not go to. */
    bool guarded;
    int64_t guarded_ms;
};

/* room is how many rows fit on the screen. */
void lineup_build(struct lineup *lineup, struct inbox *inbox, size_t room, int64_t now_ms);

/* Keeps an entry that has just come out of the group under the cursor. */
void lineup_arrive(struct lineup *lineup, struct entry *entry, int64_t now_ms);

/* When allow keys work again, given the time of the last key; 0 if they do now. */
int64_t lineup_armed_ms(struct lineup *lineup, int64_t key_ms, int64_t now_ms);

/* NULL if there are no rows. */
const struct row *lineup_row(const struct lineup *lineup);

void lineup_move(struct lineup *lineup, long rows);
void lineup_fold(struct lineup *lineup, enum fold fold);

/* Lets the late ones of the group under the cursor in. */
void lineup_admit(struct lineup *lineup, int64_t now_ms);

/* Marks the row, or unmarks it. False for a sensitive one. */
bool lineup_mark(struct lineup *lineup);

/* Marks all that is shown and not sensitive, or unmarks it all if it is marked already. Returns
 * how many sensitive ones it left out. */
size_t lineup_mark_all(struct lineup *lineup, struct inbox *inbox, int64_t now_ms);
void lineup_unmark(struct lineup *lineup, struct inbox *inbox);

void lineup_filter(struct lineup *lineup, struct inbox *inbox, const char *filter);
void lineup_release(struct lineup *lineup);
