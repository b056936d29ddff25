#include "tui/dashboard/link/lent_terminal.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/vt/terminal_modes.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/helpers/screen/clipboard_filter.h"
#include "supervisor/process/procfs.h"
#include "tui/dashboard/link/dashboard_child.h"
#include "tui/hub/serve_terminal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

enum { READ_SIZE = 16 << 10, MAX_BEFORE_GREETING = 1 << 20, DETACH_KEY = 0x1e };

struct terminal_loan {
    int signal_fd;
    int ending_signal;
    pid_t pid;

    /* The rest is for another machine. */
    int socket;
    bool greeted; /* the terminal is raw from then on */
    struct termios modes;
    struct buffer sending;
    struct buffer received; /* before the greeting */
    struct buffer output;
    struct escape_scanner scanner;
    struct clipboard_filter clipboard;
};

/* streams replaces standard input and output, unless it is -1. */
static int spawn(struct terminal_loan *loan, const char *program, char *const *argv, int streams)
{
    return dashboard_child_start(program, argv, (int[]){ streams, streams, -1 }, false, &loan->pid);
}

static struct winsize terminal_size(void)
{
    struct winsize size = { 0 };
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size;
}

static void take_signal(struct terminal_loan *loan)
{
    struct signalfd_siginfo info;
    if (read(loan->signal_fd, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    struct winsize size = terminal_size();
    bool typed = (number == SIGINT || number == SIGQUIT) && info.ssi_code == SI_KERNEL;
    if (number == SIGWINCH && loan->socket >= 0)
        frame_add(&loan->sending, FRAME_SIZE, &size, sizeof size);
    else if (number == SIGTSTP)
        raise(SIGSTOP); /* The command has stopped the whole job. */
    else if (number != SIGWINCH && number != SIGCONT && !typed)
        loan->ending_signal = number;
}

static void await_command(struct terminal_loan *loan)
{
    AUTO_FD int process = pidfd_open(loan->pid, 0);
    struct pollfd fds[] = { { process, POLLIN, 0 }, { loan->signal_fd, POLLIN, 0 } };
    while (process >= 0 && !fds[0].revents && !loan->ending_signal) {
        poll(fds, COUNT_OF(fds), -1);
        take_signal(loan);
    }
}

static void take_token(const struct token *token, void *data)
{
    struct terminal_loan *loan = data;
    clipboard_filter_take(&loan->clipboard, token, false, &loan->output);
}

static void show_output(struct terminal_loan *loan, const char *bytes, size_t size)
{
    escape_scanner_feed(&loan->scanner, bytes, size, take_token, loan);
    io_write_all(STDOUT_FILENO, loan->output.data, loan->output.length);
    buffer_release(&loan->output);
}

/* What comes before the greeting is dropped, since a login script may print anything. Until then
 * the terminal is left as it is, so that ssh can ask for a password. */
static bool await_greeting(struct terminal_loan *loan, const char *bytes, size_t size)
{
    struct buffer *received = &loan->received;
    size_t length = strlen(SERVE_TERMINAL_GREETING);
    buffer_add(received, bytes, size);
    const char *found = memmem(received->data, received->length, SERVE_TERMINAL_GREETING, length);
    if (!found)
        return received->length < MAX_BEFORE_GREETING;
    struct termios raw;
    tcgetattr(STDIN_FILENO, &loan->modes);
    raw = loan->modes;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    loan->greeted = true;
    show_output(loan, found + length, received->length - (size_t)(found - received->data) - length);
    return true;
}

static bool read_output(struct terminal_loan *loan)
{
    char bytes[READ_SIZE];
    ssize_t size = recv(loan->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    if (!loan->greeted)
        return await_greeting(loan, bytes, (size_t)size);
    show_output(loan, bytes, (size_t)size);
    return true;
}

static bool read_keys(struct terminal_loan *loan)
{
    char bytes[READ_SIZE];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size <= 0)
        return false;
    frame_add(&loan->sending, FRAME_INPUT, bytes, (size_t)size);
    /* Ctrl-^ must work even if the other end does not. */
    return size > 1 || bytes[0] != DETACH_KEY;
}

static void relay(struct terminal_loan *loan)
{
    for (bool open = true; open && !loan->ending_signal;) {
        frame_send(loan->socket, &loan->sending);
        struct pollfd fds[] = { { loan->socket, POLLIN | (loan->sending.length ? POLLOUT : 0), 0 },
                                { loan->greeted ? STDIN_FILENO : -1, POLLIN, 0 },
                                { loan->signal_fd, POLLIN, 0 } };
        poll(fds, COUNT_OF(fds), -1);
        take_signal(loan);
        open = read_output(loan) && (!fds[1].revents || read_keys(loan));
    }
    if (!loan->greeted)
        return;
    clipboard_filter_interrupt(&loan->clipboard, &loan->output);
    modes_add_reset(&loan->output);
    io_write_all(STDOUT_FILENO, loan->output.data, loan->output.length);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &loan->modes);
}

static int start_remote(struct terminal_loan *loan, const char *command, int64_t run, bool shell)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    json_set_int(request, "run", run);
    json_set_bool(request, "shell", shell);
    json_set_text(request, "term", getenv("TERM"));
    json_set_int(request, "rows", terminal_size().ws_row);
    json_set_int(request, "columns", terminal_size().ws_col);
    json_add_line(&loan->sending, request);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD int theirs = ends[1];
    loan->socket = ends[0];
    fcntl(loan->socket, F_SETFL, O_NONBLOCK);
    AUTO_FREE char *line = string_format("%s gatehouse serve --terminal", command);
    const char *argv[] = { "sh", "-c", line, NULL };
    return spawn(loan, "/bin/sh", (char *const *)argv, theirs);
}

static void release_loan(struct terminal_loan *loan)
{
    fd_close(&loan->socket);
    buffer_release(&loan->sending);
    buffer_release(&loan->received);
    buffer_release(&loan->output);
    escape_scanner_release(&loan->scanner);
}

int lent_terminal_run(const struct hub_link *link, int64_t run, bool shell, struct tty_state *tty,
                      int *ending_signal, struct error *error)
{
    AUTO(release_loan) struct terminal_loan loan = { .signal_fd = tty->signal_fd, .socket = -1 };
    AUTO_STRINGS struct string_list argv = { 0 };
    serve_terminal_words(run, shell, &argv);
    int result = link->command ? start_remote(&loan, link->command, run, shell)
                               : spawn(&loan, "/proc/self/exe", argv.items, -1);
    if (result < 0)
        return error_errno(error, result, "cannot start %s", link->command ?: "gatehouse");
    if (link->command)
        relay(&loan);
    fd_close(&loan.socket);
    await_command(&loan);
    if ((*ending_signal = loan.ending_signal))
        kill(loan.pid, SIGHUP);
    int status = 0;
    if (!loan.ending_signal)
        waitpid(loan.pid, &status, 0);
    if (link->command && !loan.greeted)
        return error_message(error, EPIPE, "%s gave no terminal; its gatehouse may be older",
                             link->name);
    return exit_status_of(status);
}
