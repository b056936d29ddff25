#include "audit/write/entry_build.h"

#include "audit/store/redact_env.h"
#include "policies/redact/redact.h"
#include "share/base/text.h"

static const char *result_name(int result)
{
    if (result == RESULT_PENDING)
        return NULL;
    const char *name = result < 0 ? strerrorname_np(-result) : "ok";
    return name ? name : "EUNKNOWN";
}

static struct record finished(struct record *record)
{
    if (record->target)
        record->entry.target = record->target;
    if (!record->entry.count)
        record->entry.count = 1;
    record->entry.extra = extra_text(record->extra);
    return *record;
}

static int64_t event_facts(const struct audit_event *event)
{
    const struct request *request = event->request;
    bool allowed = event->verdict == VERDICT_ALLOW;
    bool routine = request->kind == KIND_READ && allowed && !event->sensitive && !event->secret &&
                   (FACT_BY(event->by) & FACT_AUTOMATIC);
    return FACT_KIND(request->kind) | FACT_OP(request->op) | FACT_BY(event->by) |
           (allowed ? FACT_ALLOW : FACT_DENY) | (routine ? 0 : FACT_NOTABLE) |
           (event->sensitive ? FACT_SENSITIVE : 0) | (event->secret ? FACT_SECRET : 0) |
           (request->directory ? FACT_DIRECTORY : 0) | (request->scratch ? FACT_SCRATCH : 0) |
           (request->arriving ? FACT_ARRIVING : 0) | (request->writable ? FACT_WRITABLE : 0) |
           (request->tainted ? FACT_TAINTED : 0);
}

static void describe_exec(const struct string_list *known, struct record *record,
                          const struct audit_event *event)
{
    const struct request *request = event->request;
    AUTO_STRINGS struct string_list argv = { 0 };
    scrub_words(known, &request->argv, &argv);
    record->target = argv.count ? shell_join(&argv) : scrub_line(known, request->target);
    record->extra = json_object_new_object();
    json_set_strings(record->extra, "argv", &argv);
    extra_set_text(&record->extra, "invoked", request->invoked);
    extra_set_text(&record->extra, "program", request->program);
    extra_set_text(&record->extra, "cwd", request->cwd);
    extra_set_int(&record->extra, "started", (int64_t)event->started);
}

static void describe_answer(const struct string_list *known, struct record *record,
                            const struct audit_event *event)
{
    AUTO_FREE char *reason =
        event->reason && *event->reason ? scrub_text(known, event->reason) : NULL;
    extra_set_int(&record->extra, "request", event->request_id);
    extra_set_text(&record->extra, "who", event->who);
    extra_set_text(&record->extra, "reason", reason);
    extra_set_text(&record->extra, "lifetime", event->lifetime);
    extra_set_int(&record->extra, "waited_ms", event->waited_ms);
}

struct record record_event(const struct string_list *known, const struct audit_event *event)
{
    const struct request *request = event->request;
    struct record record = {
        .entry = { .facts = event_facts(event),
                   .pid = event->pid,
                   .ref = (int64_t)event->command,
                   .count = event->count,
                   .result = result_name(event->result),
                   .target = request->target },
        .folds = !event->request_id && event->result != RESULT_PENDING,
    };
    if (event->rule) {
        record.entry.rule = event->rule->text;
        record.entry.rule_origin = event->rule->origin ? event->rule->origin : "";
        record.entry.rule_id = event->rule->id;
    }
    if (request->kind == KIND_EXEC)
        describe_exec(known, &record, event);
    else if (request->kind == KIND_HTTP)
        record.target = scrub_text(known, request->target);
    if (record.target && strstr(record.target, REDACTED))
        record.entry.facts |= FACT_REDACTED;
    extra_set_text(&record.extra, "other", request->other);
    extra_set_int(&record.extra, "replaces", request->replaces);
    extra_set_text(&record.extra, "address", request->address);
    describe_answer(known, &record, event);
    return finished(&record);
}

struct record record_command(const struct string_list *known, const struct audit_command *command)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    scrub_words(known, command->argv, &argv);
    struct record record = {
        .entry = { .facts = FACT_COMMAND, .pid = command->pid, .ref = (int64_t)command->serial },
        .target = shell_join(&argv),
    };
    extra_set_int(&record.extra, "parent", (int64_t)command->parent);
    extra_set_text(&record.extra, "program", command->program);
    extra_set_text(&record.extra, "cwd", command->cwd);
    return finished(&record);
}

struct record record_outcome(uint64_t event, const struct audit_outcome *outcome)
{
    struct record record = {
        .entry = { .facts = FACT_OUTCOME,
                   .ref = (int64_t)event,
                   .result = result_name(outcome->result) },
        .extra = json_object_new_object(),
    };
    json_set_int(record.extra, "duration_ms", outcome->duration_ms);
    if (outcome->has_status)
        json_set_int(record.extra, "status", outcome->status);
    extra_set_text(&record.extra, "address", outcome->address);
    if (outcome->address || outcome->bytes_out || outcome->bytes_in) {
        json_set_int(record.extra, "bytes_out", (int64_t)outcome->bytes_out);
        json_set_int(record.extra, "bytes_in", (int64_t)outcome->bytes_in);
    }
    return finished(&record);
}

struct record record_note(const struct string_list *known, const char *op, const char *text)
{
    struct record record = { .entry = { .facts = FACT_NOTE | FACT_NOTABLE },
                             .target = scrub_text(known, text ? text : "") };
    extra_set_text(&record.extra, "op", op);
    return finished(&record);
}

void record_release(struct record *record)
{
    free(record->target);
    json_release(&record->extra);
}
