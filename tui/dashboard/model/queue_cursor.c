#include "tui/dashboard/model/queue_cursor.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

static bool passes_filter(const struct queued_request *entry, const struct string_list *terms)
{
    const struct request_group *group = entry->group;
    for (size_t i = 0; i < terms->count; i++) {
        const char *term = terms->items[i];
        if (!strcasestr(entry->target, term) && !strcasestr(group->run->label, term) &&
            strcasecmp(group->badge.word, term) != 0)
            return false;
    }
    return true;
}

static bool is_member(const struct queued_request *entry)
{
    return entry->shown && !entry->late;
}

static void admit(struct request_group *group, int64_t now_ms)
{
    for (struct queued_request *entry = group->first; entry; entry = entry->next) {
        if (entry->late)
            entry->joined_ms = now_ms;
        entry->late = false;
    }
    group->members += group->late;
    group->late = 0;
}

/* Applies the filter and recounts each group. Late requests join a group that the cursor has left,
 * or that has no other members. Returns how many rows there would be if every group were open,
 * except those that the user has folded. */
static size_t count_members(struct queue_cursor *queue, struct request_list *requests,
                            int64_t now_ms)
{
    AUTO_STRINGS struct string_list terms = { 0 };
    AUTO_FREE char *filter = string_copy(queue->filter ?: "");
    for (char *rest = filter, *term; (term = strsep(&rest, " "));)
        if (*term)
            string_list_add(&terms, term);
    size_t rows = queue->shown = queue->marked = 0;
    for (struct request_group *group = requests->first; group; group = group->next) {
        group->members = group->late = group->marked = 0;
        bool has_late = false;
        for (struct queued_request *entry = group->first; entry; entry = entry->next) {
            entry->shown = passes_filter(entry, &terms);
            entry->marked &= !entry->answered;
            group->members += is_member(entry);
            group->late += entry->shown && entry->late;
            group->marked += entry->marked;
            has_late |= entry->late;
        }
        if (has_late && (group->serial != queue->cursor_group || !group->members))
            admit(group, now_ms);
        queue->shown += group->members + group->late;
        queue->marked += group->marked;
        rows += group->members > 1 && group->fold != FOLD_CLOSED ? group->members + 1
                                                                 : group->members > 0;
        rows += group->members && requests_share_step(group, group->next) &&
                !requests_share_step(group->previous, group);
    }
    return rows;
}

static void add_row(struct queue_cursor *queue, struct queue_row row)
{
    if (queue->count == queue->capacity) {
        queue->capacity = MAX(queue->capacity * 2, 64);
        queue->rows = memory_resize(queue->rows, queue->capacity, sizeof row);
    }
    queue->rows[queue->count++] = row;
}

static void add_step(struct queue_cursor *queue, struct request_group *group,
                     struct queued_request *first)
{
    if (queue->count && requests_share_step(queue->rows[queue->count - 1].group, group))
        return;
    size_t groups = 0, plain = 0;
    for (const struct request_group *at = group; requests_share_step(at, group); at = at->next) {
        groups += at->members > 0;
        plain += at->members && !at->sensitive;
    }
    if (groups > 1)
        add_row(queue, (struct queue_row){ ROW_STEP, group, first, .plain_groups = plain });
}

static void add_group(struct queue_cursor *queue, struct request_group *group, bool all_fit)
{
    struct queued_request *first = group->first;
    while (!is_member(first))
        first = first->next;
    add_step(queue, group, first);
    bool holds_cursor = group->serial == queue->cursor_group && queue->cursor_entry;
    bool open = group->members > 1 && (holds_cursor || group->fold == FOLD_OPEN ||
                                       (group->fold == FOLD_TO_FIT && all_fit));
    add_row(queue, (struct queue_row){ group->members > 1 ? ROW_GROUP : ROW_SINGLE, group, first,
                                       .open = open });
    for (struct queued_request *entry = first; open && entry; entry = entry->next)
        if (is_member(entry))
            add_row(queue, (struct queue_row){ ROW_MEMBER, group, .entry = entry });
    if (group->late)
        add_row(queue, (struct queue_row){ ROW_LATE, group, .entry = first });
}

struct queued_request *queue_row_next(const struct queue_row *row,
                                      const struct queued_request *after)
{
    if (row->type == ROW_MEMBER)
        return after ? NULL : row->entry;
    const struct request_group *group = after ? after->group : row->group;
    for (struct queued_request *at = after ? after->next : group->first;; at = group->first) {
        while (at && !is_member(at))
            at = at->next;
        if (at && !(row->type == ROW_STEP && group->sensitive))
            return at;
        if (row->type != ROW_STEP || !requests_share_step(group, group->next))
            return NULL;
        group = group->next;
    }
}

