#include "audit/write/prune.h"

#include "audit/store/audit_run.h"
#include "audit/store/batch.h"
#include "audit/store/blocks.h"
#include "audit/store/schema.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <inttypes.h>

enum {
    RUNS_AT_ONCE = 200,
    BLOCKS_AT_ONCE = 32,
    LEDGER_AT_ONCE = 1000,
    ENTRIES_FOR_A_RUN = 8,
    YIELD_US = 2000 /* a waiter tries this often */
};

static int64_t used_bytes(struct audit *audit)
{
    int64_t pages =
        db_number(audit, "PRAGMA page_count", "") - db_number(audit, "PRAGMA freelist_count", "");
    return pages * db_number(audit, "PRAGMA page_size", "");
}

/* Returns freed pages to the filesystem, commits, and yields the lock to any waiter. */
static int end_batch(struct audit *audit, struct error *error)
{
    db_run(audit, "PRAGMA incremental_vacuum", "");
    int result = db_end(audit, error);
    usleep(YIELD_US);
    return result;
}

static bool is_spared(const struct audit_prune *prune, int64_t run)
{
    for (size_t i = 0; i < prune->spared_count; i++)
        if (prune->spared[i] == run)
            return true;
    return false;
}

/* Counts the next runs to go, and lists them unless it is a dry run. */
static void choose(struct audit *audit, struct audit_prune *prune, struct json_object *runs)
{
    int64_t used = used_bytes(audit);
    int64_t entries =
        db_number(audit, "SELECT sum(seq + ?) FROM run", "i", (int64_t)ENTRIES_FOR_A_RUN);
    double excess = prune->max_bytes < 0 ? 0 : (double)(used - prune->max_bytes);
    sqlite3_stmt *row = db_query(audit,
                                 "SELECT r.id, r.seq, e.time_ms FROM run r JOIN entry e ON"
                                 " e.id = r.end_id WHERE NOT r.pruned ORDER BY r.id",
                                 "");
    while (json_object_array_length(runs) < RUNS_AT_ONCE && db_step(audit, row)) {
        if ((excess <= 0 && sqlite3_column_int64(row, 2) >= prune->before_ms) ||
            is_spared(prune, sqlite3_column_int64(row, 0)))
            continue;
        int64_t length = sqlite3_column_int64(row, 1);
        excess -= (double)(length + ENTRIES_FOR_A_RUN) * (double)used / (double)entries;
        prune->runs++;
        prune->entries += length;
        if (prune->dry_run)
            continue;
        json_object_array_add(runs, json_object_new_int64(sqlite3_column_int64(row, 0)));
        /* A crash may have left one that was already stored. */
        backlog_remove(audit, sqlite3_column_int64(row, 0));
    }
    sqlite3_reset(row);
}

/* Marks the next runs as pruned and records that in the ledger before anything is deleted, so
 * that `verify` can tell an interrupted prune from tampering. Returns their number. */
static int mark_for_removal(struct audit *audit, struct audit_prune *prune, struct error *error)
{
    struct append append;
    append_begin(&append, audit);
    AUTO_JSON struct json_object *extra = json_object_new_object();
    struct json_object *runs = json_object_new_array();
    json_object_object_add(extra, "runs", runs);
    choose(audit, prune, runs);
    int count = (int)json_object_array_length(runs);
    if (count) {
        AUTO_FREE char *text = string_format("%d run%s removed", count, count == 1 ? "" : "s");
        int64_t id = append_ledger(
            &append, (struct audit_entry){ .flags = ENTRY_PRUNE, .target = text }, extra);
        db_run(audit, "UPDATE run SET pruned = ? WHERE id IN (SELECT value FROM json_each(?))",
               "is", id, extra_text(runs));
    }
    int result = append_end(&append, error);
    return result < 0 ? result : count;
}

/* Deletes the block's entries that belong to runs marked by `mark`, or else those up to last_id. */
static void delete_in_block(struct audit *audit, int64_t block, int64_t mark, int64_t last_id)
{
#define DOOMED                                                                                     \
    " FROM entry WHERE id >= ?1 AND id < ?2 AND (id <= ?3 OR NOT facts & ?4 AND"                   \
    " (SELECT pruned FROM run WHERE id = entry.run) BETWEEN 1 AND ?5)"
    int64_t first = block << BLOCK_SHIFT;
    int64_t end = (block + 1) << BLOCK_SHIFT;
    if (!db_number(audit, "SELECT 1" DOOMED, "iiiii", first, end, last_id, ENTRY_LEDGER, mark))
        return;
    bool indexed = block < blocks_newest(audit);
    if (indexed)
        blocks_remove(audit, block);
    db_run(audit, "DELETE" DOOMED, "iiiii", first, end, last_id, ENTRY_LEDGER, mark);
    if (indexed)
        blocks_add(audit, block);
}

/* Deletes a batch of the marked runs' repeats, and returns whether there were any. */
static bool delete_repeats(struct audit *audit, int64_t mark, int64_t blocks)
{
    db_run(audit,
           "DELETE FROM repeat WHERE (run, seq) IN (SELECT run, seq FROM repeat WHERE"
           " run IN (SELECT id FROM run WHERE pruned BETWEEN 1 AND ?) LIMIT ?)",
           "ii", mark, blocks << BLOCK_SHIFT);
    return sqlite3_changes(audit->db);
}

/* Deletes the marked runs, so many blocks to a transaction. `mark` limits this to those marked by
 * now, since another prune may mark more meanwhile. */
