#include "supervisor/terminal/terminal.h"

#include "audit/store/run_output.h"
#include "share/base/memory.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/helpers/screen/screen_helper.h"

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

enum { FINISH_TIMEOUT_MS = 5000, VERSION_BITS_PER_HELPER = 40 };

struct screen_waiter {
    STAILQ_ENTRY(screen_waiter) link;
    void (*described)(struct json_object *screen, void *data);
    void *data;
};

struct terminal {
    struct sandbox *sandbox;
    int master;
    struct joined_terminal joined; /* zeroed for the run's own */
    const struct notices *notices;
    const struct audit_run *run; /* NULL for a joined command, whose output is not kept */
    struct output_writer output;
    bool detached;
    struct helper *helper;
    int slave;
    uint64_t starts;
    void (*on_paths)(const char *text, void *data);
    void *data;
    STAILQ_HEAD(, screen_waiter) waiters;
};

static void reply_to_first(struct terminal *terminal, struct json_object *screen)
{
    AUTO_FREE struct screen_waiter *waiter = STAILQ_FIRST(&terminal->waiters);
    STAILQ_REMOVE_HEAD(&terminal->waiters, link);
    waiter->described(screen, waiter->data);
}

static void report_lost_output(struct terminal *terminal, int code)
{
    AUTO_FREE char *text = string_format("no more of its output can be kept: %s", strerror(code));
    notices_announce(terminal->notices, "output", text);
}

static int send_output_file(struct terminal *terminal)
{
    struct message message = { .type = SCREEN_OUTPUT_FILE };
    int fd = terminal->run ? run_output_add_part(&terminal->output, terminal->run) : -1;
    terminal->detached = true;
    if (fd >= 0)
        message.fds[message.fd_count++] = fd;
    else if (terminal->run)
        report_lost_output(terminal, -fd);
    return helper_send(terminal->helper, message);
}

static bool on_message(const struct message *message, void *data)
{
    struct terminal *terminal = data;
    if (message->type == SCREEN_SIGNAL && message->id < NSIG) {
        if (terminal->joined.command)
            sandbox_signal_joined(terminal->sandbox, terminal->joined.command, (int)message->id);
        else
            sandbox_signal_command(terminal->sandbox, (int)message->id);
    } else if (message->type == SCREEN_OWNER_GONE && terminal->joined.command) {
        terminal->joined.hang_up(terminal->joined.data);
    } else if (message->type == SCREEN_PATHS) {
        AUTO_FREE char *text = memory_copy(message->bytes, message->size);
        if (terminal->on_paths)
            terminal->on_paths(text, terminal->data);
        helper_send(terminal->helper, (struct message){ .type = SCREEN_PATHS_READY });
    } else if (message->type == SCREEN_WANTS_FILE) {
        send_output_file(terminal);
    } else if (message->type == SCREEN_WRITE_FAILED) {
        report_lost_output(terminal, (int)message->id);
    } else if (message->type == SCREEN_OWNER_GONE) {
        notices_announce(terminal->notices, NOTICE_HANG_UP, "its terminal has gone");
    } else if (message->type == SCREEN_DESCRIPTION && !STAILQ_EMPTY(&terminal->waiters)) {
        AUTO_JSON struct json_object *screen = json_parse_line(message->bytes, message->size);
        reply_to_first(terminal, screen);
    } else {
        return false;
    }
    return true;
}

static int open_screen(struct terminal *terminal)
{
    struct screen_setup setup = { .first_version =
                                      (terminal->starts++ << VERSION_BITS_PER_HELPER) + 1,
                                  .detached = terminal->detached };
    int master = fcntl(terminal->master, F_DUPFD_CLOEXEC, 0);
    if (master < 0)
        return -errno;
    ioctl(master, TIOCGWINSZ, &setup.size);
    int result = helper_send(
        terminal->helper, (struct message){ SCREEN_OPEN, 0, &setup, sizeof setup, { master }, 1 });
    return result == 0 && terminal->detached ? send_output_file(terminal) : result;
}

/* A new helper starts with a blank screen. Full-screen programs draw theirs again on SIGWINCH. */
static void on_failed(void *data)
{
    struct terminal *terminal = data;
    if (terminal->joined.command) {
        terminal->joined.hang_up(terminal->joined.data);
        return;
    }
    while (!STAILQ_EMPTY(&terminal->waiters))
        reply_to_first(terminal, NULL);
    static const char notice[] = "gatehouse: the screen helper has failed, and starts again\n";
    io_write_all(terminal->slave, notice, strlen(notice));
    if (open_screen(terminal) == 0)
        sandbox_signal_command(terminal->sandbox, SIGWINCH);
    else
        notices_stop_run(terminal->notices, "nothing is left to read its terminal");
}

