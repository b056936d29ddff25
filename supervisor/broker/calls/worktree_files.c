/* The lock and temporary files that a --worktree run makes in the shared git folder. */
#include "supervisor/broker/calls/worktree_state.h"

#include "audit/undo/git_refs.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/known/repository.h"

#include <fcntl.h>
#include <inttypes.h>

char *worktree_path_of(const struct call *call, const char *name)
{
    const char *folder = call->deps->project->git_common_dir;
    return *name ? path_join(folder, name) : string_copy(folder);
}

struct file_stat worktree_stat(const struct call *call, const char *name)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    return nofollow_stat_path(path);
}

void worktree_read(const struct call *call, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    git_read_file(path, text);
}

struct made_file *worktree_made(const struct call *call, const char *name)
{
    struct made_file *made = hash_table_get(&call->broker->worktree->made, name, strlen(name));
    struct file_stat now = made ? worktree_stat(call, name) : (struct file_stat){ 0 };
    return now.mode && file_id_equal(&now.identity, &made->identity) ? made : NULL;
}

struct made_file *worktree_set_made(struct worktree_guard *guard, const char *name,
                                    struct made_file *made)
{
    pthread_mutex_lock(&guard->made_lock);
    struct made_file *old = made ? hash_table_put(&guard->made, name, strlen(name), made)
                                 : hash_table_remove(&guard->made, name, strlen(name));
    pthread_mutex_unlock(&guard->made_lock);
    return old;
}

void worktree_note_made(const struct call *call, const char *name)
{
    struct made_file made = { .identity = worktree_stat(call, name).identity,
                              .maker = call->process->pid };
    free(worktree_set_made(call->broker->worktree, name, memory_copy(&made, sizeof made)));
}

bool worktree_holds_lock(const struct call *call, const char *name)
{
    AUTO_FREE char *lock = string_format("%s.lock", name);
    return worktree_made(call, lock);
}

/* A name beside the file's own that no run can write, and that git does not take for a ref. */
static char *hidden_path(const char *path, const struct made_file *made)
{
    const char *slash = strrchr(path, '/');
    return string_format("%.*s" STAGED_NAME_PREFIX "%" PRIx64, slash ? (int)(slash + 1 - path) : 0,
                         path, made->identity.inode);
}

static int replace_with_copy(const char *path, const struct made_file *made, int from, mode_t mode)
{
    AUTO_FREE char *hidden = hidden_path(path, made);
    AUTO_FD int to = open(hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (to < 0)
        return -errno;
    int result = nofollow_copy(from, to);
    if (result == 0 && (fchmod(to, mode) < 0 || rename(hidden, path) < 0))
        result = -errno;
    if (result < 0)
        unlink(hidden);
    return result;
}

/* The guard allows no hard link to such a file, and no open can begin during this call. So only a
 * descriptor or mapping that the run has already could change it. */
int worktree_seal(struct call *call, const char *name)
{
    struct made_file *made = worktree_made(call, name);
    AUTO_FREE char *path = worktree_path_of(call, name);
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    if (!made || !S_ISREG(info.mode) || !(info.mode & S_IRUSR))
        return -EACCES;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return fd;
    if (made->sealed || (info.links == 1 && !file_has_writer(fd)))
        return 0;
    int result = replace_with_copy(path, made, fd, info.mode & ACCESSPERMS);
    if (result < 0)
        return result;
    made->identity = nofollow_stat_path(path).identity;
    made->sealed = true;
    return CALL_AGAIN;
}

int worktree_remove(struct call *call, const char *name)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    file.lookup =
        (struct lookup){ &call->broker->fs, call->caller, AT_FDCWD, path, .follow = FOLLOW_NEVER };
    int result = resolve(&file.lookup, &file.at);
    if (result < 0 || file.at.object < 0)
        return result;
    file_describe(call, &file, KIND_WRITE, OP_DELETE);
    return call_authorise(call, &file.request, &file.ruling) ?: file_remove(call, &file);
}

