/* queue_keys.c - what the keys do in the Queue view. */
#include "tui/dashboard/views/queue_view.h"

#include "share/base/memory.h"
#include "tui/dashboard/answers/send_answers.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/request_detail.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/run_keys.h"

enum { SLOWEST_FIRST_REPEAT_MS = 1100, SLOWEST_REPEAT_MS = 130, MIN_COLUMNS = 24, MIN_ROWS = 5 };

static bool shows_requests(const struct dashboard *dashboard)
{
    return (state_fits_all_panes(dashboard) || dashboard->pane == PANE_LIST) &&
           dashboard->screen.columns >= MIN_COLUMNS && dashboard->screen.rows >= MIN_ROWS;
}

/* Whether this key is an auto-repeat. The delay before the first repeat can exceed the quiet time,
 * so after such a gap this waits to see whether another follows at once. */
static bool is_held(const struct dashboard *dashboard)
{
    int64_t since_ms = dashboard->now_ms - dashboard->key_ms;
    return dashboard->repeated && since_ms < SLOWEST_FIRST_REPEAT_MS &&
           (since_ms < QUEUE_QUIET_MS || keyboard_more_follows(SLOWEST_REPEAT_MS));
}

static bool may_answer(struct dashboard *dashboard, enum verdict verdict)
{
    if (!dashboard->queue.selection.count)
        return false;
    if (!shows_requests(dashboard)) {
        state_flash(dashboard, STYLE_WARN, "Answer from the queue's own pane");
        return false;
    }
    if ((verdict == VERDICT_ALLOW && dashboard->queue.guarded) || is_held(dashboard)) {
        state_flash(dashboard, STYLE_WARN, "That row is new here: look, then press again");
        dashboard->flash_until_ms = dashboard->now_ms + 3 * QUEUE_QUIET_MS;
        return false;
    }
    return true;
}

static void on_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    send_answers_once(dashboard, &dialog->selection,
                      (struct answer_fields){ .verdict = (enum verdict)dialog->subject });
}

static void answer(struct dashboard *dashboard, enum verdict verdict)
{
    const struct queue_cursor *queue = &dashboard->queue;
    if (!may_answer(dashboard, verdict))
        return;
    if (queue->selection_groups == 1) {
        send_answers_once(dashboard, &queue->selection,
                          (struct answer_fields){ .verdict = verdict });
        return;
    }
    struct dialog *dialog = dialog_open(dashboard, "%s %zu requests in %zu groups, once?",
                                        verdict == VERDICT_ALLOW ? "Allow" : "Deny",
                                        queue->selection.count, queue->selection_groups);
    dialog->yes = string_format("%s %zu", verdict_name(verdict), queue->selection.count);
    dialog->confirmed = on_confirmed;
    dialog->subject = verdict;
    selection_copy(&dialog->selection, &queue->selection);
    request_detail_list(&dashboard->requests, &dialog->selection, &dialog->page);
}

static void allow(struct dashboard *dashboard)
{
    answer(dashboard, VERDICT_ALLOW);
}

static void deny(struct dashboard *dashboard)
{
    answer(dashboard, VERDICT_DENY);
}

static void allow_by_rule(struct dashboard *dashboard)
{
    if (may_answer(dashboard, VERDICT_ALLOW))
        rule_editor_open(dashboard, &dashboard->queue.selection, VERDICT_ALLOW, false);
}

static void deny_by_rule(struct dashboard *dashboard)
{
    if (may_answer(dashboard, VERDICT_DENY))
        rule_editor_open(dashboard, &dashboard->queue.selection, VERDICT_DENY, false);
}

static bool is_maskable(const struct dashboard *dashboard)
{
    const struct selection *selection = &dashboard->queue.selection;
    const struct queued_request *entry =
        selection->count == 1 ? requests_by_serial(&dashboard->requests, *selection->serials)
                              : NULL;
    AUTO_JSON struct json_object *request = entry ? requests_parse(entry) : NULL;
    return json_get_bool(request, "maskable");
}

static bool may_mask(struct dashboard *dashboard)
{
    if (is_maskable(dashboard))
        return may_answer(dashboard, VERDICT_ALLOW);
    state_flash(dashboard, STYLE_WARN, "Only a read of a file with a credential can be masked");
    return false;
}

static void allow_masked(struct dashboard *dashboard)
{
    if (may_mask(dashboard))
        send_answers_once(dashboard, &dashboard->queue.selection,
                          (struct answer_fields){ .verdict = VERDICT_ALLOW, .masked = true });
}

static void mask_by_rule(struct dashboard *dashboard)
{
    if (may_mask(dashboard))
        rule_editor_open(dashboard, &dashboard->queue.selection, VERDICT_ALLOW, true);
}

