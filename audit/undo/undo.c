#include "audit/undo/undo.h"

#include "audit/undo/crash_marker.h"
#include "audit/undo/end_state.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/file.h>

static bool had_undo_off(const struct audit_run *run)
{
    for (const char *line = run->policy; line && *line; line += strspn(line, "\n")) {
        if (strncasecmp(line, "undo off", strlen("undo off")) == 0)
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

static int open_journal(struct journal_dir *journal, const struct audit_run *run,
                        struct error *error)
{
    int result = journal_dir_open(journal, run, error);
    if (result == -ENOENT && had_undo_off(run))
        return error_message(error, ENOTSUP,
                             "run %" PRId64 " kept no journal, because of `undo off`", run->id);
    return result == -ENOENT ? 0 : result;
}

/* A rename is recorded before it is made, so one whose writer was killed has no result. This
 * finds the result on the disk and appends it to the records in memory. Returns how many it
 * appended. */
static size_t resolve_unfinished_renames(struct journal_records *records)
{
    struct hash_table unfinished = { 0 };
    size_t count = records->count;
    for (size_t i = 0; i < count; i++) {
        struct journal_record *record = &records->items[i];
        if (record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE)
            hash_table_put(&unfinished, &record->id, sizeof record->id, record);
        else if (record->type == RECORD_DONE || record->type == RECORD_CANCEL)
            hash_table_remove(&unfinished, &record->id, sizeof record->id);
    }
    AUTO_FREE struct journal_record *results =
        memory_resize(NULL, unfinished.count + 1, sizeof *results);
    size_t added = 0;
    for (size_t i = 0; i < count && added < unfinished.count; i++) {
        const struct journal_record *move = &records->items[i];
        if (hash_table_get(&unfinished, &move->id, sizeof move->id) != move)
            continue;
        struct file_stat info = nofollow_stat_path(move->other);
        bool stayed = file_id_equal(&info.identity, &move->info.identity);
        results[added++] = (struct journal_record){
            stayed ? RECORD_CANCEL : RECORD_DONE,
            move->id,
            records->items[count - 1].time_ns,
            .flags = move->flags,
            .path = "",
            .other = "",
        };
    }
    hash_table_release(&unfinished, NULL);
    records->items = memory_resize(records->items, count + added + 1, sizeof *results);
    memcpy(records->items + count, results, added * sizeof *results);
    records->count += added;
    return added;
}

int undo_load_journal(struct loaded_journal *reading, const struct audit_run *run,
                      struct error *error)
{
    int result = open_journal(&reading->journal, run, error);
    if (result == 0 && reading->journal.path)
        result = journal_dir_read(&reading->journal, 0, &reading->records, error);
    if (result == 0)
        resolve_unfinished_renames(&reading->records);
    return result;
}

void undo_release_journal(struct loaded_journal *reading)
{
    records_release(&reading->records);
    journal_dir_close(&reading->journal);
}

/* While the log is locked, neither the supervisor's broker nor another undo makes a change. */
static int lock_and_read(struct loaded_journal *reading, bool writing, struct error *error)
{
    struct journal_records *records = &reading->records;
    if (!reading->journal.path)
        return 0;
    if (TEMP_FAILURE_RETRY(flock(reading->journal.log, LOCK_EX)) < 0)
        return error_errno(error, errno, "cannot lock %s", reading->journal.path);
    records_release(records);
    int result = journal_dir_read(&reading->journal, 0, records, error);
    size_t added = result < 0 ? 0 : resolve_unfinished_renames(records);
    for (; writing && added; added--)
        if ((result = journal_dir_append(&reading->journal,
                                         &records->items[records->count - added])) < 0)
            return error_errno(error, result, "cannot write the undo journal");
    return result;
}

static void plan(struct undo *undo, const struct audit_run *run, const struct undo_options *options)
{
    compare_with_disk(&undo->review, &undo->reading.journal, &undo->reading.records,
                      undo->point.index, run->workspace, options->checkpoint != NULL);
    restore_plan(&undo->restore, &undo->review, options->paths, options->force);
}

/* Takes the checkpoint that lets this undo be undone, unless an interrupted undo has taken it
 * already. */
static int mark_ended_run(struct undo *undo, struct error *error)
{
    const struct journal_records *records = &undo->reading.records;
    bool unfinished = false;
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        if (record->type == RECORD_CHECKPOINT) {
            undo->before = (int)record->value;
            unfinished = record->flags & RECORD_BY_UNDO;
        } else if (record->type == RECORD_DONE && !record->id) {
            unfinished = false;
        }
    }
    if (unfinished)
        return 0;
    struct journal_record mark = { RECORD_CHECKPOINT, .flags = RECORD_BY_UNDO,
                                   .value = (uint64_t)++undo->before, .other = POINT_BEFORE_UNDO };
    int result = journal_dir_append(&undo->reading.journal, &mark);
    return result < 0 ? error_errno(error, result, "cannot write the undo journal") : 0;
}

/* The same for a live run. Its supervisor needs the lock for the checkpoint and may finish a
 * change meanwhile, so the plan is made again. */
static int mark_live_run(struct undo *undo, const struct audit_run *run,
                         const struct undo_options *options, struct error *error)
{
    restore_release(&undo->restore);
    compare_release(&undo->review);
    flock(undo->reading.journal.log, LOCK_UN);
    int result = options->checkpoint(POINT_BEFORE_UNDO, options->data, error);
    if (result < 0)
        return result;
    undo->before = result;
    if ((result = lock_and_read(&undo->reading, true, error)) == 0)
        plan(undo, run, options);
    return result;
}

/* A writer that was killed recorded no end states. Its files are judged by their ctime, which
 * this undo may update, so first record the state of those that nobody else has changed. */
static void record_missing_end_states(const struct comparison *comparison)
{
    for (const struct timeline_node *node = comparison->timeline.nodes; node; node = node->next) {
        struct journal_record left = { RECORD_END_STATE, .flags = RECORD_BY_UNDO,
                                       .path = node->path };
        AUTO_FD int pinned = node->dirty && node->path ? nofollow_pin(node->path, &left.info) : -1;
        if (pinned >= 0 &&
            !end_state_differs(&comparison->ends, node, node->path, pinned, &left.info))
            journal_dir_append(comparison->journal, &left);
    }
}

static int apply(struct undo *undo, bool live, struct error *error)
{
    const struct journal_dir *journal = &undo->reading.journal;
    struct recorder recorder;
    if (!live)
        record_missing_end_states(&undo->review);
    recorder_init(&recorder, journal, INT64_MAX, RECORD_BY_UNDO);
    pid_t marker = crash_marker_start(journal, RECORD_BY_UNDO, 0);
    restore_apply(&undo->restore, &recorder);
    int result = end_state_record(&recorder, !live, error);
    journal_dir_append(journal, &(struct journal_record){ RECORD_DONE, .flags = RECORD_BY_UNDO });
    crash_marker_stop(marker);
    recorder_release(&recorder);
    return result;
}

int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error)
{
    *undo = (struct undo){ .reading = NO_READING };
    struct loaded_journal *reading = &undo->reading;
    int result = open_journal(&reading->journal, run, error);
    if (result == 0)
        result = lock_and_read(reading, !options->dry_run, error);
    if (result == 0)
        result =
            restore_point_find(audit, run, &reading->records, options->to, &undo->point, error);
    if (result == 0)
        plan(undo, run, options);
    if (result == 0 && undo->restore.work && !options->dry_run) {
        bool live = options->checkpoint != NULL;
        result = live ? mark_live_run(undo, run, options, error) : mark_ended_run(undo, error);
        if (result == 0)
            result = apply(undo, live, error);
    }
    if (reading->journal.path)
        flock(reading->journal.log, LOCK_UN);
    return result;
}

void undo_release(struct undo *undo)
{
    restore_release(&undo->restore);
    compare_release(&undo->review);
    undo_release_journal(&undo->reading);
}
