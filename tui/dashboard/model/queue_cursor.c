#include "tui/dashboard/model/queue_cursor.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

static bool passes(const struct entry *entry, const struct string_list *terms)
{
    const struct group *group = entry->group;
    for (size_t i = 0; i < terms->count; i++) {
        const char *term = terms->items[i];
        if (!strcasestr(entry->target, term) && !strcasestr(group->run->label, term) &&
            strcasecmp(group->badge.word, term) != 0)
            return false;
    }
    return true;
}

static bool is_member(const struct entry *entry)
{
    return entry->shown && !entry->late;
}

static void admit(struct group *group, int64_t now_ms)
{
    for (struct entry *entry = group->first; entry; entry = entry->next) {
        if (entry->late)
            entry->born_ms = now_ms;
        entry->late = false;
    }
    group->members += group->late;
    group->late = 0;
}

/* Returns how many rows there would be with every group that may open open. */
static size_t count_members(struct lineup *lineup, struct inbox *inbox, int64_t now_ms)
{
    AUTO_STRINGS struct string_list terms = { 0 };
    AUTO_FREE char *filter = string_copy(lineup->filter ?: "");
    for (char *rest = filter, *term; (term = strsep(&rest, " "));)
        if (*term)
            string_list_add(&terms, term);
    size_t rows = lineup->shown = lineup->marked = 0;
    for (struct group *group = inbox->first; group; group = group->next) {
        group->members = group->late = group->marked = 0;
        bool holds_back = false;
        for (struct entry *entry = group->first; entry; entry = entry->next) {
            entry->shown = passes(entry, &terms);
            entry->marked &= !entry->answered;
            group->members += is_member(entry);
            group->late += entry->shown && entry->late;
            group->marked += entry->marked;
            holds_back |= entry->late;
        }
        if (holds_back && (group->serial != lineup->cursor_group || !group->members))
            admit(group, now_ms);
        lineup->shown += group->members + group->late;
        lineup->marked += group->marked;
        rows += group->members > 1 && group->fold != FOLD_SHUT ? group->members + 1
                                                               : group->members > 0;
    }
    return rows;
}

static void add_row(struct lineup *lineup, struct row row)
{
    if (lineup->count == lineup->capacity) {
        lineup->capacity = MAX(lineup->capacity * 2, 64);
        lineup->rows = memory_resize(lineup->rows, lineup->capacity, sizeof row);
    }
    lineup->rows[lineup->count++] = row;
}

static void add_group(struct lineup *lineup, struct group *group, bool all_fit)
{
    struct entry *first = group->first;
    while (!is_member(first))
        first = first->next;
    bool holds_cursor = group->serial == lineup->cursor_group && lineup->cursor_entry;
    bool open = group->members > 1 && (holds_cursor || group->fold == FOLD_OPEN ||
                                       (group->fold == FOLD_TO_FIT && all_fit));
    add_row(lineup,
            (struct row){ group->members > 1 ? ROW_GROUP : ROW_SINGLE, group, first, open });
    for (struct entry *entry = first; open && entry; entry = entry->next)
        if (is_member(entry))
            add_row(lineup, (struct row){ ROW_MEMBER, group, entry, false });
    if (group->late)
        add_row(lineup, (struct row){ ROW_LATE, group, first, false });
}

static void put_cursor(struct lineup *lineup, size_t index)
{
    const struct row *row = &lineup->rows[index];
    lineup->cursor = index;
    lineup->cursor_group = row->group->serial;
    lineup->cursor_entry = row->type == ROW_MEMBER ? row->entry->serial : 0;
}

static bool is_cursor(const struct lineup *lineup, const struct row *row)
{
    if (lineup->cursor_entry)
        return (row->type == ROW_MEMBER || row->type == ROW_SINGLE) &&
               row->entry->serial == lineup->cursor_entry;
    return row->group->serial == lineup->cursor_group;
}

static void find_cursor(struct lineup *lineup, int64_t now_ms)
{
    if (!lineup->count) {
        lineup->cursor = lineup->cursor_group = lineup->cursor_entry = 0;
        return;
    }
    size_t index = 0;
    while (index < lineup->count && !is_cursor(lineup, &lineup->rows[index]))
        index++;
    if (index == lineup->count) {
        index = MIN(lineup->cursor, lineup->count - 1);
        /* In another group, it starts from the group's own row. */
        while (lineup->rows[index].type == ROW_LATE ||
               (lineup->rows[index].type == ROW_MEMBER &&
                lineup->rows[index].group->serial != lineup->cursor_group))
            index--;
        if (lineup->rows[index].group->serial != lineup->cursor_group)
            lineup->landed_ms = now_ms;
    }
    put_cursor(lineup, index);
}

static bool is_chosen(const struct lineup *lineup, const struct entry *entry)
{
    if (lineup->marked)
        return entry->marked;
    return is_member(entry) && !entry->answered && entry->group->serial == lineup->cursor_group &&
           (!lineup->cursor_entry || entry->serial == lineup->cursor_entry);
}

