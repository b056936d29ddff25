#include "audit/undo/restore_point.h"

#include "audit/query/query.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

/* How far apart a change's record and its event can be written. */
enum { MAX_SKEW_MS = 2000 };

struct event_search {
    const struct audit_run *run;
    const struct journal_records *records;
    size_t index;
    int64_t time_ms; /* 0 for a checkpoint's event */
};

bool point_name_is_free(const char *name)
{
    return name[strspn(name, "0123456789")] && strcasecmp(name, "start") != 0 &&
           !text_starts(name, "event:") && !text_starts(name, "checkpoint:") &&
           !text_equal(name, POINT_BEFORE_UNDO);
}

static bool find_checkpoint(const struct journal_records *records, const char *text,
                            struct restore_point *point)
{
    int64_t number = 0;
    bool numbered = number_parse(text, 1, INT32_MAX, &number);
    for (size_t i = records->count; i-- > 0;) {
        const struct journal_record *record = &records->items[i];
        if (record->type != RECORD_CHECKPOINT ||
            !(numbered ? record->value == (uint64_t)number : text_equal(record->other, text)))
            continue;
        point->index = i + 1;
        snprintf(point->label, sizeof point->label,
                 record->other[0] ? "checkpoint %" PRIu64 " (%.100s)" : "checkpoint %" PRIu64 "%s",
                 record->value, record->other);
        return true;
    }
    return false;
}

static int64_t time_ms(const struct journal_record *record)
{
    return record->time_ns / 1000000;
}

static size_t first_from(const struct journal_records *records, int64_t ms)
{
    size_t index = 0;
    while (index < records->count && time_ms(&records->items[index]) < ms)
        index++;
    return index;
}

/* Moves the index back so that it does not split the records of one change. */
static size_t whole_change(const struct journal_records *records, size_t index)
{
    while (index > 0 && index < records->count && records->items[index].id &&
           records->items[index].id == records->items[index - 1].id)
        index--;
    return index;
}

static bool describes_change(const struct journal_record *record, const struct audit_row *row)
{
    static const char *const types[OP_COUNT] = {
        [OP_CREATE] = "C", [OP_MODIFY] = "M",  [OP_DELETE] = "D", [OP_RENAME] = "RXDC",
        [OP_LINK] = "LCM", [OP_SYMLINK] = "C", [OP_MKDIR] = "C",  [OP_CHMOD] = "A",
        [OP_CHOWN] = "A",  [OP_TIMES] = "A",   [OP_XATTR] = "A",
    };
    const char *wanted = types[row->request.op];
    return wanted && record->id && record->command == row->serial &&
           strchr(wanted, (int)record->type) &&
           (text_equal(record->path, row->target) || text_equal(record->other, row->target));
}

/* The record of the change that an event describes, or SIZE_MAX. Time alone is not enough: the
 * history has milliseconds, and one of them can hold many changes. */
static size_t find_change(const struct journal_records *records, const struct audit_row *row)
{
    size_t best = SIZE_MAX;
    int64_t min_skew_ms = MAX_SKEW_MS;
    for (size_t i = 0; i < records->count; i++) {
        int64_t skew_ms = llabs(time_ms(&records->items[i]) - row->time_ms);
        if (skew_ms < min_skew_ms && describes_change(&records->items[i], row)) {
            best = i;
            min_skew_ms = skew_ms;
        }
    }
    return best;
}

static int place_event(const struct audit_row *row, void *data)
{
    struct event_search *search = data;
    const struct journal_records *records = search->records;
    struct restore_point checkpoint;
    if (row->run != search->run->id)
        return 0;
    size_t index = row->decision ? find_change(records, row) : SIZE_MAX;
    search->time_ms = row->time_ms;
    if (text_equal(row->kind, "note") && text_equal(row->op, "checkpoint") && row->target) {
        struct label number;
        snprintf(number.text, sizeof number.text, "%ld", strtol(row->target, NULL, 10));
        if (find_checkpoint(records, number.text, &checkpoint)) {
            index = checkpoint.index;
            search->time_ms = 0;
        }
    }
    if (index == SIZE_MAX) {
        index = first_from(records, row->time_ms);
        while (row->started && index < records->count &&
               time_ms(&records->items[index]) == row->time_ms &&
               records->items[index].command < row->started)
            index++;
    }
    search->index = index;
    return 0;
}

