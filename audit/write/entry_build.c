#include "audit/write/entry_build.h"

#include "audit/store/hash_chain.h"
#include "audit/store/redact_env.h"
#include "policies/match/shell_unwrap.h"
#include "policies/redact/redact.h"
#include "share/base/path.h"
#include "share/base/text.h"

static const char *result_name(int result)
{
    if (result == RESULT_PENDING)
        return NULL;
    const char *name = result < 0 ? strerrorname_np(-result) : "ok";
    return name ? name : "EUNKNOWN";
}

static struct built_entry finished(struct built_entry *built)
{
    if (built->target)
        built->entry.target = built->target;
    if (!built->entry.count)
        built->entry.count = 1;
    built->entry.extra = extra_text(built->extra);
    return *built;
}

static int64_t event_flags(const struct audit_event *event)
{
    const struct request *request = event->request;
    bool allowed = event->verdict == VERDICT_ALLOW;
    bool routine = request->kind == KIND_READ && allowed && !event->sensitive && !event->secret &&
                   (ENTRY_BY(event->by) & ENTRY_AUTOMATIC);
    return ENTRY_KIND(request->kind) | ENTRY_OP(request->op) | ENTRY_BY(event->by) |
           (allowed ? ENTRY_ALLOW : ENTRY_DENY) | (routine ? 0 : ENTRY_NOTABLE) |
           (event->sensitive ? ENTRY_SENSITIVE : 0) | (event->secret ? ENTRY_SECRET : 0) |
           (request->directory ? ENTRY_DIRECTORY : 0) | (request->scratch ? ENTRY_SCRATCH : 0) |
           (request->arriving ? ENTRY_ARRIVING : 0) | (request->writable ? ENTRY_WRITABLE : 0) |
           (request->tainted ? ENTRY_TAINTED : 0) | (request->system ? ENTRY_SYSTEM : 0);
}

static void add_recorded_words(const struct string_list *secrets, const struct string_list *argv,
                               struct string_list *words)
{
    AUTO_STRINGS struct string_list shortened = { 0 };
    shell_shorten_wrapper(argv, &shortened);
    redact_env_words(secrets, &shortened, words);
}

static void describe_exec(const struct string_list *secrets, struct built_entry *built,
                          const struct audit_event *event)
{
    const struct request *request = event->request;
    AUTO_STRINGS struct string_list argv = { 0 };
    add_recorded_words(secrets, &request->argv, &argv);
    built->target = argv.count ? shell_join(&argv) : redact_env_line(secrets, request->target);
    built->extra = json_object_new_object();
    json_set_strings(built->extra, "argv", &argv);
    extra_set_text(&built->extra, "invoked", request->invoked);
    extra_set_text(&built->extra, "program", request->program);
    extra_set_text(&built->extra, "cwd", request->cwd);
    extra_set_int(&built->extra, "started", (int64_t)event->started);
}

static void describe_answer(const struct string_list *secrets, struct built_entry *built,
                            const struct audit_event *event)
{
    AUTO_FREE char *reason =
        event->reason && *event->reason ? redact_env_text(secrets, event->reason) : NULL;
    extra_set_int(&built->extra, "request", event->request_id);
    extra_set_text(&built->extra, "who", event->who);
    extra_set_text(&built->extra, "reason", reason);
    extra_set_text(&built->extra, "lifetime", event->lifetime);
    extra_set_int(&built->extra, "waited_ms", event->waited_ms);
}

/* Which of the project's own files a step has read is worth a record. Libraries and git's internals
 * would only repeat themselves in every step. */
static bool is_recorded_for_each_step(const char *path, const char *workspace)
{
    if (!path_within(path, workspace))
        return false;
    const char *rest = path + strlen(workspace);
    return !strstr(rest, "/node_modules/") && !strstr(rest, "/site-packages/") &&
           !strstr(rest, "/.git/");
}

/* A hash of the program and of all that the entry says, except for when and in which process.
 * Whether a secret has been read matters only to connections. */
static void set_read_key(struct built_entry *built, const char *program, const char *workspace)
{
    struct audit_entry common = built->entry;
    common.pid = common.ref = common.count = 0;
    common.flags &= ~ENTRY_TAINTED;
    common.step = 0;
    built->for_each_step = built->entry.step && is_recorded_for_each_step(common.target, workspace);
    struct hash_chain hash = { 0 };
    uint64_t seed = keyed_hash(program, strlen(program));
    memcpy(hash.head, &seed, sizeof seed);
    chain_extend(&hash, &common);
    memcpy(&built->read_key, hash.head, sizeof built->read_key);
}

