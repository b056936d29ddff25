#include "audit/undo/recorder.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <sys/file.h>

enum { MAX_ORPHANS = 256 };

/* A change between recorder_before and recorder_after. */
struct pending_change {
    struct recorder *recorder;
    const struct journal_change *change;
    struct error *error;
    bool lossy;
    struct path_lock lock;
    struct journal_record common;
    struct file_stat at;
    struct file_stat from;
    bool at_named; /* false where a descriptor's file is no longer at its path */
    bool from_named;

    bool written;
    bool moves;
    bool creates;
    bool modifies; /* the file at the name counts as saved once the change is made */
    bool deletes;
    uint64_t content; /* with a reference; or 0 */
};

void recorder_init(struct recorder *recorder, const struct journal_dir *journal, int64_t cap,
                   unsigned flags)
{
    *recorder = (struct recorder){ .journal = journal, .flags = flags };
    recorder->end_state_offset = lseek(journal->log, 0, SEEK_END);
    content_store_init(&recorder->store, journal, cap);
    saved_files_init(&recorder->files);
    git_recorder_init(&recorder->git, &recorder->store);
    recorder->locks =
        (struct path_locks){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .shared_fd = -1 };
    if (!(flags & RECORD_BY_UNDO))
        recorder->locks.shared_fd = journal->log;
}

void recorder_release(struct recorder *recorder)
{
    content_store_release(&recorder->store);
    saved_files_release(&recorder->files);
    buffer_release(&recorder->carried);
    while (recorder->orphan_count)
        close(recorder->orphans[--recorder->orphan_count]);
    free(TAKE(recorder->orphans));
}

static bool locks_conflict(const struct path_lock *a, const struct path_lock *b)
{
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < 2; j++)
            if ((a->inodes[i] && a->inodes[i] == b->inodes[j]) ||
                (a->paths[i] && text_equal(a->paths[i], b->paths[j])))
                return true;
    return a->exclusive || b->exclusive;
}

static bool must_wait(const struct path_locks *locks, const struct path_lock *lock)
{
    for (const struct path_lock *other = locks->held; other; other = other->next)
        if (locks_conflict(lock, other))
            return true;
    return false;
}

void recorder_lock(struct recorder *recorder, struct path_lock *lock)
{
    struct path_locks *locks = &recorder->locks;
    pthread_mutex_lock(&locks->mutex);
    while (must_wait(locks, lock))
        pthread_cond_wait(&locks->freed, &locks->mutex);
    if (!locks->held && locks->shared_fd >= 0)
        TEMP_FAILURE_RETRY(flock(locks->shared_fd, LOCK_SH));
    lock->next = locks->held;
    locks->held = lock;
    for (size_t i = 0; i < 2 && locks->shared; i++) {
        if (lock->paths[i])
            hash_table_put(&locks->taken_paths, lock->paths[i], strlen(lock->paths[i]), locks);
        if (lock->inodes[i])
            hash_table_put(&locks->taken_inodes, &lock->inodes[i], sizeof *lock->inodes, locks);
    }
    pthread_mutex_unlock(&locks->mutex);
}

void recorder_share_lock(struct recorder *recorder, struct path_lock *lock)
{
    struct path_locks *locks = &recorder->locks;
    pthread_mutex_lock(&locks->mutex);
    lock->exclusive = false;
    locks->shared = lock;
    pthread_cond_broadcast(&locks->freed);
    pthread_mutex_unlock(&locks->mutex);
}

bool recorder_lock_untouched(struct recorder *recorder, struct path_lock *lock)
{
    struct path_locks *locks = &recorder->locks;
    pthread_mutex_lock(&locks->mutex);
    bool touched = hash_table_get(&locks->taken_paths, lock->paths[0], strlen(lock->paths[0])) ||
                   hash_table_get(&locks->taken_inodes, lock->inodes, sizeof *lock->inodes);
    if (!touched) {
        lock->next = locks->held;
        locks->held = lock;
    }
    pthread_mutex_unlock(&locks->mutex);
    return !touched;
}

void recorder_unlock(struct recorder *recorder, struct path_lock *lock)
{
    struct path_locks *locks = &recorder->locks;
    pthread_mutex_lock(&locks->mutex);
    struct path_lock **link = &locks->held;
    while (*link != lock)
        link = &(*link)->next;
    *link = lock->next;
    if (lock == locks->shared) {
        locks->shared = NULL;
        hash_table_release(&locks->taken_paths, NULL);
        hash_table_release(&locks->taken_inodes, NULL);
    }
    if (!locks->held && locks->shared_fd >= 0)
        flock(locks->shared_fd, LOCK_UN);
    pthread_cond_broadcast(&locks->freed);
    pthread_mutex_unlock(&locks->mutex);
}

