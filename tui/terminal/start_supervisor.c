#include "tui/terminal/start_supervisor.h"

#include "supervisor/helpers/screen/stream_filter.h"
#include "tui/terminal/console.h"
#include "tui/terminal/exit_status.h"
#include "tui/terminal/viewer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { DETACHED_ROWS = 40, DETACHED_COLUMNS = 120 };

/* The caller's callbacks, which a forked supervisor wraps with its own. */
struct wrapped_callbacks {
    struct run_options original;
    int parent;
};

static int supervise(const struct run_options *options, struct error *error)
{
    int status = run_supervise(options, error);
    if (status < 0)
        return status;
    fflush(NULL);
    _exit(status);
}

static int supervise_on_own_streams(const struct run_options *options, struct error *error)
{
    struct stream_filters filters;
    int status = stream_filters_start(&filters, error) ?: run_supervise(options, error);
    stream_filters_finish(&filters);
    if (status < 0)
        return status;
    _exit(status);
}

/* Lets go of the user's terminal, and sends the run's id to the parent. */
static void on_started(int64_t run, void *data)
{
    struct wrapped_callbacks *callbacks = data;
    if (callbacks->original.started)
        callbacks->original.started(run, callbacks->original.data);
    fflush(NULL);
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    send(callbacks->parent, &run, sizeof run, MSG_NOSIGNAL);
    fd_close(&callbacks->parent);
}

static char *on_ended(void *data)
{
    struct wrapped_callbacks *callbacks = data;
    return callbacks->original.ended ? callbacks->original.ended(callbacks->original.data) : NULL;
}

static int supervise_in_child(const struct run_options *options, int parent, struct error *error)
{
    struct wrapped_callbacks callbacks = { .original = *options, .parent = parent };
    struct run_options wrapped = *options;
    wrapped.started = on_started;
    wrapped.ended = on_ended;
    wrapped.data = &callbacks;
    setsid();
    return supervise(&wrapped, error);
}

static void describe_terminal(struct run_options *options, bool detach, struct termios *modes)
{
    options->terminal = true;
    options->terminal_streams[STDIN_FILENO] = options->terminal_streams[STDOUT_FILENO] = true;
    options->terminal_streams[STDERR_FILENO] = detach || isatty(STDERR_FILENO);
    options->size = console_size();
    if (detach && !options->size.ws_row)
        options->size = (struct winsize){ .ws_row = DETACHED_ROWS, .ws_col = DETACHED_COLUMNS };
    /* A background job would see the modes of the shell's line editor. */
    if (!detach && console_is_foreground() && tcgetattr(STDIN_FILENO, modes) == 0)
        options->modes = modes;
}

static int wait_for(pid_t supervisor)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(supervisor, &status, 0));
    return status;
}

static int report_failed_start(pid_t supervisor)
{
    int status = wait_for(supervisor);
    if (WIFSIGNALED(status))
        notice_print("the supervisor died of signal %d before the run began", WTERMSIG(status));
    return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_RUN_FAILURE;
}

/* In the parent: waits for the run to start, then shows it, or prints its id if it is detached. */
static int follow(pid_t supervisor, int started, int socket, struct error *error)
{
    struct viewer_session session = { .socket = socket, .owner = true };
    if (TEMP_FAILURE_RETRY(read(started, &session.run, sizeof session.run)) != sizeof session.run)
        return report_failed_start(supervisor);
    if (socket < 0) {
        printf("%" PRId64 "\n", session.run);
        return 0;
    }
    int status = viewer_run(&session, error);
    /* The run's history is complete once the supervisor has exited. */
    if (session.ended)
        wait_for(supervisor);
    if (status < 0)
        error_print(error);
    return status < 0 ? EXIT_RUN_FAILURE : status;
}

static int make_pair(int *ours, int *theirs)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *ours = pair[0];
    *theirs = pair[1];
    return 0;
}

/* Takes over input, which the command gets in place of the pty unless it is negative. */
static int start_in_child(const struct run_options *options, bool detach, int input,
                          struct error *error)
{
    AUTO_FD int own_input = input;
    AUTO_FD int started = -1, their_started = -1, socket = -1, their_socket = -1;
    if (make_pair(&started, &their_started) < 0 ||
        (!detach && make_pair(&socket, &their_socket) < 0))
        return error_errno(error, errno, "cannot make a socket for the supervisor");
    fflush(NULL);
    pid_t supervisor = fork();
    if (supervisor < 0)
        return error_errno(error, errno, "cannot start the supervisor");
    if (supervisor == 0) {
        struct termios modes;
        struct run_options own = *options;
        fd_close(&started);
        fd_close(&socket);
        describe_terminal(&own, detach, &modes);
        if (own_input >= 0 && dup2(own_input, STDIN_FILENO) < 0)
            return error_errno(error, errno, "cannot pass on standard input");
        own.terminal_streams[STDIN_FILENO] = own_input < 0;
        fd_close(&own_input);
        own.viewer = fd_take(&their_socket);
        return supervise_in_child(&own, fd_take(&their_started), error);
    }
    fd_close(&own_input);
    fd_close(&their_started);
    fd_close(&their_socket);
    return follow(supervisor, started, socket, error);
}

int start_supervisor(struct run_options *options, bool detach, struct error *error)
{
    options->viewer = -1;
    return detach || (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
               ? start_in_child(options, detach, -1, error)
               : supervise_on_own_streams(options, error);
}

int start_supervisor_for_script(struct run_options *options, struct error *error)
{
    struct stat input;
    bool may_be_script =
        fstat(STDIN_FILENO, &input) == 0 && (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode));
    /* This fails unless the output goes to the controlling terminal. */
    bool is_foreground = tcgetpgrp(STDOUT_FILENO) == getpgrp();
    AUTO_FD int keyboard =
        may_be_script && is_foreground ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1;
    if (keyboard < 0)
        return start_supervisor(options, false, error);
    AUTO_FD int script = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (script < 0 || dup2(keyboard, STDIN_FILENO) < 0)
        return error_errno(error, errno, "cannot read keys from the terminal");
    fd_close(&keyboard);
    return start_in_child(options, false, fd_take(&script), error);
}
