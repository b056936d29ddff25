#include "audit/undo/end_state.h"

#include "audit/undo/git_files.h"
#include "audit/undo/recorder.h"
#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>

/* Beyond these, a file's size and time alone tell whether it has changed. */
enum { MAX_DIGESTED_BYTES = 256 << 10, MAX_DIGESTS = 1000 };

/* In one pass. What is not copied can still be read from the file, until that changes. */
enum { MAX_COPIES = 200 };

struct end_state_pass {
    struct recorder *recorder;
    bool last;
    bool checkpoint;
    unsigned digests;
    unsigned copies;
    int missed;
    struct error *error;
    struct path_lock lock;
};

/* A digest of a small file's content; 0 for a large or unreadable one. It is a stored format. */
static uint64_t content_digest(int fd, const char *path)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (git_is_index(path))
        return git_index_digest(fd);
    if (lseek(fd, 0, SEEK_END) > MAX_DIGESTED_BYTES || lseek(fd, 0, SEEK_SET) < 0 ||
        io_read_all(fd, MAX_DIGESTED_BYTES, &content) < 0)
        return 0;
    return stable_hash(buffer_text(&content), content.length) | 1;
}

/* Writes through an open descriptor are not seen, so at a checkpoint the file is saved at once. */
static int save_open(struct end_state_pass *pass, struct journal_record record, int fd)
{
    struct recorder *recorder = pass->recorder;
    record.type = RECORD_MODIFY;
    if (content_store_save(&recorder->store, fd, record.path, &record.info, SAVE_NEEDED,
                           &record.value, pass->error) < 0)
        pass->missed = 1;
    if (saved_files_note_modified(&recorder->files, &record.info, record.step, record.value))
        content_store_unref(&recorder->store, record.value);
    return journal_dir_append(recorder->journal, &record);
}

/* The log says once that a file is open. Later passes learn it from memory. */
static int record_open(struct end_state_pass *pass, const struct timeline_node *node,
                       struct journal_record record, int pinned)
{
    struct recorder *recorder = pass->recorder;
    record.type = RECORD_OPEN;
    record_format(&recorder->carried, &record);
    if (pass->checkpoint)
        return save_open(pass, record, pinned);
    return node->dirty->type == RECORD_OPEN ? 0 : journal_dir_append(recorder->journal, &record);
}

/* 0 if somebody else writes to the file meanwhile, so that its size and time decide. */
static uint64_t take_digest(struct end_state_pass *pass, const struct journal_record *record,
                            int fd)
{
    struct file_stat after;
    if (fd < 0 || (pass->digests++ >= MAX_DIGESTS && !git_is_index(record->path)))
        return 0;
    uint64_t digest = content_digest(fd, record->path);
    nofollow_stat(fd, "", &after);
    return file_stat_unwritten(&after, &record->info) ? digest : 0;
}

/* Saves a small file as its step left it, so that the step can still be shown and merged after
 * somebody else has edited the file. Returns the content's number, or 0. */
static uint64_t save_left(struct end_state_pass *pass, const struct journal_record *change,
                          const struct journal_record *left, int fd)
{
    struct recorder *recorder = pass->recorder;
    struct error ignored;
    struct file_stat after;
    uint64_t number = 0;
    if (!recorder->classifier || !left->step || !left->value || (change->flags & RECORD_BY_UNDO) ||
        path_class_is_folded(path_class_of_change(recorder->classifier, left->path, left)) ||
        pass->copies++ >= MAX_COPIES)
        return 0;
    content_store_save(&recorder->store, fd, left->path, &left->info, SAVE_STEP, &number, &ignored);
    nofollow_stat(fd, "", &after);
    bool is_whole = file_stat_unwritten(&after, &left->info);
    /* A file that was opened and not changed must not keep its spare copy. */
    if (number && (!is_whole || (change->type == RECORD_MODIFY && change->value == number)))
        content_store_unref(&recorder->store, number);
    return is_whole ? number : 0;
}

