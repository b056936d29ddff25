#include "audit/report/report.h"

#include "audit/query/query.h"
#include "audit/store/entry.h"
#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum { MAX_COMMAND = 2048 };

void report_start(struct report *report)
{
    report->spill = spill_open();
    for (size_t i = 0; i < COUNT_OF(report->lists); i++)
        report->lists[i] = counted_list_new(report->spill);
    for (size_t i = 0; i < COUNT_OF(report->sent); i++)
        report->sent[i] = counted_list_new(report->spill);
}

void report_release(struct report *report)
{
    spill_close(report->spill);
}

char *report_command(const char *line)
{
    if (!line)
        return NULL;
    AUTO_STRINGS struct string_list argv = { 0 };
    entry_unquote(line, &argv);
    AUTO_FREE char *folded = argv.count ? shell_unwrap(&argv) : NULL;
    const char *text = folded ? folded : line;
    return string_format("%.*s%s", MAX_COMMAND, text, strlen(text) > MAX_COMMAND ? "..." : "");
}

static bool item_is_new(struct json_object *item)
{
    return json_object_object_length(item) == 0;
}

static void item_add(struct json_object *item, const char *key, int64_t amount)
{
    json_set_int(item, key, json_get_int(item, key) + amount);
}

/* Sets id, time and command from a row. */
static void item_set_origin(struct json_object *item, const struct audit_row *row)
{
    AUTO_FREE char *command = report_command(row->command);
    json_set_int(item, "id", row->id);
    json_set_text(item, "time", time_label(row->time_ms).text);
    json_set_int(item, "time_ms", row->time_ms);
    json_set_text(item, "command", command);
}

bool report_row_happened(const struct audit_row *row)
{
    return row->decision && row->verdict == VERDICT_ALLOW &&
           (!row->result || text_equal(row->result, "ok") || row->bytes_out);
}

/* The first read of a secret by a command. */
struct secret_read {
    int64_t id;
    int64_t time_ms;
};

/* Finds which secrets were read before data was sent. */
struct secret_trace {
    struct period period;
    struct report *report;
    struct tally secrets; /* also those that the period leaves out */
    struct secret_read traced[MAX_TRACED];
    size_t count;
};

static int add_secret(const struct audit_row *row, void *data)
{
    struct secret_trace *tracing = data;
    if (!report_row_happened(row) || row->request.op == OP_LIST)
        return 0;
    struct json_object *secret =
        counted_list_item(&tracing->secrets, row->target, row->command ? row->command : "", NULL);
    if (!secret)
        return 0;
    if (item_is_new(secret)) {
        json_set_text(secret, "path", row->target);
        item_set_origin(secret, row);
        json_set_text(secret, "by", decided_by_name(row->by));
        json_set_text(secret, "who", row->who);
        json_set_text(secret, "rule", row->rule);
        if (tracing->count < MAX_TRACED)
            tracing->traced[tracing->count++] =
                (struct secret_read){ .id = row->id, .time_ms = row->time_ms };
    }
    item_add(secret, "count", row->count);
    json_set_int(secret, "last_ms", row->time_ms);
    return 0;
}

/* A connection that was open already can carry a secret too. One with no outcome is still open, or
 * was when its supervisor died, and may have sent anything. */
static int add_send(const struct audit_row *row, void *data)
{
    struct secret_trace *tracing = data;
    bool unknown = !row->result;
    int64_t end_ms = unknown ? INT64_MAX : row->time_ms + row->duration_ms;
    bool sent_nothing = row->has_outcome && !row->bytes_out;
    if (!report_row_happened(row) || sent_nothing || end_ms < tracing->period.since_ms)
        return 0;
    for (size_t i = 0; i < tracing->count; i++) {
        struct secret_read *traced = &tracing->traced[i];
        bool before = row->id < traced->id;
        if (before && (end_ms < traced->time_ms || (!unknown && !row->has_outcome)))
            continue;
        struct json_object *sent =
            counted_list_item(&tracing->report->sent[i], row->target, before ? "open" : "new",
                              row->command ? row->command : "", NULL);
        if (!sent)
            continue;
        if (item_is_new(sent)) {
            json_set_text(sent, "target", row->target);
            item_set_origin(sent, row);
            json_set_bool(sent, "open_before", before);
        }
        item_add(sent, "connections", row->count);
        item_add(sent, "bytes_out", row->bytes_out);
        item_add(sent, "uncounted", !row->has_outcome);
    }
    return 0;
}

