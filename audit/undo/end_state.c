#include "audit/undo/end_state.h"

#include "audit/undo/git_files.h"
#include "audit/undo/recorder.h"
#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>

/* Beyond these, a file's size and time alone tell whether it has changed. */
enum { MAX_DIGESTED_BYTES = 256 << 10, MAX_DIGESTS = 1000, MAX_INDEX_BYTES = 64 << 20 };

struct end_state_pass {
    struct recorder *recorder;
    bool last;
    bool checkpoint;
    unsigned digests;
    int missed;
    struct error *error;
};

/* A digest of a small file's content; 0 for a large or unreadable one. It is a stored format. */
static uint64_t content_digest(int fd, const char *path)
{
    AUTO_BUFFER struct buffer content = { 0 };
    bool index = git_is_index(path);
    off_t size = lseek(fd, 0, SEEK_END), max = index ? MAX_INDEX_BYTES : MAX_DIGESTED_BYTES;
    if (size > max || lseek(fd, 0, SEEK_SET) < 0 || io_read_all(fd, (size_t)max, &content) < 0)
        return 0;
    if (index)
        git_strip_index(&content);
    return stable_hash(buffer_text(&content), content.length) | 1;
}

/* Writes through an open descriptor are not seen, so at a checkpoint the file is saved at once. */
static int save_open(struct end_state_pass *pass, struct journal_record *record, int fd)
{
    struct content_store *store = &pass->recorder->store;
    struct saved_content content;
    if (content_store_save(store, fd, record->path, &record->info, false, &content, pass->error) <
        0)
        pass->missed = 1;
    content_store_commit(store, &record->info, &content, false);
    record->type = RECORD_MODIFY;
    record->value = content.number;
    return journal_dir_append(pass->recorder->journal, record);
}

static int record_node(struct end_state_pass *pass, const struct timeline_node *node)
{
    struct recorder *recorder = pass->recorder;
    struct journal_record record = { RECORD_END_STATE, .command = node->dirty->command,
                                     .flags = recorder->flags, .path = node->path };
    AUTO_FD int pinned = nofollow_pin(node->path, &record.info);
    if (pinned < 0)
        return 0;
    bool digests = pass->digests < MAX_DIGESTS || git_is_index(node->path);
    if (!S_ISREG(record.info.mode) || (pass->last && !digests))
        return journal_dir_append(recorder->journal, &record);
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    if (!pass->last && (fd < 0 || nofollow_has_writer(fd))) {
        record.type = RECORD_OPEN;
        return pass->checkpoint ? save_open(pass, &record, pinned)
                                : journal_dir_append(recorder->journal, &record);
    }
    /* Its last writer may have closed it only just now. */
    nofollow_stat(pinned, "", &record.info);
    if (fd >= 0 && digests) {
        record.value = content_digest(fd, node->path);
        pass->digests++;
    }
    return journal_dir_append(recorder->journal, &record);
}

static int record_orphans(struct end_state_pass *pass)
{
    struct recorder *recorder = pass->recorder;
    int result = 0;
    for (size_t i = recorder->orphan_count; i-- > 0 && result == 0;) {
        int fd = recorder->orphans[i];
        struct journal_record record = { .flags = recorder->flags, .path = "" };
        if (nofollow_stat(fd, "", &record.info) < 0 || !record.info.links ||
            !nofollow_has_writer(fd)) {
            recorder->orphans[i] = recorder->orphans[--recorder->orphan_count];
            close(fd);
        } else if (pass->checkpoint && !content_store_is_saved(&recorder->store, &record.info)) {
            result = save_open(pass, &record, fd);
        }
    }
    return result;
}

/* Replays the log since the last pass, to find which files have changed and where they are now.
 * A file that is still open for writing gets a new record, and so is seen again in the next
 * pass. */
static int record_locked(struct end_state_pass *pass, const struct journal_record *checkpoint)
{
    struct recorder *recorder = pass->recorder;
    AUTO_RECORDS struct journal_records records = { 0 };
    AUTO_TIMELINE struct timeline timeline = { 0 };
    int result =
        journal_dir_read(recorder->journal, recorder->end_state_offset, &records, pass->error);
    if (result < 0)
        return result;
    off_t length = recorder->end_state_offset + (off_t)records.text.length;
    content_store_forget_new(&recorder->store);
    timeline_replay(&timeline, &records, records.count);
    timeline_locate(&timeline);
    if (checkpoint) {
        content_store_forget_saved(&recorder->store);
        result = journal_dir_append(recorder->journal, checkpoint);
    }
    for (const struct timeline_node *node = timeline.nodes; node && result == 0; node = node->next)
        if (node->dirty && node->path)
            result = record_node(pass, node);
    if (result == 0)
        result = record_orphans(pass);
    if (result == 0 && pass->last)
        result = journal_dir_append(
            recorder->journal, &(struct journal_record){ RECORD_END, .flags = recorder->flags });
    if (result < 0)
        return error_errno(pass->error, result, "cannot write the undo journal");
    recorder->end_state_offset = length;
    return pass->missed;
}

static int record_end_states(struct end_state_pass pass, const struct journal_record *checkpoint)
{
    struct path_lock lock = { .exclusive = true };
    recorder_lock(pass.recorder, &lock);
    int result = record_locked(&pass, checkpoint);
    recorder_unlock(pass.recorder, &lock);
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

bool end_state_differs(const struct end_records *ends, const struct timeline_node *node,
                       const char *path, int pinned, const struct file_stat *info)
{
    const struct file_stat *left = &node->info;
    if (S_ISDIR(left->mode) != S_ISDIR(info->mode))
        return true;
    if (S_ISDIR(info->mode))
        return !node->dirty && left->identity.inode && left->mode != info->mode;
    if (node->dirty)
        return changed_after_end(ends, node->dirty, info);
    if (left->mode != info->mode)
        return true;
    if (!node->digest || !S_ISREG(info->mode))
        return left->size != info->size || left->modified_ns != info->modified_ns;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return fd < 0 || content_digest(fd, path) != node->digest;
}

struct git_use {
    const struct end_records *ends;
    const struct timeline *timeline;
    int64_t since_ns;
    bool force;
};

static int look_for_use(const char *path, const struct file_stat *info, void *data)
{
    const struct git_use *use = data;
    if (git_is_object(path))
        return 1;
    if (S_ISDIR(info->mode) || info->changed_ns < use->since_ns)
        return 0;
    const struct timeline_node *node = timeline_lookup(use->timeline, path);
    if (!node)
        return -EBUSY;
    AUTO_FD int pinned = nofollow_pin(path, NULL);
    bool differs = (node->changed_outside && !git_is_index(path)) ||
                   end_state_differs(use->ends, node, path, pinned, info);
    return differs && !use->force ? -EBUSY : 0;
}

bool end_state_git_was_used(const struct end_records *ends, const struct timeline *timeline,
                            const char *folder, int64_t since_ns, bool force)
{
    return nofollow_walk(folder, look_for_use,
                         &(struct git_use){ ends, timeline, since_ns, force }) < 0;
}
