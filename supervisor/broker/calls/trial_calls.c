#include "supervisor/broker/calls/trial_calls.h"

#include "audit/undo/trial_originals.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/guarded_calls.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/broker/stage/review.h"
#include "supervisor/broker/stage/staged_copy.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>

enum { MAX_MOVED_DEPTH = 100 };

static bool is_covered(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->trial_folders.count; i++)
        if (path_within(path, plan->trial_folders.items[i]))
            return true;
    return false;
}

/* The path is not enough. A standard stream may be a file in the real home, and the run loses a
 * mount when the host removes the folder under it. The host's root may be an overlay too. */
static bool is_in_overlay(const struct sandbox_fs *fs, const struct resolved *at)
{
    int fd = at->object >= 0 ? at->object : at->parent;
    struct statfs filesystem;
    return !at->foreign && is_covered(fs->plan, at->path.data) && fstatfs(fd, &filesystem) == 0 &&
           filesystem.f_type == OVERLAYFS_SUPER_MAGIC &&
           mount_id(fd) != mount_id(fs->sandbox->root);
}

/* Returns 1, 0 or -errno. */
static int upper_has(const struct plan *plan, const char *path)
{
    AUTO_FREE char *upper = string_format("%s/" TRIAL_UPPER "%s", plan->trial, path);
    AUTO_FD int fd = open_limited(AT_FDCWD, upper, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    return fd >= 0 ? 1 : fd == -ENOENT ? 0 : fd;
}

/* Whether the pinned file is the trial's own: 1, 0, -errno or CALL_AGAIN. The run could pin a
 * secret and then put a file of its own at that name, so the pinned one must still have the name
 * after the upper tree has been looked at. The lock keeps out a rename that is half done. */
static int is_own(struct broker *broker, const struct resolved *at)
{
    if (at->held >= 0 && ((at->held & O_ACCMODE) == O_WRONLY || (at->held & O_ACCMODE) == O_RDWR))
        return 1;
    AUTO_BUFFER struct buffer name = { 0 };
    pthread_rwlock_rdlock(&broker->names);
    int result = upper_has(broker->fs.plan, at->path.data);
    bool has_name = sandbox_fs_name(&broker->fs, at->object, &name) == 0 &&
                    text_equal(name.data, at->path.data);
    pthread_rwlock_unlock(&broker->names);
    return has_name ? result : at->parent >= 0 ? CALL_AGAIN : 0;
}

/* Refuses only if a `deny` line matches or the path belongs to gatehouse. */
static int allow_unless_denied(struct call *call, struct call_file *file, const char *why)
{
    decide_by_rules(call->deps->decider, call->process, &file->request, &file->ruling);
    const struct decision *decision = &file->ruling.decision;
    if (decision->verdict == VERDICT_DENY && decision->rule && !decision->rule->declines)
        return call_ask_or_refuse(call, &file->request, &file->ruling);
    if (decision->verdict != VERDICT_ALLOW || decision->secret || decision->masked)
        ruling_allow_by_content(&file->ruling, why);
    return 0;
}

/* Takes over the copy's descriptor. */
static int replace_with(struct call *call, const struct resolved *at, struct staged_copy copy)
{
    AUTO_FD int fd = copy.fd;
    if (fd < 0)
        return fd;
    if (fchmod(fd, at->info.st_mode & ACCESSPERMS) < 0 ||
        futimens(fd, (struct timespec[]){ at->info.st_atim, at->info.st_mtim }) < 0)
        return -errno;
    struct error ignored;
    const struct staged_target target = { at->path.data, at->parent, &at->info, NULL };
    int result = staged_copy_land(call->broker, &copy, &target, call->process, &ignored);
    return result == 0 || result == -ESTALE ? CALL_AGAIN : result;
}

static int replace_with_text(struct call *call, const struct resolved *at, const char *text)
{
    const struct buffer content = { .data = (char *)text, .length = strlen(text) };
    return replace_with(call, at,
                        (struct staged_copy){ .fd = memory_file_new(&content, &at->info) });
}

/* The kernel cannot copy up a file whose owner or group has no id in the run's namespace. */
static bool has_mapped_ids(const struct stat *info)
{
    return geteuid() == 0 || (info->st_uid == geteuid() && info->st_gid == getegid());
}

/* The kernel cannot copy up such a folder either, and fails with a puzzling EOVERFLOW. */
static bool is_in_unmapped_folder(const struct resolved *at)
{
    struct stat folder;
    return at->parent >= 0 && !(at->object >= 0 && is_mount_point(at->object)) &&
           fstat(at->parent, &folder) == 0 && !has_mapped_ids(&folder);
}

static int replace_with_copy(struct call *call, const struct resolved *at)
{
    struct staged_copy copy = { .fd = -1 };
    return staged_copy_create(at->parent, at->object, &copy) ?: replace_with(call, at, copy);
}

/* A write at an offset, or one that also reads, needs the real content. */
static bool needs_content(const struct call_file *file)
{
    return file->request.op == OP_MODIFY && file->staging != STAGE_REPLACED &&
           !(file->staging == STAGE_EDITED && file->keeps_content);
}

/* A merge could not put withheld content in a file that has moved, except in a backup beside it. */
static bool moves_away(const struct request *request)
{
    return request->other && !request->arriving &&
           !trial_is_backup_name(request->other, request->target);
}

/* Whether the rules let the trial read all of the file, or would ask about that. */
static bool could_read(struct call *call, const struct request *read)
{
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(call->deps->decider, call->process, read, &ruling);
    const struct decision *decision = &ruling.decision;
    return decision->verdict != VERDICT_DENY && !decision->guards_reading && !decision->masked;
}

/* Returns 0 if the kernel may copy the file up as it is. */
static int prepare_copy_up(struct call *call, const struct call_file *file)
{
    const struct resolved *at = &file->at;
    bool empties = file->request.op == OP_MODIFY && file->staging == STAGE_REPLACED;
    bool can_substitute = at->parent >= 0 && (empties || at->info.st_size <= MAX_TRIAL_ORIGINAL);

    /* It borrows the pinned file. */
    struct call_file read = {
        .lookup = file->lookup, .at = *at, .may_mask = true, .misled = file->misled
    };
    int result = 0;
    file_describe(call, &read, KIND_READ, OP_READ);
    if (can_substitute && !needs_content(file) &&
        !(moves_away(&file->request) && could_read(call, &read.request))) {
        decide_by_rules(call->deps->decider, call->process, &read.request, &read.ruling);
        guarded_examine(call, &read);
    } else if ((result = file_authorise(call, &read, R_OK)) == 0) {
        file_record(call, &read, 0);
    }
    struct decision decision = read.ruling.decision;
    read.at = (struct resolved)RESOLVED_NONE;
    file_release(&read);

    if (result < 0)
        return result;
    if (decision.verdict == VERDICT_ALLOW && !decision.masked)
        return has_mapped_ids(&at->info) || at->parent < 0 ? 0 : replace_with_copy(call, at);
    if (!can_substitute)
        return call_refuse(call, &file->request, "it holds a credential, and cannot be masked");
    if (empties || !at->info.st_size)
        return replace_with_text(call, at, "");
    if (decision.verdict == VERDICT_ALLOW)
        return replace_with(call, at,
                            (struct staged_copy){ .fd = credentials_open_masked(
                                                      call->broker, at->path.data, at->object) });
    AUTO_FREE char *line = trial_withheld_line(at->path.data);
    return replace_with_text(call, at, line);
}

static bool starts_with(int pinned, const char *line)
{
    size_t length = strlen(line);
    AUTO_FREE char *head = memory_new(length + 1);
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return pread(fd, head, length, 0) > 0 && text_equal(head, line);
}

static int overwrite(int fd, const struct buffer *content)
{
    lseek(fd, 0, SEEK_SET);
    return io_write_all(fd, content->data, content->length)
               ?: result_of(ftruncate(fd, (off_t)content->length));
}

/* The file is written in place, since the run may have it open to append to it. */
static int replace_line(const struct resolved *at, const char *line, struct buffer *content)
{
    AUTO_FD int fd = nofollow_reopen(at->object, O_RDWR);
    AUTO_BUFFER struct buffer present = { 0 };
    int result = fd < 0 ? fd : io_read_all(fd, MAX_TRIAL_ORIGINAL, &present);
    if (result < 0 || !text_starts(buffer_text(&present), line))
        return result;
    buffer_add(content, present.data + strlen(line), present.length - strlen(line));
    /* On a full disk, part of the content must not pass for the trial's version. */
    if ((result = overwrite(fd, content)) < 0)
        overwrite(fd, &present);
    futimens(fd, (struct timespec[]){ at->info.st_atim, at->info.st_mtim });
    return result;
}

/* A change that needed no question has left a line in place of the file's content, and now the
 * trial wants that content. It gets the question that it would have got without the change. */
static int give_withheld_content(struct call *call, const struct resolved *at)
{
    if (!S_ISREG(at->info.st_mode))
        return 0;
    AUTO_FREE char *line = trial_withheld_line(at->path.data);
    const struct request read = { KIND_READ, OP_READ, .target = at->path.data };
    if (!starts_with(at->object, line) || !could_read(call, &read))
        return 0;
    AUTO_TRIAL_ORIGINAL struct trial_original original = { 0 };
    int result = trial_original_load(call->broker->fs.plan->trial, at->path.data, &original);
    if (result < 0 || !original.has_content)
        return result;
    AUTO_RULING struct ruling ruling = { 0 };
    if ((result = call_authorise(call, &read, &ruling)) < 0 || ruling.decision.masked)
        return result;
    decide_record_allowed(call->deps->decider, call->process, &read, &ruling, 0);
    /* Two readers must not both replace the line. */
    pthread_rwlock_wrlock(&call->broker->names);
    result = replace_line(at, line, &original.content);
    pthread_rwlock_unlock(&call->broker->names);
    return result;
}

static int before_first_change(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    const struct resolved *at = &file->at;
    const char *trial = call->broker->fs.plan->trial;
    if (at->object >= 0 && S_ISDIR(at->info.st_mode) && request->op == OP_CHMOD)
        return trial_original_save(trial, at->path.data, at->object);
    bool deletes = request->op == OP_DELETE;
    /* A file that was read masked may come back, or live on in a backup. */
    if (at->object < 0 || !S_ISREG(at->info.st_mode) ||
        (deletes && !credentials_were_masked(call->broker, at->path.data)))
        return 0;
    int own = is_own(call->broker, at);
    if (own > 0 && (needs_content(file) || moves_away(request)))
        return give_withheld_content(call, at);
    if (own)
        return own < 0 ? own : 0;
    if (request->op == OP_MODIFY && faccessat(at->object, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    bool loses_name = deletes || (request->arriving && !file->exchanges);
    return trial_original_save(trial, at->path.data, at->object)
               ?: loses_name ? 0
                             : prepare_copy_up(call, file);
}

/* Such as /dev/null, the run's terminal and /proc/self. */
static bool stores_nothing(const struct resolved *at)
{
    const char *path = at->path.data;
    return (path_within(path, "/dev") || path_within(path, "/proc")) &&
           !plan_temporary_folder(path) && !(at->object >= 0 && S_ISBLK(at->info.st_mode));
}

/* A server can hold keys, or change the real home on the trial's behalf. */
static int refuse_socket(struct call *call, struct call_file *file)
{
    decide_by_rules(call->deps->decider, call->process, &file->request, &file->ruling);
    const struct decision decision = file->ruling.decision;
    bool is_built_in = decision.rule && text_equal(decision.rule->origin, "base");
    ruling_release(&file->ruling);
    return is_built_in && decision.verdict != VERDICT_ASK
               ? TRIAL_AS_USUAL
               : call_refuse(call, &file->request, "a trial reaches no socket of the host's");
}

static int refuse_outside(struct call *call, struct call_file *file)
{
    decide_by_rules(call->deps->decider, call->process, &file->request, &file->ruling);
    const struct rule *rule = file->ruling.decision.rule;
    if (rule && rule->declines)
        return call_ask_or_refuse(call, &file->request, &file->ruling);
    return call_refuse(call, &file->request,
                       is_covered(call->broker->fs.plan, file->request.target)
                           ? "the trial's overlay cannot cover it"
                           : "a trial changes only home and the workspace");
}

int trial_authorise(struct call *call, struct call_file *file)
{
    const struct request *request = &file->request;
    const struct resolved *at = &file->at;
    if (request->kind == KIND_CONNECT)
        return refuse_socket(call, file);
    if (request->scratch || request->op == OP_LIST || stores_nothing(at))
        return TRIAL_AS_USUAL;
    bool in_overlay = is_in_overlay(&call->broker->fs, at);
    if (request->kind == KIND_READ) {
        int own = in_overlay && at->object >= 0 ? is_own(call->broker, at) : 0;
        if (own <= 0)
            return own == CALL_AGAIN ? own : TRIAL_AS_USUAL;
        return give_withheld_content(call, at)
                   ?: allow_unless_denied(call, file, "the trial wrote it");
    }
    if (!in_overlay)
        return refuse_outside(call, file);
    if (is_in_unmapped_folder(at))
        return call_refuse(call, request,
                           "a trial cannot change a folder of another user or group");
    return allow_unless_denied(call, file, "it stays in the trial")
               ?: before_first_change(call, file) ?: call_is_valid(call) ? 0 : CALL_GONE;
}

static bool may_move_file(struct call *call, const char *path, int pinned, const struct stat *info)
{
    if (upper_has(call->broker->fs.plan, path) > 0) {
        AUTO_FREE char *line = trial_withheld_line(path);
        return !S_ISREG(info->st_mode) || !starts_with(pinned, line);
    }
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(call->deps->decider, call->process,
                    &(struct request){ KIND_READ, OP_READ, .target = path }, &ruling);
    return has_mapped_ids(info) &&
           (!S_ISREG(info->st_mode) ||
            (ruling.decision.verdict == VERDICT_ALLOW && !ruling.decision.by_credential));
}

struct moved_name {
    int parent; /* negative, of the new name, to find out only whether the move would work */
    const char *name;
};

static int move_entry(struct call *call, const char *path, struct moved_name from,
                      struct moved_name to, unsigned depth)
{
    bool moves = to.parent >= 0;
    AUTO_FD int entry = openat(from.parent, from.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (entry < 0 || fstat(entry, &info) < 0 || is_mount_point(entry))
        return -EXDEV;
    if (!S_ISDIR(info.st_mode))
        return !may_move_file(call, path, entry, &info) ? -EXDEV
               : moves ? result_of(renameat(from.parent, from.name, to.parent, to.name))
                       : 0;
    AUTO_STRINGS struct string_list names = { 0 };
    if (depth > MAX_MOVED_DEPTH || !has_mapped_ids(&info) || (info.st_mode & S_IRWXU) != S_IRWXU ||
        nofollow_list(entry, &names) < 0)
        return -EXDEV;
    if (moves && mkdirat(to.parent, to.name, S_IRWXU) < 0)
        return -errno;
    AUTO_FD int made = moves ? openat(to.parent, to.name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (moves && (made < 0 || chmod(fd_path(made).text, info.st_mode & ALLPERMS) < 0))
        return -errno;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        int result = move_entry(call, inner, (struct moved_name){ entry, names.items[i] },
                                (struct moved_name){ made, names.items[i] }, depth + 1);
        if (result < 0)
            return result;
    }
    return moves ? result_of(unlinkat(from.parent, from.name, AT_REMOVEDIR)) : 0;
}

int trial_move_folder(struct call *call, const struct resolved *from, const struct resolved *to)
{
    const struct moved_name old = { from->parent, path_name(from->path.data) };
    const struct moved_name new = { to->parent, path_name(to->path.data) };
    if (!S_ISDIR(from->info.st_mode) ||
        move_entry(call, from->path.data, old, (struct moved_name){ -1, NULL }, 0) < 0)
        return -EXDEV;
    if (to->object >= 0 && unlinkat(new.parent, new.name, AT_REMOVEDIR) < 0)
        return -errno;
    return move_entry(call, from->path.data, old, new, 0);
}