const struct tally *report_sent(const struct report *report, struct json_object *secret)
{
    return &report->sent[(uint64_t)json_get_int(secret, "sent") % MAX_TRACED];
}

static void keep_in_period(struct secret_trace *tracing)
{
    struct tally *kept = &tracing->report->lists[REPORT_SECRETS];
    kept->omitted = tracing->secrets.omitted;
    int64_t sent = 0;
    TALLY_EACH(secret, &tracing->secrets)
    {
        json_set_int(secret, "sent", sent);
        sent += sent < MAX_TRACED - 1;
        if (report_sent(tracing->report, secret)->count ||
            json_get_int(secret, "last_ms") >= tracing->period.since_ms)
            counted_list_append(kept, secret);
    }
}

int report_secrets(struct audit *audit, int64_t run, struct period period, struct report *report,
                   struct error *error)
{
    struct secret_trace tracing = { period, report, counted_list_new(report->spill), .count = 0 };
    struct audit_filter reads = { .run = run, .until_ms = period.until_ms, .secret = true };
    struct audit_filter sends = { .run = run,
                                  .until_ms = period.until_ms,
                                  .kinds = 1 << KIND_CONNECT };
    int result = audit_query(audit, &reads, add_secret, &tracing, error);
    if (result == 0 && tracing.count)
        result = audit_query(audit, &sends, add_send, &tracing, error);
    keep_in_period(&tracing);
    return result < 0 ? result : spill_check(report->spill, error);
}

static void add_command(struct report *report, sqlite3_stmt *row)
{
    int64_t serial = sqlite3_column_int64(row, 0);
    int64_t parent = sqlite3_column_int64(row, 1);
    struct json_object *item =
        counted_list_item(&report->lists[REPORT_COMMANDS], db_text(row, 0), NULL);
    if (!item)
        return;
    AUTO_FREE char *command = report_command(db_text(row, 4));
    json_set_int(item, "serial", serial);
    json_set_int(item, "parent", parent);
    json_set_int(item, "pid", sqlite3_column_int64(row, 2));
    json_set_text(item, "time", db_text(row, 3));
    json_set_text(item, "command", command);
}

static int add_commands(struct audit *audit, int64_t run, struct period period,
                        struct report *report, struct error *error)
{
    db_begin_read(audit);
    sqlite3_stmt *row =
        db_query(audit,
                 "SELECT serial, parent, pid, time, command FROM commands WHERE"
                 " run = ? AND time_ms >= ? AND time_ms < ? ORDER BY serial",
                 "iii", run, period.since_ms, period.until_ms ? period.until_ms : INT64_MAX);
    while (db_step(audit, row))
        add_command(report, row);
    return db_end(audit, error);
}

static void add_exec(struct report *report, const struct audit_row *row)
{
    AUTO_FREE char *serial = string_format("%" PRIu64, row->started);
    struct json_object *item = counted_list_find(&report->lists[REPORT_COMMANDS], serial);
    if (item && row->has_status)
        json_set_int(item, "status", row->status);
    if (item && row->has_outcome)
        json_set_int(item, "duration_ms", row->duration_ms);
}

/* The net change to a path after one more operation. "temporary" means created and removed
 * again. */
static const char *next_change(const char *change, bool appears, bool goes)
{
    bool new = text_equal(change, "created") || text_equal(change, "temporary");
    if (goes)
        return new ? "temporary" : "deleted";
    return new || (appears && !change) ? "created" : "changed";
}

static bool is_own_file(struct report *report, const char *path)
{
    struct json_object *file = counted_list_find(&report->lists[REPORT_FILES], path);
    const char *change = json_get_name(file, "change");
    return text_equal(change, "created") || text_equal(change, "temporary");
}