static void mark(struct dashboard *dashboard)
{
    if (!queue_cursor_mark(&dashboard->queue))
        state_flash(dashboard, STYLE_WARN, "A sensitive request is answered by itself");
}

static void mark_all(struct dashboard *dashboard)
{
    size_t left_out =
        queue_cursor_mark_all(&dashboard->queue, &dashboard->requests, dashboard->now_ms);
    if (left_out)
        state_flash(dashboard, STYLE_WARN, "Left out: %zu sensitive (!), to be answered singly",
                    left_out);
}

static void admit(struct dashboard *dashboard)
{
    queue_cursor_admit(&dashboard->queue, dashboard->now_ms);
}

static void fold(struct dashboard *dashboard)
{
    queue_cursor_fold(&dashboard->queue, FOLD_CLOSED);
}

static void unfold(struct dashboard *dashboard)
{
    queue_cursor_fold(&dashboard->queue, FOLD_OPEN);
}

static void scroll_preview(struct dashboard *dashboard)
{
    struct preview_scroll *scroll = &dashboard->preview;
    size_t by = scroll->rows > 1 ? (size_t)scroll->rows - 1 : 1;
    if (dashboard->last_key == 'J')
        scroll->top += by;
    else
        scroll->top -= by < scroll->top ? by : scroll->top;
}

static void inspect(struct dashboard *dashboard)
{
    if (dashboard->queue.count)
        request_detail_inspect(dashboard, queue_cursor_row(&dashboard->queue));
}

static void set_filter(struct dashboard *dashboard, const char *text)
{
    queue_cursor_filter(&dashboard->queue, &dashboard->requests, text);
}

static void ask_filter(struct dashboard *dashboard)
{
    struct prompt_spec spec = { "Filter:", "words from a run, kind or target", true, set_filter };
    prompt_open(dashboard, spec, dashboard->queue.filter);
}

static void back(struct dashboard *dashboard)
{
    if (dashboard->queue.marked)
        queue_cursor_unmark(&dashboard->queue, &dashboard->requests);
    else
        set_filter(dashboard, "");
}

static bool has_rows(const struct dashboard *dashboard)
{
    return dashboard->queue.count;
}

static bool can_go_back(const struct dashboard *dashboard)
{
    return dashboard->queue.marked || dashboard->queue.filter;
}

void queue_keys_hint(struct dashboard *dashboard, struct pen *pen)
{
    const struct queue_cursor *queue = &dashboard->queue;
    if (!queue->selection.count || !shows_requests(dashboard))
        return;
    AUTO_FREE char *allows = string_format("allow %zu", queue->selection.count);
    AUTO_FREE char *denies = string_format("deny %zu", queue->selection.count);
    if (queue->guarded)
        pen_cell(pen, STYLE_DIM, " (just in)", glyphs_width(allows) + 3, CUT_END);
    else
        pen_hint(pen, "a", allows);
    pen_hint(pen, "d", denies);
}

const struct key_action queue_actions[] = {
    { { 'a' },
      "a",
      NULL,
      "allow once: the marked rows, or else the row under the cursor",
      allow,
      NULL },
    { { 'd' }, "d", NULL, "deny once", deny, NULL },
    { { 's' },
      "s/S",
      "masked",
      "allow with its credentials replaced: once, or by a rule",
      allow_masked,
      is_maskable },
    { { 'S' }, NULL, NULL, NULL, mask_by_rule, NULL },
    { { 'A' },
      "A/D",
      "rule",
      "allow or deny with a rule, or with a reason",
      allow_by_rule,
      has_rows },
    { { 'D' }, NULL, NULL, NULL, deny_by_rule, NULL },
    { { PRESS_ESCAPE }, "Esc", "clear", "clear the marks, then the filter", back, can_go_back },
    { { ' ' }, "Space", "mark", "mark the row, group or step", mark, has_rows },
    { { '*' }, "*", "all", "mark all that is shown and not sensitive", mark_all, has_rows },
    { { PRESS_ENTER }, "Enter", "inspect", "show all of it; never answers", inspect, has_rows },
    { { '/' }, "/", "filter", "filter by run, kind or target", ask_filter, has_rows },
    { { 'h', PRESS_LEFT }, "h/l", NULL, "fold or unfold a group", fold, NULL },
    { { 'l', PRESS_RIGHT }, NULL, NULL, NULL, unfold, NULL },
    { { 'J', 'K' }, "J/K", NULL, "scroll the preview", scroll_preview, NULL },
    { { 'r' }, "r", NULL, "add what has come since to the group", admit, NULL },
    RUN_ACTIONS(NULL, NULL, NULL, NULL, NULL),
    { .run = NULL },
};
