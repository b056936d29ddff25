#include "audit/query/verify.h"

#include "audit/store/audit_run.h"
#include "audit/store/blocks.h"
#include "audit/store/hash_chain.h"
#include "audit/store/schema.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

#define ID "%" PRId64
#define FAULT(walk, ...) db_error((walk)->audit, EBADMSG, __VA_ARGS__)

enum { PROGRESS_ENTRIES = 1024 };

/* A run that has started but not ended at the current position of the walk. */
struct open_run {
    int64_t id;
    int64_t last_id;
    bool removed; /* it is not in the run table, or is being pruned */
    struct hash_chain chain;
};

struct verify_walk {
    struct audit *audit;
    struct audit_check *check;
    struct hash_chain ledger;
    bool trimmed; /* the ledger's beginning is gone */
    bool pruned;  /* a prune is on record */
    struct open_run *open;
    size_t open_count;
    int64_t last_run;
    struct hash_table removed; /* runs that a prune entry has yet to account for */
    const char *kept;
    int64_t kept_id;
    bool kept_differs;
};

static struct open_run *find_open(struct verify_walk *walk, int64_t run)
{
    for (size_t i = walk->open_count; i-- > 0;)
        if (walk->open[i].id == run)
            return &walk->open[i];
    return NULL;
}

/* The digest covers the ledger's head and those of open runs. Heads of ended runs are in the
 * ledger already. */
static void write_head(const struct verify_walk *walk, int64_t id, char *head, size_t size)
{
    AUTO_BUFFER struct buffer heads = { 0 };
    buffer_add(&heads, walk->ledger.head, HASH_SIZE);
    for (size_t i = 0; i < walk->open_count; i++)
        buffer_add(&heads, walk->open[i].chain.head, HASH_SIZE);
    snprintf(head, size, ID ":%s", id, hash_label(heads.data, heads.length).text);
}

static void compare_kept(struct verify_walk *walk)
{
    char head[sizeof walk->check->head];
    write_head(walk, walk->kept_id, head, sizeof head);
    walk->kept_differs = strcasecmp(head, walk->kept) != 0;
    walk->kept = NULL;
}

/* If a gap in the ledger is where a whole run was, report that: it is the clearer message. */
static void suspect_removed_run(struct verify_walk *walk)
{
    int64_t next = walk->last_run + 1;
    if ((walk->last_run || !walk->trimmed) &&
        db_number(walk->audit,
                  "SELECT 1 FROM sqlite_sequence WHERE name = 'run' AND seq >= ?1 AND NOT EXISTS"
                  " (SELECT 1 FROM entry WHERE " SCHEMA_RARE " AND facts & 1024 AND run = ?1)",
                  "i", next))
        FAULT(walk, "run " ID " was removed", next);
}

static void follow(struct verify_walk *walk, struct hash_chain *chain,
                   const struct audit_entry *entry)
{
    bool ledger = chain == &walk->ledger;
    int64_t missing = entry->seq - chain->seq - 1;
    if (missing == 0 && chain_extend(chain, entry) == entry->link)
        return;
    AUTO_FREE char *place =
        ledger ? string_copy("the ledger of runs and rules") : string_format("run " ID, entry->run);
    if (missing > 0 && ledger)
        suspect_removed_run(walk);
    if (missing > 0)
        FAULT(walk, ID " %s before event " ID " in %s: removed or reordered", missing,
              missing == 1 ? "row is missing" : "rows are missing", entry->id, place);
    else if (missing < 0)
        FAULT(walk, "event " ID " in %s is out of place: inserted or reordered", entry->id, place);
    else
        FAULT(walk, "event " ID " in %s was edited, inserted or moved", entry->id, place);
}

static void check_policy(struct verify_walk *walk, int64_t run, const char *digest)
{
    sqlite3_stmt *row =
        db_query(walk->audit, "SELECT text FROM policy WHERE digest = ?", "s", digest);
    const char *text = db_step(walk->audit, row) ? db_text(row, 0) : NULL;
    if (!text || !text_equal(hash_label(text, (size_t)sqlite3_column_bytes(row, 0)).text, digest))
        FAULT(walk, "the policy of run " ID " was edited or removed", run);
}

