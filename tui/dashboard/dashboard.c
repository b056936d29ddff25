#include "tui/dashboard/dashboard.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/answers/send_answers.h"
#include "tui/dashboard/hub_events.h"
#include "tui/dashboard/input.h"
#include "tui/dashboard/screen_layout.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/diff_view.h"
#include "tui/dashboard/views/events_view.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/run_keys.h"

#include <sys/param.h>

enum { FD_KEYS, FD_SIGNALS, FD_LEAVE, FD_LINKS };
enum { EXIT_TIMEOUT_MS = 3000, FIRST_EVENTS_MS = 3000, MAX_SLEEP_MS = 3600000 };

static int time_until(int64_t due_ms)
{
    int64_t now_ms = clock_steady_ms();
    return due_ms <= now_ms ? 0 : (int)MIN(due_ms - now_ms, MAX_SLEEP_MS);
}

/* Returns when the links next need attention: at once if one has changed its state. */
static int64_t prepare_links(struct dashboard *dashboard, struct pollfd *fds)
{
    int64_t due_ms = INT64_MAX;
    for (size_t i = 0; i < dashboard->link_count; i++) {
        enum hub_link_state before = dashboard->links[i].state;
        int64_t link_ms =
            hub_link_prepare(&dashboard->links[i], dashboard->now_ms, fds + i * LINK_POLL_FDS);
        due_ms = MIN(due_ms, dashboard->links[i].state == before ? link_ms : 0);
    }
    return due_ms;
}

static void handle_links(struct dashboard *dashboard, struct pollfd *fds)
{
    for (size_t i = 0; i < dashboard->link_count; i++)
        hub_link_handle(&dashboard->links[i], fds + i * LINK_POLL_FDS);
}

static void handle_signals(struct dashboard *dashboard)
{
    for (int number; (number = tty_state_next_signal(&dashboard->tty));) {
        if (number == SIGTSTP)
            input_suspend(dashboard);
        else if (number != SIGWINCH && number != SIGCONT)
            dashboard->ending_signal = number;
    }
}

/* Whether a dashboard that opened unasked should now return. It waits until the keyboard is quiet,
 * so that a held key does not reach the agent, and gives the run's first events time to arrive. */
static bool should_return(struct dashboard *dashboard)
{
    if (!dashboard->options->until_empty || dashboard->requests.count || dashboard->prompt ||
        screen_layout_top(dashboard) != &queue_view)
        return false;
    const struct known_run *run =
        known_runs_find(&dashboard->runs, dashboard->links, dashboard->options->run);
    int64_t due_ms = dashboard->key_ms + QUEUE_QUIET_MS;
    if (!run || run->waiting)
        due_ms = MAX(due_ms, dashboard->opened_ms + FIRST_EVENTS_MS);
    state_wake_at(dashboard, due_ms);
    return dashboard->now_ms >= due_ms;
}

/* Keys are handled before hub events, so that a key acts on what was on the screen. */
static void run_once(struct dashboard *dashboard, struct pollfd *fds)
{
    dashboard->now_ms = clock_steady_ms();
    screen_layout_paint(dashboard);
    run_keys_tell_watched(dashboard, true);
    if ((dashboard->leaving = should_return(dashboard)))
        return;
    fds[FD_KEYS] = (struct pollfd){ STDIN_FILENO, POLLIN, 0 };
    fds[FD_SIGNALS] = (struct pollfd){ dashboard->tty.signal_fd, POLLIN, 0 };
    fds[FD_LEAVE] = (struct pollfd){ dashboard->options->leave_fd, POLLIN, 0 };
    int64_t due_ms = prepare_links(dashboard, fds + FD_LINKS);
    /* A link has just dropped and its rows are gone, so read no keys until that is painted. */
    if (due_ms <= dashboard->now_ms)
        fds[FD_KEYS].fd = -1;
    poll(fds, FD_LINKS + dashboard->link_count * LINK_POLL_FDS,
         time_until(MIN(due_ms, dashboard->wake_ms)));
    dashboard->now_ms = clock_steady_ms();
    dashboard->leaving =
        fds[FD_LEAVE].revents || fds[FD_KEYS].revents & (POLLHUP | POLLERR | POLLNVAL);
    if (fds[FD_KEYS].revents && !dashboard->leaving)
        input_read(dashboard);
    if (fds[FD_SIGNALS].revents)
        handle_signals(dashboard);
    handle_links(dashboard, fds + FD_LINKS);
}

/* An answer that was given just before q must still arrive. */
static void await_changes(struct dashboard *dashboard, struct pollfd *fds)
{
    int64_t deadline_ms = clock_steady_ms() + EXIT_TIMEOUT_MS;
    for (;;) {
        bool changing = false;
        for (size_t i = 0; i < dashboard->link_count; i++)
            changing |= hub_link_has_pending_change(&dashboard->links[i]);
        if (!changing || (dashboard->now_ms = clock_steady_ms()) >= deadline_ms)
            return;
        int64_t due_ms = prepare_links(dashboard, fds);
        poll(fds, dashboard->link_count * LINK_POLL_FDS, time_until(MIN(due_ms, deadline_ms)));
        handle_links(dashboard, fds);
    }
}

static void release_dashboard(struct dashboard *dashboard)
{
    prompt_close(dashboard);
    dialog_close(dashboard);
    rule_editor_close(dashboard);
    send_answers_release(dashboard);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (screen_layout_views[i]->release)
            screen_layout_views[i]->release(dashboard);
    diff_view.release(dashboard);
    events_view.release(dashboard);
    state_release(dashboard);
}

static void add_links(struct dashboard *dashboard, const struct string_list *remotes)
{
    dashboard->link_count = remotes->count + 1;
    dashboard->links = memory_new(dashboard->link_count * sizeof *dashboard->links);
    for (size_t i = 0; i < dashboard->link_count; i++) {
        struct hub_link *link = &dashboard->links[i];
        hub_link_init(link, i ? remotes->items[i - 1] : NULL, &hub_events_handlers, dashboard);
        for (size_t other = 1; other < i; other++) {
            AUTO_FREE char *name =
                text_equal(dashboard->links[other].name, link->name) ? link->name : NULL;
            if (name)
                link->name = string_format("%s#%zu", name, i);
        }
    }
}

int dashboard_run(const struct dashboard_options *options, struct error *error)
{
    AUTO_FREE struct dashboard *dashboard = memory_new(sizeof *dashboard);
    int result = tty_state_open(&dashboard->tty, error);
    if (result < 0)
        return result;
    dashboard->options = options;
    dashboard->view = &queue_view;
    dashboard->accepts_keys = !options->until_empty;
    dashboard->key_ms = dashboard->opened_ms = clock_steady_ms();
    add_links(dashboard, &options->remotes);
    AUTO_FREE struct pollfd *fds =
        memory_new((FD_LINKS + dashboard->link_count * LINK_POLL_FDS) * sizeof *fds);
    while (!dashboard->leaving && !dashboard->ending_signal)
        run_once(dashboard, fds);
    await_changes(dashboard, fds);
    release_dashboard(dashboard);
    tty_state_close(&dashboard->tty);
    if (dashboard->ending_signal)
        raise(dashboard->ending_signal);
    return 0;
}
