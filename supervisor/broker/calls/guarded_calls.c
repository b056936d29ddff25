#include "supervisor/broker/calls/guarded_calls.h"

#include "policies/content/harmless.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/broker/stage/named_files.h"
#include "supervisor/broker/stage/own_files.h"
#include "supervisor/broker/stage/review.h"
#include "supervisor/decide/question_scope.h"

#include <fcntl.h>

static bool is_regular(const struct resolved *at)
{
    return at->object >= 0 && S_ISREG(at->info.st_mode);
}

/* Whether a file that is guarded against reading holds nothing that the run could not have anyway.
 */
static bool is_public(struct call *call, const struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (!file->ruling.decision.in_allowed || !is_regular(at))
        return false;
    if (at->info.st_size)
        return known_is_committed(call->deps->known, at->path.data, at->object,
                                  file->holds_credential) ||
               known_is_edit(call->deps->known, at->path.data, at->object);
    /* A descriptor of an empty file would show what the agent, say, then writes there unasked. */
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    return !policy_anyone_can_write(policy, at->path.data);
}

static enum staged_view find_view(struct call *call, const struct call_file *file)
{
    if (file->ruling.decision.guards_reading && !file->ruling.decision.only_masks &&
        is_public(call, file))
        return VIEW_ALL;
    struct request request = { .kind = KIND_READ,
                               .op = OP_READ,
                               .target = file->request.target,
                               .no_credential = file->request.no_credential,
                               .maskable = true };
    AUTO_RULING struct ruling ruling = { 0 };
    call_decide(call, &request, &ruling);
    return ruling.decision.verdict != VERDICT_ALLOW ? VIEW_NONE
           : ruling.decision.masked                 ? VIEW_MASKED
                                                    : VIEW_ALL;
}