static void start_run(struct verify_walk *walk, const struct audit_entry *entry,
                      struct json_object *extra)
{
    struct open_run run = { .id = entry->run, .last_id = entry->id };
    int64_t start =
        db_number(walk->audit, "SELECT start_id FROM run WHERE id = ? AND NOT pruned", "i", run.id);
    run.removed = !start;
    if (run.removed)
        hash_table_put(&walk->removed, &run.id, sizeof run.id, walk);
    else if (start != entry->id)
        FAULT(walk, "the record of run " ID " was edited", run.id);
    else
        check_policy(walk, run.id, json_get_name(extra, "policy"));
    walk->check->runs += !run.removed;
    walk->last_run = run.id;
    walk->open = memory_resize(walk->open, walk->open_count + 1, sizeof run);
    walk->open[walk->open_count++] = run;
}

static void check_length(struct verify_walk *walk, const struct open_run *run, int64_t length)
{
    if (run->chain.seq < length)
        FAULT(walk, "the tail of run " ID " was cut: " ID " missing after event " ID, run->id,
              length - run->chain.seq, run->last_id);
}

/* end_id is 0 for a run that is live. */
static void check_record(struct verify_walk *walk, const struct open_run *run, int64_t end_id)
{
    sqlite3_stmt *row =
        db_query(walk->audit, "SELECT seq, head, end_id FROM run WHERE id = ?", "i", run->id);
    if (!db_step(walk->audit, row))
        return;
    struct hash_chain stored;
    chain_read(row, 0, &stored);
    check_length(walk, run, stored.seq);
    if (stored.seq != run->chain.seq || memcmp(stored.head, run->chain.head, HASH_SIZE) != 0 ||
        sqlite3_column_int64(row, 2) != end_id)
        FAULT(walk, "the record of run " ID " does not match its events, which end at " ID, run->id,
              run->last_id);
}

static void end_run(struct verify_walk *walk, const struct audit_entry *entry,
                    struct json_object *extra)
{
    struct open_run *run = find_open(walk, entry->run);
    if (!run)
        return;
    if (!run->removed) {
        check_length(walk, run, json_get_int(extra, "entries"));
        if (!text_equal(json_get_name(extra, "head"), chain_label(&run->chain).text))
            FAULT(walk, "the events of run " ID " are not those that it ended with", run->id);
        if (!text_equal(json_get_name(extra, "repeats") ?: "",
                        audit_run_repeats(walk->audit, run->id).text))
            FAULT(walk, "the counts of repeated reads in run " ID " were edited", run->id);
        check_record(walk, run, entry->id);
    }
    walk->open_count--;
    memmove(run, run + 1, (size_t)(walk->open + walk->open_count - run) * sizeof *run);
}

static void account_for_pruned(struct verify_walk *walk, struct json_object *extra)
{
    struct json_object *runs = json_get(extra, "runs", json_type_array);
    for (size_t i = 0; runs && i < json_object_array_length(runs); i++) {
        int64_t run = json_object_get_int64(json_object_array_get_idx(runs, i));
        hash_table_remove(&walk->removed, &run, sizeof run);
    }
    walk->pruned = true;
}

static void check_ledger_entry(struct verify_walk *walk, const struct audit_entry *entry)
{
    follow(walk, &walk->ledger, entry);
    AUTO_JSON struct json_object *extra = entry_extra(entry);
    if (entry->flags & ENTRY_PRUNE)
        account_for_pruned(walk, extra);
    else if ((entry->flags & ENTRY_RUN) && text_equal(json_get_name(extra, "op"), "start"))
        start_run(walk, entry, extra);
    else if (entry->flags & ENTRY_RUN)
        end_run(walk, entry, extra);
    else if ((entry->flags & ENTRY_FROM_OUTSIDE) &&
             db_number(walk->audit, "SELECT 1 FROM run WHERE id = ? AND late_id < ?", "ii",
                       entry->run, entry->id))
        FAULT(walk, "the record of run " ID " was edited", entry->run);
}

