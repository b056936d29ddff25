/* Sorts a --worktree run's writes by what they would change in the common git folder. */
#include "supervisor/broker/calls/worktree_state.h"

#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { MAX_MADE = 1000 * 1000 };

struct worktree_guard *worktree_guard_new(const char *branch)
{
    struct worktree_guard *guard = memory_new(sizeof *guard);
    guard->branch = branch;
    pthread_mutex_init(&guard->made_lock, NULL);
    return guard;
}

/* The rest of a path in that folder, or NULL. */
static const char *name_below(const struct call *call, const char *path, const char *folder)
{
    size_t length = strlen(folder);
    bool within =
        (call->deps->project->ignores_case ? strncasecmp : strncmp)(path, folder, length) == 0 &&
        strchr("/", path[length]);
    return within ? path + length + (path[length] == '/') : NULL;
}

static bool is_in_added_worktree(const struct call *call, const char *name)
{
    size_t top = strlen("worktrees/");
    if (!text_starts(name, "worktrees/"))
        return false;
    AUTO_FREE char *folder = memory_copy(name, top + strcspn(name + top, "/"));
    return worktree_made(call, folder);
}

/* The result's name is NULL if the file is not shared. Otherwise the call holds the repository lock
 * from now on. `may_redirect` says that a symlink or a folder is being put at this path. Git
 * outside would follow a symlink out of the run's own git folder, but `git init` needs one for a
 * submodule. */
static struct shared_file find_shared(struct call *call, struct call_file *file, bool may_redirect)
{
    const struct project *project = call->deps->project;
    const char *path = file->at.path.data;
    const char *name = file->at.anonymous ? NULL : name_below(call, path, project->git_common_dir);
    const char *own = name ? name_below(call, path, project->git_dir) : NULL;
    /* gitdir tells git which folder to delete with the worktree. */
    if (own && *own && strcasecmp(own, "gitdir") != 0 &&
        (!may_redirect || text_starts(own, "modules/")))
        name = NULL;
    if (!name)
        return (struct shared_file){ file, NULL, SHARED_UNGUARDED };
    call_lock_repositories(call);
    enum shared_kind kind = shared_kind_of(name);
    if (kind == SHARED_TABLE && !worktree_lists_table(call, name))
        kind = SHARED_TEMPORARY;
    else if (kind == SHARED_UNGUARDED && may_redirect && !text_starts(name, "hooks"))
        kind = SHARED_STATE;
    if (kind == SHARED_UNGUARDED || (!may_redirect && is_in_added_worktree(call, name)))
        return (struct shared_file){ file, NULL, SHARED_UNGUARDED };
    return (struct shared_file){ file, name, kind };
}

/* The file was found before the call had the lock. */
static bool has_changed(const struct shared_file *shared)
{
    const struct resolved *at = &shared->file->at;
    if (!shared->name || at->parent < 0)
        return false;
    struct file_stat now = nofollow_stat_path(at->path.data);
    return at->object < 0 ? now.mode : !now.mode || now.identity.inode != at->info.st_ino;
}

static bool is_made(const struct call *call, const struct shared_file *at)
{
    const struct made_file *made = at->name ? worktree_made(call, at->name) : NULL;
    return made && made->identity.inode == at->file->at.info.st_ino;
}

/* Whether it is in objects/. The list of alternates there is a setting. */
static bool is_stored(const struct shared_file *at)
{
    return at->name && at->kind != SHARED_STATE &&
           strncasecmp(at->name, "objects", strlen("objects")) == 0;
}

static bool is_lfs_temporary(const struct shared_file *at)
{
    return at->kind == SHARED_TEMPORARY && text_starts(at->name, "lfs/");
}

static bool is_folder(const struct shared_file *at)
{
    return at->file->at.object >= 0 && S_ISDIR(at->file->at.info.st_mode);
}

static int ask_about(struct call *call, const struct shared_file *at, bool deletes)
{
    if (is_stored(at))
        return worktree_refuse_damage(call, at);
    bool holds_refs = is_folder(at) && (at->kind == SHARED_REF || at->kind == SHARED_REFLOG);
    if (!holds_refs)
        return worktree_ask_by_name(call, at->name, deletes);
    int result = worktree_find_answer(call, at->name);
    if (result != WORKTREE_UNANSWERED)
        return result;
    AUTO_WORKTREE_QUESTION struct worktree_question question = { at->name, .deletes = deletes };
    AUTO_FREE char *safe = text_safe(at->name);
    string_list_add(&question.keys, at->name);
    buffer_add_format(&question.effect, "%s every %s in the folder %s",
                      deletes ? "takes away" : "may hide or replace",
                      at->kind == SHARED_REF ? "branch or other ref" : "reflog", safe);
    return worktree_ask(call, &question);
}