static int record_node(struct end_state_pass *pass, const struct timeline_node *node,
                       struct journal_record record)
{
    struct recorder *recorder = pass->recorder;
    AUTO_FD int pinned = nofollow_pin(node->path, &record.info);
    if (pinned < 0)
        return 0;
    if (!S_ISREG(record.info.mode))
        return journal_dir_append(recorder->journal, &record);
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    unsigned others;
    bool closed = writer_watch_end(recorder->watch, fd, &record.info, &others);
    /* Only now is the run sure not to be in the middle of a slow close. */
    if (!closed && (pass->last || pass->checkpoint))
        others += writer_watch_others(recorder->watch, pinned, &record.info, OWN_AT_REST);
    int result = recorder_note_others(recorder, node->path, &record.info, others);
    if (result < 0)
        return result;
    if (!closed && !pass->last)
        return record_open(pass, node, record, pinned);
    record.value = take_digest(pass, &record, fd);
    uint64_t copy = save_left(pass, node->dirty, &record, fd);
    struct content_name name = journal_dir_content_name(copy);
    record.other = copy ? name.text : NULL;
    saved_files_note_left(&recorder->files, node->path, &record.info);
    return journal_dir_append(recorder->journal, &record);
}

/* Reading such a file means changing its mode, or its folder's, for a moment. A running program
 * would notice that, and a chmod of its own could be lost. */
static bool is_closed_to_owner(const char *path)
{
    return faccessat(AT_FDCWD, path, R_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) < 0 && errno == EACCES;
}

/* A file that has changed again since the log was read may no longer be where the timeline has it,
 * so it is left for the next pass. A closed file waits until the run is paused or over. */
static int record_or_carry(struct end_state_pass *pass, const struct timeline_node *node)
{
    struct recorder *recorder = pass->recorder;
    struct journal_record record = {
        RECORD_END_STATE, .command = node->dirty->command, .step = node->dirty->step,
        .flags = recorder->flags | (node->dirty->flags & RECORD_AGENT_STATE), .path = node->path
    };
    struct path_lock lock = { .paths = { node->path }, .inodes = { node->info.identity.inode } };
    bool must_wait = !pass->last && !pass->checkpoint && is_closed_to_owner(node->path);
    if (!must_wait && recorder_lock_untouched(recorder, &lock)) {
        int result = record_node(pass, node, record);
        recorder_unlock(recorder, &lock);
        return result;
    }
    record.type = node->dirty->type == RECORD_OPEN ? RECORD_OPEN : RECORD_ATTRIBUTES;
    record.info = node->info;
    record_format(&recorder->carried, &record);
    return 0;
}

static int record_orphans(struct end_state_pass *pass)
{
    struct recorder *recorder = pass->recorder;
    int result = 0;
    for (size_t i = recorder->orphan_count; i-- > 0 && result == 0;) {
        int fd = recorder->orphans[i];
        struct journal_record record = { .flags = recorder->flags, .path = "" };
        if (nofollow_stat(fd, "", &record.info) < 0 || !record.info.links ||
            nofollow_writers(fd) == WRITERS_NONE) {
            recorder->orphans[i] = recorder->orphans[--recorder->orphan_count];
            close(fd);
        } else if (pass->checkpoint && !saved_files_has(&recorder->files, &record.info)) {
            result = save_open(pass, record, fd);
        }
    }
    return result;
}

/* Replays the log since the last pass, to find which files have changed and where they are now.
 * The files that it left for this one are replayed first. An ordinary pass holds up the run's
 * changes only while it reads the log. */
static int record_locked(struct end_state_pass *pass, const struct journal_record *checkpoint)
{
    struct recorder *recorder = pass->recorder;
    AUTO_RECORDS struct journal_records records = { 0 };
    AUTO_TIMELINE struct timeline timeline = { 0 };
    size_t carried = recorder->carried.length;
    buffer_add(&records.text, buffer_text(&recorder->carried), carried);
    int result =
        journal_dir_read(recorder->journal, recorder->end_state_offset, &records, pass->error);
    if (result < 0)
        return result;
    off_t length = recorder->end_state_offset + (off_t)(records.text.length - carried);
    buffer_release(&recorder->carried);
    saved_files_begin_pass(&recorder->files, checkpoint);
    bool ordinary = !checkpoint && !pass->last;
    if (ordinary) {
        result = record_orphans(pass);
        recorder_share_lock(recorder, &pass->lock);
    }
    timeline_replay(&timeline, &records, records.count);
    timeline_locate(&timeline);
    if (checkpoint)
        result = journal_dir_append(recorder->journal, checkpoint);
    for (const struct timeline_node *node = timeline.nodes; node && result == 0; node = node->next)
        if (node->dirty && node->path)
            result = record_or_carry(pass, node);
    if (result == 0 && !ordinary)
        result = record_orphans(pass);
    if (result == 0 && pass->last)
        result = journal_dir_append(
            recorder->journal, &(struct journal_record){ RECORD_END, .flags = recorder->flags });
    if (result < 0)
        return error_errno(pass->error, result, "cannot write the undo journal");
    recorder->end_state_offset = length;
    recorder->store.settled_log_bytes = lseek(recorder->journal->log, 0, SEEK_END);
    return pass->missed;
}

