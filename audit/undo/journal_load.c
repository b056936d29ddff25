#include "audit/undo/journal_load.h"

#include "audit/query/query.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <inttypes.h>

static bool had_undo_off(const struct audit_run *run)
{
    for (const char *line = run->policy; line && *line; line += strspn(line, "\n")) {
        if (strncasecmp(line, "undo off", strlen("undo off")) == 0)
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

static int is_note(const struct audit_row *row, void *op)
{
    return text_equal(row->op, op);
}

/* Returns 1, 0 or -errno. */
static int has_note(struct audit *audit, const struct audit_run *run, const char *op,
                    struct error *error)
{
    struct audit_filter notes = { .run = run->id, .kinds = 1U << AUDIT_KIND_NOTE };
    return audit_query(audit, &notes, is_note, (void *)op, error);
}

static int changed_a_file(const struct audit_row *row, void *workspace)
{
    bool is_special = (path_within(row->target, "/dev") || path_within(row->target, "/proc") ||
                       path_within(row->target, "/sys")) &&
                      !path_within(row->target, workspace);
    return !row->request.scratch && !is_special && text_equal(row->result, "ok");
}

static int refuse_ephemeral(const struct audit_run *run, struct error *error)
{
    return error_message(error, ENOTSUP,
                         "run %" PRId64 " has --ephemeral: its changes never reach %s, and are "
                         "not in a journal",
                         run->id, run->workspace);
}

/* The history tells a run that changed nothing from one whose journal has been deleted. */
static int explain_absence(const struct loaded_journal *reading, struct audit *audit,
                           const struct audit_run *run, struct error *error)
{
    if (reading->ephemeral)
        return refuse_ephemeral(run, error);
    /* A trial has a journal only once it has been merged. */
    if (has_note(audit, run, "trial", error) > 0)
        return 0;
    if (had_undo_off(run))
        return error_message(error, ENOTSUP,
                             "run %" PRId64 " kept no journal, because of `undo off`", run->id);
    struct audit_filter writes = { .run = run->id,
                                   .kinds = 1U << KIND_WRITE,
                                   .verdicts = 1U << VERDICT_ALLOW,
                                   .no_command = true };
    int result = audit_query(audit, &writes, changed_a_file, (void *)run->workspace, error);
    if (result <= 0)
        return result;
    AUTO_FREE char *root = journal_dir_root();
    return error_message(error, ENOENT,
                         "run %" PRId64 " changed files, but its undo journal %s/%" PRId64
                         " is gone; `gatehouse report %" PRId64 "` lists them",
                         run->id, root, run->id, run->id);
}

static int add_guarded(const struct audit_row *row, void *guarded)
{
    hash_table_put(guarded, row->target, strlen(row->target), guarded);
    return 0;
}

/* These are the folders of the agents that had a profile while format 1 was written. */
static int find_agent_state(struct loaded_journal *reading, struct audit *audit,
                            const struct audit_run *run, struct error *error)
{
    static const char *const folders[] = { ".claude", ".local/state/claude", ".codex", ".gemini" };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_FREE char *path = path_join(run->home, folders[i]);
        AUTO_FREE char *real = io_real_path(path);
        if (!path_within(run->workspace, real))
            string_list_give(&reading->state_folders, TAKE(real));
    }
    struct audit_filter held = {
        .run = run->id, .kinds = 1U << KIND_WRITE, .sensitive = true, .no_command = true
    };
    return audit_query(audit, &held, add_guarded, &reading->guarded, error);
}

static bool is_agent_state(const struct loaded_journal *reading, const char *path)
{
    for (size_t i = 0; i < reading->state_folders.count; i++)
        if (record_path_is_skipped(path, reading->state_folders.items[i]))
            return !hash_table_get(&reading->guarded, path, strlen(path));
    return false;
}

static void flag_agent_state(const struct loaded_journal *reading, struct journal_record *record)
{
    bool two_names = record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE ||
                     record->type == RECORD_LINK;
    if (!(record->flags & RECORD_BY_UNDO) && is_agent_state(reading, record->path) &&
        (!two_names || is_agent_state(reading, record->other)))
        record->flags |= RECORD_AGENT_STATE;
}

int journal_load_open(struct loaded_journal *reading, struct audit *audit,
                      const struct audit_run *run, struct error *error)
{
    int result = audit ? has_note(audit, run, "ephemeral", error) : 0;
    if (result < 0)
        return result;
    reading->ephemeral = result;
    result = journal_dir_open(&reading->journal, run, error);
    if (result == 0 && reading->journal.format == 1 && audit && run->home)
        return find_agent_state(reading, audit, run, error);
    return result == -ENOENT && audit ? explain_absence(reading, audit, run, error) : result;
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
            .step = move->step,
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

int journal_load_read(struct loaded_journal *reading, bool writing, struct error *error)
{
    struct journal_records *records = &reading->records;
    if (!reading->journal.path)
        return 0;
    records_release(records);
    int result = journal_dir_read(&reading->journal, 0, records, error);
    size_t added = result < 0 ? 0 : resolve_unfinished_renames(records);
    for (; writing && added; added--)
        if ((result = journal_dir_append(&reading->journal,
                                         &records->items[records->count - added])) < 0)
            return error_errno(error, result, "cannot write the undo journal");
    for (size_t i = 0; i < records->count; i++) {
        flag_agent_state(reading, &records->items[i]);
        if (records->items[i].type == RECORD_FULL)
            reading->full_ms = records->items[i].time_ns / 1000000;
    }
    return result;
}

void journal_load_release(struct loaded_journal *reading)
{
    records_release(&reading->records);
    journal_dir_close(&reading->journal);
    string_list_release(&reading->state_folders);
    hash_table_release(&reading->guarded, NULL);
}

static bool reaches(const struct string_list *paths, const char *folder)
{
    for (size_t i = 0; paths && i < paths->count; i++)
        if (path_within(paths->items[i], folder))
            return true;
    return compare_selects(paths, folder);
}

int journal_load_check(const struct loaded_journal *reading, const struct audit_run *run,
                       const struct comparison *comparison, const struct string_list *paths,
                       bool force, struct error *error)
{
    const char *workspace = run->workspace;
    if (reading->ephemeral)
        return comparison->count ? 0 : refuse_ephemeral(run, error);
    const struct file_id *then = NULL;
    bool changed_within = false;
    for (size_t i = 0; i < reading->records.count; i++) {
        const struct journal_record *record = &reading->records.items[i];
        const char *removed = record->type == RECORD_DELETE   ? record->path
                              : record->type == RECORD_RENAME ? record->other
                                                              : NULL;
        if (removed && path_within(workspace, removed))
            return 0;
        if (record->type == RECORD_WORKSPACE)
            then = &record->info.identity;
        else if (record->id && path_within(record->path, workspace))
            changed_within = true;
    }
    if (!changed_within || !reaches(paths, workspace))
        return 0;
    struct file_stat now = nofollow_stat_path(workspace);
    if (!S_ISDIR(now.mode))
        return error_message(error, ENOENT,
                             "the workspace of run %" PRId64 ", %s, is no longer there; if it was "
                             "moved or renamed, move it back first",
                             run->id, workspace);
    /* Some filesystems renumber inodes, and overlayfs changes birth times. */
    if (then && !force && then->inode != now.identity.inode &&
        then->born_ns != now.identity.born_ns)
        return error_message(error, ESTALE,
                             "%s is not the folder that run %" PRId64 " worked in; move that one "
                             "back, or use `undo --force` on this one",
                             workspace, run->id);
    return 0;
}