static bool takes_cursor(const struct queue_row *row)
{
    return row->type != ROW_LATE && (row->type != ROW_STEP || row->plain_groups > 1);
}

static void put_cursor(struct queue_cursor *queue, size_t index)
{
    const struct queue_row *row = &queue->rows[index];
    queue->cursor = index;
    queue->cursor_group = row->group->serial;
    queue->cursor_entry = row->type == ROW_MEMBER ? row->entry->serial : 0;
    queue->on_step = row->type == ROW_STEP;
    queue->next_group = row->group->next ? row->group->next->serial : 0;
}

static bool is_cursor(const struct queue_cursor *queue, const struct queue_row *row)
{
    if (row->type == ROW_STEP && !(queue->on_step && takes_cursor(row)))
        return false;
    if (queue->cursor_entry)
        return (row->type == ROW_MEMBER || row->type == ROW_SINGLE) &&
               row->entry->serial == queue->cursor_entry;
    return row->group->serial == queue->cursor_group;
}

/* The group's first row, or the number of rows. */
static size_t find_group_row(const struct queue_cursor *queue, int64_t serial)
{
    size_t index = 0;
    while (index < queue->count && queue->rows[index].group->serial != serial)
        index++;
    return index;
}

/* Finds the cursor's row again after a rebuild. If its whole group has gone, the cursor goes on to
 * the next one, and otherwise it keeps its position. */
static void find_cursor(struct queue_cursor *queue, int64_t now_ms)
{
    if (!queue->count) {
        queue->cursor = queue->cursor_group = queue->cursor_entry = 0;
        return;
    }
    size_t index = 0;
    while (index < queue->count && !is_cursor(queue, &queue->rows[index]))
        index++;
    if (index == queue->count) {
        if (find_group_row(queue, queue->cursor_group) == queue->count)
            index = find_group_row(queue, queue->next_group);
        if (index == queue->count)
            index = MIN(queue->cursor, queue->count - 1);
        /* In another group, it starts from the group's own row. */
        while (queue->rows[index].type == ROW_LATE ||
               (queue->rows[index].type == ROW_MEMBER &&
                queue->rows[index].group->serial != queue->cursor_group))
            index--;
        index += queue->rows[index].type == ROW_STEP;
        if (queue->rows[index].group->serial != queue->cursor_group)
            queue->auto_moved_ms = now_ms;
    }
    put_cursor(queue, index);
}

static bool is_selected(const struct queue_cursor *queue, const struct queued_request *entry)
{
    if (queue->marked)
        return entry->marked;
    if (!queue->count || !is_member(entry) || entry->answered)
        return false;
    if (queue->on_step)
        return entry->in_step_frame == queue->frame;
    return entry->group->serial == queue->cursor_group &&
           (!queue->cursor_entry || entry->serial == queue->cursor_entry);
}

/* Recomputes the selection, and guards it if it has gained a request since the last build. */
static void update_selection(struct queue_cursor *queue, struct request_list *requests,
                             int64_t now_ms)
{
    bool grew = false;
    int64_t newest_ms = 0;
    const struct request_group *last = NULL;
    queue->frame++;
    queue->selection.count = queue->selection_groups = 0;
    const struct queue_row *step = queue->on_step ? queue_cursor_row(queue) : NULL;
    for (struct queued_request *entry = NULL; step && (entry = queue_row_next(step, entry));)
        entry->in_step_frame = queue->frame;
    for (struct queued_request *entry = NULL; (entry = requests_next(requests, entry));) {
        if (!is_selected(queue, entry))
            continue;
        grew |= !entry->selected_frame || entry->selected_frame != queue->frame - 1;
        newest_ms = MAX(newest_ms, entry->joined_ms);
        entry->selected_frame = queue->frame;
        queue->selection_groups += entry->group != last;
        last = entry->group;
        selection_add(&queue->selection, entry->serial);
    }
    /* Moving to a row shows that the user has seen it, unless it appeared at that very moment.
     * Marks in several groups need no guard, since a dialog lists them before they are answered. */
    if (queue->by_user && (grew || queue->marked))
        queue->guarded = queue->selection_groups == 1 && now_ms - newest_ms < QUEUE_QUIET_MS;
    else
        queue->guarded |= grew;
    if (grew)
        queue->guarded_ms = now_ms;
    queue->by_user = false;
}