static int write_record(struct pending_change *pending, struct journal_record record)
{
    record.id = pending->common.id;
    record.command = pending->common.command;
    record.step = pending->common.step;
    record.flags |= pending->common.flags;
    int result = journal_dir_append(pending->recorder->journal, &record);
    pending->written |= result == 0;
    if (result < 0 && !pending->lossy)
        return error_errno(pending->error, result, "cannot write the undo journal");
    return 0;
}

static int write_with_xattrs(struct pending_change *pending, struct journal_record record,
                             int pinned)
{
    AUTO_BUFFER struct buffer block = { 0 };
    nofollow_get_xattrs(pinned, &block);
    record.flags |= RECORD_HAS_XATTRS;
    record.xattrs = block.data;
    record.xattrs_size = block.length;
    return write_record(pending, record);
}

static int save_content(struct pending_change *pending, struct journal_record *record)
{
    struct recorder *recorder = pending->recorder;
    bool deletes = record->type == RECORD_DELETE;
    bool between_steps = !pending->change->agent_state &&
                         saved_files_step(&recorder->files, &record->info) != pending->common.step;
    unsigned flags = (deletes ? SAVE_DELETING : 0) | (between_steps ? SAVE_STEP : 0) |
                     (saved_files_has(&recorder->files, &record->info) ? 0 : SAVE_NEEDED);
    int result = content_store_save(&recorder->store, pending->change->at.object, record->path,
                                    &record->info, flags, &pending->content, pending->error);
    /* After an accepted loss, an overwritten file still counts as saved, so that the person is
     * not asked about it again. */
    pending->modifies = !deletes;
    pending->deletes = deletes && result == 0;
    record->value = pending->content;
    return pending->lossy ? 0 : result;
}

static int record_modify(struct pending_change *pending, const char *path)
{
    struct journal_record record = { RECORD_MODIFY, .info = pending->at, .path = path };
    int result = save_content(pending, &record);
    return result < 0 ? result : write_record(pending, record);
}

static void watch_orphan(struct recorder *recorder, int pinned, const struct file_stat *info)
{
    if (!S_ISREG(info->mode) || info->links < 2 || !saved_files_has(&recorder->files, info))
        return;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    if (fd < 0 || nofollow_writers(fd) == WRITERS_NONE)
        return;
    pthread_mutex_lock(&recorder->store.lock);
    if (!recorder->orphans)
        recorder->orphans = memory_resize(NULL, MAX_ORPHANS, sizeof(int));
    if (recorder->orphan_count < MAX_ORPHANS)
        recorder->orphans[recorder->orphan_count++] = fd_take(&fd);
    pthread_mutex_unlock(&recorder->store.lock);
}

static int record_delete(struct pending_change *pending)
{
    const struct file_stat *info = &pending->at;
    const char *path = pending->change->at.path;
    int pinned = pending->change->at.object;
    AUTO_FREE char *text = S_ISLNK(info->mode) ? nofollow_link_text(pinned) : NULL;
    struct journal_record record = { RECORD_DELETE, .info = *info, .path = path, .other = text };
    watch_orphan(pending->recorder, pinned, info);
    int result = save_content(pending, &record);
    if (result < 0)
        return result;
    bool restorable = record.value || !S_ISREG(info->mode) || !info->size;
    return restorable ? write_with_xattrs(pending, record, pinned) : write_record(pending, record);
}

static int record_create(struct pending_change *pending, uint32_t mode)
{
    struct journal_record record = { RECORD_CREATE, .path = pending->change->at.path };
    record.info.mode = mode & S_IFMT;
    return write_record(pending, record);
}

static int record_rename(struct pending_change *pending)
{
    const struct journal_change *change = pending->change;
    const struct journal_name *at = &change->at;
    struct journal_record seen = { RECORD_SEEN, .info = pending->at, .path = at->path };
    struct journal_record move = { change->exchange ? RECORD_EXCHANGE : RECORD_RENAME,
                                   .info = pending->from, .path = at->path,
                                   .other = change->from.path };
    int result = 0;
    if (!pending->from.mode || file_id_equal(&pending->at.identity, &pending->from.identity))
        return 0;
    if (pending->at.mode)
        result = change->exchange ? write_record(pending, seen) : record_delete(pending);
    pending->moves = true;
    return result < 0 ? result : write_record(pending, move);
}

static int record_link(struct pending_change *pending)
{
    const struct journal_change *change = pending->change;
    const struct file_stat *info = &pending->from;
    if (pending->at.mode || S_ISDIR(info->mode) || (pending->from_named && !info->mode))
        return 0;
    if (!pending->from_named) {
        pending->creates = !info->links;
        return record_create(pending, info->mode ? info->mode : S_IFREG);
    }
    return write_record(pending, (struct journal_record){ RECORD_LINK, .info = *info,
                                                          .path = change->at.path,
                                                          .other = change->from.path });
}