static void choose(struct lineup *lineup, struct inbox *inbox, int64_t now_ms)
{
    bool grew = false;
    int64_t newest_ms = 0;
    const struct group *last = NULL;
    lineup->frame++;
    lineup->choice.count = lineup->choice_groups = 0;
    for (struct entry *entry = NULL; (entry = inbox_next(inbox, entry));) {
        if (!is_chosen(lineup, entry))
            continue;
        grew |= !entry->chosen_frame || entry->chosen_frame != lineup->frame - 1;
        newest_ms = MAX(newest_ms, entry->born_ms);
        entry->chosen_frame = lineup->frame;
        lineup->choice_groups += entry->group != last;
        last = entry->group;
        choice_add(&lineup->choice, entry->serial);
    }
    /* Going to a row shows that it was seen, unless it came in the same instant. Marks across
     * groups have their summary instead. */
    if (lineup->by_person && (grew || lineup->marked))
        lineup->guarded = lineup->choice_groups == 1 && now_ms - newest_ms < LINEUP_QUIET_MS;
    else
        lineup->guarded |= grew;
    if (grew)
        lineup->guarded_ms = now_ms;
    lineup->by_person = false;
}

void lineup_build(struct lineup *lineup, struct inbox *inbox, size_t room, int64_t now_ms)
{
    bool all_fit = count_members(lineup, inbox, now_ms) <= room;
    inbox->changed = false;
    lineup->room = room;
    lineup->count = 0;
    lineup->oldest_ms = INT64_MAX;
    for (struct group *group = inbox->first; group; group = group->next) {
        lineup->oldest_ms = MIN(lineup->oldest_ms, group->first->asked_ms);
        if (group->members)
            add_group(lineup, group, all_fit);
    }
    find_cursor(lineup, now_ms);
    choose(lineup, inbox, now_ms);
}

void lineup_arrive(struct lineup *lineup, struct entry *entry, int64_t now_ms)
{
    /* A burst makes one group: nobody can have acted on it while its first row was guarded. */
    bool forming = lineup->guarded && now_ms - lineup->landed_ms < LINEUP_QUIET_MS;
    entry->late = entry->group->serial == lineup->cursor_group && !forming;
}

int64_t lineup_armed_ms(struct lineup *lineup, int64_t key_ms, int64_t now_ms)
{
    int64_t armed_ms = MAX(lineup->guarded_ms, key_ms) + LINEUP_QUIET_MS;
    lineup->guarded &= now_ms < armed_ms;
    return lineup->guarded ? armed_ms : 0;
}

const struct row *lineup_row(const struct lineup *lineup)
{
    return lineup->count ? &lineup->rows[lineup->cursor] : NULL;
}

void lineup_move(struct lineup *lineup, long rows)
{
    if (!lineup->count)
        return;
    size_t index = (size_t)MIN(MAX((long)lineup->cursor + rows, 0), (long)lineup->count - 1);
    if (lineup->rows[index].type == ROW_LATE)
        index = rows > 0 && index + 1 < lineup->count ? index + 1 : index - 1;
    if (index == lineup->cursor)
        return;
    put_cursor(lineup, index);
    lineup->by_person = true;
    lineup->landed_ms = 0;
}

void lineup_fold(struct lineup *lineup, enum fold fold)
{
    const struct row *row = lineup_row(lineup);
    if (!row)
        return;
    row->group->fold = fold;
    if (fold == FOLD_SHUT)
        lineup->cursor_entry = 0;
    lineup->by_person = true;
}

void lineup_admit(struct lineup *lineup, int64_t now_ms)
{
    if (lineup->count)
        admit(lineup_row(lineup)->group, now_ms);
}

bool lineup_mark(struct lineup *lineup)
{
    const struct row *row = lineup_row(lineup);
    if (!row || row->group->sensitive)
        return !row;
    bool whole = row->type != ROW_MEMBER;
    bool marked = whole ? row->group->marked < row->group->members : !row->entry->marked;
    for (struct entry *entry = row->entry; entry; entry = whole ? entry->next : NULL)
        entry->marked = marked && is_member(entry);
    lineup->by_person = true;
    return true;
}

size_t lineup_mark_all(struct lineup *lineup, struct inbox *inbox, int64_t now_ms)
{
    size_t left_out = 0;
    bool changed = false;
    lineup_admit(lineup, now_ms);
    for (struct entry *entry = NULL; (entry = inbox_next(inbox, entry));) {
        bool wanted = entry->shown && !entry->answered && !entry->group->sensitive;
        left_out += entry->shown && entry->group->sensitive;
        changed |= wanted && !entry->marked;
        entry->marked = wanted;
    }
    lineup->by_person = true;
    if (!changed)
        lineup_unmark(lineup, inbox);
    return left_out;
}

/* The choice falls back to the cursor's row, which the person did not just go to. */
void lineup_unmark(struct lineup *lineup, struct inbox *inbox)
{
    for (struct entry *entry = NULL; (entry = inbox_next(inbox, entry));)
        entry->marked = false;
    lineup->by_person = false;
}

void lineup_filter(struct lineup *lineup, struct inbox *inbox, const char *filter)
{
    if (text_equal(lineup->filter ?: "", filter))
        return;
    free(lineup->filter);
    lineup->filter = *filter ? string_copy(filter) : NULL;
    lineup_unmark(lineup, inbox);
}

void lineup_release(struct lineup *lineup)
{
    free(lineup->rows);
    free(lineup->filter);
    choice_release(&lineup->choice);
    *lineup = (struct lineup){ 0 };
}
