#include "supervisor/control/consequences.h"

#include "policies/risk/risk.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

enum { MAX_NAMED_SECRETS = 10 };

enum undo_cover { COVER_NONE, COVER_PART, COVER_ALL };

struct undo_answer {
    enum undo_cover cover;
    const char *why;
};

static struct undo_answer undo_of_write(const struct control_deps *deps,
                                        const struct question *question)
{
    const char *path = question->request->target;
    if (question->despite_rules && !question->shared_repository)
        return (struct undo_answer){ COVER_NONE, "the old content cannot be saved" };
    if (path_within(path, "/dev") || path_within(path, "/proc") || path_within(path, "/sys"))
        return (struct undo_answer){ COVER_NONE, "it is no ordinary file" };
    if (!question->sensitive && journal_skips(deps->journal, path))
        return (struct undo_answer){ COVER_NONE, "an `undo skip` line leaves this out" };
    if (journal_has_gaps(deps->journal))
        return (struct undo_answer){ COVER_PART, "undo has already failed to save a change" };
    if (question->request->digest && !question->shared_repository)
        return (struct undo_answer){ COVER_ALL, "the file, but not what it runs before then" };
    enum op op = question->request->op;
    bool makes = op == OP_CREATE || op == OP_MKDIR || op == OP_SYMLINK;
    return (struct undo_answer){ COVER_ALL, makes ? "undo removes it again"
                                                  : "what is there now is saved first" };
}

static struct undo_answer undo_of_command(const struct control_deps *deps,
                                          const struct request *request)
{
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    git_discard_parse(&request->argv, &discard);
    if (discard.op != DISCARD_NOTHING && !journal_has_gaps(deps->journal))
        return (struct undo_answer){ COVER_ALL, "what it destroys is saved first" };
    return (struct undo_answer){ COVER_PART, "its changes to files, but not what it sends" };
}

static struct undo_answer find_undo(const struct control_deps *deps,
                                    const struct question *question)
{
    const struct request *request = question->request;
    if (request->kind == KIND_READ)
        return (struct undo_answer){ COVER_NONE, "what has been read cannot be taken back" };
    if (request->op == OP_OUTSIDE)
        return (struct undo_answer){ COVER_NONE, "nothing outside the sandbox is saved" };
    if (request->kind > KIND_EXEC || request->op == OP_BROWSE ||
        risk_command_publishes(&request->argv))
        return (struct undo_answer){ COVER_NONE, "what has been sent cannot be taken back" };
    const char *overlay = deps->sandbox->plan->overlay;
    if (overlay && request->kind == KIND_WRITE && path_within(request->target, overlay))
        return (struct undo_answer){ COVER_ALL, "the workspace's changes end with the run" };
    if (deps->sandbox->plan->trial)
        return (struct undo_answer){ COVER_ALL, "a trial's changes wait to be merged or dropped" };
    if (!deps->journal)
        return (struct undo_answer){ COVER_NONE, "undo is off for this run" };
    return request->kind == KIND_WRITE ? undo_of_write(deps, question)
                                       : undo_of_command(deps, request);
}

static void add_undo(struct json_object *object, struct undo_answer answer)
{
    static const char *const words[] = { "no", "partly", "yes" };
    AUTO_FREE char *text = string_format("%s: %s", words[answer.cover], answer.why);
    json_set_bool(object, "undoable", answer.cover == COVER_ALL);
    json_set_text(object, "undo", text);
}