static int record_change(struct pending_change *pending)
{
    const struct journal_change *change = pending->change;
    const struct file_stat *info = &pending->at;
    const char *path = pending->at_named ? change->at.path : "";
    enum op op = change->op;
    if (op == OP_RENAME)
        return record_rename(pending);
    if (op == OP_LINK)
        return record_link(pending);
    if (!info->mode && op != OP_DELETE && change->at.parent >= 0) {
        pending->creates = op != OP_MKDIR;
        return record_create(pending, op == OP_MKDIR     ? S_IFDIR
                                      : op == OP_SYMLINK ? S_IFLNK
                                                         : S_IFREG);
    }
    if (!info->links || op == OP_MKDIR || op == OP_SYMLINK)
        return 0;
    if (op == OP_DELETE)
        return record_delete(pending);
    writer_watch_add(pending->recorder->watch, change->at.object, info);
    if (op == OP_CREATE || op == OP_MODIFY)
        return S_ISREG(info->mode) ? record_modify(pending, path) : 0;
    struct journal_record record = { RECORD_ATTRIBUTES, .info = *info, .path = path };
    return op == OP_XATTR ? write_with_xattrs(pending, record, change->at.object)
                          : write_record(pending, record);
}

static bool leads_to(const char *path, int pinned)
{
    struct file_stat found, expected;
    AUTO_FD int fd = path[0] == '/' ? nofollow_pin(path, &found) : -1;
    return fd >= 0 && nofollow_stat(pinned, "", &expected) == 0 &&
           file_id_equal(&found.identity, &expected.identity);
}

/* Reads the file's state again now that the path lock is held. -EAGAIN if the name no longer
 * leads to the pinned file. */
static int refresh(struct pending_change *pending, const struct journal_name *name,
                   struct file_stat *info, bool *named)
{
    struct recorder *recorder = pending->recorder;
    if (!name->path)
        return 0;
    int result =
        info->mode ? content_store_detach(&recorder->store, name->object, info, pending->error) : 0;
    if (result < 0 && !pending->lossy)
        return result;
    if (name->parent < 0) {
        nofollow_stat(name->object, "", info);
        *named = leads_to(name->path, name->object);
        return 0;
    }
    struct file_stat present;
    *named = true;
    result = nofollow_stat(name->parent, name->name, &present);
    bool unchanged = file_id_equal(&present.identity, &info->identity);
    if (unchanged)
        *info = present;
    if (unchanged && recorder->folders_moved) {
        AUTO_FREE char *parent = path_parent(name->path);
        unchanged =
            info->mode ? leads_to(name->path, name->object) : leads_to(parent, name->parent);
    }
    if (unchanged || pending->lossy || (result < 0 && result != -ENOENT))
        return 0;
    return error_message(pending->error, EAGAIN, "%s changed meanwhile", name->path);
}

int recorder_note_others(struct recorder *recorder, const char *path, const struct file_stat *info,
                         unsigned others)
{
    struct journal_record record = { RECORD_OUTSIDE, .flags = recorder->flags, .info = *info,
                                     .value = others, .path = path };
    saved_files_check(&recorder->files, info, others);
    return others ? journal_dir_append(recorder->journal, &record) : 0;
}

/* Somebody else's edit must be noted, and saved, before this change goes over it. */
static void look_for_others(struct pending_change *pending, const struct journal_name *name,
                            const struct file_stat *info)
{
    struct recorder *recorder = pending->recorder;
    bool loses_name = pending->change->op == OP_DELETE || pending->change->op == OP_RENAME;
    enum own_writers own = pending->change->opened ? OWN_ONE_OPEN
                           : loses_name            ? OWN_AT_REST
                                                   : OWN_UNKNOWN;
    if (S_ISREG(info->mode))
        recorder_note_others(recorder, name->path, info,
                             writer_watch_others(recorder->watch, name->object, info, own));
}

/* -EDQUOT if the log has no room. Once that loss is accepted, nothing more is recorded. */
static int check_room(struct pending_change *pending)
{
    struct recorder *recorder = pending->recorder;
    if (!recorder->full && content_store_log_fits(&recorder->store))
        return 0;
    if (pending->lossy && !atomic_exchange(&recorder->full, true))
        write_record(pending, (struct journal_record){ .type = RECORD_FULL });
    return error_message(pending->error, EDQUOT, "the journal is full: `limit journal` is %s",
                         size_label(recorder->store.cap).text);
}

/* Records what the change does to a ref or an index at path. source has the new content. */
static int record_git(struct pending_change *pending, const char *path, int old, int source)
{
    AUTO_GIT_RECORD struct git_record made = { 0 };
    int result = git_record_make(&pending->recorder->git, path, old, source, &made, pending->error);
    return result > 0 ? write_record(pending, made.record) : pending->lossy ? 0 : result;
}

