/* The block indexes turn a filter's run, times and text into ranges of ids. One SELECT then reads
 * each range, with the filter's flag masks. */
#include "audit/query/query.h"

#include "audit/query/row_decode.h"
#include "audit/store/blocks.h"
#include "audit/store/schema.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>

enum { PAGE_BYTES = 128 << 10, MAX_MASKS = 10 };

/* A query under way. Entries are copied out a page at a time, each in a short transaction. */
struct query_walk {
    struct audit *audit;
    const struct audit_filter *filter;
    int64_t masks[MAX_MASKS]; /* an entry must have some flag of each */
    size_t mask_count;
    struct id_range left; /* the ids that are left */
    struct buffer ranges; /* of struct id_range: where matches may be */
    size_t ranges_done;
    struct buffer sql;
    struct buffer page;
    struct row_context rows;
    size_t wanted; /* entries that the page has room for */
};

static void add_mask(struct query_walk *walk, bool wanted, int64_t mask)
{
    if (wanted)
        walk->masks[walk->mask_count++] = mask;
}

static void choose_masks(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    int64_t ops = (int64_t)filter->ops * ENTRY_OP(0);
    int64_t deciders = 0;
    for (int by = 0; by < BY_COUNT; by++)
        deciders |= filter->deciders & 1U << by ? ENTRY_BY(by) : 0;
    int64_t verdicts = (filter->verdicts & 1U << VERDICT_ALLOW ? ENTRY_ALLOW : 0) |
                       (filter->verdicts & 1U << VERDICT_DENY ? ENTRY_DENY : 0);
    add_mask(walk, !filter->details, ENTRY_DECISION | ENTRY_NOTE | ENTRY_LEDGER);
    add_mask(walk, filter->decisions, ENTRY_DECISION);
    add_mask(walk, filter->kinds, filter->kinds);
    add_mask(walk, filter->ops, ops);
    add_mask(walk, filter->verdicts, verdicts);
    add_mask(walk, filter->deciders, deciders);
    add_mask(walk, filter->asked, ENTRY_ASKED);
    add_mask(walk, filter->sensitive, ENTRY_SENSITIVE);
    add_mask(walk, filter->secret, ENTRY_SECRET);
    add_mask(walk, filter->notable,
             ENTRY_NOTABLE |
                 (filter->details ? ENTRY_COMMAND | ENTRY_OUTCOME | ENTRY_PROMPT_OR_STEP : 0));
}

/* Whether every match has one of the flags. */
static bool implies(const struct query_walk *walk, int64_t flags)
{
    for (size_t i = 0; i < walk->mask_count; i++)
        if (!(walk->masks[i] & ~flags))
            return true;
    return false;
}

static char ascii_lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

/* strcasestr and LIKE spend longer on each row than SQLite takes to find it. */
static bool has_part(const char *text, size_t size, const char *part, size_t length)
{
    for (size_t at = 0; at + length <= size; at++) {
        if (length && ((text[at] ^ *part) | (text[at + length - 1] ^ part[length - 1])) & ~0x20)
            continue;
        size_t same = 0;
        while (same < length && ascii_lower(text[at + same]) == ascii_lower(part[same]))
            same++;
        if (same == length)
            return true;
    }
    return false;
}

static void contains(sqlite3_context *context, int count, sqlite3_value **values)
{
    const char *text = sqlite3_value_blob(values[0]);
    const char *part = sqlite3_value_blob(values[1]);
    sqlite3_result_int(context, has_part(text, (size_t)sqlite3_value_bytes(values[0]), part,
                                         (size_t)sqlite3_value_bytes(values[1])));
}

