#include "tui/dashboard/answers/send_answers.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

enum { MAX_RULES = 1000 };

struct saved_rule_ref {
    struct hub_link *link;
    int64_t id;
};

/* The replies so far to one key press, which may have sent several messages. They are reported
 * together. The token tells them from late replies to an earlier key. */
struct answer_progress {
    int64_t token;
    enum verdict verdict;
    size_t answered, stale;
    bool failed;
    char *line; /* of the first rule */
    size_t lines;

    int64_t saved_token;
    struct saved_rule_ref saved[MAX_RULES];
    size_t saved_count;
};

void run_batches_add(struct run_batches *batches, const struct queued_request *entry,
                     const char *pattern)
{
    size_t at = 0;
    int64_t run = entry->group->run->serial;
    while (at < batches->count &&
           (batches->items[at].run != run || !text_equal(batches->items[at].pattern, pattern)))
        at++;
    if (at == batches->count) {
        batches->items = memory_resize(batches->items, ++batches->count, sizeof *batches->items);
        batches->items[at] = (struct run_batch){ .run = run, .pattern = string_copy(pattern) };
    }
    selection_add(&batches->items[at].selection, entry->serial);
}

void run_batches_release(struct run_batches *batches)
{
    for (size_t i = 0; i < batches->count; i++) {
        free(batches->items[i].pattern);
        string_list_release(&batches->items[i].lines);
        selection_release(&batches->items[i].selection);
    }
    free(batches->items);
    *batches = (struct run_batches){ 0 };
}

struct json_object *run_batch_message(struct dashboard *dashboard, const struct run_batch *batch,
                                      const char *op, enum verdict verdict)
{
    AUTO_JSON struct json_object *ids = json_object_new_array();
    for (size_t i = 0; i < batch->selection.count; i++) {
        const struct queued_request *entry =
            requests_by_serial(&dashboard->requests, batch->selection.serials[i]);
        if (entry)
            json_object_array_add(ids, json_object_new_int64(entry->id));
    }
    if (!json_object_array_length(ids))
        return NULL;
    struct json_object *message = hub_link_message(op);
    json_object_object_add(message, "ids", TAKE(ids));
    json_set_text(message, "verdict", verdict_name(verdict));
    if (batch->pattern)
        json_set_text(message, "pattern", batch->pattern);
    return message;
}

static struct answer_progress *begin(struct dashboard *dashboard, enum verdict verdict)
{
    struct answer_progress *progress = dashboard->last_answer =
        dashboard->last_answer ?: memory_new(sizeof *progress);
    progress->token = ++dashboard->last_token;
    progress->verdict = verdict;
    progress->answered = progress->stale = progress->lines = 0;
    progress->failed = false;
    free(TAKE(progress->line));
    return progress;
}

static void note_rules(struct answer_progress *progress, const struct hub_call *call,
                       struct json_object *reply)
{
    for (size_t i = 0; i < MIN(label_length(reply, "rules"), MAX_RULES); i++) {
        struct json_object *rule = label_item(reply, "rules", i);
        if (call->token == progress->token && !progress->lines++)
            progress->line = label_field(rule, "line");
        if (call->token > progress->saved_token) {
            progress->saved_token = call->token;
            progress->saved_count = 0;
        }
        /* Only new rules can be withdrawn: one that existed before is not this answer's. */
        if (json_get_bool(rule, "new") && call->token == progress->saved_token &&
            progress->saved_count < MAX_RULES)
            progress->saved[progress->saved_count++] =
                (struct saved_rule_ref){ call->link, json_get_int(rule, "id") };
    }
}

static void report(struct dashboard *dashboard)
{
    const struct answer_progress *progress = dashboard->last_answer;
    AUTO_BUFFER struct buffer text = { 0 };
    if (progress->answered)
        buffer_add_format(&text, "%s %zu. ",
                          progress->verdict == VERDICT_ALLOW ? "Allowed" : "Denied",
                          progress->answered);
    if (progress->stale && !progress->lines)
        buffer_add_format(&text, "%zu no longer waited. ", progress->stale);
    if (progress->lines == 1)
        buffer_add_format(&text, "Saved: %s ", progress->line);
    else if (progress->lines)
        buffer_add_format(&text, "Saved %zu rules ", progress->lines);
    if (progress->lines && progress->saved_count)
        buffer_add_text(&text, "(u withdraws) ");
    if (text.length)
        state_flash(dashboard, progress->verdict == VERDICT_ALLOW ? STYLE_GOOD : STYLE_WARN, "%.*s",
                    (int)text.length - 1, text.data);
}

