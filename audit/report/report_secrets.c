/* report_secrets of report.h: which secrets were read before data was sent. */
#include "audit/report/report.h"
#include "audit/report/report_item.h"

struct traced {
    int64_t id;
    int64_t time_ms;
};

struct tracing {
    struct period period;
    struct report *report;
    struct tally secrets; /* also those that the period leaves out */
    struct traced traced[MAX_TRACED];
    size_t count;
};

static int add_secret(const struct audit_row *row, void *data)
{
    struct tracing *tracing = data;
    if (!row_happened(row) || row->request.op == OP_LIST)
        return 0;
    struct json_object *secret =
        tally_item(&tracing->secrets, row->target, row->command ? row->command : "", NULL);
    if (!secret)
        return 0;
    if (item_is_new(secret)) {
        json_set_text(secret, "path", row->target);
        item_place(secret, row);
        json_set_text(secret, "by", decider_name(row->by));
        json_set_text(secret, "who", row->who);
        json_set_text(secret, "rule", row->rule);
        if (tracing->count < MAX_TRACED)
            tracing->traced[tracing->count++] =
                (struct traced){ .id = row->id, .time_ms = row->time_ms };
    }
    item_add(secret, "count", row->count);
    json_set_int(secret, "last_ms", row->time_ms);
    return 0;
}

/* A connection that was open already can carry a secret too. One with no outcome is still open, or
 * was when its supervisor died, and may have sent anything. */
static int add_connection(const struct audit_row *row, void *data)
{
    struct tracing *tracing = data;
    bool unknown = !row->result;
    int64_t end_ms = unknown ? INT64_MAX : row->time_ms + row->duration_ms;
    if (!row_happened(row) || (row->has_outcome && !row->bytes_out) ||
        end_ms < tracing->period.since_ms)
        return 0;
    for (size_t i = 0; i < tracing->count; i++) {
        struct traced *traced = &tracing->traced[i];
        bool before = row->id < traced->id;
        if (before && (end_ms < traced->time_ms || (!unknown && !row->has_outcome)))
            continue;
        struct json_object *sent =
            tally_item(&tracing->report->sent[i], row->target, before ? "open" : "new",
                       row->command ? row->command : "", NULL);
        if (!sent)
            continue;
        if (item_is_new(sent)) {
            json_set_text(sent, "target", row->target);
            item_place(sent, row);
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

static void keep_in_period(struct tracing *tracing)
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
            tally_append(kept, secret);
    }
}

int report_secrets(struct audit *audit, int64_t run, struct period period, struct report *report,
                   struct error *error)
{
    struct tracing tracing = { period, report, tally_new(report->spill), .count = 0 };
    struct audit_filter reads = { .run = run, .until_ms = period.until_ms, .secret = true };
    struct audit_filter sends = { .run = run,
                                  .until_ms = period.until_ms,
                                  .kinds = 1 << KIND_CONNECT };
    int result = audit_query(audit, &reads, add_secret, &tracing, error);
    if (result == 0 && tracing.count)
        result = audit_query(audit, &sends, add_connection, &tracing, error);
    keep_in_period(&tracing);
    return result < 0 ? result : spill_check(report->spill, error);
}
