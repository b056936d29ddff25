#include "supervisor/helpers/screen/stream_filter.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/privileges.h"
#include "supervisor/core/confine.h"
#include "supervisor/helpers/screen/clipboard_filter.h"
#include "supervisor/helpers/screen/input_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

enum { READ_SIZE = 16 << 10, MAX_LAST_READS = 64 };

/* The filter's process. */

struct filtered_stream {
    int master;
    int terminal;
    struct escape_scanner scanner;
    struct clipboard_filter clipboard;
    struct buffer output;
};

/* It sees no keys, so the clipboard is never set. */
static void take_token(const struct token *token, void *data)
{
    struct filtered_stream *stream = data;
    clipboard_filter_take(&stream->clipboard, token, false, &stream->output);
}

static void write_output(struct filtered_stream *stream)
{
    while (stream->output.length) {
        poll(&(struct pollfd){ stream->terminal, POLLOUT, 0 }, 1, -1);
        ssize_t written = write(stream->terminal, stream->output.data, stream->output.length);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            _exit(EXIT_FAILURE);
        buffer_drop(&stream->output, written < 0 ? 0 : (size_t)written);
    }
}

static ssize_t copy_some(struct filtered_stream *stream)
{
    char bytes[READ_SIZE];
    ssize_t size = read(stream->master, bytes, sizeof bytes);
    if (size > 0)
        escape_scanner_feed(&stream->scanner, bytes, (size_t)size, take_token, stream);
    write_output(stream);
    return size;
}

static void copy_size(int terminal, int master, int signals)
{
    struct signalfd_siginfo info;
    struct winsize size;
    if (read(signals, &info, sizeof info) > 0 && ioctl(terminal, TIOCGWINSZ, &size) == 0)
        ioctl(master, TIOCSWINSZ, &size);
}

/* The process stays in the terminal's foreground group for SIGWINCH, and ends when the socket does.
 * The terminal becomes its standard error, and the slave, if it keeps one, its standard input.
 * Returns a descriptor for that signal. */
static int confine_filter(int terminal, int master, int slave, int socket)
{
    static const struct allowed_call calls[] = {
        { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, TIOCGWINSZ) } },
        { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, TIOCSWINSZ) } },
        { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, TCGETS) } },
        { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, TCSETS) } },
    };
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    prctl(PR_SET_NAME, "gatehouse-tty");
    prctl(PR_SET_DUMPABLE, 0);
    privileges_wipe_environment();
    dup2(terminal, STDERR_FILENO);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    if (slave >= 0)
        dup2(slave, STDIN_FILENO);
    privileges_close_all_but(master, socket);

    struct error error;
    int signals = signalfd(-1, &set, 0);
    if (fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
        confine_helper(calls, COUNT_OF(calls), &error) < 0 || write(socket, "", 1) != 1)
        _exit(EXIT_FAILURE);
    return signals;
}