void queue_cursor_build(struct queue_cursor *queue, struct request_list *requests, size_t room,
                        int64_t now_ms)
{
    bool all_fit = count_members(queue, requests, now_ms) <= room;
    requests->changed = false;
    queue->room = room;
    queue->count = 0;
    queue->oldest_ms = INT64_MAX;
    for (struct request_group *group = requests->first; group; group = group->next) {
        queue->oldest_ms = MIN(queue->oldest_ms, group->first->asked_ms);
        if (group->members)
            add_group(queue, group, all_fit);
    }
    find_cursor(queue, now_ms);
    update_selection(queue, requests, now_ms);
}

void queue_cursor_arrive(struct queue_cursor *queue, struct queued_request *entry, int64_t now_ms)
{
    /* A burst of requests may form one group while the cursor has only just come onto it. The guard
     * is still up then, so the user cannot have allowed any of them. */
    bool forming = queue->guarded && now_ms - queue->auto_moved_ms < QUEUE_QUIET_MS;
    entry->late = entry->group->serial == queue->cursor_group && !forming;
}

int64_t queue_cursor_armed_ms(struct queue_cursor *queue, int64_t key_ms, int64_t now_ms)
{
    int64_t armed_ms = MAX(queue->guarded_ms, key_ms) + QUEUE_QUIET_MS;
    queue->guarded &= now_ms < armed_ms;
    return queue->guarded ? armed_ms : 0;
}

const struct queue_row *queue_cursor_row(const struct queue_cursor *queue)
{
    return queue->count ? &queue->rows[queue->cursor] : NULL;
}

void queue_cursor_move(struct queue_cursor *queue, long rows)
{
    if (!queue->count)
        return;
    size_t index = (size_t)MIN(MAX((long)queue->cursor + rows, 0), (long)queue->count - 1);
    /* It goes on past a row that takes no cursor, and turns back at either end. */
    for (bool down = rows > 0; !takes_cursor(&queue->rows[index]); index += down ? 1 : -1)
        down = index == 0 || (down && index + 1 < queue->count);
    if (index == queue->cursor)
        return;
    put_cursor(queue, index);
    queue->by_user = true;
    queue->auto_moved_ms = 0;
}

void queue_cursor_fold(struct queue_cursor *queue, enum fold fold)
{
    const struct queue_row *row = queue_cursor_row(queue);
    if (!row || row->type == ROW_STEP)
        return;
    row->group->fold = fold;
    if (fold == FOLD_CLOSED)
        queue->cursor_entry = 0;
    queue->by_user = true;
}

void queue_cursor_admit(struct queue_cursor *queue, int64_t now_ms)
{
    if (queue->count)
        admit(queue_cursor_row(queue)->group, now_ms);
}

bool queue_cursor_mark(struct queue_cursor *queue)
{
    const struct queue_row *row = queue_cursor_row(queue);
    if (!row || (row->type != ROW_STEP && row->group->sensitive))
        return !row;
    bool all_marked = true;
    for (struct queued_request *entry = NULL; (entry = queue_row_next(row, entry));)
        all_marked &= entry->marked;
    for (struct queued_request *entry = NULL; (entry = queue_row_next(row, entry));)
        entry->marked = !all_marked;
    queue->by_user = true;
    return true;
}

size_t queue_cursor_mark_all(struct queue_cursor *queue, struct request_list *requests,
                             int64_t now_ms)
{
    size_t left_out = 0;
    bool changed = false;
    queue_cursor_admit(queue, now_ms);
    for (struct queued_request *entry = NULL; (entry = requests_next(requests, entry));) {
        bool wanted = entry->shown && !entry->answered && !entry->group->sensitive;
        left_out += entry->shown && entry->group->sensitive;
        changed |= wanted && !entry->marked;
        entry->marked = wanted;
    }
    queue->by_user = true;
    if (!changed)
        queue_cursor_unmark(queue, requests);
    return left_out;
}

/* The selection falls back to the cursor's row. The user did not just move there, so it is
 * guarded. */
void queue_cursor_unmark(struct queue_cursor *queue, struct request_list *requests)
{
    for (struct queued_request *entry = NULL; (entry = requests_next(requests, entry));)
        entry->marked = false;
    queue->by_user = false;
}

void queue_cursor_filter(struct queue_cursor *queue, struct request_list *requests,
                         const char *filter)
{
    if (text_equal(queue->filter ?: "", filter))
        return;
    free(queue->filter);
    queue->filter = *filter ? string_copy(filter) : NULL;
    queue_cursor_unmark(queue, requests);
}

void queue_cursor_release(struct queue_cursor *queue)
{
    free(queue->rows);
    free(queue->filter);
    selection_release(&queue->selection);
    *queue = (struct queue_cursor){ 0 };
}
