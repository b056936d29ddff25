#include "tui/terminal/join_run.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/helpers/screen/stream_filter.h"
#include "supervisor/sandbox/join.h"
#include "tui/client/control_client.h"
#include "tui/client/live_runs.h"
#include "tui/terminal/console.h"
#include "tui/terminal/exit_status.h"
#include "tui/terminal/viewer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum { LOOK_AGAIN_MS = 50, TELL_AFTER_MS = 500 };

/* Waits for the run's `setup` lines and services. No signal is caught yet, so one ends the wait. */
static int wait_until_started(int64_t run, char **workspace, struct error *error)
{
    AUTO_JSON struct json_object *ask = live_runs_message("status");
    for (int64_t waited_ms = 0;; waited_ms += LOOK_AGAIN_MS) {
        AUTO_JSON struct json_object *reply = NULL;
        int result = control_client_ask(run, ask, &reply, error);
        if (result < 0)
            return result;
        struct json_object *status = json_get(reply, "run", json_type_object);
        if (!json_get_bool(status, "starting") ||
            text_equal(json_get_name(status, "state"), "paused")) {
            *workspace = json_get_text(status, "workspace");
            return 0;
        }
        if (waited_ms == TELL_AFTER_MS && isatty(STDERR_FILENO))
            notice_print("waiting for the `setup` lines and services of run %" PRId64, run);
        poll(NULL, 0, LOOK_AGAIN_MS);
    }
}

/* The current folder, if it is in the run's workspace; else "". The caller frees it. */
static char *choose_cwd(const char *workspace)
{
    AUTO_FREE char *cwd = realpath(".", NULL);
    return cwd && workspace && path_within(cwd, workspace) ? TAKE(cwd) : string_copy("");
}

static int open_words(const char *cwd, const char *term, const struct string_list *argv)
{
    AUTO_BUFFER struct buffer block = { 0 };
    buffer_add(&block, cwd, strlen(cwd) + 1);
    buffer_add(&block, term, strlen(term) + 1);
    for (size_t i = 0; i < argv->count; i++)
        buffer_add(&block, argv->items[i], strlen(argv->items[i]) + 1);
    AUTO_FD int file = memfd_create("words", MFD_CLOEXEC);
    if (file < 0 || pwrite(file, block.data, block.length, 0) != (ssize_t)block.length)
        return -errno;
    return fd_take(&file);
}

/* Returns a socket that has the request waiting in it. The user's terminal itself is never sent. */
static int open_request(const char *cwd, const struct string_list *argv, bool terminal)
{
    struct join_request request = { .size = console_size() };
    AUTO_FD int words = open_words(cwd, terminal ? getenv("TERM") ?: "" : "", argv);
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int fds[JOIN_FDS] = { [JOIN_WORDS] = words }, ends[2];
    if (words < 0)
        return words;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        request.terminal_streams[fd] = terminal && isatty(fd);
        fds[fd] = request.terminal_streams[fd] ? null : fd;
    }
    request.has_modes =
        terminal && console_is_foreground() && tcgetattr(STDIN_FILENO, &request.modes) == 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD int ours = ends[0], theirs = ends[1];
    return io_send_fds(ours, &request, sizeof request, fds, JOIN_FDS) ?: fd_take(&theirs);
}

/* Returns the connection, which now carries frames. */
static int start(int64_t run, const char *cwd, const struct string_list *argv, bool terminal,
                 struct error *error)
{
    AUTO_JSON struct json_object *message = live_runs_message("exec");
    AUTO_FD int socket = control_client_connect(run, error);
    if (socket < 0)
        return socket;
    AUTO_FD int request = open_request(cwd, argv, terminal);
    int result = request < 0 ? request : io_send_fd(socket, " ", 1, request);
    if (result < 0)
        return error_errno(error, result, "cannot send the command");
    return control_client_call(socket, message, NULL, error) ?: fd_take(&socket);
}

static int catch_signals(void)
{
    static const int passed[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaddset(&set, passed[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static void pass_signal(int signals, int socket)
{
    struct signalfd_siginfo info;
    AUTO_BUFFER struct buffer out = { 0 };
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    frame_add(&out, FRAME_SIGNAL, &(unsigned char){ info.ssi_signo }, 1);
    frame_send(socket, &out);
}

static int await_end(int64_t run, int socket, int signals, struct error *error)
{
    AUTO_BUFFER struct buffer received = { 0 };
    struct frame end;
    for (int result = 0; !frame_next(&received, &(size_t){ 0 }, &end);) {
        if (result < 0)
            return error_message(error, EPIPE, "run %" PRId64 " has ended", run);
        struct pollfd fds[] = { { socket, POLLIN, 0 }, { signals, POLLIN, 0 } };
        poll(fds, COUNT_OF(fds), -1);
        pass_signal(signals, socket);
        result = frame_receive(socket, &received);
    }
    if (end.size > 1)
        notice_print("%.*s", (int)end.size - 1, end.bytes + 1);
    return end.size ? (unsigned char)end.bytes[0] : EXIT_RUN_FAILURE;
}

static int join_on_own_streams(int64_t run, const char *cwd, const struct string_list *argv,
                               struct error *error)
{
    AUTO_FD int signals = catch_signals();
    AUTO_FD int socket = start(run, cwd, argv, false, error);
    return socket < 0 ? socket : await_end(run, socket, signals, error);
}

int join_run(int64_t run, const struct string_list *argv, struct error *error)
{
    AUTO_FREE char *workspace = NULL;
    int result = wait_until_started(run, &workspace, error);
    if (result < 0)
        return result;
    AUTO_FREE char *cwd = choose_cwd(workspace);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
        struct stream_filters filters;
        int status =
            stream_filters_start(&filters, error) ?: join_on_own_streams(run, cwd, argv, error);
        stream_filters_finish(&filters);
        return status;
    }
    AUTO_FD int socket = start(run, cwd, argv, true, error);
    if (socket < 0)
        return socket;
    struct viewer_session session = { run, socket, .owner = true, .joined = true };
    return viewer_run(&session, error);
}
