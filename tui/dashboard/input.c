#include "tui/dashboard/input.h"

#include "share/base/memory.h"
#include "tui/dashboard/answers/send_answers.h"
#include "tui/dashboard/screen_layout.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/diff_view.h"
#include "tui/dashboard/views/events_view.h"
#include "tui/dashboard/views/history_view.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/rules_view.h"
#include "tui/dashboard/views/run_keys.h"

#include <sys/param.h>

enum { FAR = 1 << 30, TYPING_GAP_MS = 300, WHEEL_PAGE_ROWS = 3 };

static bool needs_login(const struct dashboard *dashboard)
{
    for (size_t i = 0; i < dashboard->link_count; i++)
        if (dashboard->links[i].command && dashboard->links[i].down_reason)
            return true;
    return false;
}

/* Returns false if the user has given up. */
static bool await_link(struct dashboard *dashboard, struct hub_link *link)
{
    while (link->state == LINK_CONNECTING) {
        struct pollfd fds[LINK_POLL_FDS + 1];
        hub_link_prepare(link, clock_steady_ms(), fds);
        fds[LINK_POLL_FDS] = (struct pollfd){ dashboard->tty.signal_fd, POLLIN, 0 };
        poll(fds, COUNT_OF(fds), -1);
        int number = tty_state_next_signal(&dashboard->tty);
        if (number && number != SIGWINCH && number != SIGCONT) {
            hub_link_drop(link, "logging in was interrupted");
            dashboard->ending_signal = number == SIGINT || number == SIGTSTP ? 0 : number;
            return false;
        }
        hub_link_handle(link, fds);
    }
    return true;
}

/* Reconnects the machines that are down with the terminal handed over, so that ssh can prompt. */
static void log_in(struct dashboard *dashboard)
{
    if (!needs_login(dashboard)) {
        state_flash(dashboard, STYLE_PLAIN, "No link is down");
        return;
    }
    tty_state_leave(&dashboard->tty);
    for (size_t i = 0; i < dashboard->link_count; i++) {
        struct hub_link *link = &dashboard->links[i];
        if (!link->command || !link->down_reason)
            continue;
        notice_print("connecting with `%s`; Ctrl-C gives up", link->command);
        hub_link_connect(link, true);
        if (!await_link(dashboard, link))
            break;
    }
    tty_state_return(&dashboard->tty);
}

static void go_by(struct dashboard *dashboard, long rows)
{
    screen_layout_top(dashboard)->move(dashboard, rows);
}

static bool move_by_key(struct dashboard *dashboard, int key)
{
    long page = MAX(dashboard->page_rows - 1, 1);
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
            go_by(dashboard, moves[i].rows);
            return true;
        }
    }
    return false;
}

static void show_numbered(struct dashboard *dashboard)
{
    state_show_view(dashboard, screen_layout_views[dashboard->last_key - '1']);
}

static void turn_pane(struct dashboard *dashboard)
{
    int by = dashboard->last_key == PRESS_TAB ? 1 : -1;
    int pane = dashboard->pane + by,
        panes = state_front(dashboard)->panes ? state_front(dashboard)->panes(dashboard) : 1;
    int index = 0;
    while (screen_layout_views[index] != dashboard->view)
        index++;
    if (pane >= 0 && pane < panes)
        dashboard->pane = pane;
    else
        state_show_view(dashboard, screen_layout_views[(index + VIEW_COUNT + by) % VIEW_COUNT]);
}

static void next_machine(struct dashboard *dashboard)
{
    dashboard->machine = (dashboard->machine + 1) % dashboard->link_count;
    if (state_front(dashboard) == &events_view)
        events_view_open(dashboard, (struct review_subject){ 0 });
    else if (dashboard->view == &history_view || dashboard->view == &rules_view)
        state_show_view(dashboard, dashboard->view);
    else
        state_flash(dashboard, STYLE_PLAIN, "History and Rules now show %s",
                    state_shown_machine(dashboard)->name);
}

static void add_help(struct page *page, const char *heading, const struct key_action *actions)
{
    if (page->count)
        page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_KEY, heading);
    for (const struct key_action *action = actions; action->run; action++)
        page_add(page, action->name, STYLE_PLAIN, action->help);
}