static void refresh_views(struct dashboard *dashboard)
{
    if (state_front(dashboard)->rules_changed)
        state_front(dashboard)->rules_changed(dashboard);
}

static void on_answered(struct dashboard *dashboard, const struct hub_call *call,
                        struct json_object *reply)
{
    struct answer_progress *progress = dashboard->last_answer;
    if (!state_check_reply(dashboard, reply, call->run ? "answer" : "save the rule")) {
        progress->failed = dashboard->requests.changed = true;
        for (struct queued_request *entry = NULL;
             (entry = requests_next(&dashboard->requests, entry));)
            if (entry->group->run->link == call->link && entry->group->run->id == call->run)
                entry->answered = false;
        return;
    }
    note_rules(progress, call, reply);
    if (label_length(reply, "rules"))
        refresh_views(dashboard);
    if (call->token != progress->token || progress->failed)
        return;
    progress->answered += label_length(reply, "answered");
    progress->stale += label_length(reply, "stale");
    report(dashboard);
    AUTO_FREE char *warning = label_field(reply, "warning");
    if (!call->run && *warning)
        state_flash(dashboard, STYLE_ALARM, "Saved, but: %s", warning);
}

void send_answers(struct dashboard *dashboard, const struct run_batches *batches,
                  struct answer_fields fields)
{
    struct answer_progress *progress = begin(dashboard, fields.verdict);
    bool sent = false;
    for (size_t i = 0; i < batches->count; i++) {
        const struct run_batch *batch = &batches->items[i];
        const struct known_run *run = known_runs_by_serial(&dashboard->runs, batch->run);
        struct json_object *message = run_batch_message(dashboard, batch, "answer", fields.verdict);
        if (!message)
            continue;
        json_set_text(message, "for", fields.lifetime ?: "once");
        if (fields.masked)
            json_set_bool(message, "masked", true);
        if (fields.reason)
            json_set_text(message, "reason", fields.reason);
        hub_link_call(run->link, message,
                      (struct hub_call){ .replied = on_answered,
                                         .run = run->id,
                                         .token = progress->token,
                                         .changes = true });
        sent = true;
        for (size_t at = 0; at < batch->selection.count; at++) {
            struct queued_request *entry =
                requests_by_serial(&dashboard->requests, batch->selection.serials[at]);
            if (entry)
                entry->answered = true;
        }
    }
    if (!sent)
        state_flash(dashboard, STYLE_WARN, "That no longer waits, so nothing was answered");
}

void send_answers_once(struct dashboard *dashboard, const struct selection *selection,
                       struct answer_fields fields)
{
    AUTO(run_batches_release) struct run_batches batches = { 0 };
    size_t gone = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const struct queued_request *entry =
            requests_by_serial(&dashboard->requests, selection->serials[i]);
        if (entry)
            run_batches_add(&batches, entry, NULL);
        gone += !entry;
    }
    send_answers(dashboard, &batches, fields);
    dashboard->last_answer->stale = gone;
}

void send_answers_save_rule(struct dashboard *dashboard, struct hub_link *link,
                            struct json_object *message)
{
    int64_t token = begin(dashboard, VERDICT_ALLOW)->token;
    hub_link_call(link, message,
                  (struct hub_call){ .replied = on_answered, .token = token, .changes = true });
}

static void on_removed(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    AUTO_FREE char *line = label_field(reply, "line");
    if (state_check_reply(dashboard, reply, "withdraw the rule"))
        state_flash(dashboard, STYLE_GOOD, "Withdrawn: %s", line);
    refresh_views(dashboard);
    state_count_missed(call->link);
}

void send_answers_remove_rule(struct hub_link *link, int64_t id)
{
    struct json_object *message = hub_link_message("remove_rule");
    json_set_int(message, "id", id);
    hub_link_call(link, message, (struct hub_call){ .replied = on_removed, .changes = true });
}

bool send_answers_can_withdraw(const struct dashboard *dashboard)
{
    return dashboard->last_answer && dashboard->last_answer->saved_count;
}

void send_answers_withdraw(struct dashboard *dashboard)
{
    if (!send_answers_can_withdraw(dashboard)) {
        state_flash(dashboard, STYLE_WARN, "No rule to withdraw here; 4 lists them all");
        return;
    }
    while (dashboard->last_answer->saved_count) {
        const struct saved_rule_ref *saved =
            &dashboard->last_answer->saved[--dashboard->last_answer->saved_count];
        send_answers_remove_rule(saved->link, saved->id);
    }
}

void send_answers_release(struct dashboard *dashboard)
{
    if (dashboard->last_answer)
        free(dashboard->last_answer->line);
    free(TAKE(dashboard->last_answer));
}