/* A folder that its owner cannot enter would break the refs and objects that belong in it. */
static int check_mkdir(struct call *call, const struct shared_file *at)
{
    int mask = processes_umask(call->deps->processes, call->caller);
    bool usable = mask >= 0 && (call_value(call, 0) & ~(mode_t)mask & S_IRWXU) == S_IRWXU;
    bool is_worktree =
        text_starts(at->name, "worktrees/") && !strchr(at->name + strlen("worktrees/"), '/');
    bool belongs = at->kind == SHARED_REF || at->kind == SHARED_REFLOG ||
                   at->kind == SHARED_OBJECT_FOLDER || at->kind == SHARED_LFS_OBJECT ||
                   at->kind == SHARED_CONFLICT || is_lfs_temporary(at) ||
                   (at->kind == SHARED_TEMPORARY && is_stored(at)) || is_worktree ||
                   value_is_one_of(at->name, "info logs logs/refs");
    return usable && belongs ? 0 : ask_about(call, at, false);
}

static int check_rmdir(struct call *call, const struct shared_file *at)
{
    if (at->kind != SHARED_STATE && at->kind != SHARED_OBJECT_FOLDER)
        return 0;
    int fd = openat(at->file->at.object, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && !io_take_is_empty(fd))
        return -ENOTEMPTY;
    /* Another git may have just made the folder for a new object, and would fail without it. */
    return at->kind == SHARED_OBJECT_FOLDER ? CALL_DONE : ask_about(call, at, true);
}

/* Git touches an object that it would otherwise write, so that no gc prunes it. That is all that a
 * run's change of times does. A pack's index keeps its age. */
static int freshen(const struct shared_file *at)
{
    if (strstr(at->file->at.path.data, "/objects/") && !strcasestr(at->name, ".idx"))
        utimensat(AT_FDCWD, fd_path(at->file->at.object).text, NULL, 0);
    return CALL_DONE;
}

static int check_reflog(struct call *call, const struct shared_file *at)
{
    const char *ref = at->name + strlen("logs/");
    const struct call_file *file = at->file;
    if (file->request.op == OP_DELETE)
        return worktree_replace_reflog(call, NULL, ref);
    AUTO_FREE char *value = worktree_ref_value(call, ref);
    return file->request.op != OP_SYMLINK && worktree_owns_ref(call, ref, value)
               ? 0
               : ask_about(call, at, false);
}

/* A resolution, postimage[.N], is of no use without its preimage[.N]. */
static int check_conflict(struct call *call, const struct shared_file *at)
{
    const char *last = path_name(at->name);
    AUTO_FREE char *resolution =
        strncasecmp(last, "preimage", strlen("preimage")) == 0
            ? string_format("%.*spost%s", (int)(last - at->name), at->name, last + strlen("pre"))
            : NULL;
    bool is_needed =
        resolution && worktree_stat(call, resolution).mode && !worktree_made(call, resolution);
    return is_needed || is_folder(at) || at->file->request.op == OP_SYMLINK
               ? ask_about(call, at, at->file->request.op == OP_DELETE)
               : 0;
}

static bool opens_locked_reflog(struct call *call, const struct shared_file *at)
{
    bool only_writes = at->file->staging == STAGE_EDITED || at->file->staging == STAGE_REPLACED;
    if (!only_writes || (at->kind != SHARED_REFLOG && !text_equal(at->name, "logs/HEAD")))
        return false;
    const char *ref = at->name + strlen("logs/");
    return !text_equal(ref, call->broker->worktree->branch) && worktree_holds_lock(call, ref);
}

/* With core.sharedRepository, git gives the group more rights to what it makes. */
static bool only_adds_rights(const struct call_file *file)
{
    mode_t mode = file->at.info.st_mode & ACCESSPERMS;
    return file->request.op == OP_CHMOD && (file->mode & mode) == mode &&
           !(file->mode & ~mode & (S_IRWXU | S_IWOTH));
}

