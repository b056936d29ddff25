#include "share/base/memory.h"
#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/model/rule_preview.h"
#include "tui/dashboard/views/view_rules.h"
#include "tui/dashboard/widgets/dialog.h"

static void on_confirmed(struct board *board, const struct dialog *dialog)
{
    struct json_object *message = rules_view_message(board, "add_rule");
    json_set_text(message, "line", dialog->text);
    json_set_bool(message, "suggested", dialog->subject);
    outbox_save(board, board_machine(board), message);
}

/* The yes is offered only once the line has been read and replayed. */
static void on_replay(struct board *board, const struct call *call, struct json_object *reply)
{
    struct dialog *dialog = board->dialog;
    if (!dialog || dialog->token != call->token)
        return;
    AUTO(effect_release) struct effect effect = { 0 };
    effect_add_replay(&effect, reply);
    if (effect.replay_error) {
        page_add(&dialog->page, "Problem", STYLE_ALARM, effect.replay_error);
        return;
    }
    for (size_t i = 0; i < effect.warnings.count; i++)
        page_add(&dialog->page, "Warning", STYLE_ALARM, effect.warnings.items[i]);
    effect_describe_past(&effect, &dialog->page);
    dialog->yes = string_copy("save");
    dialog->confirmed = on_confirmed;
}

void rules_view_offer(struct board *board, const char *line, const char *evidence)
{
    struct dialog *dialog = dialog_open(board, "Save this rule for the project?");
    dialog->text = string_copy(line);
    dialog->subject = evidence != NULL;
    page_add(&dialog->page, "Rule", STYLE_STRONG, line);
    page_add_lines(&dialog->page, "Evidence", STYLE_PLAIN, evidence);
    AUTO_STRINGS struct string_list lines = { 0 };
    string_list_add(&lines, line);
    struct json_object *message = rules_view_message(board, "replay");
    json_set_strings(message, "lines", &lines);
    json_set_int(message, "round", dialog->token);
    host_call(board_machine(board), message,
              (struct call){ .replied = on_replay, .token = dialog->token });
}

static void on_explained(struct board *board, const struct call *call, struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(board, call, reply);
    AUTO_FREE char *text = json_get_text(reply, "text");
    if (dialog)
        page_add_lines(&dialog->page, NULL, STYLE_PLAIN, text);
}

void rules_view_try(struct board *board, const char *request)
{
    if (!*request)
        return;
    struct json_object *message = rules_view_message(board, "explain");
    json_set_text(message, "request", request);
    int64_t token = dialog_open(board, "%s", request)->token;
    host_call(board_machine(board), message,
              (struct call){ .replied = on_explained, .token = token });
}