static _Noreturn void filter_input(struct input_relay *relay, int socket)
{
    int signals = confine_filter(relay->terminal, relay->master, relay->slave, socket);
    relay->terminal = STDERR_FILENO;
    relay->slave = STDIN_FILENO;
    struct pollfd fds[] = {
        { 0 }, { signals, POLLIN, 0 }, { socket, POLLIN, 0 }, { relay->master, POLLIN, 0 }
    };
    do {
        poll(fds, COUNT_OF(fds), input_relay_wait(relay, &fds[0]));
        if (fds[1].revents)
            copy_size(relay->terminal, relay->master, signals);
    } while (!fds[2].revents && input_relay_step(relay, &fds[0]));
    input_relay_finish(relay);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void filter_output(struct filtered_stream *stream, int socket)
{
    int signals = confine_filter(stream->terminal, stream->master, -1, socket);
    stream->terminal = STDERR_FILENO;
    struct pollfd fds[] = { { stream->master, POLLIN, 0 },
                            { signals, POLLIN, 0 },
                            { socket, POLLIN, 0 } };
    while (!fds[2].revents) {
        poll(fds, COUNT_OF(fds), -1);
        if (fds[1].revents)
            copy_size(stream->terminal, stream->master, signals);
        if (fds[0].revents && copy_some(stream) < 0 && errno == EIO)
            break;
    }
    for (int reads = 0; reads < MAX_LAST_READS && copy_some(stream) > 0;)
        reads++;
    escape_scanner_flush(&stream->scanner, take_token, stream);
    clipboard_filter_interrupt(&stream->clipboard, &stream->output);
    write_output(stream);
    _exit(EXIT_SUCCESS);
}

/* The supervisor's side. */

/* The real terminal does the output processing. */
static int prepare_output(int slave)
{
    struct termios modes;
    if (tcgetattr(slave, &modes) < 0)
        return -errno;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    return tcsetattr(slave, TCSANOW, &modes) < 0 ? -errno : 0;
}

/* Returns the run's end, which works in one direction only. */
static int start_filter(int terminal, bool for_input, int *socket)
{
    AUTO_FD int master = -1, slave = -1;
    struct winsize size = { 0 };
    int ends[2];
    char ready;
    ioctl(terminal, TIOCGWINSZ, &size);
    if (openpty(&master, &slave, NULL, NULL, &size) < 0)
        return -errno;
    struct input_relay relay = { terminal, master, .slave = slave };
    int result = for_input ? input_relay_prepare(&relay) : prepare_output(slave);
    if (result < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return result ?: -errno;
    pid_t pid = fork();
    if (pid == 0 && for_input)
        filter_input(&relay, ends[1]);
    if (pid == 0)
        filter_output(&(struct filtered_stream){ .master = master, .terminal = terminal }, ends[1]);
    close(ends[1]);
    *socket = ends[0];
    if (TEMP_FAILURE_RETRY(read(*socket, &ready, 1)) != 1)
        return -EIO;
    int fd = ioctl(master, TIOCGPTPEER, (for_input ? O_RDONLY : O_WRONLY) | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* After su the terminal is another user's, and can be opened only as /dev/tty. */
static int reopen_input(void)
{
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = open(fd_path(STDIN_FILENO).text, flags);
    if (fd < 0 && tcgetsid(STDIN_FILENO) >= 0)
        fd = open("/dev/tty", flags);
    return fd < 0 ? -errno : fd;
}

static bool is_same_terminal(int one, int other)
{
    unsigned devices[2];
    return ioctl(one, TIOCGDEV, &devices[0]) == 0 && ioctl(other, TIOCGDEV, &devices[1]) == 0 &&
           devices[0] == devices[1];
}

static int open_replacement(struct stream_filters *filters, int fd)
{
    if (fd == STDIN_FILENO) {
        AUTO_FD int input = reopen_input();
        return input < 0 ? input : start_filter(input, true, &filters->sockets[fd]);
    }
    if (fd == STDERR_FILENO && is_same_terminal(fd, filters->originals[STDOUT_FILENO]))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return start_filter(fd, false, &filters->sockets[fd]);
}

int stream_filters_start(struct stream_filters *filters, struct error *error)
{
    *filters = (struct stream_filters){ { -1, -1, -1 }, { -1, -1, -1 } };
    fflush(NULL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (!isatty(fd))
            continue;
        AUTO_FD int replacement = open_replacement(filters, fd);
        if (replacement < 0)
            return error_errno(error, replacement,
                               "cannot keep the run from the terminal's clipboard; redirect its %s",
                               fd == STDIN_FILENO ? "input" : "output");
        filters->originals[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (filters->originals[fd] < 0 || dup2(replacement, fd) < 0)
            return error_errno(error, errno, "cannot replace a standard stream");
    }
    return 0;
}

void stream_filters_finish(struct stream_filters *filters)
{
    fflush(NULL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        char none;
        if (filters->sockets[fd] >= 0 && shutdown(filters->sockets[fd], SHUT_WR) == 0)
            TEMP_FAILURE_RETRY(read(filters->sockets[fd], &none, 1));
        if (filters->originals[fd] >= 0)
            dup2(filters->originals[fd], fd);
        fd_close(&filters->sockets[fd]);
        fd_close(&filters->originals[fd]);
    }
}
