#include "tui/dashboard/views/input.h"

#include "share/base/memory.h"
#include "tui/dashboard/link/hub_events.h"
#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/link/ssh_login.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/screen_layout.h"
#include "tui/dashboard/views/view_history.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <sys/param.h>

enum { FAR = 1 << 30, TYPING_GAP_MS = 300 };

static void go_by(struct board *board, long rows)
{
    frame_top(board)->move(board, rows);
}

static bool move_by_key(struct board *board, int key)
{
    long page = MAX(board->page_rows - 1, 1);
    const struct {
        int keys[3];
        long rows;
    } moves[] = {
        { { 'j', PRESS_DOWN, CONTROL('n') }, 1 },
        { { 'k', PRESS_UP, CONTROL('p') }, -1 },
        { { PRESS_PAGE_DOWN, CONTROL('f') }, page },
        { { PRESS_PAGE_UP, CONTROL('b') }, -page },
        { { CONTROL('d') }, (page + 1) / 2 },
        { { CONTROL('u') }, -(page + 1) / 2 },
        { { 'G', PRESS_END }, FAR },
        { { 'g', PRESS_HOME }, -FAR },
    };
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (key == moves[i].keys[0] || key == moves[i].keys[1] || key == moves[i].keys[2]) {
            go_by(board, moves[i].rows);
            return true;
        }
    }
    return false;
}

static void show_numbered(struct board *board)
{
    board_show(board, board_views[board->last_key - '1']);
}

static void turn_pane(struct board *board)
{
    int by = board->last_key == PRESS_TAB ? 1 : -1;
    int pane = board->pane + by, panes = board->view->panes ? board->view->panes(board) : 1;
    int index = 0;
    while (board_views[index] != board->view)
        index++;
    if (pane >= 0 && pane < panes)
        board->pane = pane;
    else
        board_show(board, board_views[(index + VIEW_COUNT + by) % VIEW_COUNT]);
}

static void next_machine(struct board *board)
{
    board->machine = (board->machine + 1) % board->host_count;
    if (board->view == &history_view || board->view == &rules_view)
        board_show(board, board->view);
    else
        board_flash(board, STYLE_PLAIN, "History and Rules now show %s",
                    board_machine(board)->name);
}

static void add_help(struct page *page, const char *heading, const struct action *actions)
{
    if (page->count)
        page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_KEY, heading);
    for (const struct action *action = actions; action->run; action++)
        page_add(page, action->name, STYLE_PLAIN, action->help);
}

static void show_help(struct board *board)
{
    struct page *page = &dialog_open(board, "Keys")->page;
    add_help(page, board->view->name, board->view->actions);
    add_help(page, "Everywhere", input_actions);
    page_add(page, "j/k", STYLE_PLAIN, "move; also the arrows, g, G, PgUp and PgDn");
    add_help(page, sheet_view.name, sheet_view.actions);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (board_views[i] != board->view)
            add_help(page, board_views[i]->name, board_views[i]->actions);
}

static void leave(struct board *board)
{
    board->leaving = true;
}

void input_suspend(struct board *board)
{
    /* Where it is a guest, whoever called it has the terminal's other business. */
    if (board->options->run || board->options->leave_fd >= 0)
        return;
    news_subscribe(board, false);
    for (size_t i = 0; i < board->host_count; i++)
        json_lines_flush(&board->hosts[i].wire);
    stage_leave(&board->stage);
    raise(SIGSTOP);
    stage_return(&board->stage);
}

static bool browses_machines(const struct board *board)
{
    return board->host_count > 1 && (board->view == &history_view || board->view == &rules_view);
}

static bool is_idle(const struct board *board)
{
    return board->view == &queue_view && !board->lineup.count;
}

const struct action input_actions[] = {
    { { 'u' },
      "u",
      "withdraw",
      "withdraw the rule that was saved last",
      outbox_withdraw,
      outbox_can_withdraw },
    { { 'L' },
      "L",
      "log in",
      "reconnect a machine, letting ssh ask for a password",
      login_start,
      login_is_wanted },
    { { 'M' },
      "M",
      "machine",
      "the next machine's history and rules",
      next_machine,
      browses_machines },
    { { '1', '2', '3', '4' },
      "1-4",
      "views",
      "Queue, Runs, History, Rules",
      show_numbered,
      is_idle },
    { { PRESS_TAB, PRESS_BACK_TAB }, "Tab", NULL, "the next pane or view", turn_pane, NULL },
    { { 'm' }, "m", NULL, "requests that nobody answered in time", history_view_show_missed, NULL },
    { { '?' }, "?", NULL, "this help", show_help, NULL },
    { { 'q' },
      "q",
      "quit",
      "leave; the runs go on. In a run's terminal, also Ctrl-]",
      leave,
      is_idle },
    { .run = NULL },
};

static bool run_action(struct board *board, const struct action *actions, int key)
{
    for (const struct action *action = actions; action->run; action++) {
        for (size_t i = 0; i < COUNT_OF(action->keys); i++) {
            if (action->keys[i] == key) {
                action->run(board);
                return true;
            }
        }
    }
    return false;
}

static void dispatch(struct board *board, int key)
{
    const struct view *top = frame_top(board);
    board->flash_until_ms = 0;
    board->inbox.changed = true;
    if (key == CONTROL('l'))
        stage_redraw();
    else if (key == CONTROL('z'))
        input_suspend(board);
    else if (board->prompt)
        prompt_key(board, key);
    else if (key == CONTROL('c'))
        leave(board);
    else if (key && !run_action(board, top->actions, key) && !move_by_key(board, key) &&
             top == board->view)
        run_action(board, input_actions, key);
}

/* A dashboard that opened by itself may be getting words meant for the agent, so it waits for a key
 * that stands alone. */
static bool is_meant(struct board *board, const struct burst *burst)
{
    if (!board->engaged)
        board->engaged = burst->count == 1 && board->now_ms - board->key_ms >= LINEUP_QUIET_MS &&
                         !keyboard_goes_on(TYPING_GAP_MS);
    if (!board->engaged)
        board_flash(board, STYLE_WARN,
                    "This is gatehouse, not the agent: keys work once you pause");
    return board->engaged;
}

static void take_key(struct board *board, const struct burst *burst, int key)
{
    board->now_ms = clock_steady_ms();
    board->repeated = key == board->last_key;
    board->last_key = key;
    /* Unbracketed text may finish a prompt, which answers nothing; the rest of it is dropped. */
    bool for_prompt = board->prompt && (key_is_text(key) || !burst->bracketed);
    if (key == CONTROL(']') && board->options->run && !burst->pasted)
        leave(board);
    else if (burst->pasted ? for_prompt : is_meant(board, burst))
        dispatch(board, key);
    board->key_ms = board->now_ms = clock_steady_ms();
}

void input_read(struct board *board)
{
    struct burst burst;
    do {
        keyboard_read(&board->keyboard, clock_steady_ms(), &burst);
        if (board->prompt && !burst.bracketed)
            board->keyboard.pasted_ms = 0;
        if (burst.pasted && burst.count && !board->prompt)
            board_flash(board, STYLE_WARN, "Pasted text is ignored");
        for (size_t i = 0; i < burst.count && !board->leaving; i++) {
            take_key(board, &burst, burst.keys[i]);
            if (!burst.pasted && !board->leaving)
                frame_paint(board);
        }
    } while (burst.count == COUNT_OF(burst.keys) && !board->leaving);
}
