#include "audit/query/row_decode.h"

#include "share/base/memory.h"
#include "share/base/text.h"

struct owned_row {
    struct audit_row row;
    struct string_list texts;
};

static void release_owned(struct owned_row *owned)
{
    string_list_release(&owned->texts);
    string_list_release(&owned->row.request.argv);
}

static const char *keep(struct owned_row *owned, char *text)
{
    if (text)
        string_list_give(&owned->texts, text);
    return text;
}

static void forget_run(struct row_context *context)
{
    free(context->run_name);
    free(context->project);
    free(context->workspace);
    free(context->home);
}

void row_context_release(struct row_context *context)
{
    forget_run(context);
    free(context->command);
}

static void load_run(struct row_context *context, int64_t run)
{
    if (run == context->run)
        return;
    forget_run(context);
    context->run = run;
    sqlite3_stmt *row = db_query(
        context->audit,
        "SELECT extra FROM entry WHERE id = (SELECT start_id FROM run WHERE id = ?)", "i", run);
    struct audit_entry entry = { .extra = db_step(context->audit, row) ? db_text(row, 0) : NULL };
    AUTO_JSON struct json_object *start = entry_extra(&entry);
    context->run_name = json_get_text(start, "name");
    context->project = json_get_text(start, "project");
    context->workspace = json_get_text(start, "workspace");
    context->home = json_get_text(start, "home");
}

static void take_outcome(struct owned_row *owned, struct json_object *extra)
{
    struct audit_row *row = &owned->row;
    row->has_status = json_get(extra, "status", json_type_int);
    row->status = (int)json_get_int(extra, "status");
    row->duration_ms = json_get_int(extra, "duration_ms");
    row->bytes_out = json_get_int(extra, "bytes_out");
    row->bytes_in = json_get_int(extra, "bytes_in");
    const char *address = keep(owned, json_get_text(extra, "address"));
    row->address = address ? address : row->address;
}

static void find_command(struct audit *audit, const struct audit_entry *entry,
                         struct audit_entry *joined)
{
    sqlite3_stmt *row = db_query(audit,
                                 "SELECT target, json_extract(extra, '$.agent') FROM entry"
                                 " WHERE run = ? AND ref = ? AND facts = 4096",
                                 "ii", entry->run, entry->ref);
    joined->flags |= ENTRY_COMMAND;
    if (!db_step(audit, row))
        return;
    joined->target = db_text(row, 0);
    joined->ref = sqlite3_column_int64(row, 1);
}

static void find_outcome(struct audit *audit, const struct audit_entry *entry,
                         struct audit_entry *joined)
{
    sqlite3_stmt *row = db_query(
        audit, "SELECT result, extra FROM entry WHERE run = ? AND ref = ? AND facts = 8192", "ii",
        entry->run, entry->seq);
    if (!db_step(audit, row))
        return;
    joined->flags |= ENTRY_OUTCOME;
    joined->result = db_text(row, 0);
    joined->extra = db_text(row, 1);
}

static void find_repeats(struct audit *audit, const struct audit_entry *entry,
                         struct audit_entry *joined)
{
    sqlite3_stmt *row =
        db_query(audit, "SELECT count, last_ms FROM repeat WHERE run = ? AND seq = ?", "ii",
                 entry->run, entry->seq);
    if (!db_step(audit, row))
        return;
    joined->count = sqlite3_column_int64(row, 0);
    joined->time_ms = sqlite3_column_int64(row, 1);
}

/* Packs the entry and then a second one with the joined data. With ENTRY_COMMAND, the second's
 * target is the requesting command, and its ref is 1 if that is the agent. Both also apply to later
 * rows until the next such entry. With ENTRY_OUTCOME, it has the outcome's result and extra. Its
 * count and time are the repeats'.
 */
