#include "tui/dashboard/views/queue_keys.h"

#include "share/base/memory.h"
#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/views/request_detail.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

enum { SLOWEST_FIRST_REPEAT_MS = 1100, SLOWEST_REPEAT_MS = 130, MIN_COLUMNS = 24, MIN_ROWS = 5 };

static bool shows_requests(const struct board *board)
{
    return (board_is_whole(board) || board->pane == PANE_LIST) &&
           board->screen.columns >= MIN_COLUMNS && board->screen.rows >= MIN_ROWS;
}

/* A keyboard can wait longer than the quiet time before a held key starts to repeat. */
static bool is_held(const struct board *board)
{
    int64_t since_ms = board->now_ms - board->key_ms;
    return board->repeated && since_ms < SLOWEST_FIRST_REPEAT_MS &&
           (since_ms < LINEUP_QUIET_MS || keyboard_goes_on(SLOWEST_REPEAT_MS));
}

static bool may_answer(struct board *board, enum verdict verdict)
{
    if (!board->lineup.choice.count)
        return false;
    if (!shows_requests(board)) {
        board_flash(board, STYLE_WARN, "Answer from the queue's own pane");
        return false;
    }
    if ((verdict == VERDICT_ALLOW && board->lineup.guarded) || is_held(board)) {
        board_flash(board, STYLE_WARN, "That row is new here: look, then press again");
        board->flash_until_ms = board->now_ms + 3 * LINEUP_QUIET_MS;
        return false;
    }
    return true;
}

static void on_confirmed(struct board *board, const struct dialog *dialog)
{
    outbox_send_once(board, &dialog->choice, (enum verdict)dialog->subject);
}

static void answer(struct board *board, enum verdict verdict)
{
    const struct lineup *lineup = &board->lineup;
    if (!may_answer(board, verdict))
        return;
    if (lineup->choice_groups == 1) {
        outbox_send_once(board, &lineup->choice, verdict);
        return;
    }
    struct dialog *dialog = dialog_open(board, "%s %zu requests in %zu groups, once?",
                                        verdict == VERDICT_ALLOW ? "Allow" : "Deny",
                                        lineup->choice.count, lineup->choice_groups);
    dialog->yes = string_format("%s %zu", verdict_name(verdict), lineup->choice.count);
    dialog->confirmed = on_confirmed;
    dialog->subject = verdict;
    choice_copy(&dialog->choice, &lineup->choice);
    detail_list(&board->inbox, &dialog->choice, &dialog->page);
}

static void allow(struct board *board)
{
    answer(board, VERDICT_ALLOW);
}

static void deny(struct board *board)
{
    answer(board, VERDICT_DENY);
}

static void allow_by_rule(struct board *board)
{
    if (may_answer(board, VERDICT_ALLOW))
        sheet_open(board, &board->lineup.choice, VERDICT_ALLOW);
}

static void deny_by_rule(struct board *board)
{
    if (may_answer(board, VERDICT_DENY))
        sheet_open(board, &board->lineup.choice, VERDICT_DENY);
}

static void mark(struct board *board)
{
    if (!lineup_mark(&board->lineup))
        board_flash(board, STYLE_WARN, "A sensitive request is answered by itself");
}

static void mark_all(struct board *board)
{
    size_t left_out = lineup_mark_all(&board->lineup, &board->inbox, board->now_ms);
    if (left_out)
        board_flash(board, STYLE_WARN, "Left out: %zu sensitive (!), to be answered singly",
                    left_out);
}

static void admit(struct board *board)
{
    lineup_admit(&board->lineup, board->now_ms);
}

static void shut(struct board *board)
{
    lineup_fold(&board->lineup, FOLD_SHUT);
}

static void unfold(struct board *board)
{
    lineup_fold(&board->lineup, FOLD_OPEN);
}

static void inspect(struct board *board)
{
    if (board->lineup.count)
        detail_inspect(board, lineup_row(&board->lineup));
}

static void set_filter(struct board *board, const char *text)
{
    lineup_filter(&board->lineup, &board->inbox, text);
}

static void ask_filter(struct board *board)
{
    struct prompt_spec spec = { "Filter:", "words from a run, kind or target", true, set_filter };
    prompt_open(board, spec, board->lineup.filter);
}

static void back(struct board *board)
{
    if (board->lineup.marked)
        lineup_unmark(&board->lineup, &board->inbox);
    else
        set_filter(board, "");
}

static bool has_rows(const struct board *board)
{
    return board->lineup.count;
}

static bool can_go_back(const struct board *board)
{
    return board->lineup.marked || board->lineup.filter;
}

void queue_keys_hint(struct board *board, struct pen *pen)
{
    const struct lineup *lineup = &board->lineup;
    if (!lineup->choice.count || !shows_requests(board))
        return;
    AUTO_FREE char *allows = string_format("allow %zu", lineup->choice.count);
    AUTO_FREE char *denies = string_format("deny %zu", lineup->choice.count);
    if (lineup->guarded)
        pen_cell(pen, STYLE_DIM, " (just in)", glyphs_width(allows) + 3, CUT_END);
    else
        pen_hint(pen, "a", allows);
    pen_hint(pen, "d", denies);
}

const struct action queue_actions[] = {
    { { 'a' }, "a", NULL, "allow once: the marks, else the row or group", allow, NULL },
    { { 'd' }, "d", NULL, "deny once", deny, NULL },
    { { 'A' },
      "A/D",
      "rule",
      "allow or deny with a rule, or with a reason",
      allow_by_rule,
      has_rows },
    { { 'D' }, NULL, NULL, NULL, deny_by_rule, NULL },
    { { PRESS_ESCAPE }, "Esc", "clear", "clear the marks, then the filter", back, can_go_back },
    { { ' ' }, "Space", "mark", "mark the row or group", mark, has_rows },
    { { '*' }, "*", "all", "mark all that is shown and not sensitive", mark_all, has_rows },
    { { PRESS_ENTER }, "Enter", "inspect", "show all of it; never answers", inspect, has_rows },
    { { '/' }, "/", "filter", "filter by run, kind or target", ask_filter, has_rows },
    { { 'h', PRESS_LEFT }, "h/l", NULL, "fold or unfold a group", shut, NULL },
    { { 'l', PRESS_RIGHT }, NULL, NULL, NULL, unfold, NULL },
    { { 'r' }, "r", NULL, "add what has come since to the group", admit, NULL },
    RUN_ACTIONS(NULL, NULL, NULL, NULL, NULL),
    { .run = NULL },
};