static void check_run_entry(struct verify_walk *walk, const struct audit_entry *entry)
{
    struct open_run *run = find_open(walk, entry->run);
    if (!run && entry->run == walk->last_run + 1) {
        FAULT(walk, "the start of run " ID " is missing before event " ID, entry->run, entry->id);
    } else if (!run) {
        FAULT(walk, "event " ID " lies outside its run, " ID ": inserted, edited or moved",
              entry->id, entry->run);
    } else if (run->removed) {
        walk->check->unpruned++;
    } else {
        follow(walk, &run->chain, entry);
        run->last_id = entry->id;
    }
}

/* A value of another type, or text that goes on after a NUL, would hash as before and yet change
 * what a query finds. */
static bool has_right_types(sqlite3_stmt *row)
{
    enum { NUMBERS = 10, FIRST_TEXT = 11, COLUMNS = 16 };
    for (int i = 0; i < NUMBERS; i++)
        if (sqlite3_column_type(row, i) != SQLITE_INTEGER)
            return false;
    for (int i = FIRST_TEXT; i < COLUMNS; i++) {
        int type = sqlite3_column_type(row, i);
        if (type != SQLITE_NULL &&
            (type != SQLITE_TEXT ||
             strlen(db_text(row, i)) != (size_t)sqlite3_column_bytes(row, i)))
            return false;
    }
    return true;
}

static void check_entries(struct verify_walk *walk, int64_t newest)
{
    struct audit *audit = walk->audit;
    sqlite3_stmt *row = db_query(
        audit, "SELECT " SQL_ENTRY_COLUMNS " FROM entry e" SQL_JOIN_RULE "ORDER BY e.id", "");
    while (db_step(audit, row)) {
        struct audit_entry entry;
        bool typed = has_right_types(row);
        entry_read(row, &entry);
        if (!typed || entry.seq < 0)
            FAULT(walk, "event " ID " was edited or inserted", entry.id);
        if (walk->kept && entry.id > walk->kept_id)
            compare_kept(walk);
        if (walk->check->entries++ % PROGRESS_ENTRIES == 0)
            db_progress(audit, "verifying", entry.id, newest);
        if (audit->code)
            break;
        if (entry.flags & ENTRY_LEDGER)
            check_ledger_entry(walk, &entry);
        else
            check_run_entry(walk, &entry);
    }
}

static void check_ends(struct verify_walk *walk, const struct hash_chain *stored, int64_t newest)
{
    if (stored->seq > walk->ledger.seq) {
        suspect_removed_run(walk);
        FAULT(walk, "the tail of the history was cut after event " ID, newest);
    }
    if (stored->seq != walk->ledger.seq || memcmp(stored->head, walk->ledger.head, HASH_SIZE) != 0)
        FAULT(walk, "the ledger's head does not match its rows, which end at event " ID, newest);
    int64_t first = INT64_MAX;
    for (struct hash_cursor at = { 0 }; hash_table_next(&walk->removed, &at);) {
        int64_t run;
        memcpy(&run, at.key, sizeof run);
        first = run < first ? run : first;
    }
    if (walk->removed.count)
        FAULT(walk, "run " ID " was removed", first);
    if (walk->trimmed && !walk->pruned)
        FAULT(walk, "the beginning of the history was removed, and not by prune");
    for (size_t i = 0; i < walk->open_count; i++)
        check_record(walk, &walk->open[i], 0);
    if (db_number(walk->audit, "SELECT count(*) FROM run WHERE NOT pruned", "") !=
        walk->check->runs)
        FAULT(walk, "the table of runs has one that the ledger lacks");
}