struct built_entry entry_build_event(const struct string_list *secrets, const char *workspace,
                                     const struct audit_event *event)
{
    const struct request *request = event->request;
    struct built_entry built = {
        .entry = { .flags = event_flags(event),
                   .pid = event->pid,
                   .ref = (int64_t)event->command,
                   .count = event->count,
                   .step = event->step,
                   .result = result_name(event->result),
                   .target = request->target },
        .coalesces = !event->request_id && event->result != RESULT_PENDING,
    };
    if (event->rule) {
        built.entry.rule = event->rule->text;
        built.entry.rule_origin = event->rule->origin ? event->rule->origin : "";
        built.entry.rule_id = event->rule->id;
    }
    if (request->kind == KIND_EXEC)
        describe_exec(secrets, &built, event);
    else if (request->kind == KIND_HTTP)
        built.target = redact_env_text(secrets, request->target);
    if (built.target && strstr(built.target, REDACTED))
        built.entry.flags |= ENTRY_REDACTED;
    extra_set_text(&built.extra, "other", request->other);
    extra_set_int(&built.extra, "replaces", request->replaces);
    extra_set_text(&built.extra, "address", request->address);
    describe_answer(secrets, &built, event);
    finished(&built);
    if (entry_is_routine(built.entry.flags))
        set_read_key(&built, event->program ?: "", workspace);
    return built;
}

struct built_entry entry_build_command(const struct string_list *secrets,
                                       const struct audit_command *command)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    add_recorded_words(secrets, command->argv, &argv);
    struct built_entry built = {
        .entry = { .flags = ENTRY_COMMAND,
                   .pid = command->pid,
                   .ref = (int64_t)command->serial,
                   .step = command->step },
        .target = shell_join(&argv),
    };
    extra_set_int(&built.extra, "parent", (int64_t)command->parent);
    extra_set_text(&built.extra, "program", command->program);
    extra_set_text(&built.extra, "cwd", command->cwd);
    extra_set_int(&built.extra, "agent", command->agent);
    return finished(&built);
}

struct built_entry entry_build_outcome(uint64_t event, const struct audit_outcome *outcome)
{
    struct built_entry built = {
        .entry = { .flags = ENTRY_OUTCOME,
                   .ref = (int64_t)event,
                   .result = result_name(outcome->result) },
        .extra = json_object_new_object(),
    };
    json_set_int(built.extra, "duration_ms", outcome->duration_ms);
    if (outcome->has_status)
        json_set_int(built.extra, "status", outcome->status);
    extra_set_text(&built.extra, "address", outcome->address);
    if (outcome->address || outcome->bytes_out || outcome->bytes_in) {
        json_set_int(built.extra, "bytes_out", (int64_t)outcome->bytes_out);
        json_set_int(built.extra, "bytes_in", (int64_t)outcome->bytes_in);
    }
    return finished(&built);
}

struct built_entry entry_build_note(const struct string_list *secrets, const char *op,
                                    const char *text)
{
    struct built_entry built = { .entry = { .flags = ENTRY_NOTE | ENTRY_NOTABLE },
                                 .target = redact_env_text(secrets, text ? text : "") };
    extra_set_text(&built.extra, "op", op);
    return finished(&built);
}

struct built_entry entry_build_prompt(int64_t kind, int64_t number, const char *text)
{
    struct built_entry built = { .entry = { .flags = kind, .ref = number, .target = text } };
    extra_set_int(&built.extra, "prompt_number", number);
    return finished(&built);
}

struct built_entry entry_build_step(const struct audit_step *step)
{
    struct built_entry built = { .entry = { .flags = ENTRY_STEP,
                                            .ref = step->number,
                                            .step = step->number,
                                            .target = step->summary } };
    extra_set_int(&built.extra, "prompt_number", step->prompt);
    extra_set_text(&built.extra, "tool", step->tool);
    extra_set_text(&built.extra, "intent", step->intent);
    extra_set_text(&built.extra, "subagent", step->subagent);
    extra_set_text(&built.extra, "source", step->from_hook ? "hook" : "kernel");
    return finished(&built);
}

struct built_entry entry_build_step_end(const struct audit_step *step)
{
    struct built_entry built = { .entry = { .flags = ENTRY_STEP_END,
                                            .ref = step->number,
                                            .step = step->number,
                                            .result = step_result_name(step->result) } };
    if (step->has_status) {
        built.extra = json_object_new_object();
        json_set_int(built.extra, "status", step->status);
    }
    return finished(&built);
}

void entry_build_release(struct built_entry *built)
{
    free(built->target);
    json_release(&built->extra);
}