void row_pack(struct row_context *context, const struct audit_entry *entry, struct buffer *out)
{
    struct audit_entry joined = { 0 };
    bool decision = entry->flags & ENTRY_DECISION;
    bool wants_command = decision && entry->ref && !context->filter->no_command;
    bool already_packed = entry->run == context->packed_run && entry->ref == context->packed_serial;
    if (wants_command && !already_packed) {
        find_command(context->audit, entry, &joined);
        context->packed_run = entry->run;
        context->packed_serial = entry->ref;
    }
    if (decision && !entry->result)
        find_outcome(context->audit, entry, &joined);
    if (entry_is_routine(entry->flags))
        find_repeats(context->audit, entry, &joined);
    entry_pack(out, entry);
    entry_pack(out, &joined);
}

size_t row_unpack(const char *bytes, struct row_source *source)
{
    size_t size = entry_unpack(bytes, &source->entry);
    return size + entry_unpack(bytes + size, &source->joined);
}

static void join_outcome(struct owned_row *owned, const struct audit_entry *outcome)
{
    owned->row.has_outcome = true;
    owned->row.result = outcome->result;
    AUTO_JSON struct json_object *extra = entry_extra(outcome);
    take_outcome(owned, extra);
}

/* The index of the flag that is set among `count` consecutive ones starting at `first`. */
static int which_flag(int64_t flags, int64_t first, int count)
{
    for (int i = 1; i < count; i++)
        if (flags & first << i)
            return i;
    return 0;
}

static void take_decision(struct owned_row *owned, int64_t flags)
{
    struct audit_row *row = &owned->row;
    struct request *request = &row->request;
    request->kind = which_flag(flags, ENTRY_KIND(0), KIND_COUNT);
    request->op = which_flag(flags, ENTRY_OP(0), OP_COUNT);
    request->target = row->target;
    request->arriving = flags & ENTRY_ARRIVING;
    request->directory = flags & ENTRY_DIRECTORY;
    request->scratch = flags & ENTRY_SCRATCH;
    request->system = flags & ENTRY_SYSTEM;
    request->writable = flags & ENTRY_WRITABLE;
    request->tainted = flags & ENTRY_TAINTED;
    row->decision = true;
    row->kind = kind_name(request->kind);
    row->op = op_name(request->op);
    row->verdict = flags & ENTRY_ALLOW ? VERDICT_ALLOW : VERDICT_DENY;
    for (int by = 0; by < BY_COUNT; by++)
        if (flags & ENTRY_BY(by))
            row->by = by;
    row->sensitive = flags & ENTRY_SENSITIVE;
    row->secret = flags & ENTRY_SECRET;
    row->redacted = flags & ENTRY_REDACTED;
}

static void take_extra(struct owned_row *owned, struct json_object *extra)
{
    struct audit_row *row = &owned->row;
    struct request *request = &row->request;
    const struct {
        const char *key;
        const char **text;
    } texts[] = {
        { "op", &row->op },
        { "project", &row->project },
        { "who", &row->who },
        { "reason", &row->reason },
        { "lifetime", &row->lifetime },
        { "other", &request->other },
        { "invoked", &request->invoked },
        { "program", &request->program },
        { "cwd", &request->cwd },
        { "address", &request->address },
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = keep(owned, json_get_text(extra, texts[i].key));
        *texts[i].text = text ? text : *texts[i].text;
    }
    json_get_strings(extra, "argv", &request->argv);
    request->replaces = json_get_int(extra, "replaces");
    row->started = (uint64_t)json_get_int(extra, "started");
    row->parent = (uint64_t)json_get_int(extra, "parent");
    row->request_id = json_get_int(extra, "request");
    row->waited_ms = json_get_int(extra, "waited_ms");
    row->rule_id = row->rule_id ? row->rule_id : json_get_int(extra, "rule_id");
    take_outcome(owned, extra);
}

static const char *other_kind(int64_t flags)
{
    static const char *const names[] = { "note", "rule", "run", "prune", "command", "outcome" };
    return names[which_flag(flags, ENTRY_NOTE, COUNT_OF(names))];
}

