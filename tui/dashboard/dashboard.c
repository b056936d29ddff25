#include "tui/dashboard/dashboard.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/link/hub_events.h"
#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/views/input.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/screen_layout.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <sys/param.h>

enum { FD_KEYS, FD_SIGNALS, FD_LEAVE, FD_HOSTS };
enum { FAREWELL_MS = 3000, FIRST_NEWS_MS = 3000, LONGEST_SLEEP_MS = 3600000 };

static int time_until(int64_t due_ms)
{
    int64_t now_ms = clock_steady_ms();
    return due_ms <= now_ms ? 0 : (int)MIN(due_ms - now_ms, LONGEST_SLEEP_MS);
}

static int64_t prepare_hosts(struct board *board, struct pollfd *fds)
{
    int64_t due_ms = INT64_MAX;
    for (size_t i = 0; i < board->host_count; i++) {
        enum host_state before = board->hosts[i].state;
        int64_t host_ms = host_prepare(&board->hosts[i], board->now_ms, fds + i * HOST_POLL_FDS);
        due_ms = MIN(due_ms, board->hosts[i].state == before ? host_ms : 0);
    }
    return due_ms;
}

static void handle_hosts(struct board *board, struct pollfd *fds)
{
    for (size_t i = 0; i < board->host_count; i++)
        host_handle(&board->hosts[i], fds + i * HOST_POLL_FDS);
}

static void handle_signals(struct board *board)
{
    for (int number; (number = stage_next_signal(&board->stage));) {
        if (number == SIGTSTP)
            input_suspend(board);
        else if (number != SIGWINCH && number != SIGCONT)
            board->ending_signal = number;
    }
}

/* It lingers until the keyboard is quiet, so that a held key does not reach the agent. */
static bool has_served(struct board *board)
{
    if (!board->options->until_empty || board->inbox.count || board->prompt ||
        frame_top(board) != &queue_view)
        return false;
    const struct known_run *run = roster_find(&board->roster, board->hosts, board->options->run);
    int64_t due_ms = board->key_ms + LINEUP_QUIET_MS;
    if (!run || run->waiting)
        due_ms = MAX(due_ms, board->opened_ms + FIRST_NEWS_MS);
    board_wake_at(board, due_ms);
    return board->now_ms >= due_ms;
}

/* Keys come before news, so that each meets the frame that was on the screen. */
static void turn(struct board *board, struct pollfd *fds)
{
    board->now_ms = clock_steady_ms();
    frame_paint(board);
    news_subscribe(board, true);
    if ((board->leaving = has_served(board)))
        return;
    fds[FD_KEYS] = (struct pollfd){ STDIN_FILENO, POLLIN, 0 };
    fds[FD_SIGNALS] = (struct pollfd){ board->stage.signal_fd, POLLIN, 0 };
    fds[FD_LEAVE] = (struct pollfd){ board->options->leave_fd, POLLIN, 0 };
    int64_t due_ms = prepare_hosts(board, fds + FD_HOSTS);
    /* A link that has just dropped took its rows with it, and that is not painted yet. */
    if (due_ms <= board->now_ms)
        fds[FD_KEYS].fd = -1;
    poll(fds, FD_HOSTS + board->host_count * HOST_POLL_FDS,
         time_until(MIN(due_ms, board->wake_ms)));
    board->now_ms = clock_steady_ms();
    board->leaving = fds[FD_LEAVE].revents || fds[FD_KEYS].revents & (POLLHUP | POLLERR | POLLNVAL);
    if (fds[FD_KEYS].revents && !board->leaving)
        input_read(board);
    if (fds[FD_SIGNALS].revents)
        handle_signals(board);
    handle_hosts(board, fds + FD_HOSTS);
}

/* An answer that was given just before q must still arrive. */
static void await_changes(struct board *board, struct pollfd *fds)
{
    int64_t deadline_ms = clock_steady_ms() + FAREWELL_MS;
    for (;;) {
        bool changing = false;
        for (size_t i = 0; i < board->host_count; i++)
            changing |= host_is_changing(&board->hosts[i]);
        if (!changing || (board->now_ms = clock_steady_ms()) >= deadline_ms)
            return;
        int64_t due_ms = prepare_hosts(board, fds);
        poll(fds, board->host_count * HOST_POLL_FDS, time_until(MIN(due_ms, deadline_ms)));
        handle_hosts(board, fds);
    }
}

static void release_board(struct board *board)
{
    prompt_close(board);
    dialog_close(board);
    sheet_close(board);
    outbox_release(board);
    for (size_t i = 0; i < VIEW_COUNT; i++)
        if (board_views[i]->release)
            board_views[i]->release(board);
    for (size_t i = 0; i < board->activity_count; i++)
        json_object_put(board->activity[i].row);
    lineup_release(&board->lineup);
    inbox_release(&board->inbox);
    roster_release(&board->roster);
    for (size_t i = 0; i < board->host_count; i++)
        host_release(&board->hosts[i]);
    free(board->hosts);
    free(board->flash);
}

static void add_hosts(struct board *board, const struct string_list *remotes)
{
    board->host_count = remotes->count + 1;
    board->hosts = memory_new(board->host_count * sizeof *board->hosts);
    for (size_t i = 0; i < board->host_count; i++) {
        struct host *host = &board->hosts[i];
        host_init(host, i ? remotes->items[i - 1] : NULL, &news_handlers, board);
        for (size_t other = 1; other < i; other++) {
            AUTO_FREE char *name =
                text_equal(board->hosts[other].name, host->name) ? host->name : NULL;
            if (name)
                host->name = string_format("%s#%zu", name, i);
        }
    }
}

int dashboard_run(const struct dashboard_options *options, struct error *error)
{
    AUTO_FREE struct board *board = memory_new(sizeof *board);
    int result = stage_open(&board->stage, error);
    if (result < 0)
        return result;
    board->options = options;
    board->view = &queue_view;
    board->engaged = !options->until_empty;
    board->key_ms = board->opened_ms = clock_steady_ms();
    add_hosts(board, &options->remotes);
    AUTO_FREE struct pollfd *fds =
        memory_new((FD_HOSTS + board->host_count * HOST_POLL_FDS) * sizeof *fds);
    while (!board->leaving && !board->ending_signal)
        turn(board, fds);
    await_changes(board, fds);
    release_board(board);
    stage_close(&board->stage);
    if (board->ending_signal)
        raise(board->ending_signal);
    return 0;
}
