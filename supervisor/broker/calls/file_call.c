#include "supervisor/broker/calls/file_call.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/agent_exec.h"
#include "supervisor/broker/calls/agent_links.h"
#include "supervisor/broker/calls/guarded_calls.h"
#include "supervisor/broker/calls/new_file.h"
#include "supervisor/broker/calls/open_fast.h"
#include "supervisor/broker/calls/repository_guard.h"
#include "supervisor/broker/calls/runner_guard.h"
#include "supervisor/broker/calls/step_files.h"
#include "supervisor/broker/calls/system_copy.h"
#include "supervisor/broker/calls/tool_files.h"
#include "supervisor/broker/calls/tool_targets.h"
#include "supervisor/broker/calls/trial_calls.h"
#include "supervisor/broker/calls/worktree_guard.h"
#include "supervisor/broker/resolve/host_view.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/broker/stage/own_files.h"
#include "supervisor/broker/stage/secret_values.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <string.h>

void file_release(struct call_file *file)
{
    buffer_release(&file->given);
    buffer_release(&file->in_git_folder);
    buffer_release(&file->preview);
    staging_release(&file->staged);
    resolved_release(&file->at);
    ruling_release(&file->ruling);
}

static void ready_lookup(struct call *call, unsigned dir, struct call_file *file)
{
    file->lookup = (struct lookup){ .fs = &call->broker->fs,
                                    .caller = call->caller,
                                    .dir = dir ? (int)call->args[dir - 1] : AT_FDCWD,
                                    .path = buffer_text(&file->given) };
}

int file_read_path(struct call *call, unsigned dir, unsigned path, struct call_file *file)
{
    int result = call_read_text(call, call->args[path - 1], PATH_MAX, &file->given);
    ready_lookup(call, dir, file);
    file->lookup.host_view = host_view_applies(file->lookup.fs, call->caller, file->lookup.path);
    if (result == 0 && file->lookup.host_view && process_is_agent(call->process))
        file->lookup.host_view = !tool_files_include(call, &file->lookup);
    return result;
}

int file_resolve(struct call *call, struct call_file *file)
{
    return resolve(&file->lookup, &file->at)
               ?: agent_links_examine(call, file) ?: tool_targets_examine(call, file)
               ?: staging_redirect(call, &file->at,
                                   file->lookup.follow == FOLLOW_NEVER && !file->must_be_new,
                                   &file->staged);
}

int file_find(struct call *call, unsigned dir, unsigned path, enum follow follow,
              struct call_file *file)
{
    int result = file_read_path(call, dir, path, file);
    file->lookup.follow = follow;
    return result < 0 ? result : file_resolve(call, file);
}