static int remove_runs(struct audit *audit, int64_t blocks, struct error *error)
{
    int64_t mark = db_number(audit, "SELECT max(pruned) FROM run", "");
    int64_t first =
        db_number(audit, "SELECT min(start_id) FROM run WHERE pruned", "") >> BLOCK_SHIFT;
    int64_t last = db_number(audit, "SELECT max(end_id) FROM run WHERE pruned", "") >> BLOCK_SHIFT;
    int result = db_end(audit, error);
    for (int64_t block = first; mark && result == 0 && block <= last; block += blocks) {
        db_progress(audit, "pruning", block - first, last - first + 1);
        db_begin_write(audit);
        for (int64_t at = block; at < block + blocks; at++)
            delete_in_block(audit, at, mark, 0);
        result = end_batch(audit, error);
    }
    for (bool more = mark; more && result == 0; result = end_batch(audit, error)) {
        db_begin_write(audit);
        more = delete_repeats(audit, mark, blocks);
    }
    if (result < 0 || !mark)
        return result;
    db_begin_write(audit);
    db_run(audit, "DELETE FROM run WHERE pruned BETWEEN 1 AND ?", "i", mark);
    db_run(audit,
           "DELETE FROM policy WHERE digest NOT IN (SELECT json_extract(e.extra, '$.policy')"
           " FROM run r JOIN entry e ON e.id = r.start_id)",
           "");
    db_run(audit, "DELETE FROM saved WHERE lifetime = 'run' AND run NOT IN (SELECT id FROM run)",
           "");
    return end_batch(audit, error);
}

/* Deletes a batch of ledger entries that precede the oldest remaining run, and stores the hash
 * that the chain now starts from. The last prune's entry stays, to account for the gap. Returns
 * how many were deleted. */
static int trim_ledger(struct audit *audit, const struct audit_prune *prune, struct error *error)
{
    db_begin_write(audit);
    struct hash_chain base = { 0 };
    sqlite3_stmt *row = db_query(audit, "SELECT base_seq, base_head FROM ledger", "");
    if (db_step(audit, row))
        chain_read(row, 0, &base);
    row = db_query(audit,
                   "SELECT " SQL_ENTRY_COLUMNS " FROM entry e" SQL_JOIN_RULE
                   "WHERE e.id < (SELECT min(p.id, coalesce((SELECT min(start_id) FROM run), p.id))"
                   " FROM entry p WHERE " SCHEMA_RARE " AND facts & 2048 ORDER BY id DESC LIMIT 1)"
                   " ORDER BY e.id LIMIT ?",
                   "i", (int64_t)LEDGER_AT_ONCE);
    int count = 0;
    int64_t last = 0;
    for (struct audit_entry entry; db_step(audit, row); count++, last = entry.id) {
        entry_read(row, &entry);
        if (prune->max_bytes < 0 && entry.time_ms >= prune->before_ms)
            break;
        if (chain_extend(&base, &entry) != entry.link)
            db_error(audit, EBADMSG,
                     "event %" PRId64 " is not as it was written; see 'gatehouse verify'",
                     entry.id);
    }
    sqlite3_reset(row);
    for (int64_t id; (id = db_number(audit, "SELECT min(id) FROM entry", "")) && id <= last;)
        delete_in_block(audit, id >> BLOCK_SHIFT, 0, last);
    if (count)
        db_run(audit, "UPDATE ledger SET base_seq = ?, base_head = ?", "ih", base.seq, base.head);

    int result = end_batch(audit, error);
    return result < 0 ? result : count;
}

static int compact_index(struct audit *audit, struct error *error)
{
    int result = 0;
    for (bool first = true, more = true; more && result == 0; first = false) {
        db_begin_write(audit);
        more = blocks_compact(audit, first);
        result = end_batch(audit, error);
    }
    return result;
}

static int try_removing(struct audit *audit, const struct audit_prune *prune, int64_t blocks,
                        struct error *error)
{
    int changes = sqlite3_total_changes(audit->db);
    int result = remove_runs(audit, blocks, error);
    if (result == 0)
        while ((result = trim_ledger(audit, prune, error)) == LEDGER_AT_ONCE)
            continue;
    if (result >= 0 && sqlite3_total_changes(audit->db) != changes)
        result = compact_index(audit, error);
    return result < 0 ? result : 0;
}

/* Space is returned only at a checkpoint, and the disk may fill before one is due. So on ENOSPC
 * this checkpoints and retries in the smallest transactions, as long as the history shrinks. */
static int remove_marked(struct audit *audit, const struct audit_prune *prune, struct error *error)
{
    for (int64_t before = INT64_MAX, blocks = BLOCKS_AT_ONCE;; blocks = 1) {
        int result = try_removing(audit, prune, blocks, error);
        if (result != -ENOSPC)
            return result;
        db_checkpoint(audit, 0);
        int64_t used = used_bytes(audit);
        if (db_end(audit, error) < 0 || used >= before)
            return result;
        before = used;
    }
}

int audit_prune(struct audit *audit, struct audit_prune *prune, struct error *error)
{
    audit_settle(audit);
    prune->runs = prune->entries = 0;
    prune->bytes_before = prune->bytes_after = used_bytes(audit);
    if (prune->dry_run) {
        AUTO_JSON struct json_object *none = json_object_new_array();
        choose(audit, prune, none);
        return db_end(audit, error);
    }
    int result;
    while ((result = remove_marked(audit, prune, error)) == 0 &&
           (result = mark_for_removal(audit, prune, error)) > 0)
        continue;
    if (result < 0)
        return result;
    db_checkpoint(audit, 0);
    prune->bytes_after = used_bytes(audit);
    return db_end(audit, error);
}