static void check_kept(struct verify_walk *walk, int64_t newest)
{
    if (walk->kept_id > newest)
        FAULT(walk,
              "the history ends at event " ID ", before the kept head: it was cut or replaced",
              newest);
    if (walk->kept)
        compare_kept(walk);
    if (walk->kept_differs)
        FAULT(walk, "the history up to event " ID " is not what the kept head stands for%s",
              walk->kept_id,
              walk->pruned ? "; a prune since then can also be the cause, so compare a later head"
                           : "");
}

static int show_checking(void *audit)
{
    db_progress(audit, "checking the file", 0, 0);
    return 0;
}

/* In newer releases of SQLite, integrity_check misses a row that is only in a partial index.
 * Queries would show such a row, or use it as a decision's command or outcome. */
static void check_index_sizes(struct verify_walk *walk)
{
    static const struct {
        const char *name;
        const char *condition;
    } indexes[] = {
        { "entry_detail", SCHEMA_DETAIL },
        { "entry_uncommon", SCHEMA_UNCOMMON },
        { "entry_rare", SCHEMA_RARE },
    };
    AUTO_BUFFER struct buffer sql = { 0 };
    buffer_add_text(&sql, "SELECT CASE");
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        buffer_add_format(&sql,
                          " WHEN count(*) FILTER (WHERE %s) <>"
                          " (SELECT count(*) FROM entry INDEXED BY %s WHERE %s) THEN '%s'",
                          indexes[i].condition, indexes[i].name, indexes[i].condition,
                          indexes[i].name);
    buffer_add_text(&sql, " END FROM entry NOT INDEXED");
    sqlite3_stmt *row = db_query(walk->audit, sql.data, "");
    if (db_step(walk->audit, row) && db_text(row, 0))
        FAULT(walk, "the index %s was edited: it has rows too many or too few", db_text(row, 0));
}

static void check_file(struct verify_walk *walk)
{
    struct audit *audit = walk->audit;
    sqlite3_progress_handler(audit->db, 1000000, show_checking, audit);
    check_index_sizes(walk);
    blocks_check(audit);
    sqlite3_stmt *row = db_query(audit, "PRAGMA main.integrity_check(1)", "");
    if (db_step(audit, row) && !text_equal(db_text(row, 0), "ok"))
        FAULT(walk, "the file is damaged: %s", db_text(row, 0));
    sqlite3_progress_handler(audit->db, 0, NULL, NULL);
}

static bool parse_head(const char *head, int64_t *id)
{
    size_t digits = strcspn(head, ":");
    AUTO_FREE char *number = memory_copy(head, digits);
    const char *hash = head + digits + (head[digits] == ':');
    return number_parse(number, 0, INT64_MAX, id) && strlen(hash) == 2 * HASH_SIZE &&
           strspn(hash, "0123456789abcdefABCDEF") == 2 * HASH_SIZE;
}

int audit_verify(struct audit *audit, const char *kept, struct audit_check *check,
                 struct error *error)
{
    *check = (struct audit_check){ 0 };
    struct verify_walk walk = { .audit = audit, .check = check, .kept = kept };
    if (kept && !parse_head(kept, &walk.kept_id))
        return error_message(error, EINVAL, "%s is not a head as verify prints it, ID:HASH", kept);
    db_begin_read(audit);
    schema_check(audit);
    struct hash_chain stored = { 0 };
    sqlite3_stmt *row = db_query(audit, "SELECT seq, head, base_seq, base_head FROM ledger", "");
    if (db_step(audit, row)) {
        chain_read(row, 0, &stored);
        chain_read(row, 2, &walk.ledger);
    } else {
        FAULT(&walk, "the ledger's head was removed");
    }
    walk.trimmed = walk.ledger.seq != 0;
    int64_t newest = db_number(audit, "SELECT max(id) FROM entry", "");
    check_entries(&walk, newest);
    check_ends(&walk, &stored, newest);
    check_kept(&walk, newest);
    check_file(&walk);
    check->live_runs = (int64_t)walk.open_count;
    write_head(&walk, newest, check->head, sizeof check->head);
    free(walk.open);
    hash_table_release(&walk.removed, NULL);
    return db_end(audit, error);
}