static int find_event(struct audit *audit, struct event_search search, const char *text,
                      struct restore_point *point, struct error *error)
{
    int64_t id = 0;
    int result = number_parse(text, 1, INT64_MAX, &id)
                     ? audit_query_id(audit, id, place_event, &search, error)
                     : -ENOENT;
    if (result < 0 && result != -ENOENT)
        return result;
    if (search.index == SIZE_MAX)
        return error_message(error, EINVAL, "run %" PRId64 " has no checkpoint or event %s",
                             search.run->id, text);
    point->index = whole_change(search.records, search.index);
    point->time_ns = search.time_ms ? (search.time_ms + 1) * 1000000 : 0;
    snprintf(point->label, sizeof point->label, "just before event %" PRId64, id);
    return 0;
}

int restore_point_find(struct audit *audit, const struct audit_run *run,
                       const struct journal_records *records, const char *text,
                       struct restore_point *point, struct error *error)
{
    struct event_search search = { run, records, .index = SIZE_MAX };
    struct audit_filter filter = { 0 };
    *point = (struct restore_point){ .label = "the start" };
    if (!text || strcasecmp(text, "start") == 0)
        return 0;
    if (text_starts(text, "event:"))
        return find_event(audit, search, text + strlen("event:"), point, error);
    const char *name = text + (text_starts(text, "checkpoint:") ? strlen("checkpoint:") : 0);
    if (name[0] && find_checkpoint(records, name, point))
        return 0;
    if (text[0] && !text[strspn(text, "0123456789")])
        return find_event(audit, search, text, point, error);
    if (audit_filter_set(audit, &filter, "since", text, error) < 0)
        return error_message(error, EINVAL,
                             "'%s' is not start, a checkpoint of run %" PRId64 ", an event id or a "
                             "time; `gatehouse checkpoint %" PRId64
                             " --list` shows its checkpoints",
                             text, run->id, run->id);
    point->index = whole_change(records, first_from(records, filter.since_ms + 1));
    point->time_ns = (filter.since_ms + 1) * 1000000;
    snprintf(point->label, sizeof point->label, "%s", time_label(filter.since_ms).text);
    return 0;
}

struct journal_span restore_point_step(const struct journal_records *records, uint64_t step)
{
    size_t first = 0;  /* of those undos' records */
    size_t begun = 0;  /* the first record of the step's latest undo, */
    size_t before = 0; /* and the last change before that */
    size_t last_change = 0;
    enum { NOTHING, UNDOING, UNDONE, REDOING } state = NOTHING;
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        bool by_undo = record->flags & RECORD_BY_UNDO;
        if (record->type == RECORD_DONE && !record->id) {
            bool takes_back =
                state == REDOING && record->value > before + 1 && record->value <= begun + 1;
            first = state == UNDOING || takes_back ? first : 0;
            state = state == UNDOING ? UNDONE : NOTHING;
        } else if (record->id && by_undo && record->step == step && state != UNDOING) {
            first = state == NOTHING && first ? first : i;
            begun = i;
            before = last_change;
            state = UNDOING;
        } else if (record->id && by_undo && record->step != step) {
            state = state == UNDONE || state == REDOING ? REDOING : NOTHING;
            first = state == REDOING ? first : 0;
        } else if (record->id && !by_undo && state != UNDOING) {
            first = 0;
            state = NOTHING;
        }
        last_change = record->id ? i : last_change;
    }
    return (struct journal_span){ .step = step,
                                  .undos = state == NOTHING || state == UNDOING ? first : 0 };
}