static void write_sql(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    struct buffer *sql = &walk->sql;
    buffer_add_text(sql, "SELECT " SQL_ENTRY_COLUMNS " FROM entry e" SQL_JOIN_RULE
                         "WHERE e.id BETWEEN ?1 AND ?2");
    for (size_t i = walk->mask_count; i-- > 0;)
        buffer_add_format(sql, " AND e.facts & %" PRId64, walk->masks[i]);
    /* SQLite cannot see that a mask implies a partial index's condition. */
    if (implies(walk, SCHEMA_RARE_FLAGS))
        buffer_add_text(sql, " AND e." SCHEMA_RARE);
    else if (implies(walk, SCHEMA_UNCOMMON_FLAGS))
        buffer_add_text(sql, " AND e." SCHEMA_UNCOMMON);
    buffer_add_text(sql, filter->run ? " AND e.run = ?3" : "");
    if (filter->since_ms)
        buffer_add_text(sql, " AND (e.time_ms >= ?4 OR e." SCHEMA_ROUTINE " AND (SELECT last_ms"
                             " FROM repeat r WHERE r.run = e.run AND r.seq = e.seq) >= ?4)");
    buffer_add_text(sql, filter->until_ms ? " AND e.time_ms < ?5" : "");
    buffer_add_text(sql, filter->match ? " AND contains(e.target, ?6)" : "");
    buffer_add_text(sql, filter->by_step ? " AND e.step BETWEEN ?7 AND ?8" : "");
    buffer_add_text(sql, filter->backwards ? " ORDER BY e.id DESC" : " ORDER BY e.id");
}

static void narrow_to_steps(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    sqlite3_stmt *row = db_query(walk->audit,
                                 "SELECT min(id), max(id) FROM entry INDEXED BY entry_in_step"
                                 " WHERE step AND run = ? AND step BETWEEN ? AND ?",
                                 "iii", filter->run, filter->first_step, filter->last_step);
    if (!db_step(walk->audit, row))
        return;
    walk->left.first = MAX(walk->left.first, sqlite3_column_int64(row, 0));
    walk->left.last = MIN(walk->left.last, sqlite3_column_int64(row, 1));
}

static void choose_ranges(struct query_walk *walk)
{
    const struct audit_filter *filter = walk->filter;
    struct audit *audit = walk->audit;
    struct id_range *left = &walk->left;
    left->first = filter->after_id < INT64_MAX ? filter->after_id + 1 : INT64_MAX;
    left->last = db_number(audit, "SELECT max(id) FROM entry", "");
    if (filter->before_id && filter->before_id <= left->last)
        left->last = filter->before_id - 1;
    if (filter->run) {
        int64_t start = db_number(audit, "SELECT start_id FROM run WHERE id = ?", "i", filter->run);
        int64_t end =
            db_number(audit, "SELECT max(end_id, late_id) FROM run WHERE id = ?", "i", filter->run);
        left->first = MAX(left->first, start);
        left->last = end ? MIN(left->last, end) : left->last;
    }
    if (filter->run && filter->by_step && filter->first_step > 0)
        narrow_to_steps(walk);
    struct block_search search = { .run = filter->run,
                                   .since_ms = filter->since_ms,
                                   .until_ms = filter->until_ms,
                                   .repeats = !filter->notable && !implies(walk, SCHEMA_RARE_FLAGS),
                                   .text = filter->match };
    blocks_search(audit, &search, *left, &walk->ranges);
}

/* Returns whether the page is full. */
static bool read_range(struct query_walk *walk, struct id_range range)
{
    const struct audit_filter *filter = walk->filter;
    /* SQLite ignores a value for a parameter beyond the statement's last. */
    sqlite3_stmt *row =
        db_query(walk->audit, walk->sql.data, "iiiiisii", MAX(range.first, walk->left.first),
                 MIN(range.last, walk->left.last), filter->run, filter->since_ms, filter->until_ms,
                 filter->match, filter->first_step, filter->last_step);
    while (db_step(walk->audit, row)) {
        struct audit_entry entry;
        entry_read(row, &entry);
        row_pack(&walk->rows, &entry, &walk->page);
        if (filter->backwards)
            walk->left.last = entry.id - 1;
        else
            walk->left.first = entry.id + 1;
        if (--walk->wanted == 0 || walk->page.length >= PAGE_BYTES)
            return true;
    }
    return false;
}

static int read_page(struct query_walk *walk, struct error *error)
{
    const struct id_range *ranges = (const struct id_range *)walk->ranges.data;
    size_t count = walk->ranges.length / sizeof *ranges;
    buffer_resize(&walk->page, 0);
    db_begin_read(walk->audit);
    for (size_t *done = &walk->ranges_done; *done < count; ++*done)
        if (read_range(walk, ranges[walk->filter->backwards ? count - 1 - *done : *done]))
            break;
    if (walk->ranges_done == count)
        walk->left.last = INT64_MIN;
    return db_end(walk->audit, error);
}

