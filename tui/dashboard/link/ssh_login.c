#include "tui/dashboard/link/ssh_login.h"

#include "share/base/memory.h"

bool login_is_wanted(const struct board *board)
{
    for (size_t i = 0; i < board->host_count; i++)
        if (board->hosts[i].command && board->hosts[i].trouble)
            return true;
    return false;
}

/* False if the person has given up. */
static bool await_link(struct board *board, struct host *host)
{
    while (host->state == HOST_CONNECTING) {
        struct pollfd fds[HOST_POLL_FDS + 1];
        host_prepare(host, clock_steady_ms(), fds);
        fds[HOST_POLL_FDS] = (struct pollfd){ board->stage.signal_fd, POLLIN, 0 };
        poll(fds, COUNT_OF(fds), -1);
        int number = stage_next_signal(&board->stage);
        if (number && number != SIGWINCH && number != SIGCONT) {
            host_drop(host, "logging in was interrupted");
            board->ending_signal = number == SIGINT || number == SIGTSTP ? 0 : number;
            return false;
        }
        host_handle(host, fds);
    }
    return true;
}

void login_start(struct board *board)
{
    if (!login_is_wanted(board)) {
        board_flash(board, STYLE_PLAIN, "No link is down");
        return;
    }
    stage_leave(&board->stage);
    for (size_t i = 0; i < board->host_count; i++) {
        struct host *host = &board->hosts[i];
        if (!host->command || !host->trouble)
            continue;
        notice_print("connecting with `%s`; Ctrl-C gives up", host->command);
        host_connect(host, true);
        if (!await_link(board, host))
            break;
    }
    stage_return(&board->stage);
}
