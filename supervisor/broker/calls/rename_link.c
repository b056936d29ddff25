/* Renames and links, which are judged at both ends. */
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/file_call.h"

#include "supervisor/broker/calls/advice.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/guarded_calls.h"
#include "supervisor/broker/calls/store_links.h"
#include "supervisor/broker/calls/trial_calls.h"
#include "supervisor/broker/calls/worktree_guard.h"
#include "supervisor/broker/stage/own_files.h"
#include "supervisor/limit/limits.h"

#include <fcntl.h>
#include <string.h>

static bool stands_for_directory(const struct resolved *at)
{
    return at->object >= 0 && (S_ISDIR(at->info.st_mode) || S_ISLNK(at->info.st_mode));
}

static int authorise_both(struct call *call, struct call_file *from, struct call_file *to,
                          enum op op)
{
    /* A staged copy has no name to move or link. Programs copy a file on this error. */
    if (from->staged || to->staged)
        return -EXDEV;
    file_describe(call, from, KIND_WRITE, op);
    file_describe(call, to, KIND_WRITE, op);
    /* As between mounts, which flat isolation lacks: no guard or journal covers scratch files. */
    if (from->request.scratch != to->request.scratch)
        return file_may_have_raced(call, from->request.scratch ? to : from) ? CALL_AGAIN : -EXDEV;
    from->request.other = to->request.target;
    to->request.other = from->request.target;
    to->request.arriving = true;
    to->request.replaces = to->at.object >= 0;
    from->request.directory = to->request.directory =
        stands_for_directory(&from->at) || stands_for_directory(&to->at);
    to->gets_symlink = S_ISLNK(from->at.info.st_mode);
    from->gets_symlink = from->exchanges && S_ISLNK(to->at.info.st_mode);
    bool same_file = to->request.replaces && from->at.info.st_ino == to->at.info.st_ino;
    if (S_ISREG(from->at.info.st_mode) && !from->at.slash && !from->exchanges && !same_file)
        to->staging = STAGE_REPLACED;
    int result = file_authorise(call, from, op == OP_RENAME ? W_OK : 0);
    /* A ruling has an event only if this very request was the question, which shows both ends. It
     * does not show that an exchange moves a file the other way too. */
    if (op == OP_RENAME && !from->exchanges && from->ruling.by == BY_PERSON && from->ruling.event &&
        !from->ruling.decision.sensitive)
        to->answered = from->ruling.request_id;
    return result < 0 ? result : file_authorise(call, to, W_OK);
}

static int record_both(struct call *call, struct call_file *from, struct call_file *to, int result)
{
    if (to->becomes_own && result == 0 && S_ISREG(from->at.info.st_mode))
        own_files_add(call->broker->own_files, to->at.path.data, from->at.object, 0);
    file_record(call, from, result);
    return file_record(call, to, result);
}