void worktree_lift_locks(struct call *call, struct hash_table *lifted)
{
    struct worktree_guard *guard = call->broker->worktree;
    for (struct hash_cursor at = { 0 }; hash_table_next(&guard->made, &at);) {
        struct made_file *made = at.value;
        AUTO_FREE char *locked = shared_locked_name(at.key);
        if (!locked || made->maker != call->process->pid || !worktree_made(call, at.key))
            continue;
        AUTO_FREE char *path = worktree_path_of(call, at.key);
        AUTO_FREE char *hidden = hidden_path(path, made);
        made->locked = worktree_stat(call, locked);
        if (rename(path, hidden) == 0)
            hash_table_put(lifted, at.key, at.key_size, hidden_path(at.key, made));
    }
    /* Under their hidden names, so that they are removed if the run ends meanwhile. */
    for (struct hash_cursor at = { 0 }; hash_table_next(lifted, &at);)
        free(worktree_set_made(guard, at.value, worktree_set_made(guard, at.key, NULL)));
}

static bool restore_lock(struct call *call, const char *name, const char *hidden_name)
{
    struct worktree_guard *guard = call->broker->worktree;
    struct made_file *made = worktree_set_made(guard, hidden_name, NULL);
    AUTO_FREE char *path = worktree_path_of(call, name);
    AUTO_FREE char *hidden = worktree_path_of(call, hidden_name);
    if (!made || renameat2(AT_FDCWD, hidden, AT_FDCWD, path, RENAME_NOREPLACE) < 0) {
        unlink(hidden);
        free(made);
        return false;
    }
    free(worktree_set_made(guard, name, made));
    AUTO_FREE char *locked = shared_locked_name(name);
    struct file_stat now = worktree_stat(call, locked);
    return file_id_equal(&now.identity, &made->locked.identity);
}

bool worktree_restore_locks(struct call *call, struct hash_table *lifted)
{
    bool intact = true;
    for (struct hash_cursor at = { 0 }; hash_table_next(lifted, &at);)
        intact &= restore_lock(call, at.key, at.value);
    for (struct hash_cursor at = { 0 }; !intact && hash_table_next(lifted, &at);) {
        AUTO_FREE char *path = worktree_path_of(call, at.key);
        if (worktree_made(call, at.key))
            unlink(path);
    }
    hash_table_release(lifted, free);
    return intact;
}

void worktree_guard_finish(struct broker *broker)
{
    struct worktree_guard *guard = broker->worktree;
    if (!guard)
        return;
    pthread_mutex_lock(&guard->made_lock);
    for (struct hash_cursor at = { 0 }; hash_table_next(&guard->made, &at);) {
        AUTO_FREE char *path = path_join(broker->deps.project->git_common_dir, at.key);
        struct file_stat now = nofollow_stat_path(path);
        /* The pid of a gc that ended with the run may be that of any process outside. */
        bool is_leftover = shared_kind_of(at.key) == SHARED_TEMPORARY ||
                           strstr(at.key, STAGED_NAME_PREFIX) || text_equal(at.key, "gc.pid");
        if (is_leftover && file_id_equal(&now.identity, &((struct made_file *)at.value)->identity))
            unlink(path);
    }
    pthread_mutex_unlock(&guard->made_lock);
}

bool worktree_examine(struct call *call, enum sharing_op op, const char *first, const char *second,
                      struct buffer *given)
{
    const struct broker_deps *deps = call->deps;
    const struct known_deps git = { deps->launcher, deps->notices, deps->project,
                                    decider_rules_allow, deps->decider };
    AUTO_FREE char *program = repository_find_git(&git);
    AUTO_FD int folder = nofollow_pin(deps->project->git_common_dir, NULL);
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    job_add_part(&input, &(char){ (char)op }, 1);
    job_add_text(&input, program);
    job_add_text(&input, first);
    job_add_text(&input, second);
    thread_pool_call_blocks(call->source->pool, call->slot);
    if (folder < 0 || job_run(&sharing_job, deps->launcher, &input, folder, &output) < 0 ||
        buffer_text(&output)[0] != 1)
        return false;
    if (given)
        buffer_add(given, output.data + 1, output.length - 1);
    return true;
}