static void add_change(struct report *report, const struct audit_row *row)
{
    const struct request *request = &row->request;
    bool moves = request->op == OP_RENAME;
    bool link_source = request->op == OP_LINK && !request->arriving;
    bool device_write = text_starts(row->target, "/dev/") && request->op == OP_MODIFY;
    if (request->scratch || link_source || device_write)
        return;
    /* Editors save by renaming a new file into place, and its first name is of no interest. */
    bool saved =
        moves && request->arriving && request->other && is_own_file(report, request->other);
    bool goes = request->op == OP_DELETE || (moves && !request->arriving);
    bool appears = request->op == OP_CREATE || request->op == OP_MKDIR ||
                   request->op == OP_SYMLINK || request->op == OP_LINK ||
                   (moves && !request->replaces);
    struct json_object *file = counted_list_item(&report->lists[REPORT_FILES], row->target, NULL);
    if (!file)
        return;
    json_set_text(file, "path", row->target);
    json_set_text(file, "change", next_change(json_get_name(file, "change"), appears, goes));
    if (moves && !saved)
        json_set_text(file, goes ? "to" : "from", request->other);
    item_set_origin(file, row);
}

static void add_connection(struct report *report, const struct audit_row *row)
{
    struct json_object *host = counted_list_item(&report->lists[REPORT_HOSTS], row->target, NULL);
    if (!host)
        return;
    if (item_is_new(host)) {
        json_set_text(host, "target", row->target);
        item_set_origin(host, row);
    }
    extra_set_text(&host, "address", row->address);
    item_add(host, "connections", row->count);
    item_add(host, "bytes_out", row->bytes_out);
    item_add(host, "bytes_in", row->bytes_in);
    item_add(host, "uncounted", !row->has_outcome);
}

static void add_row(struct tally *list, const struct audit_row *row, const char *key)
{
    struct json_object *item = counted_list_item(list, key, row->op, row->target, NULL);
    if (!item)
        return;
    if (item_is_new(item)) {
        bool exec = row->decision && row->request.kind == KIND_EXEC;
        AUTO_FREE char *folded = exec ? report_command(row->target) : NULL;
        const char *texts[][2] = {
            { "kind", row->kind },
            { "op", row->op },
            { "target", folded ? folded : row->target },
            { "verdict", row->decision ? verdict_name(row->verdict) : NULL },
            { "by", row->decision ? decided_by_name(row->by) : NULL },
            { "rule", row->rule },
            { "who", row->who },
            { "reason", row->reason },
            { "lifetime", row->lifetime },
        };
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            json_set_text(item, texts[i][0], texts[i][1]);
        item_set_origin(item, row);
    }
    item_add(item, "count", row->count);
}

static int take_row(const struct audit_row *row, void *data)
{
    struct report *report = data;
    struct label time = time_label(row->time_ms);
    if (!row->decision && !text_equal(row->kind, "run"))
        add_row(&report->lists[REPORT_NOTES], row, time.text);
    if (!row->decision)
        return 0;
    if (row->by == BY_PERSON)
        add_row(&report->lists[REPORT_ANSWERS], row, time.text);
    else if (row->by == BY_UNATTENDED && row->verdict == VERDICT_ALLOW)
        add_row(&report->lists[REPORT_ANSWERS], row, "unattended");
    if (row->verdict == VERDICT_DENY)
        add_row(&report->lists[REPORT_REFUSALS], row, decided_by_name(row->by));
    if (!report_row_happened(row))
        return 0;
    if (row->request.kind == KIND_WRITE)
        add_change(report, row);
    else if (row->request.kind == KIND_EXEC)
        add_exec(report, row);
    else if (row->request.kind == KIND_CONNECT)
        add_connection(report, row);
    return 0;
}

int report_run(struct audit *audit, int64_t run, struct period period, struct report *report,
               struct error *error)
{
    struct audit_filter filter = {
        .run = run, .since_ms = period.since_ms, .until_ms = period.until_ms, .notable = true
    };
    int result = report_secrets(audit, run, period, report, error);
    if (result == 0)
        result = add_commands(audit, run, period, report, error);
    if (result == 0)
        result = audit_query(audit, &filter, take_row, report, error);
    return result < 0 ? result : spill_check(report->spill, error);
}