int file_find_existing(struct call *call, bool by_descriptor, struct call_file *file)
{
    const struct call_shape *shape = call->shape;
    int flags = call_flags(call);
    if (flags & ~(by_descriptor ? 0 : AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    if (by_descriptor) {
        ready_lookup(call, shape->dir, file);
        int result = file->lookup.dir < 0 ? -EBADF : resolve_descriptor(&file->lookup, &file->at);
        if (result == 0 && (file->at.held & O_PATH))
            return -EBADF;
        return result ?: staging_redirect(call, &file->at, false, &file->staged);
    }
    int result = file_read_path(call, shape->dir, shape->path, file);
    file->lookup.follow = flags & AT_SYMLINK_NOFOLLOW ? FOLLOW_WITH_SLASH : FOLLOW_ALWAYS;
    file->lookup.empty_is_dir = flags & AT_EMPTY_PATH;
    if (result == 0)
        result = file_resolve(call, file);
    return result == 0 && file->at.object < 0 ? -ENOENT : result;
}

int file_find_new(struct call *call, unsigned dir, unsigned path, bool directory,
                  struct call_file *file)
{
    file->must_be_new = true;
    int result = file_read_path(call, dir, path, file);
    /* npm calls mkdir on a folder again for each file that it puts there. */
    if (result == 0 && directory && open_fast_finds(call, &file->lookup))
        return -EEXIST;
    file->lookup.follow = FOLLOW_NEVER;
    result = result ?: file_resolve(call, file);
    if (result < 0 || file->at.last_error)
        return result < 0 ? result : file->at.last_error;
    if (file->at.object >= 0)
        return -EEXIST;
    return (file->at.slash && !directory) || path_within(file->at.path.data, "/proc") ? -ENOENT : 0;
}

static bool lies_directly_in(const char *path, const char *folder)
{
    return folder && path_within(path, folder) && path_name(path) == path + strlen(folder) + 1;
}

static bool is_scratch(struct sandbox_fs *fs, const struct resolved *at)
{
    const char *path = at->path.data;
    /* In namespaces the mount tells whose a file is, even one that has lost this name. */
    if (at->anonymous || (at->foreign && fs->flat))
        return at->anonymous;
    if (at->object < 0)
        return sandbox_fs_is_scratch(fs, path, at->parent, true);
    /* A temporary file with no name is known by the caller having it open for writing. */
    bool held_to_write = at->held >= 0 && (at->held & (O_WRONLY | O_RDWR));
    return (held_to_write && !at->info.st_nlink &&
            lies_directly_in(path, plan_temporary_folder(path))) ||
           sandbox_fs_is_scratch(fs, path, at->object, false);
}

void file_describe(struct call *call, struct call_file *file, enum kind kind, enum op op)
{
    const struct resolved *at = &file->at;
    bool exists = at->object >= 0;
    bool system = kind == KIND_WRITE ? system_fs_holds(&call->broker->fs, at)
                                     : kind == KIND_READ && system_fs_is_own(&call->broker->fs, at);
    file->request = (struct request){
        .kind = kind,
        .op = op,
        .target = at->path.data,
        .directory = exists && S_ISDIR(at->info.st_mode),
        .scratch = system || is_scratch(&call->broker->fs, at),
        .system = system,
        .this_run = kind == KIND_READ && sandbox_fs_is_this_runs(&call->broker->fs, at->path.data),
    };
    if ((file->misled || file->tool_target) && kind <= KIND_WRITE) {
        file->request.actor.kind = ACTOR_COMMAND;
        file->request.risk =
            file->misled
                ? "A symlink that a command or the project may have supplied leads the agent here."
                : "The model has asked for this file, which holds the agent's login or private "
                  "data.";
    }
}

static bool changes_name(const struct request *request)
{
    return request->op == OP_CREATE || request->op == OP_DELETE || request->op == OP_RENAME ||
           request->op == OP_SYMLINK || request->op == OP_MKDIR ||
           (request->op == OP_LINK && request->arriving);
}

/* /dev is the host's, and root's own: leave to write /dev/null is none to remove or chmod it. */
static bool alters_devices(const struct request *request)
{
    return request->kind == KIND_WRITE && request->op != OP_MODIFY && request->op != OP_TIMES &&
           !request->scratch &&
           (lies_directly_in(request->target, "/dev") ||
            text_equal(request->target, "/dev/pts/ptmx"));
}

static const char *denied_reason(struct call *call, const struct call_file *file)
{
    struct sandbox_fs *fs = &call->broker->fs;
    const struct resolved *at = &file->at;
    bool writing = file->request.kind == KIND_WRITE;
    struct stat folder;
    if (alters_devices(&file->request))
        return "a run changes nothing in /dev";
    if (writing && path_within(at->path.data, fs->plan->folder))
        return "that folder is gatehouse's";
    if (writing && at->on_host && !at->through_host)
        return "a system has the host's programs only to read";
    if (writing && at->on_host)
        return "the agent's own tools see the host's file there, so only a command can change the "
               "system's";
    if (writing &&
        strncasecmp(path_name(at->path.data), STAGED_NAME_PREFIX, strlen(STAGED_NAME_PREFIX)) == 0)
        return "gatehouse keeps such names for itself";
    if (agent_exec_is_tampering(call, &file->request))
        return "the agent runs from that folder";
    if (at->object >= 0 && at->info.st_dev == fs->proc_device && !S_ISDIR(at->info.st_mode) &&
        process_access_denies_file(&file->lookup, at->path.data, writing))
        return "that process is the agent or its launcher";
    if (at->object >= 0)
        return always_denied_reason(fs, at->object, &at->info, at->path.data, writing);
    if (fstat(at->parent, &folder) < 0)
        return "its folder cannot be examined";
    return always_denied_reason(fs, at->parent, &folder, at->path.data, writing);
}

bool file_may_have_raced(struct call *call, const struct call_file *file)
{
    return sandbox_fs_names_changed(&call->broker->fs, file->at.path.data, &call->name_changes);
}

static void apply_answer(struct call_file *file)
{
    struct ruling *ruling = &file->ruling;
    if (!file->answered || ruling->decision.verdict != VERDICT_ASK || ruling->decision.sensitive)
        return;
    ruling->decision.verdict = VERDICT_ALLOW;
    ruling->by = BY_PERSON;
    ruling->request_id = file->answered;
}

int file_authorise(struct call *call, struct call_file *file, int access)
{
    struct resolved *at = &file->at;
    const struct request *request = &file->request;
    /* No rule can name a pipe or a memfd, and only its holder can reach it. */
    if (at->anonymous)
        return 0;
    const char *reason = denied_reason(call, file);
    if (reason) {
        /* ps looks at every process that it can list, and a line for each would bury its output. */
        if (request->kind == KIND_READ && at->info.st_dev == call->broker->fs.proc_device)
            return -EACCES;
        return call_refuse(call, request, reason);
    }
    int refusal = agent_exec_guard_cache(call, request) ?: runner_guard_check(call, file);
    if (refusal < 0)
        return refusal;
    bool is_trial = call->broker->fs.plan->trial;
    int in_trial = is_trial ? trial_authorise(call, file) : TRIAL_AS_USUAL;
    if (in_trial != TRIAL_AS_USUAL)
        return in_trial;
    if (request->kind == KIND_WRITE)
        repository_guard_describe(call, file);
    call_decide(call, request, &file->ruling);
    int shared = worktree_guard_check(call, file);
    if (shared < 0)
        return shared;
    /* A staged copy lands under the journal, which is for the host's files. */
    if (!request->system && guarded_examine(call, file) == FILE_TO_STAGE)
        return call_is_valid(call) ? FILE_TO_STAGE : CALL_GONE;
    apply_answer(file);
    /* What was read by the caller's pid is the caller's if that still waits. A file that is only
     * read can reach nobody else in any case. */
    if (file->ruling.decision.verdict == VERDICT_ALLOW && request->kind == KIND_READ)
        return 0;
    if (file->ruling.decision.verdict == VERDICT_ALLOW)
        return !call_is_valid(call) ? CALL_GONE
               : request->system    ? system_copy_prepare(call, file)
                                    : 0;
    if (file_may_have_raced(call, file))
        return CALL_AGAIN;
    int needed = changes_name(request) && at->parent >= 0 ? at->parent : at->object;
    if (access && !request->system && faccessat(needed, "", access, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    if (is_trial && file->ruling.decision.guards_reading)
        return call_refuse(call, request, "a trial gets no credentials");
    return call_ask_or_refuse(call, request, &file->ruling);
}

static bool gives_content(const struct request *request)
{
    return request->op == OP_CREATE || request->op == OP_MODIFY || request->arriving;
}

int file_record(struct call *call, const struct call_file *file, int result)
{
    if (result >= 0 && process_is_agent(call->process) && gives_content(&file->request))
        sandbox_fs_note_this_runs(&call->broker->fs, file->at.path.data);
    if (result >= 0 && !file->at.anonymous) {
        if (file->ruling.decision.secret)
            secret_values_hide(call->broker, file->at.object, &file->at.info);
        step_files_note(call, file);
        worktree_guard_note(call, file);
    }
    if (!file->at.anonymous && result > CALL_RESTART)
        decide_record_allowed(call->deps->decider, call->process, &file->request, &file->ruling,
                              result < 0 ? result : 0);
    return result;
}

int file_adopt_umask(struct call *call)
{
    int mask = processes_umask(call->deps->processes, call->caller);
    if (mask >= 0)
        umask((mode_t)mask);
    return mask < 0 ? mask : 0;
}

static struct journal_name journal_name_of(struct call_file *file)
{
    struct resolved *at = &file->at;
    return (struct journal_name){ at->path.data, at->dots ? -1 : at->parent,
                                  strrchr(at->path.data, '/') + 1, at->object };
}

static bool needs_no_saving(const struct call *call, const struct call_file *file)
{
    const char *overlay = call->broker->fs.plan->overlay;
    return file->request.scratch || call->broker->fs.plan->trial ||
           (overlay && path_within(file->at.path.data, overlay));
}

/* What a guard covers, such as an agent's settings, is the run's change like any other. */
static bool is_agent_state(const struct journal *journal, const struct call_file *file)
{
    return !file->ruling.decision.sensitive && journal_skips(journal, file->at.path.data);
}

void file_opening_to_write(struct call *call)
{
    if (call->deps->journal)
        journal_opening(call->deps->journal);
}

void file_opened_to_write(struct call *call, const struct call_file *file, int fd, bool saved)
{
    if (file->request.op == OP_CREATE && fd >= 0)
        new_file_note(call, fd);
    if (file->becomes_own && fd >= 0)
        own_files_add(call->broker->own_files, file->at.path.data, fd, 1);
    if (call->deps->journal)
        journal_opened(call->deps->journal, fd, file->at.parent,
                       saved && !needs_no_saving(call, file));
}

static int ask_about_loss(struct call *call, const struct request *request,
                          const struct error *error)
{
    AUTO_RULING struct ruling ruling = { 0 };
    AUTO_FREE char *why =
        string_format("undo cannot keep this or later changes: %s", error->message);
    decide_force_ask(call->deps->decider, call->process, request, why, &ruling);
    int result = call_ask_or_refuse(call, request, &ruling);
    if (result == CALL_AGAIN)
        call->broker->loss_accepted = true;
    return result;
}

static void begin_naming(struct sandbox_fs *fs, struct journalled_change *change,
                         const struct call_file *at, const struct call_file *from)
{
    change->naming =
        changes_name(&at->request) && (sandbox_fs_shares_name(fs, at->at.path.data) ||
                                       (from && sandbox_fs_shares_name(fs, from->at.path.data)));
    if (change->naming)
        sandbox_fs_begin_naming(fs);
}

static int begin_journalled(struct call *call, struct journalled_change *change,
                            struct call_file *at, struct call_file *from)
{
    struct journal *journal = call->deps->journal;
    struct journal_change *saved = &change->saved;
    /* A rename or link has both its ends on the same side. */
    change->journalled = journal && !needs_no_saving(call, at);
    if (!change->journalled) {
        begin_naming(&call->broker->fs, change, at, from);
        return 0;
    }
    saved->op = at->request.op;
    saved->step = (uint64_t)process_step_number(call->process, &at->request);
    saved->agent_state = is_agent_state(journal, at) && (!from || is_agent_state(journal, from));

    saved->at = journal_name_of(at);
    saved->from = from && !from->at.anonymous ? journal_name_of(from)
                                              : (struct journal_name){ "", -1, "", -1 };
    struct error error;
    uint64_t command = process_command_serial(call->process);
    int result = journal_before(journal, saved, command, false, &error);
    if (result < 0 && result != -EAGAIN && call->broker->loss_accepted)
        result = journal_before(journal, saved, command, true, &error);
    if (result == 0 || result == -EAGAIN)
        return result ? CALL_AGAIN : 0;
    return ask_about_loss(call, &at->request, &error);
}

/* Writing to a device or a FIFO cannot move one of git's refs. */
static int before_lasting_change(struct call *call, const struct call_file *file)
{
    bool special =
        file->at.object >= 0 && file->request.op == OP_MODIFY && !S_ISREG(file->at.info.st_mode);
    if (special || needs_no_saving(call, file))
        return 0;
    return known_before_change(call->deps->known, file->at.path.data);
}

int change_begin(struct call *call, struct journalled_change *change, struct call_file *at,
                 struct call_file *from)
{
    int result = before_lasting_change(call, at) ?: begin_journalled(call, change, at, from);
    if (result != 0)
        return result;
    /* Again, since the run may have ended while a large file was saved. */
    result = before_lasting_change(call, at);
    if (result < 0)
        change_end(call, change, result, -1);
    return result;
}

void change_end(struct call *call, struct journalled_change *change, int result, int opened)
{
    if (change->naming)
        sandbox_fs_end_naming(&call->broker->fs);
    if (change->journalled)
        journal_after(call->deps->journal, &change->saved, result, opened);
}

int file_remove(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    struct journalled_change change = { 0 };
    int result = change_begin(call, &change, file, NULL);
    if (result < 0)
        return result;
    result =
        result_of(unlinkat(at->parent, at->name, S_ISDIR(at->info.st_mode) ? AT_REMOVEDIR : 0));
    if (result == 0) {
        sandbox_fs_note_name(&call->broker->fs, at->path.data, false);
        limits_note_unlink(call->deps->limits, &at->info);
    }
    change_end(call, &change, result, -1);
    return file_record(call, file, result);
}