static int record_end_states(struct end_state_pass pass, const struct journal_record *checkpoint)
{
    pass.lock.exclusive = true;
    recorder_lock(pass.recorder, &pass.lock);
    int result = record_locked(&pass, checkpoint);
    recorder_unlock(pass.recorder, &pass.lock);
    return result;
}

int end_state_record(struct recorder *recorder, bool last, struct error *error)
{
    return record_end_states((struct end_state_pass){ recorder, .last = last, .error = error },
                             NULL);
}

int end_state_checkpoint(struct recorder *recorder, int number, const char *name,
                         struct error *error)
{
    struct journal_record checkpoint = { RECORD_CHECKPOINT, .flags = recorder->flags,
                                         .value = (uint64_t)number, .other = name };
    return record_end_states(
        (struct end_state_pass){ recorder, .checkpoint = true, .error = error }, &checkpoint);
}

static void drop_if_unchanged(struct recorder *recorder, const struct spare_copy *spare)
{
    struct journal_record record = { RECORD_UNCHANGED, .flags = recorder->flags,
                                     .value = spare->number };
    AUTO_FD int pinned = nofollow_pin(spare->path, &record.info);
    if (!file_id_equal(&record.info.identity, &spare->identity))
        return;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    AUTO_FD int copy = journal_dir_open_content(recorder->journal, spare->number);
    if (nofollow_same_content(fd, copy) && saved_files_give_up(&recorder->files, spare) &&
        journal_dir_append(recorder->journal, &record) == 0)
        content_store_unref(&recorder->store, spare->number);
}

void end_state_drop_spares(struct recorder *recorder, int64_t now_ms)
{
    AUTO_FREE struct spare_copy **spares = saved_files_take_spares(&recorder->files, now_ms);
    for (struct spare_copy **spare = spares; *spare; spare++) {
        struct path_lock lock = { .inodes = { (*spare)->identity.inode } };
        recorder_lock(recorder, &lock);
        if (!recorder->full && (now_ms == INT64_MAX || !is_closed_to_owner((*spare)->path)))
            drop_if_unchanged(recorder, *spare);
        recorder_unlock(recorder, &lock);
        free(*spare);
    }
}

/* Without an end record, a write this soon after the last record counts as the writer's. */
#define GRACE_NS 1000000000LL

static bool by_undo(const struct journal_record *record)
{
    return record->flags & RECORD_BY_UNDO;
}

void end_state_find_ends(struct end_records *ends, const struct journal_records *records, bool live)
{
    *ends = (struct end_records){ .live = live };
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        ends->last_ns[by_undo(record)] = record->time_ns;
        if (record->type != RECORD_END)
            continue;
        ends->records = memory_resize(ends->records, ends->count + 1, sizeof record);
        ends->records[ends->count++] = record;
    }
}

void end_state_release_ends(struct end_records *ends)
{
    free(TAKE(ends->records));
}

static bool changed_after_end(const struct end_records *ends, const struct journal_record *record,
                              const struct file_stat *info)
{
    if (ends->live)
        return false;
    for (size_t i = 0; i < ends->count; i++)
        if (ends->records[i] > record && by_undo(ends->records[i]) == by_undo(record))
            return info->changed_ns > ends->records[i]->time_ns;
    return info->changed_ns - GRACE_NS > ends->last_ns[by_undo(record)];
}

bool end_state_differs(const struct end_records *ends, const struct timeline_node *node, int pinned,
                       const struct file_stat *info)
{
    const struct file_stat *left = &node->info;
    if (S_ISDIR(left->mode) != S_ISDIR(info->mode))
        return true;
    if (S_ISDIR(info->mode))
        return !node->dirty && left->identity.inode && left->mode != info->mode;
    if (node->dirty)
        return !timeline_is_node(node, info) || changed_after_end(ends, node->dirty, info);
    if (left->mode != info->mode)
        return true;
    if (!node->digest || !S_ISREG(info->mode))
        return left->size != info->size || left->modified_ns != info->modified_ns;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return !end_state_has_content(node, fd);
}

bool end_state_has_content(const struct timeline_node *node, int fd)
{
    return fd >= 0 && node->digest && content_digest(fd, node->digest_path) == node->digest;
}