/* A copy replaces the file by a rename, which would lose its owner or its other names. */
static bool can_be_replaced(const struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (at->parent < 0 || at->slash ||
        faccessat(at->parent, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return false;
    if (at->object < 0 || file->request.arriving)
        return at->object < 0 || is_regular(at) || S_ISLNK(at->info.st_mode);
    return is_regular(at) && at->info.st_nlink == 1 && at->info.st_uid == geteuid() &&
           !is_mount_point(at->object) &&
           faccessat(at->object, "", R_OK | W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
}

static bool runs_one_of(const struct call *call, const char *programs)
{
    struct command *command = process_command(call->process);
    bool runs = value_is_one_of(path_name(command->argv.items[0]), programs);
    command_unref(command);
    return runs;
}

static bool should_stage(struct call *call, struct call_file *file)
{
    const struct decision *guard = &file->ruling.decision;
    struct known_versions *known = call->deps->known;
    const char *path = file->request.target;
    bool exists = file->at.object >= 0;
    if (!can_be_replaced(file))
        return false;
    file->view = exists && file->staging != STAGE_REPLACED ? find_view(call, file) : VIEW_ALL;
    if (file->view == VIEW_NONE)
        return file->staging == STAGE_EDITED && guard->verdict == VERDICT_ASK;
    bool has_format = file_format_of(path) != FORMAT_NONE;
    bool tracked = !has_format && guard->in_allowed && known_is_tracked(known, path);
    /* With nobody to ask, a write that no content could pass fails at the open, where even a shell
     * notices. */
    bool could_pass =
        tracked || has_format || guard->only_masks ||
        (exists && (!guard->guards_reading || is_public(call, file))) ||
        (!exists && guard->guards_reading && guard->in_allowed && runs_one_of(call, "touch")) ||
        decide_is_temporary(call->process, &file->request);
    return guard->verdict == VERDICT_ASK ||
           (!guard->always_asks && (could_pass || known_has_any(known, path)));
}

static bool takes_name_away(const struct call_file *file)
{
    const struct request *request = &file->request;
    return request->op == OP_DELETE ||
           (request->op == OP_RENAME && !request->arriving && !file->exchanges);
}

static bool may_remove(struct call *call, const struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (S_ISDIR(at->info.st_mode))
        return file->request.op == OP_DELETE;
    bool guards_reading = file->ruling.decision.guards_reading;
    bool holds_nothing = guards_reading && is_regular(at) && !at->info.st_size;
    if (!(holds_nothing || review_is_replaceable(call->broker, at->path.data)) ||
        (file->request.op == OP_RENAME &&
         (!is_regular(at) || (guards_reading && !is_public(call, file)))))
        return false;
    /* Git cannot bring back a credential that was never committed. */
    if (guards_reading && file->ruling.decision.by_credential && !file->request.no_credential &&
        known_is_tracked(call->deps->known, at->path.data) && !is_public(call, file))
        return false;
    if (!guards_reading)
        review_note_removal(call->broker, at->path.data, at->object);
    return true;
}

static bool may_set_mode(struct call *call, const struct call_file *file)
{
    const struct resolved *at = &file->at;
    mode_t gained = file->mode & ~at->info.st_mode;
    if ((gained & S_IWOTH) || (file->ruling.decision.guards_reading && (gained & S_IRWXO)))
        return false;
    bool same_rights = (file->mode & S_IRWXU) == (at->info.st_mode & S_IRWXU);
    /* git init tries the executable bit on its config. */
    return same_rights || file_format_of(at->path.data) == FORMAT_GIT_CONFIG ||
           review_is_replaceable(call->broker, at->path.data);
}

static bool is_known_symlink(struct call *call, const struct request *request)
{
    AUTO_BUFFER struct buffer text = { 0 }, remarks = { 0 };
    buffer_add_text(&text, request->other);
    const struct known_version version = { request->target, &text, .symlink = true };
    return known_has(call->deps->known, &version) &&
           named_files_are_known(call->broker, &version, true, &remarks);
}

/* Why the call needs no question, or NULL. */
static const char *find_harmless(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    switch (request->op) {
    case OP_READ:
        return is_public(call, file) ? "it is empty, committed, or a run's edit of that" : NULL;
    case OP_MKDIR:
    case OP_TIMES:
        return "it changes no content";
    case OP_CHMOD:
        return may_set_mode(call, file) ? "it changes no content" : NULL;
    case OP_SYMLINK:
        return is_known_symlink(call, request) ? "it is a known version" : NULL;
    default:
        return takes_name_away(file) && may_remove(call, file) ? "it can be made again" : NULL;
    }
}

/* Git would store a masked file, placeholders and all. It opens the files of its work tree by
 * relative names, and its settings by absolute ones or within its own folder. Nothing but the
 * program tells what a read is for. */
static bool may_be_committing(const struct call *call, const struct call_file *file)
{
    if (file->lookup.path[0] == '/' || strstr(file->at.path.data, "/.git/"))
        return false;
    return runs_one_of(call, "git git-* jj");
}

/* With --reads walled, git's read of a masked copy is not trapped. But git can only store that
 * content under its hash, so the object's name is refused. */
static bool refuse_masked_object(const struct call *call, struct call_file *file)
{
    const struct plan *plan = call->broker->fs.plan;
    const struct request *request = &file->request;
    for (size_t i = 0; i < plan->masked_objects.count; i++) {
        if (!(request->op == OP_CREATE || request->arriving) ||
            !text_ends(request->target, plan->masked_objects.items[i]))
            continue;
        file->ruling.decision = (struct decision){ .verdict = VERDICT_DENY };
        file->ruling.by = BY_DEFAULT;
        snprintf(file->ruling.reason, sizeof file->ruling.reason,
                 "git would store placeholders for the credentials in %s; leave that file out",
                 plan->masked_object_files.items[i]);
        return true;
    }
    return false;
}

/* Tells the request what its file holds, and decides it again. */
static void look_for_credentials(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    struct request *request = &file->request;
    const struct decision *guard = &file->ruling.decision;
    bool is_folder = at->object >= 0 && S_ISDIR(at->info.st_mode);
    if (guard->by_credential && !(is_folder && request->op == OP_RENAME)) {
        request->no_credential = credentials_are_absent(call->broker, request->target,
                                                        is_regular(at) ? at->object : -1, guard);
        file->becomes_own = request->no_credential && request->kind == KIND_WRITE;
    }
    AUTO_MASKED_FILE struct masked_file masked = { 0 };
    if (file->may_mask && is_regular(at) && !request->no_credential &&
        !may_be_committing(call, file) &&
        credentials_find(call->broker, request->target, at->object, &masked) == 0) {
        request->maskable = file->holds_credential = masked.credentials;
        request->no_credential = !masked.credentials;
        buffer_add(&file->preview, masked.names.data, masked.names.length);
        request->preview = file->preview.length ? file->preview.data : NULL;
    }
    ruling_release(&file->ruling);
    call_decide(call, request, &file->ruling);
}

/* Even an allowed write must get the values back for the placeholders that the run has read. */
static bool may_hold_placeholders(struct call *call, const struct call_file *file)
{
    return file->staging != STAGE_NEVER && (file->at.object < 0 || is_regular(&file->at)) &&
           credentials_were_masked(call->broker, file->request.target) && can_be_replaced(file);
}

/* The run's temporary file may be removed, or take the name that it was judged for. It may go
 * nowhere else: the person's editor may since have put a backup under its name. */
static bool ends_save(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    if (!takes_name_away(file) || !is_regular(&file->at) ||
        !review_is_temporary(call->broker, request->target))
        return false;
    struct command *command = process_command(call->process);
    AUTO_FREE char *final = scope_final_path(command, request->target);
    command_unref(command);
    return request->op == OP_DELETE ? !file->ruling.decision.sensitive
                                    : final && text_equal(final, request->other);
}

/* Whether every process of the run may read the file that a temporary one is to replace, and sees
 * the same there. Otherwise one could learn from the temporary file what only another may read. */
static bool all_see_final_file(struct call *call, const char *temporary)
{
    struct command *command = process_command(call->process);
    AUTO_FREE char *final = scope_final_path(command, temporary);
    command_unref(command);
    if (!final)
        return false;
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    struct request read = { KIND_READ, OP_READ, .target = final, .maskable = true };
    struct decision for_all = policy_decide(policy, &read);
    read.actor.kind = ACTOR_ANYONE;
    return for_all.verdict == VERDICT_ALLOW &&
           for_all.masked == policy_decide(policy, &read).masked;
}

/* A shell saves with several calls on a temporary file, whose name may have no guard and no
 * `allow`. While only the run has written that file, each write is judged as one of the guarded
 * file, and the other steps need no question. Returns whether the call is to be staged. */
static bool continues_save(struct call *call, struct call_file *file)
{
    const struct request *request = &file->request;
    const struct decision *guard = &file->ruling.decision;
    if ((guard->sensitive && !guard->by_content) || !is_regular(&file->at) || request->arriving ||
        !review_is_temporary(call->broker, request->target) ||
        !own_files_has(call->broker->own_files, file->at.object))
        return false;
    if (file->staging != STAGE_NEVER) {
        file->view = VIEW_ALL;
        return can_be_replaced(file) &&
               (file->staging == STAGE_REPLACED || all_see_final_file(call, request->target));
    }
    if (request->op == OP_DELETE || request->op == OP_TIMES ||
        (request->op == OP_CHMOD && may_set_mode(call, file)) ||
        (request->op == OP_READ && all_see_final_file(call, request->target)))
        ruling_allow_by_content(&file->ruling, "it is the run's own temporary file");
    return false;
}

int guarded_examine(struct call *call, struct call_file *file)
{
    const struct ruling *ruling = &file->ruling;
    const struct decision *guard = &ruling->decision;
    if (refuse_masked_object(call, file))
        return 0;
    if (guard->by_credential || (guard->guards_reading && file->may_mask))
        look_for_credentials(call, file);
    if (guard->verdict == VERDICT_ALLOW)
        return !guard->sensitive && may_hold_placeholders(call, file) ? FILE_TO_STAGE : 0;
    if (file->makes_repository || (guard->verdict != VERDICT_ASK && ruling->by != BY_UNATTENDED))
        return 0;
    if (continues_save(call, file))
        return FILE_TO_STAGE;
    if (ends_save(call, file))
        ruling_allow_by_content(&file->ruling, "it is the run's own temporary file");
    if (!guard->by_content)
        return 0;
    if (file->staging != STAGE_NEVER)
        return should_stage(call, file) ? FILE_TO_STAGE : 0;
    const char *harmless =
        guard->in_allowed && !guard->always_asks ? find_harmless(call, file) : NULL;
    if (harmless)
        ruling_allow_by_content(&file->ruling, harmless);
    /* A person may yet write a credential into such a file, and a descriptor of the file itself
     * would show it. A masked read gets a copy. */
    if (harmless && file->may_mask && file->request.op == OP_READ)
        file->ruling.decision.masked = file->request.no_credential || !file->at.info.st_size;
    if (harmless && file->request.op == OP_MKDIR)
        review_note_made(call->broker, call->process, file->request.target);
    return 0;
}

static int copy_source(struct call *call, const struct resolved *from, const struct resolved *to,
                       struct staged_copy *copy)
{
    int result = staged_copy_create(to->parent, from->object, copy);
    if (result < 0)
        return result;
    if (fchmod(copy->fd, (from->info.st_mode & ACCESSPERMS & ~(mode_t)S_IWOTH) | S_IRUSR) < 0 ||
        futimens(copy->fd, (struct timespec[]){ from->info.st_atim, from->info.st_mtim }) < 0)
        return -errno;
    return 0;
}

/* The run may hold the source open, or have other names for it, so the source itself cannot move.
 */
int guarded_copy_in(struct call *call, struct call_file *from, struct call_file *to)
{
    struct broker *broker = call->broker;
    struct staged_copy copy;
    int result = copy_source(call, &from->at, &to->at, &copy);
    AUTO_FD int content = copy.fd;
    if (result < 0)
        return result == -EFBIG
                   ? call_refuse(call, &to->request, "a guarded file may have at most 64 MB")
                   : result;

    AUTO_REVIEW struct content_review review = REVIEW_NONE;
    review_content(broker, call->process, &to->request, to->at.parent, content, &review);
    if (review.ruling.decision.verdict == VERDICT_ASK) {
        ruling_release(&review.ruling);
        call_decide(call, review.request, &review.ruling);
    }
    result = call_ask_or_refuse(call, review.request, &review.ruling);
    if (result < 0)
        return result;

    const struct staged_target target = { to->request.target, to->at.parent,
                                          to->at.object < 0 ? NULL : &to->at.info,
                                          review_restored(&review, to->request.target) };
    struct error error;
    result = staged_copy_land(broker, &copy, &target, call->process, &error);
    if (result == -ESTALE)
        return CALL_AGAIN;
    if (result == 0)
        review_note_landed(broker, &review, target.path, content);
    decide_record_allowed(call->deps->decider, call->process, review.request, &review.ruling,
                          result);
    return result < 0 ? call_refuse(call, &to->request, error.message) : 0;
}