static int check_shared(struct call *call, const struct shared_file *at)
{
    struct worktree_guard *guard = call->broker->worktree;
    enum op op = at->file->request.op;
    bool is_new = op == OP_CREATE && at->file->at.object < 0;
    if (op == OP_MKDIR)
        return check_mkdir(call, at);
    if (op == OP_DELETE && is_folder(at))
        return check_rmdir(call, at);
    if (at->kind == SHARED_TEMPORARY && is_new)
        return guard->made.count < MAX_MADE ? 0 : -ENOSPC;
    if (at->kind == SHARED_TEMPORARY && is_made(call, at)) {
        worktree_made(call, at->name)->sealed = false;
        return 0;
    }
    /* Each git that has read a table tries to remove it once it is off the list, and Git LFS
     * tries to remove everybody's old temporary files. */
    if (op == OP_DELETE && at->kind == SHARED_TEMPORARY &&
        (text_ends(at->name, ".ref") || is_lfs_temporary(at)))
        return CALL_DONE;
    if (op == OP_TIMES)
        return freshen(at);
    if (only_adds_rights(at->file))
        return 0;
    if (at->kind == SHARED_CONFLICT)
        return check_conflict(call, at);
    if (is_stored(at))
        return worktree_change_object(call, at);
    if (opens_locked_reflog(call, at))
        return worktree_hold_line(call, at->name + strlen("logs/"));
    if (at->kind == SHARED_REFLOG && !is_folder(at))
        return check_reflog(call, at);
    if (at->kind == SHARED_REF && op == OP_DELETE)
        return worktree_remove_ref(call, at->name);
    return ask_about(call, at, op == OP_DELETE);
}

int worktree_guard_check(struct call *call, struct call_file *file)
{
    const struct request *request = &file->request;
    if (!call->broker->worktree || request->kind != KIND_WRITE ||
        (file->ruling.decision.verdict == VERDICT_DENY && file->ruling.by == BY_RULE))
        return 0;
    /* Git locks the index before it applies a stash entry. */
    if (request->op == OP_CREATE &&
        text_equal(name_below(call, request->target, call->deps->project->git_dir), "index.lock"))
        return worktree_check_stash_pop(call);
    bool had_lock = call->locks_repositories;
    struct shared_file at = find_shared(
        call, file, request->op == OP_SYMLINK || (request->op == OP_LINK && request->directory));
    if (!at.name)
        return 0;
    /* A rename has been judged already, unless the call has had to wait since. */
    if (request->op == OP_RENAME)
        return had_lock ? 0 : CALL_AGAIN;
    /* A second name would be a way round every check. Git renames or copies on this error. */
    if (request->op == OP_LINK)
        return -EXDEV;
    return has_changed(&at) ? CALL_AGAIN : check_shared(call, &at);
}

static bool is_same_content(const struct shared_file *from, const struct shared_file *to)
{
    const struct resolved *old = &to->file->at;
    if (old->object < 0 || !S_ISREG(old->info.st_mode))
        return false;
    AUTO_FD int a = nofollow_reopen(from->file->at.object, O_RDONLY);
    AUTO_FD int b = nofollow_reopen(old->object, O_RDONLY);
    return a >= 0 && b >= 0 && nofollow_same_content(a, b);
}

/* For a sealed file of the run's. CALL_DONE means that the name keeps what it has. */
static int check_arrival(struct call *call, const struct shared_file *from,
                         const struct shared_file *to)
{
    if (to->kind == SHARED_CACHE)
        return worktree_drop_cache(call, from, to);
    if (to->kind == SHARED_LFS_OBJECT)
        return worktree_add_lfs_object(call, from, to);
    if (is_stored(to) || from->kind == SHARED_PACK)
        return worktree_add_object(call, from, to);
    if (to->kind == SHARED_PACKED_REFS)
        return worktree_replace_packed_refs(call, from->name);
    if (to->kind == SHARED_TABLE_LIST)
        return worktree_replace_table_list(call, from->name);
    if (is_same_content(from, to))
        return CALL_DONE;
    AUTO_FREE char *locked = shared_locked_name(from->name);
    if (to->kind == SHARED_REFLOG)
        return worktree_replace_reflog(call, from->name, to->name + strlen("logs/"));
    if (to->kind == SHARED_REF && text_equal(locked, to->name))
        return worktree_replace_ref(call, from->name, to->name);
    if (text_ends(to->name, "logs/HEAD"))
        return worktree_ask_about_reflog(call, text_starts(to->name, "logs/") ? "HEAD" : to->name);
    return ask_about(call, to, false) ?: worktree_add_held_line(call, to->name);
}