static void show_help(struct dashboard *dashboard)
{
    struct page *page = &dialog_open(dashboard, "Keys")->page;
    const struct dashboard_view *front = state_front(dashboard);
    const struct dashboard_view *const subviews[] = { &diff_view, &events_view };
    add_help(page, front->name, front->actions);
    add_help(page, "Everywhere", input_actions);
    page_add(page, "j/k", STYLE_PLAIN, "move; also the arrows, g, G, PgUp and PgDn");
    page_add(page, "mouse", STYLE_PLAIN,
             "a click selects, a second one opens, and the wheel moves. Hold Shift to select text");
    add_help(page, rule_editor_view.name, rule_editor_view.actions);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (screen_layout_views[i] != front)
            add_help(page, screen_layout_views[i]->name, screen_layout_views[i]->actions);
    for (size_t i = 0; i < COUNT_OF(subviews); i++)
        if (subviews[i] != front)
            add_help(page, subviews[i]->name, subviews[i]->actions);
}

static void leave(struct dashboard *dashboard)
{
    dashboard->leaving = true;
}

void input_suspend(struct dashboard *dashboard)
{
    /* In a borrowed terminal, job control is left to the caller. */
    if (dashboard->options->run || dashboard->options->leave_fd >= 0)
        return;
    run_keys_tell_watched(dashboard, false);
    tty_state_leave(&dashboard->tty);
    raise(SIGSTOP);
    tty_state_return(&dashboard->tty);
}

static bool browses_machines(const struct dashboard *dashboard)
{
    const struct dashboard_view *front = state_front(dashboard);
    return dashboard->link_count > 1 &&
           (front == &history_view || front == &events_view || front == &rules_view);
}

static bool is_idle(const struct dashboard *dashboard)
{
    return state_front(dashboard) == &queue_view && !dashboard->queue.count;
}

const struct key_action input_actions[] = {
    { { 'u' },
      "u",
      "withdraw",
      "withdraw the rule that was saved last",
      send_answers_withdraw,
      send_answers_can_withdraw },
    { { 'L' },
      "L",
      "log in",
      "reconnect a machine, letting ssh ask for a password",
      log_in,
      needs_login },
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
    { { 'm' }, "m", NULL, "requests that nobody answered in time", events_view_show_missed, NULL },
    { { 'e' },
      "e",
      NULL,
      "the raw events: of the run or step under the cursor, else all",
      review_keys_events,
      NULL },
    { { '?' }, "?", NULL, "this help", show_help, NULL },
    { { 'q' },
      "q",
      "quit",
      "leave; the runs go on. In a run's terminal, also Ctrl-]",
      leave,
      is_idle },
    { .run = NULL },
};

static bool run_action(struct dashboard *dashboard, const struct key_action *actions, int key)
{
    for (const struct key_action *action = actions; action->run; action++) {
        for (size_t i = 0; i < COUNT_OF(action->keys); i++) {
            if (action->keys[i] == key) {
                action->run(dashboard);
                return true;
            }
        }
    }
    return false;
}

static bool run_dialog_action(struct dashboard *dashboard, int key)
{
    const struct dialog *dialog = dashboard->dialog;
    return dialog && dialog->actions && run_action(dashboard, dialog->actions, key);
}

static void dispatch(struct dashboard *dashboard, int key)
{
    const struct dashboard_view *top = screen_layout_top(dashboard);
    dashboard->flash_until_ms = 0;
    dashboard->requests.changed = true;
    if (key == CONTROL('l'))
        tty_state_redraw();
    else if (key == CONTROL('z'))
        input_suspend(dashboard);
    else if (dashboard->prompt)
        prompt_key(dashboard, key);
    else if (key == CONTROL('c'))
        leave(dashboard);
    else if (key && !run_dialog_action(dashboard, key) &&
             !run_action(dashboard, top->actions, key) && !move_by_key(dashboard, key) &&
             top == state_front(dashboard))
        run_action(dashboard, input_actions, key);
}

static const struct mouse_target *find_target(const struct dashboard *dashboard,
                                              struct mouse_event mouse)
{
    for (size_t i = 0; i < dashboard->target_count; i++) {
        struct area area = dashboard->targets[i].area;
        if (mouse.row >= area.top && mouse.row < area.top + area.rows &&
            mouse.column >= area.left && mouse.column < area.left + area.columns)
            return &dashboard->targets[i];
    }
    return NULL;
}