/* helper_send would start a new helper, which would not have the pty. */
static int send_if_running(struct terminal *terminal, struct message message)
{
    if (helper_is_running(terminal->helper))
        return helper_send(terminal->helper, message);
    message_close_fds(&message);
    return -EPIPE;
}

static void add_viewer(struct terminal *terminal, int viewer, struct viewer_role role)
{
    frame_prepare(viewer);
    send_if_running(terminal,
                    (struct message){ SCREEN_VIEWER, 0, &role, sizeof role, { viewer }, 1 });
}

static int start(struct terminal *terminal, struct launcher *launcher, int viewer,
                 struct error *error)
{
    static const struct helper_handlers handlers = { on_message, on_failed,
                                                     "what the run's terminal showed is lost" };
    AUTO_FD int first = viewer;
    fcntl(terminal->master, F_SETFL, O_NONBLOCK);
    /* Held until the end. The master gives EIO while nothing has the other end open, and
     * no event when a command that closed its streams opens /dev/tty again. */
    terminal->slave =
        ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (terminal->slave < 0)
        return error_errno(error, errno, "cannot open the run's terminal");
    terminal->helper = helper_new(&screen_helper, launcher, terminal->notices, &handlers, terminal);
    STAILQ_INIT(&terminal->waiters);
    int result = open_screen(terminal);
    if (result < 0)
        return error_errno(error, result, "cannot start the screen helper");
    if (viewer >= 0)
        add_viewer(terminal, fd_take(&first), (struct viewer_role){ .owner = true, .first = true });
    return 0;
}

int terminal_start(struct sandbox *sandbox, struct launcher *launcher,
                   const struct notices *notices, const struct audit_run *run, int viewer,
                   struct terminal **started, struct error *error)
{
    struct terminal terminal = { sandbox, sandbox->terminal, .notices = notices, .run = run,
                                 .detached = viewer < 0 };
    *started = memory_copy(&terminal, sizeof terminal);
    return start(*started, launcher, viewer, error);
}

int terminal_start_joined(struct sandbox *sandbox, struct launcher *launcher,
                          const struct notices *notices, const struct joined_terminal *joined,
                          struct terminal **started, struct error *error)
{
    struct terminal terminal = { sandbox, joined->master, *joined, .notices = notices };
    *started = memory_copy(&terminal, sizeof terminal);
    return start(*started, launcher, fcntl(joined->viewer, F_DUPFD_CLOEXEC, 0), error);
}

void terminal_watch_paths(struct terminal *terminal, void (*named)(const char *text, void *data),
                          void *data)
{
    terminal->on_paths = named;
    terminal->data = data;
}

void terminal_attach(struct terminal *terminal, int viewer, bool owner)
{
    add_viewer(terminal, viewer, (struct viewer_role){ .owner = owner });
}

void terminal_print(struct terminal *terminal, const char *text)
{
    struct termios modes;
    AUTO_FREE char *line = string_format("gatehouse: %s\n", text);
    if (tcgetattr(terminal->slave, &modes) == 0 && (modes.c_lflag & ICANON))
        io_write_all(terminal->slave, line, strlen(line));
}

void terminal_command_stopped(struct terminal *terminal)
{
    send_if_running(terminal, (struct message){ .type = SCREEN_STOPPED });
}

void terminal_finish(struct terminal *terminal, int status, const char *message)
{
    if (!terminal->helper)
        return;
    AUTO_BUFFER struct buffer end = { 0 };
    buffer_add_byte(&end, (char)status);
    buffer_add_text(&end, message ? message : "");
    send_if_running(terminal,
                    (struct message){ SCREEN_FINISH, .bytes = end.data, .size = end.length });
    helper_stop(terminal->helper, FINISH_TIMEOUT_MS);
    run_output_finish(&terminal->output);
    fd_close(&terminal->slave);
}

void terminal_describe(struct terminal *terminal, uint64_t known_version,
                       void (*described)(struct json_object *screen, void *data), void *data)
{
    if (send_if_running(terminal, (struct message){ SCREEN_DESCRIBE, .id = known_version }) < 0) {
        described(NULL, data);
        return;
    }
    struct screen_waiter *waiter = memory_new(sizeof *waiter);
    waiter->described = described;
    waiter->data = data;
    STAILQ_INSERT_TAIL(&terminal->waiters, waiter, link);
}
