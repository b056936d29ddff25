#include "supervisor/terminal/terminal.h"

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
    const struct notices *notices;
    struct helper *helper;
    int slave;
    uint64_t starts;
    STAILQ_HEAD(, screen_waiter) waiters;
};

static void reply_to_first(struct terminal *terminal, struct json_object *screen)
{
    AUTO_FREE struct screen_waiter *waiter = STAILQ_FIRST(&terminal->waiters);
    STAILQ_REMOVE_HEAD(&terminal->waiters, link);
    waiter->described(screen, waiter->data);
}

static bool on_message(const struct message *message, void *data)
{
    struct terminal *terminal = data;
    if (message->type == SCREEN_SIGNAL && message->id < NSIG) {
        sandbox_signal_command(terminal->sandbox, (int)message->id);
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
                                      (terminal->starts++ << VERSION_BITS_PER_HELPER) + 1 };
    int master = fcntl(terminal->sandbox->terminal, F_DUPFD_CLOEXEC, 0);
    if (master < 0)
        return -errno;
    ioctl(master, TIOCGWINSZ, &setup.size);
    return helper_send(terminal->helper,
                       (struct message){ SCREEN_OPEN, 0, &setup, sizeof setup, { master }, 1 });
}

/* A new helper starts with a blank screen. Full-screen programs draw theirs again on SIGWINCH. */
static void on_failed(void *data)
{
    struct terminal *terminal = data;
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

int terminal_start(struct sandbox *sandbox, struct launcher *launcher,
                   const struct notices *notices, int viewer, struct terminal **started,
                   struct error *error)
{
    static const struct helper_handlers handlers = { on_message, on_failed,
                                                     "what the run's terminal showed is lost" };
    fcntl(sandbox->terminal, F_SETFL, O_NONBLOCK);
    /* Held until this process exits. The master gives EIO while nothing has the other end open, and
     * no event when a command that closed its streams opens /dev/tty again. */
    int slave = ioctl(sandbox->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (slave < 0)
        return error_errno(error, errno, "cannot open the run's terminal");

    struct terminal *terminal = *started = memory_new(sizeof *terminal);
    terminal->sandbox = sandbox;
    terminal->slave = slave;
    terminal->notices = notices;
    terminal->helper = helper_new(&screen_helper, launcher, notices, &handlers, terminal);
    STAILQ_INIT(&terminal->waiters);
    int result = open_screen(terminal);
    if (result < 0)
        return error_errno(error, result, "cannot start the screen helper");
    if (viewer >= 0)
        add_viewer(terminal, viewer, (struct viewer_role){ .owner = true, .first = true });
    return 0;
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
    AUTO_BUFFER struct buffer end = { 0 };
    buffer_add_byte(&end, (char)status);
    buffer_add_text(&end, message ? message : "");
    send_if_running(terminal,
                    (struct message){ SCREEN_FINISH, .bytes = end.data, .size = end.length });
    helper_stop(terminal->helper, FINISH_TIMEOUT_MS);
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