int audit_query(struct audit *audit, const struct audit_filter *filter,
                int (*visit)(const struct audit_row *row, void *data), void *data,
                struct error *error)
{
    if (filter->match)
        sqlite3_create_function(audit->db, "contains", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                                contains, NULL, NULL);
    struct query_walk walk = { .audit = audit,
                               .filter = filter,
                               .rows = { .audit = audit, .filter = filter } };
    choose_masks(&walk);
    write_sql(&walk);
    db_begin_read(audit);
    choose_ranges(&walk);
    int result = db_end(audit, error);

    size_t limit = filter->limit ? filter->limit : SIZE_MAX;
    size_t visited = 0;
    int64_t total = walk.left.last - walk.left.first;
    while (result == 0 && walk.left.first <= walk.left.last && visited < limit) {
        walk.wanted = filter->project ? SIZE_MAX : limit - visited;
        db_progress(audit, "reading", total - (walk.left.last - walk.left.first), total);
        result = read_page(&walk, error);
        for (size_t at = 0; result == 0 && at < walk.page.length && visited < limit;) {
            struct row_source source;
            at += row_unpack(walk.page.data + at, &source);
            result = row_visit(&walk.rows, &source, visit, data, &visited, error);
        }
    }
    row_context_release(&walk.rows);
    buffer_release(&walk.ranges);
    buffer_release(&walk.sql);
    buffer_release(&walk.page);
    return result;
}

static int copy_row(const struct audit_row *row, void *data)
{
    *(struct audit_row **)data = audit_row_copy(row);
    return 0;
}

int audit_query_id(struct audit *audit, int64_t id,
                   int (*visit)(const struct audit_row *row, void *data), void *data,
                   struct error *error)
{
    struct audit_row *row = NULL;
    int result = 0;
    if (id > 0 && id < INT64_MAX) {
        struct audit_filter filter = { .after_id = id - 1, .before_id = id + 1, .details = true };
        result = audit_query(audit, &filter, copy_row, &row, error);
    }
    if (result == 0)
        result =
            row ? visit(row, data)
                : error_message(error, ENOENT, "there is no event %" PRId64 " in the history", id);
    audit_row_free(row);
    return result;
}

int64_t audit_newest_id(struct audit *audit, struct error *error)
{
    int64_t id = db_number(audit, "SELECT max(id) FROM entry", "");
    int result = db_end(audit, error);
    return result < 0 ? result : id;
}

int audit_watch(struct audit *audit, struct error *error)
{
    if (audit->older_run)
        return error_message(error, ETXTBSY, "cannot follow the history: %s", audit->why_copy);
    AUTO_FD int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0 || inotify_add_watch(fd, audit->folder, IN_ATTRIB) < 0)
        return error_errno(error, errno, "cannot watch %s", audit->folder);
    return fd_take(&fd);
}

int audit_command_find(struct audit *audit, int64_t run, uint64_t serial, struct string_list *argv,
                       uint64_t *parent, int *pid, struct error *error)
{
    sqlite3_stmt *row =
        db_query(audit, "SELECT command, parent, pid FROM commands WHERE run = ? AND serial = ?",
                 "ii", run, (int64_t)serial);
    if (!db_step(audit, row) || !db_text(row, 0)) {
        db_error(audit, ENOENT, "run %" PRId64 " has no command %" PRIu64, run, serial);
        return db_end(audit, error);
    }
    entry_unquote(db_text(row, 0), argv);
    if (parent)
        *parent = (uint64_t)sqlite3_column_int64(row, 1);
    if (pid)
        *pid = sqlite3_column_int(row, 2);
    return db_end(audit, error);
}

int audit_rule_use(struct audit *audit, int64_t id, const char *line, struct audit_use *use,
                   struct error *error)
{
    AUTO_FREE char *stored = id || !line ? NULL : redact_policy(line);
    sqlite3_stmt *row =
        id ? db_query(audit, "SELECT sum(hits), max(last_ms) FROM rule_text WHERE saved = ?", "i",
                      id)
           : db_query(audit,
                      "SELECT sum(hits), max(last_ms) FROM rule_text WHERE line = ? AND NOT saved",
                      "s", stored);
    *use = (struct audit_use){ 0 };
    if (db_step(audit, row))
        *use = (struct audit_use){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1) };
    return db_end(audit, error);
}