static void click_row(struct dashboard *dashboard, const struct mouse_target *target, int row,
                      bool had_focus)
{
    size_t index = target->scroller.top + (size_t)(row - target->area.top);
    if (index >= target->count)
        return;
    if (index == target->scroller.cursor && had_focus) {
        dispatch(dashboard, dashboard->last_key = PRESS_ENTER);
        return;
    }
    go_by(dashboard, (long)index - (long)target->scroller.cursor);
    /* Rows may have shifted under the pointer just before the click. So a request that it selects
     * is guarded, like one that came under the cursor by itself. */
    dashboard->queue.by_user = false;
}

static void use_mouse(struct dashboard *dashboard, struct mouse_event mouse)
{
    const struct mouse_target *target = find_target(dashboard, mouse);
    bool had_focus = !target || target->pane < 0 || target->pane == dashboard->pane;
    int key = !target                       ? 0
              : mouse.action == MOUSE_CLICK ? target->click_key
                                            : target->wheel_keys[mouse.action == MOUSE_WHEEL_DOWN];
    dashboard->requests.changed = true;
    if (!had_focus)
        dashboard->pane = target->pane;
    if (key) {
        dispatch(dashboard, dashboard->last_key = key);
    } else if (mouse.action != MOUSE_CLICK) {
        long rows = target && target->count ? 1 : WHEEL_PAGE_ROWS;
        bool over_nothing = !target && screen_layout_top(dashboard) == state_front(dashboard);
        if (!over_nothing)
            go_by(dashboard, mouse.action == MOUSE_WHEEL_UP ? -rows : rows);
    } else if (target) {
        click_row(dashboard, target, mouse.row, had_focus);
    }
}

/* A dashboard that opened unasked may be receiving text meant for the agent, so it ignores keys
 * until one comes with a pause before and after it. */
static bool is_meant_for_us(struct dashboard *dashboard, const struct key_burst *burst)
{
    if (!dashboard->accepts_keys)
        dashboard->accepts_keys = burst->count == 1 &&
                                  dashboard->now_ms - dashboard->key_ms >= QUEUE_QUIET_MS &&
                                  !keyboard_more_follows(TYPING_GAP_MS);
    if (!dashboard->accepts_keys)
        state_flash(dashboard, STYLE_WARN,
                    "This is gatehouse, not the agent: keys work once you pause");
    return dashboard->accepts_keys;
}

static void take_key(struct dashboard *dashboard, const struct key_burst *burst, int key)
{
    dashboard->now_ms = clock_steady_ms();
    dashboard->repeated = key == dashboard->last_key;
    dashboard->last_key = key;
    /* Pasted keys reach only a prompt. Unbracketed ones may be fast typing, so Enter is let
     * through: finishing a prompt answers no request, and the keys after it are dropped. */
    bool for_prompt = dashboard->prompt && (keyboard_is_text(key) || !burst->bracketed);
    if (key >= PRESS_MOUSE) {
        if (dashboard->accepts_keys && !burst->pasted && !dashboard->prompt)
            use_mouse(dashboard, keyboard_mouse(key));
    } else if (key == CONTROL(']') && dashboard->options->run && !burst->pasted)
        leave(dashboard);
    else if (burst->pasted ? for_prompt : is_meant_for_us(dashboard, burst))
        dispatch(dashboard, key);
    dashboard->key_ms = dashboard->now_ms = clock_steady_ms();
}

void input_read(struct dashboard *dashboard)
{
    struct key_burst burst;
    do {
        keyboard_read(&dashboard->keyboard, clock_steady_ms(), &burst);
        if (dashboard->prompt && !burst.bracketed)
            dashboard->keyboard.pasted_ms = 0;
        if (burst.pasted && burst.count && !dashboard->prompt)
            state_flash(dashboard, STYLE_WARN, "Pasted text is ignored");
        for (size_t i = 0; i < burst.count && !dashboard->leaving; i++) {
            take_key(dashboard, &burst, burst.keys[i]);
            if (!burst.pasted && !dashboard->leaving)
                screen_layout_paint(dashboard);
        }
    } while (burst.count == COUNT_OF(burst.keys) && !dashboard->leaving);
}