static char *describe_once(const struct question *question)
{
    const struct request *request = question->request;
    if (question->shared_repository)
        return string_copy("this change, for the process that asked");
    if (question->despite_rules)
        return string_copy("this and later changes that cannot be saved, until the run ends");
    if (request->kind == KIND_EXEC)
        return string_copy(request->op == OP_BROWSE ? "this page, one time"
                                                    : "this one start of the command");
    if (request->digest)
        return string_copy(question->decision->always_asks
                               ? "this content only"
                               : "this content only, which any run here may then write again");
    if (request->op == OP_MKDIR && !question->sensitive && request->actor.kind != ACTOR_AGENT)
        return string_copy("this new folder, for the command that asked and those that it starts");
    const char *what = request->kind == KIND_HTTP      ? "this method and address"
                       : request->kind == KIND_CONNECT ? "this address"
                       : request->folders_of           ? "all those folders"
                       : request->directory            ? "this folder"
                                                       : "this file";
    return string_format("%s, until %s exits", what,
                         request->actor.kind == ACTOR_AGENT ? "the agent"
                                                            : "the process that asked");
}

static char *brief_path(const struct audit_run *run, const char *path)
{
    size_t length = strlen(run->workspace);
    AUTO_FREE char *brief = path_within(path, run->workspace) && path[length]
                                ? string_copy(path + length + 1)
                                : path_abbreviate(path, run->home);
    return text_safe(brief);
}

static void list_secrets(struct buffer *preview, const struct audit_run *run, const char *heading,
                         const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count && i < MAX_NAMED_SECRETS; i++) {
        AUTO_FREE char *path = brief_path(run, paths->items[i]);
        buffer_add_format(preview, "! %s has read the secret %s\n", heading, path);
    }
    if (paths->count > MAX_NAMED_SECRETS)
        buffer_add_text(preview, "! and more\n");
}

/* Returns the risk, or NULL if there is no more to say than of any host. */
static char *describe_host(struct json_object *object, const struct control_deps *deps,
                           const struct question *question, struct buffer *preview)
{
    AUTO_STRINGS struct string_list in_step = { 0 }, earlier = { 0 };
    secret_reads_list(decider_secret_reads(deps->decider), step_number(question->step), &in_step,
                      &earlier);
    int64_t used_ms = question->host_used_ms;
    json_object_object_add(object, "new_host",
                           used_ms < 0 ? NULL : json_object_new_boolean(!used_ms));
    json_set_strings(object, "secrets_read", &in_step);
    if (!used_ms)
        buffer_add_text(preview,
                        "! new to this project: none of its runs has connected to this host\n");
    if (used_ms > 0) {
        int64_t ago_ms = (question->asked_ms - used_ms) / 1000 * 1000;
        buffer_add_format(preview, " this project last connected to this host %s ago\n",
                          duration_label(ago_ms > 0 ? ago_ms : 1000).text);
    }
    list_secrets(preview, deps->run, "this step", &in_step);
    list_secrets(preview, deps->run, "this run", &earlier);

    /* What a socket gives is graver than what could be sent to it. */
    if (strchr("/@", *question->request->target))
        return NULL;
    const char *host = used_ms ? "this host" : "a host that is new to this project";
    const struct string_list *secrets = in_step.count ? &in_step : &earlier;
    AUTO_FREE char *secret = secrets->count ? brief_path(deps->run, secrets->items[0]) : NULL;
    if (secret)
        return string_format("This %s has read a secret, and could send it to %s: %s",
                             in_step.count ? "step" : "run", host, secret);
    return used_ms ? NULL
                   : string_format("The run could send anything that it can read to %s.", host);
}

void consequences_add(struct json_object *object, const struct control_deps *deps,
                      const struct question *question)
{
    const struct request *request = question->request;
    AUTO_BUFFER struct buffer preview = { 0 };
    AUTO_FREE char *risk = request->kind > KIND_EXEC
                               ? describe_host(object, deps, question, &preview)
                               : string_copy(request->risk);
    risk = risk ?: risk_of_request(request, question->decision, deps->run->workspace);
    AUTO_FREE char *once = describe_once(question);
    json_set_text(object, "risk", risk);
    json_set_text(object, "preview", request->preview ?: preview.data);
    add_undo(object, find_undo(deps, question));
    json_set_text(object, "once", once);
}