static int check_own_move(struct call *call, const struct shared_file *from,
                          const struct shared_file *to)
{
    if (!to->name)
        return from->kind == SHARED_TEMPORARY ? 0 : ask_about(call, from, true);
    if (to->kind == SHARED_TEMPORARY && from->kind == SHARED_TEMPORARY) {
        if (to->file->at.object < 0 || is_made(call, to))
            return 0;
        return is_lfs_temporary(to) ? -EACCES : ask_about(call, to, false);
    }
    int result = worktree_seal(call, from->name) ?: check_arrival(call, from, to);
    return result == CALL_DONE ? worktree_remove(call, from->name) ?: CALL_DONE : result;
}

static int check_other_move(struct call *call, const struct shared_file *from,
                            const struct shared_file *to, bool plain)
{
    bool is_new = to->file->at.object < 0;
    if (plain && from->kind == SHARED_CACHE && to->kind == SHARED_CACHE)
        return CALL_DONE;
    /* `git branch -m` starts so, and the old name is deleted next. */
    if (plain && from->kind == SHARED_REFLOG && to->kind == SHARED_TEMPORARY && is_new &&
        !text_equal(from->name, "logs/" STASH_REF))
        return worktree_change_ref(call, from->name + strlen("logs/"), NULL);
    /* Git LFS would resume somebody else's download, and starts afresh on an error. */
    if (is_lfs_temporary(from))
        return -EACCES;
    /* mv then copies it, to a file of which the guard knows every name and writer. */
    if (plain && !from->name && to->kind == SHARED_TEMPORARY)
        return -EXDEV;
    if (is_stored(to))
        return ask_about(call, to, false);
    /* The run may still have a way to write to what it moves, so each end needs an answer. */
    int result = from->name ? ask_about(call, from, true) : 0;
    bool replaces = to->name && (!from->name || !is_new || to->kind != from->kind);
    return result || !replaces ? result : ask_about(call, to, false);
}

int worktree_guard_check_rename(struct call *call, struct call_file *from_file,
                                struct call_file *to_file, unsigned flags)
{
    const struct resolved *old = &from_file->at, *new = &to_file->at;
    if (!call->broker->worktree || old->object < 0 || old->dots || new->dots ||
        (new->object >= 0 && (flags & RENAME_NOREPLACE)))
        return 0;
    const char *folder = call->deps->project->git_common_dir;
    if (name_below(call, folder, old->path.data) || name_below(call, folder, new->path.data)) {
        call_lock_repositories(call);
        return worktree_ask_by_name(call, "", true);
    }
    bool exchanges = flags & RENAME_EXCHANGE;
    bool plain = S_ISREG(old->info.st_mode) && !exchanges;
    struct shared_file from =
        find_shared(call, from_file, exchanges && !S_ISREG(new->info.st_mode));
    struct shared_file to = find_shared(call, to_file, !S_ISREG(old->info.st_mode));
    if (!from.name && !to.name)
        return 0;
    if (has_changed(&from) || has_changed(&to))
        return CALL_AGAIN;
    file_describe(call, from_file, KIND_WRITE, OP_RENAME);
    file_describe(call, to_file, KIND_WRITE, OP_RENAME);
    if (!plain || from.kind == SHARED_TABLE || !is_made(call, &from))
        return check_other_move(call, &from, &to, plain);
    /* Git then removes the folder if that is empty, and tries again. */
    return is_folder(&to) ? -EISDIR : check_own_move(call, &from, &to);
}

void worktree_guard_note(struct call *call, const struct call_file *file)
{
    struct worktree_guard *guard = call->broker->worktree;
    const struct request *request = &file->request;
    const char *name = guard && call->locks_repositories && request->kind == KIND_WRITE
                           ? name_below(call, request->target, call->deps->project->git_common_dir)
                           : NULL;
    if (!name)
        return;
    bool renames = request->op == OP_RENAME;
    if (request->op == OP_DELETE || (renames && !request->arriving)) {
        free(worktree_set_made(guard, name, NULL));
        return;
    }
    enum shared_kind kind = shared_kind_of(name);
    bool arrives = (request->op == OP_CREATE && file->at.object < 0) || renames;
    bool is_temporary = kind == SHARED_TEMPORARY || kind == SHARED_TABLE ||
                        value_is_one_of(name, "objects/pack/.tmp-* gc.pid");
    bool adds_worktree = request->op == OP_MKDIR && text_starts(name, "worktrees/") &&
                         !strchr(name + strlen("worktrees/"), '/');
    if ((arrives && is_temporary) || adds_worktree)
        worktree_note_made(call, name);
}