static bool is_unchanged(const struct resolved *at)
{
    char name[sizeof at->name];
    struct stat info;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(at->name, "/"), at->name);
    if (fstatat(at->parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return at->object < 0;
    return at->object >= 0 && info.st_dev == at->info.st_dev && info.st_ino == at->info.st_ino;
}

/* The kernel's own checks, in its order, so that a rename that cannot work asks nothing. */
static int check_rename(const struct resolved *from, const struct resolved *to, unsigned flags)
{
    if (mount_id(from->parent) != mount_id(to->parent))
        return -EXDEV;
    if (from->dots || to->dots)
        return !from->dots && (flags & RENAME_NOREPLACE) ? -EEXIST : -EBUSY;
    if (from->object < 0)
        return from->last_error ? from->last_error : -ENOENT;
    if (to->last_error)
        return to->last_error;
    if (to->object >= 0 && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    return to->object < 0 && (flags & RENAME_EXCHANGE) ? -ENOENT : 0;
}

static bool is_pinned(const struct sandbox_fs *fs, const struct resolved *at)
{
    return plan_pins(fs->plan, at->path.data) || (at->object >= 0 && is_mount_point(at->object));
}

static int move_by_copy(struct call *call, struct call_file *from, struct call_file *to)
{
    int result = guarded_copy_in(call, from, to);
    from->request.op = OP_DELETE;
    from->request.other = NULL;
    return result < 0 || !is_unchanged(&from->at) ? result : file_remove(call, from);
}

/* Whether a file of the run's own, such as mktemp's, is to replace a guarded one. */
static bool replaces_guarded_file(struct call *call, struct call_file *from, struct call_file *to)
{
    if (from->at.object < 0 || !S_ISREG(from->at.info.st_mode) || from->at.slash || from->staged ||
        to->at.object < 0 || !S_ISREG(to->at.info.st_mode) || to->staged)
        return false;
    file_describe(call, from, KIND_WRITE, OP_DELETE);
    file_describe(call, to, KIND_WRITE, OP_MODIFY);
    if (!from->request.scratch || to->request.scratch)
        return false;
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(call->deps->decider, call->process, &to->request, &ruling);
    return ruling.decision.verdict == VERDICT_ASK && ruling.decision.by_content;
}

/* On EXDEV, mv would remove the guarded file and then write a new one. That is two questions, and
 * a refusal of the second would leave no file. */
static int move_from_scratch(struct call *call, struct call_file *from, struct call_file *to,
                             unsigned flags)
{
    if (flags == RENAME_NOREPLACE)
        return -EEXIST;
    to->request.op = OP_RENAME;
    to->request.other = from->request.target;
    to->request.arriving = to->request.replaces = true;
    to->staging = STAGE_REPLACED;
    int result = file_authorise(call, from, W_OK) ?: file_authorise(call, to, W_OK);
    return result == FILE_TO_STAGE ? move_by_copy(call, from, to) : result ?: -EXDEV;
}

/* Qwen Code saves by writing settings.json.tmp, moving the old file to settings.json.orig, moving
 * the new one into place and removing the old one. The first move is skipped, and Qwen Code ignores
 * that the removal then fails. So the save is one question, which shows the real change. */
static bool is_qwens_backup(struct call *call, const struct resolved *from,
                            const struct resolved *to)
{
    if (!text_equal(from->name, "settings.json") || !S_ISREG(from->info.st_mode) ||
        to->object >= 0 || !process_is_agent(call->process) ||
        !settings_have_agent(call->deps->settings, "qwen"))
        return false;
    AUTO_FREE char *backup = string_format("%s.orig", from->path.data);
    return text_equal(to->path.data, backup) &&
           faccessat(from->parent, "settings.json.tmp", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int serve_rename(struct call *call)
{
    AUTO_CALL_FILE struct call_file from = CALL_FILE_NONE;
    AUTO_CALL_FILE struct call_file to = CALL_FILE_NONE;
    const struct call_shape *shape = call->shape;
    struct sandbox_fs *fs = &call->broker->fs;
    unsigned flags = (unsigned)call_flags(call);
    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return (flags & ~RENAME_NOREPLACE) == RENAME_WHITEOUT ? -EPERM : -EINVAL;
    int result = file_find(call, shape->dir, shape->path, FOLLOW_NEVER, &from);
    if (result == 0)
        result = file_find(call, shape->new_dir, shape->new_path, FOLLOW_NEVER, &to);
    if (result == 0 && from.at.object < 0 && advice_is_zsh_dump(from.at.path.data))
        return 0;
    if (result == 0 && is_qwens_backup(call, &from.at, &to.at))
        return 0;
    if (result == 0)
        result = worktree_guard_check_rename(call, &from, &to, flags);
    if (result == 0 && flags != RENAME_EXCHANGE && replaces_guarded_file(call, &from, &to))
        return move_from_scratch(call, &from, &to, flags);
    if (result == 0)
        result = check_rename(&from.at, &to.at, flags);
    if (result < 0)
        return result;
    if (is_pinned(fs, &from.at) || is_pinned(fs, &to.at))
        return -EBUSY;
    struct journalled_change change = { .saved.exchange = flags == RENAME_EXCHANGE };
    from.exchanges = to.exchanges = flags == RENAME_EXCHANGE;
    result = authorise_both(call, &from, &to, OP_RENAME);
    if (result == FILE_TO_STAGE)
        return move_by_copy(call, &from, &to);
    if (result == 0)
        result = change_begin(call, &change, &to, &from);
    if (result < 0)
        return result;

    pthread_rwlock_wrlock(&call->broker->names);
    bool unchanged = is_unchanged(&from.at) && is_unchanged(&to.at);
    call->broker->folder_moves += to.request.directory;
    result =
        unchanged
            ? result_of(renameat2(from.at.parent, from.at.name, to.at.parent, to.at.name, flags))
            : -EAGAIN;
    if (result == -EXDEV && fs->plan->trial && flags != RENAME_EXCHANGE)
        result = trial_move_folder(call, &from.at, &to.at);
    call->broker->folder_moves += to.request.directory;
    pthread_rwlock_unlock(&call->broker->names);
    if (result == 0 && flags != RENAME_EXCHANGE) {
        sandbox_fs_note_name(fs, from.at.path.data, false);
        sandbox_fs_note_name(fs, to.at.path.data, to.request.scratch);
        if (to.at.object >= 0 && to.at.info.st_ino != from.at.info.st_ino)
            limits_note_unlink(call->deps->limits, &to.at.info);
    }
    change_end(call, &change, result, -1);
    return unchanged ? record_both(call, &from, &to, result) : CALL_AGAIN;
}

int serve_link(struct call *call)
{
    AUTO_CALL_FILE struct call_file from = CALL_FILE_NONE;
    AUTO_CALL_FILE struct call_file to = CALL_FILE_NONE;
    const struct call_shape *shape = call->shape;
    int flags = call_flags(call);
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    int result = file_read_path(call, shape->dir, shape->path, &from);
    from.lookup.follow = flags & AT_SYMLINK_FOLLOW ? FOLLOW_ALWAYS : FOLLOW_WITH_SLASH;
    from.lookup.empty_is_dir = flags & AT_EMPTY_PATH;
    if (result == 0)
        result = file_resolve(call, &from);
    if (result < 0 || from.at.object < 0)
        return result < 0 ? result : -ENOENT;
    result = file_find_new(call, shape->new_dir, shape->new_path, false, &to);
    if (result < 0)
        return result;
    if (mount_id(from.at.object) != mount_id(to.at.parent))
        return -EXDEV;

    /* A new name can be written through, so the old one must be writable too. */
    struct journalled_change change = { 0 };
    result = authorise_both(call, &from, &to, OP_LINK);
    if (result == FILE_TO_STAGE)
        return guarded_copy_in(call, &from, &to);
    if (result == 0)
        result = change_begin(call, &change, &to, &from);
    if (result < 0)
        return result;
    store_links_before_link(call, &from.at);
    pthread_rwlock_rdlock(&call->broker->names);
    result = result_of(linkat(call->broker->fs.own_fds, fd_name(from.at.object).text, to.at.parent,
                              to.at.name, AT_SYMLINK_FOLLOW));
    pthread_rwlock_unlock(&call->broker->names);
    if (result == 0)
        sandbox_fs_note_name(&call->broker->fs, to.at.path.data, true);
    change_end(call, &change, result, -1);
    return record_both(call, &from, &to, result);
}