/* git replaces such files whole, so their next content is known beforehand. */
static int record_git_ends(struct pending_change *pending)
{
    const struct journal_change *change = pending->change;
    const struct journal_name *at = &change->at, *from = &change->from;
    bool renames = change->op == OP_RENAME && !change->exchange;
    if (change->op == OP_DELETE)
        return record_git(pending, at->path, at->object, -1);
    if (change->content)
        return record_git(pending, at->path, at->object, *change->content);
    if ((!renames && change->op != OP_LINK) || !pending->from_named || !pending->written)
        return 0;
    int result = record_git(pending, at->path, at->object, from->object);
    return result == 0 && renames ? record_git(pending, from->path, from->object, -1) : result;
}

static int record_locked(struct pending_change *pending, bool two_ends)
{
    const struct journal_change *change = pending->change;
    int result = refresh(pending, &change->at, &pending->at, &pending->at_named);
    if (result == 0 && two_ends)
        result = refresh(pending, &change->from, &pending->from, &pending->from_named);
    if (result < 0)
        return result;
    if ((result = check_room(pending)) < 0)
        return pending->lossy ? 0 : result;
    if (pending->at_named)
        look_for_others(pending, &change->at, &pending->at);
    if (pending->from_named)
        look_for_others(pending, &change->from, &pending->from);
    return record_change(pending) ?: record_git_ends(pending);
}

/* Records the result if replay needs it, keeps or drops the saved content, and unlocks. */
static void conclude(struct pending_change *pending, bool done)
{
    struct recorder *recorder = pending->recorder;
    pending->lossy = true;
    if (done ? pending->moves : pending->written)
        write_record(pending,
                     (struct journal_record){ .type = done ? RECORD_DONE : RECORD_CANCEL });
    /* A file counts as saved only now, because replay ignores the records of a failed change. */
    bool surplus = !done || (pending->modifies &&
                             saved_files_note_modified(&recorder->files, &pending->at,
                                                       pending->common.step, pending->content));
    if (surplus && pending->content)
        content_store_unref(&recorder->store, pending->content);
    if (done && pending->deletes)
        saved_files_note_deleted(&recorder->files, &pending->at);
    if (done && pending->deletes && pending->at.links == 1)
        writer_watch_forget(recorder->watch, &pending->at);
    if (done && pending->lock.exclusive)
        recorder->folders_moved = true;
    recorder_unlock(recorder, &pending->lock);
    free(pending);
}

int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error)
{
    bool two_ends = change->op == OP_RENAME || change->op == OP_LINK;
    struct file_stat at = { 0 };
    change->saved = NULL;
    if (change->at.object >= 0)
        nofollow_stat(change->at.object, "", &at);
    /* What tar or cp sets through the descriptor of a new file counts as part of making it. */
    bool sets_attributes_by_fd = !two_ends && change->at.parent < 0 && change->op != OP_MODIFY;
    if (sets_attributes_by_fd && saved_files_is_new(&recorder->files, &at))
        return 0;
    struct pending_change *pending = memory_new(sizeof *pending);
    *pending = (struct pending_change){ recorder, change, error, lossy, .at = at };
    pending->common =
        (struct journal_record){ .id = content_store_next_number(&recorder->store),
                                 .command = command,
                                 .step = change->step ?: recorder->step,
                                 .flags = recorder->flags |
                                          (change->agent_state ? RECORD_AGENT_STATE : 0) };
    if (two_ends && change->from.object >= 0)
        nofollow_stat(change->from.object, "", &pending->from);
    /* Renaming a folder changes every path below it, so it excludes all other changes. */
    pending->lock = (struct path_lock){
        .paths = { change->at.path, two_ends ? change->from.path : NULL },
        .inodes = { pending->at.identity.inode, pending->from.identity.inode },
        .exclusive =
            change->op == OP_RENAME && (S_ISDIR(pending->from.mode) || S_ISDIR(pending->at.mode)),
    };
    recorder_lock(recorder, &pending->lock);
    int result = record_locked(pending, two_ends);
    if (result < 0)
        conclude(pending, false);
    change->saved = result < 0 ? NULL : pending;
    return result;
}

void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened)
{
    struct pending_change *pending = TAKE(change->saved);
    struct file_stat made;
    if (!pending)
        return;
    if (result >= 0 && pending->creates &&
        (opened >= 0 ? nofollow_stat(opened, "", &made)
                     : nofollow_stat(change->at.parent, change->at.name, &made)) == 0) {
        /* Without the new file's identity, one that replaces it would pass for it. */
        pending->lossy = true;
        write_record(pending,
                     (struct journal_record){ RECORD_SEEN, .info = made, .path = change->at.path });
        if (S_ISREG(made.mode))
            saved_files_note_created(&recorder->files, &made, pending->common.step);
    }
    conclude(pending, result >= 0);
}