static void take_prompt_or_step(struct audit_row *row, const struct audit_entry *entry)
{
    row->kind = entry->flags & (ENTRY_PROMPT | ENTRY_TURN_END) ? "prompt" : "step";
    row->op = entry->flags & (ENTRY_PROMPT | ENTRY_STEP) ? "start" : "end";
    row->serial = 0;
    row->details = entry->extra;
}

int row_visit(struct row_context *context, const struct row_source *source,
              int (*visit)(const struct audit_row *row, void *data), void *data, size_t *visited,
              struct error *error)
{
    const struct audit_entry *entry = &source->entry;
    const char *project = context->filter->project;
    bool outcome = entry->flags == ENTRY_OUTCOME;
    load_run(context, entry->run);
    if (source->joined.flags & ENTRY_COMMAND) {
        free(context->command);
        context->command = string_copy(source->joined.target);
        context->command_is_agent = source->joined.ref;
    }
    AUTO(release_owned) struct owned_row owned = { 0 };
    owned.row = (struct audit_row){
        .id = entry->id,
        .time_ms = entry->time_ms,
        .run = entry->run,
        .number = entry->flags & ENTRY_LEDGER ? 0 : (uint64_t)entry->seq,
        .step = entry->step,
        .run_name = context->run_name,
        .project = context->project,
        .workspace = context->workspace,
        .home = context->home,
        .kind = other_kind(entry->flags),
        .op = other_kind(entry->flags),
        .target = entry->target ? entry->target : "",
        .pid = (int)entry->pid,
        .serial = outcome ? 0 : (uint64_t)entry->ref,
        .event = outcome ? (uint64_t)entry->ref : 0,
        .has_outcome = outcome,
        .rule = entry->rule,
        .rule_origin = entry->rule_origin,
        .rule_id = entry->rule_id,
        .result = entry->result,
        .count = (int64_t)((uint64_t)entry->count + (uint64_t)source->joined.count),
        .last_ms = source->joined.time_ms,
        .details = entry->flags & ENTRY_LEDGER ? entry->extra : NULL,
    };
    if (entry->flags & ENTRY_DECISION) {
        take_decision(&owned, entry->flags);
        owned.row.command = entry->ref ? context->command : NULL;
        owned.row.by_agent = entry->ref && context->command_is_agent;
    }
    if (entry->flags & ENTRY_PROMPT_OR_STEP)
        take_prompt_or_step(&owned.row, entry);
    AUTO_JSON struct json_object *extra = entry_extra(entry);
    if (extra)
        take_extra(&owned, extra);
    if (source->joined.flags & ENTRY_OUTCOME)
        join_outcome(&owned, &source->joined);
    int result = db_end(context->audit, error);
    if (result < 0 || (project && !text_equal(project, owned.row.project)))
        return result;
    ++*visited;
    return visit(&owned.row, data);
}

struct audit_row *audit_row_copy(const struct audit_row *row)
{
    struct owned_row *owned = memory_new(sizeof *owned);
    struct audit_row *copy = &owned->row;
    struct request *request = &copy->request;
    *copy = *row;
    const char **texts[] = {
        &copy->run_name,   &copy->project,     &copy->home,       &copy->kind,
        &copy->op,         &copy->target,      &copy->command,    &copy->rule,
        &copy->result,     &copy->rule_origin, &copy->who,        &copy->reason,
        &copy->lifetime,   &copy->address,     &request->other,   &request->cwd,
        &request->invoked, &request->program,  &request->address, &copy->details,
        &copy->workspace,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = keep(owned, string_copy(*texts[i]));
    request->target = request->target ? copy->target : NULL;
    request->argv = (struct string_list){ 0 };
    string_list_add_all(&request->argv, &row->request.argv);
    return copy;
}

void audit_row_free(struct audit_row *row)
{
    if (row)
        release_owned((struct owned_row *)row);
    free(row);
}
