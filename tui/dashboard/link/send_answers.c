#include "tui/dashboard/link/send_answers.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/link/hub_events.h"
#include "tui/dashboard/views/view_history.h"
#include "tui/dashboard/views/view_rules.h"

#include <sys/param.h>

enum { MAX_RULES = 1000 };

struct saved {
    struct host *host;
    int64_t id;
};

/* One key's answers may take many messages, and are reported together. */
struct outbox {
    int64_t token;
    enum verdict verdict;
    size_t answered, stale;
    bool failed;
    char *line; /* of the first rule */
    size_t lines;

    int64_t saved_token;
    struct saved saved[MAX_RULES];
    size_t saved_count;
};

void batches_add(struct batches *batches, const struct entry *entry, const char *pattern)
{
    size_t at = 0;
    int64_t run = entry->group->run->serial;
    while (at < batches->count &&
           (batches->items[at].run != run || !text_equal(batches->items[at].pattern, pattern)))
        at++;
    if (at == batches->count) {
        batches->items = memory_resize(batches->items, ++batches->count, sizeof *batches->items);
        batches->items[at] = (struct batch){ .run = run, .pattern = string_copy(pattern) };
    }
    choice_add(&batches->items[at].choice, entry->serial);
}

void batches_release(struct batches *batches)
{
    for (size_t i = 0; i < batches->count; i++) {
        free(batches->items[i].pattern);
        string_list_release(&batches->items[i].lines);
        choice_release(&batches->items[i].choice);
    }
    free(batches->items);
    *batches = (struct batches){ 0 };
}

struct json_object *batch_message(struct board *board, const struct batch *batch, const char *op,
                                  enum verdict verdict)
{
    AUTO_JSON struct json_object *ids = json_object_new_array();
    for (size_t i = 0; i < batch->choice.count; i++) {
        const struct entry *entry = inbox_by_serial(&board->inbox, batch->choice.serials[i]);
        if (entry)
            json_object_array_add(ids, json_object_new_int64(entry->id));
    }
    if (!json_object_array_length(ids))
        return NULL;
    struct json_object *message = host_message(op);
    json_object_object_add(message, "ids", TAKE(ids));
    json_set_text(message, "verdict", verdict_name(verdict));
    if (batch->pattern)
        json_set_text(message, "pattern", batch->pattern);
    return message;
}

static struct outbox *begin(struct board *board, enum verdict verdict)
{
    struct outbox *outbox = board->outbox = board->outbox ?: memory_new(sizeof *outbox);
    outbox->token = ++board->last_token;
    outbox->verdict = verdict;
    outbox->answered = outbox->stale = outbox->lines = 0;
    outbox->failed = false;
    free(TAKE(outbox->line));
    return outbox;
}

static void note_rules(struct outbox *outbox, const struct call *call, struct json_object *reply)
{
    for (size_t i = 0; i < MIN(label_length(reply, "rules"), MAX_RULES); i++) {
        struct json_object *rule = label_item(reply, "rules", i);
        if (call->token == outbox->token && !outbox->lines++)
            outbox->line = label_field(rule, "line");
        if (call->token > outbox->saved_token) {
            outbox->saved_token = call->token;
            outbox->saved_count = 0;
        }
        /* A rule that was there before is not this answer's to take back. */
        if (json_get_bool(rule, "new") && call->token == outbox->saved_token &&
            outbox->saved_count < MAX_RULES)
            outbox->saved[outbox->saved_count++] =
                (struct saved){ call->host, json_get_int(rule, "id") };
    }
}

static void report(struct board *board)
{
    const struct outbox *outbox = board->outbox;
    AUTO_BUFFER struct buffer text = { 0 };
    if (outbox->answered)
        buffer_add_format(&text, "%s %zu. ",
                          outbox->verdict == VERDICT_ALLOW ? "Allowed" : "Denied",
                          outbox->answered);
    if (outbox->stale && !outbox->lines)
        buffer_add_format(&text, "%zu no longer waited. ", outbox->stale);
    if (outbox->lines == 1)
        buffer_add_format(&text, "Saved: %s ", outbox->line);
    else if (outbox->lines)
        buffer_add_format(&text, "Saved %zu rules ", outbox->lines);
    if (outbox->lines && outbox->saved_count)
        buffer_add_text(&text, "(u withdraws) ");
    if (text.length)
        board_flash(board, outbox->verdict == VERDICT_ALLOW ? STYLE_GOOD : STYLE_WARN, "%.*s",
                    (int)text.length - 1, text.data);
}

static void refresh_views(struct board *board)
{
    rules_view_refresh(board);
    history_view_rules_changed(board);
}

static void on_answered(struct board *board, const struct call *call, struct json_object *reply)
{
    struct outbox *outbox = board->outbox;
    if (!board_check(board, reply, call->run ? "answer" : "save the rule")) {
        outbox->failed = board->inbox.changed = true;
        for (struct entry *entry = NULL; (entry = inbox_next(&board->inbox, entry));)
            if (entry->group->run->host == call->host && entry->group->run->id == call->run)
                entry->answered = false;
        return;
    }
    note_rules(outbox, call, reply);
    if (label_length(reply, "rules"))
        refresh_views(board);
    if (call->token != outbox->token || outbox->failed)
        return;
    outbox->answered += label_length(reply, "answered");
    outbox->stale += label_length(reply, "stale");
    report(board);
    AUTO_FREE char *warning = label_field(reply, "warning");
    if (!call->run && *warning)
        board_flash(board, STYLE_ALARM, "Saved, but: %s", warning);
}

void outbox_send(struct board *board, const struct batches *batches, struct answering answering)
{
    struct outbox *outbox = begin(board, answering.verdict);
    bool sent = false;
    for (size_t i = 0; i < batches->count; i++) {
        const struct batch *batch = &batches->items[i];
        const struct known_run *run = roster_by_serial(&board->roster, batch->run);
        struct json_object *message = batch_message(board, batch, "answer", answering.verdict);
        if (!message)
            continue;
        json_set_text(message, "for", answering.lifetime ?: "once");
        if (answering.reason)
            json_set_text(message, "reason", answering.reason);
        host_call(
            run->host, message,
            (struct call){
                .replied = on_answered, .run = run->id, .token = outbox->token, .changes = true });
        sent = true;
        for (size_t at = 0; at < batch->choice.count; at++) {
            struct entry *entry = inbox_by_serial(&board->inbox, batch->choice.serials[at]);
            if (entry)
                entry->answered = true;
        }
    }
    if (!sent)
        board_flash(board, STYLE_WARN, "That no longer waits, so nothing was answered");
}

void outbox_send_once(struct board *board, const struct choice *choice, enum verdict verdict)
{
    AUTO(batches_release) struct batches batches = { 0 };
    size_t gone = 0;
    for (size_t i = 0; i < choice->count; i++) {
        const struct entry *entry = inbox_by_serial(&board->inbox, choice->serials[i]);
        if (entry)
            batches_add(&batches, entry, NULL);
        gone += !entry;
    }
    outbox_send(board, &batches, (struct answering){ .verdict = verdict });
    board->outbox->stale = gone;
}

void outbox_save(struct board *board, struct host *host, struct json_object *message)
{
    int64_t token = begin(board, VERDICT_ALLOW)->token;
    host_call(host, message,
              (struct call){ .replied = on_answered, .token = token, .changes = true });
}

static void on_removed(struct board *board, const struct call *call, struct json_object *reply)
{
    AUTO_FREE char *line = label_field(reply, "line");
    if (board_check(board, reply, "withdraw the rule"))
        board_flash(board, STYLE_GOOD, "Withdrawn: %s", line);
    refresh_views(board);
    news_count_missed(call->host);
}

void outbox_remove_rule(struct host *host, int64_t id)
{
    struct json_object *message = host_message("remove_rule");
    json_set_int(message, "id", id);
    host_call(host, message, (struct call){ .replied = on_removed, .changes = true });
}

bool outbox_can_withdraw(const struct board *board)
{
    return board->outbox && board->outbox->saved_count;
}

void outbox_withdraw(struct board *board)
{
    if (!outbox_can_withdraw(board)) {
        board_flash(board, STYLE_WARN, "No rule to withdraw here; 4 lists them all");
        return;
    }
    while (board->outbox->saved_count) {
        const struct saved *saved = &board->outbox->saved[--board->outbox->saved_count];
        outbox_remove_rule(saved->host, saved->id);
    }
}

void outbox_release(struct board *board)
{
    if (board->outbox)
        free(board->outbox->line);
    free(TAKE(board->outbox));
}
