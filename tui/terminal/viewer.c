#include "tui/terminal/viewer.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "share/vt/clipboard_reply.h"
#include "share/vt/terminal_modes.h"
#include "share/vt/viewer_protocol.h"
#include "tui/client/control_client.h"
#include "tui/dashboard/dashboard.h"
#include "tui/terminal/console.h"
#include "tui/terminal/exit_status.h"
#include "tui/terminal/keys.h"
#include "tui/terminal/queue_watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum {
    MAX_REATTACHES = 20,
    ESCAPE_MS = 10,      /* for the rest of a key's sequence */
    DRAIN_MS = 30,       /* for the terminal's last answers to the run's queries */
    QUIET_MS = 1000,     /* before the queue opens by itself */
    MID_LINE_MS = 4000,  /* the same, but in the middle of a line */
    BACKGROUND_MS = 200, /* no signal tells a running job that it is in the foreground */
};

enum viewer_action { ACTION_NONE, ACTION_DASHBOARD, ACTION_QUEUE, ACTION_DETACH };

enum viewer_outcome { STILL_VIEWING, RUN_ENDED, DETACHED, SUPERVISOR_GONE };

struct viewer {
    struct viewer_session *session;
    struct console console;
    struct keys keys;
    struct clipboard_reply clipboard;
    struct queue_watch watch;
    struct buffer received;
    int signals;
    enum viewer_action action; /* to do once the supervisor has sent FRAME_HIDDEN */
    int64_t typed_ms;
    int64_t input_ms;
    bool bell_sent; /* for the requests that wait now */

    enum viewer_outcome outcome;
    int status;
    char *message;
    unsigned reattaches;
};

static void send_frame(struct viewer *viewer, enum frame_type type, const void *bytes, size_t size)
{
    AUTO_BUFFER struct buffer out = { 0 };
    int socket = viewer->session->socket;
    frame_add(&out, type, bytes, size);
    while (frame_send(socket, &out) == 0 && out.length)
        poll(&(struct pollfd){ .fd = socket, .events = POLLOUT }, 1, -1);
}

static void take_terminal(struct viewer *viewer, enum frame_type type)
{
    struct winsize size = console_size();
    console_take(&viewer->console);
    send_frame(viewer, type, &size, sizeof size);
}

static void show(struct viewer *viewer)
{
    viewer->action = ACTION_NONE;
    take_terminal(viewer, FRAME_SHOW);
    queue_watch_connect(&viewer->watch, viewer->session->run);
}

/* Asks the supervisor to stop drawing. The action is done when it confirms with FRAME_HIDDEN. */
static void start_action(struct viewer *viewer, enum viewer_action action)
{
    if (viewer->action)
        return;
    viewer->action = action;
    if (action == ACTION_DETACH && !viewer->session->joined)
        send_frame(viewer, FRAME_DETACH, NULL, 0);
    send_frame(viewer, FRAME_HIDE, NULL, 0);
}

static void pass_keys(struct viewer *viewer)
{
    struct keys *keys = &viewer->keys;
    if (keys->pressed && keys->input.length)
        send_frame(viewer, FRAME_KEY, NULL, 0);
    if (keys->input.length)
        send_frame(viewer, FRAME_INPUT, keys->input.data, keys->input.length);
    if (keys->typed)
        viewer->typed_ms = clock_steady_ms();
    bool leaves = keys->hotkey == HOTKEY_DETACH || viewer->session->borrowed;
    if (keys->hotkey)
        start_action(viewer, leaves ? ACTION_DETACH : ACTION_DASHBOARD);
    buffer_release(&keys->input);
    keys->typed = keys->pressed = false;
    keys->hotkey = HOTKEY_NONE;
}

static void read_keys(struct viewer *viewer)
{
    char bytes[4096];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size > 0)
        keys_feed(&viewer->keys, bytes, clipboard_reply_remove(&viewer->clipboard, bytes, size));
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        viewer->console.gone = true;
    viewer->input_ms = clock_steady_ms();
    pass_keys(viewer);
}

/* Passes the run any input that is still arriving, such as the terminal's replies to its queries,
 * so that the dashboard does not read that as keys. Returns false if the user typed meanwhile. */
static bool drain_input(struct viewer *viewer)
{
    int64_t typed_ms = viewer->typed_ms;
    int64_t deadline_ms = clock_steady_ms() + QUIET_MS;
    struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
    while (!viewer->console.gone && clock_steady_ms() < deadline_ms &&
           poll(&input, 1, DRAIN_MS) > 0)
        read_keys(viewer);
    keys_flush(&viewer->keys);
    pass_keys(viewer);
    return viewer->typed_ms == typed_ms;
}

static void mask_job_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTSTP);
    sigaddset(&set, SIGCONT);
    sigaddset(&set, SIGWINCH);
    sigprocmask(how, &set, NULL);
}

static void visit_dashboard(struct viewer *viewer, bool until_empty)
{
    /* While the viewer is hidden, all that the supervisor sends is the run's end. */
    AUTO_FD int leave = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = { .events = EPOLLIN };
    epoll_ctl(leave, EPOLL_CTL_ADD, viewer->session->socket, &readable);
    epoll_ctl(leave, EPOLL_CTL_ADD, viewer->signals, &readable);
    const struct dashboard_options options = {
        .run = viewer->session->run,
        .until_empty = until_empty,
        .leave_fd = leave,
    };
    struct error error;
    struct queue_watch *watch = &viewer->watch;
    watch->emptied = false;
    console_announce(&viewer->console, 0, false);
    mask_job_signals(SIG_UNBLOCK);
    if (dashboard_run(&options, &error) < 0) {
        console_give_back(&viewer->console);
        error_print(&error);
    }
    mask_job_signals(SIG_BLOCK);

    /* Requests that the user has seen and left waiting do not open the queue again. */
    queue_watch_read(watch);
    watch->arrived = until_empty && watch->emptied;
    viewer->bell_sent = !watch->arrived;
    viewer->typed_ms = clock_steady_ms();
}

static void do_action(struct viewer *viewer, bool more_frames)
{
    if (viewer->action == ACTION_DETACH) {
        viewer->outcome = DETACHED;
        return;
    }
    bool quiet = drain_input(viewer);
    queue_watch_read(&viewer->watch);
    bool wanted = viewer->action == ACTION_DASHBOARD || (quiet && viewer->watch.waiting.count);
    if (wanted && !more_frames)
        visit_dashboard(viewer, viewer->action == ACTION_QUEUE);
    show(viewer);
}

/* Stops the whole process group, as Ctrl-Z would, since a script or make may have started this. */
static void suspend(struct viewer *viewer)
{
    console_give_back(&viewer->console);
    mask_job_signals(SIG_UNBLOCK);
    kill(0, SIGTSTP);
    mask_job_signals(SIG_BLOCK);
    show(viewer);
}

static void take_frame(struct viewer *viewer, const struct frame *frame, bool more_frames)
{
    if (frame->type == FRAME_OUTPUT || frame->type == FRAME_OUTPUT_OPEN) {
        console_write(&viewer->console, frame->bytes, frame->size);
        viewer->console.mid_sequence = frame->type == FRAME_OUTPUT_OPEN;
    } else if (frame->type == FRAME_TITLE) {
        console_note_title(&viewer->console, frame->bytes, frame->size);
    } else if (frame->type == FRAME_HIDDEN && viewer->action) {
        do_action(viewer, more_frames);
    } else if (frame->type == FRAME_STOPPED && viewer->action != ACTION_DETACH) {
        suspend(viewer);
    } else if (frame->type == FRAME_END && frame->size) {
        viewer->status = (unsigned char)frame->bytes[0];
        viewer->message = memory_copy(frame->bytes + 1, frame->size - 1);
        viewer->outcome = RUN_ENDED;
    }
}

static void reset_modes(struct viewer *viewer)
{
    AUTO_BUFFER struct buffer reset = { 0 };
    modes_add_reset(&reset);
    console_write(&viewer->console, reset.data, reset.length);
    viewer->console.mid_sequence = false;
}

/* The socket ends without FRAME_END when the supervisor dies, or only its screen helper. In that
 * case the supervisor starts another. */
static bool attach_again(struct viewer *viewer)
{
    struct viewer_session *session = viewer->session;
    struct error ignored;
    AUTO_FD int socket = control_client_connect(session->run, &ignored);
    AUTO_JSON struct json_object *message = control_client_message("attach");
    json_set_bool(message, "owner", session->owner && viewer->action != ACTION_DETACH);
    if (socket < 0 || ++viewer->reattaches > MAX_REATTACHES ||
        control_client_call(socket, message, NULL, &ignored) < 0 ||
        dup3(socket, session->socket, O_CLOEXEC) < 0)
        return false;

    reset_modes(viewer);
    buffer_release(&viewer->received);
    frame_prepare(session->socket);
    if (viewer->action == ACTION_DETACH)
        viewer->outcome = DETACHED;
    else
        show(viewer);
    return true;
}

static void read_frames(struct viewer *viewer)
{
    struct buffer *received = &viewer->received;
    int result = frame_receive(viewer->session->socket, received);
    size_t offset = 0;
    for (struct frame frame; !viewer->outcome && frame_next(received, &offset, &frame);)
        take_frame(viewer, &frame, offset < received->length);
    if (offset)
        buffer_drop(received, offset);
    if (result < 0 && !viewer->outcome && (viewer->session->joined || !attach_again(viewer)))
        viewer->outcome = SUPERVISOR_GONE;
}

static void read_signal(struct viewer *viewer)
{
    struct signalfd_siginfo info;
    if (read(viewer->signals, &info, sizeof info) != sizeof info)
        return;
    unsigned char signal = info.ssi_signo;
    /* A raw terminal generates neither signal, so this was typed while the dashboard had the
     * terminal, and is not for the run. */
    if ((signal == SIGINT || signal == SIGQUIT) && info.ssi_code == SI_KERNEL)
        return;
    if (signal == SIGHUP && !isatty(STDIN_FILENO)) {
        viewer->console.gone = true;
    } else if (signal == SIGWINCH || signal == SIGCONT) {
        take_terminal(viewer, FRAME_SIZE);
    } else if (viewer->session->owner || signal == SIGTSTP) {
        send_frame(viewer, FRAME_SIGNAL, &signal, 1);
    } else {
        viewer->status = EXIT_SIGNALLED + signal;
        start_action(viewer, ACTION_DETACH);
    }
}

/* Updates the title, times out a held Esc, and opens the queue once the user has paused typing.
 * Returns the timeout for poll in milliseconds, or -1. */
static int handle_timers(struct viewer *viewer)
{
    struct queue_watch *watch = &viewer->watch;
    if (viewer->action)
        return -1;
    if (!viewer->console.raw)
        console_take(&viewer->console);
    console_announce(&viewer->console, watch->waiting.count, !viewer->bell_sent);
    viewer->bell_sent = viewer->console.announced;
    if (!viewer->console.raw)
        return BACKGROUND_MS;
    if (keys_are_held(&viewer->keys)) {
        if (clock_steady_ms() - viewer->input_ms < ESCAPE_MS)
            return ESCAPE_MS;
        keys_flush(&viewer->keys);
        pass_keys(viewer);
    }
    bool has_new_requests = watch->waiting.count && watch->arrived;
    bool shown_elsewhere = watch->dashboards != 0;
    if (!has_new_requests || shown_elsewhere || viewer->console.mid_sequence)
        return -1;
    int64_t quiet_ms = viewer->keys.mid_line ? MID_LINE_MS : QUIET_MS;
    int64_t left_ms = viewer->typed_ms + quiet_ms - clock_steady_ms();
    if (left_ms > 0)
        return (int)left_ms;
    start_action(viewer, ACTION_QUEUE);
    return -1;
}

static void step(struct viewer *viewer)
{
    int timeout_ms = handle_timers(viewer);
    struct pollfd fds[] = {
        { .fd = viewer->console.raw && !viewer->action ? STDIN_FILENO : -1, .events = POLLIN },
        { .fd = viewer->signals, .events = POLLIN },
        { .fd = viewer->watch.socket, .events = POLLIN },
        { .fd = viewer->session->socket, .events = POLLIN },
    };
    if (viewer->console.gone || poll(fds, COUNT_OF(fds), timeout_ms) <= 0)
        return;
    if (fds[1].revents)
        read_signal(viewer);
    else if (fds[0].revents)
        read_keys(viewer);
    if (fds[2].revents)
        queue_watch_read(&viewer->watch);
    if (fds[3].revents)
        read_frames(viewer);
}

static int finish(struct viewer *viewer, struct error *error)
{
    int64_t run = viewer->session->run;
    if (viewer->outcome == SUPERVISOR_GONE)
        reset_modes(viewer);
    console_give_back(&viewer->console);
    viewer->session->ended = viewer->outcome == RUN_ENDED || viewer->outcome == SUPERVISOR_GONE;
    if (viewer->outcome == SUPERVISOR_GONE && viewer->session->joined)
        return error_message(error, EPIPE, "run %" PRId64 " has ended", run);
    if (viewer->outcome == DETACHED && viewer->session->joined)
        return EXIT_SIGNALLED + SIGHUP;
    if (viewer->outcome == SUPERVISOR_GONE)
        return error_message(error, EPIPE, "the supervisor of run %" PRId64 " has died", run);
    if (viewer->outcome == DETACHED && !viewer->session->borrowed) {
        fputc('\n', stderr);
        notice_print("detached; 'gatehouse attach %" PRId64 "' comes back", run);
    }
    notice_print_lines(viewer->message);
    return viewer->outcome ? viewer->status : EXIT_SIGNALLED + SIGHUP;
}

/* They stay blocked, so that a late one cannot take the place of the command's status. */
static int catch_signals(void)
{
    static const int caught[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int viewer_run(struct viewer_session *session, struct error *error)
{
    AUTO_FD int signals = catch_signals();
    if (signals < 0)
        return error_errno(error, errno, "cannot watch for signals");
    struct viewer viewer = {
        .session = session,
        .signals = signals,
        .watch.socket = -1,
        .typed_ms = clock_steady_ms(),
    };
    frame_prepare(session->socket);
    take_terminal(&viewer, session->owner ? FRAME_SIZE : FRAME_SHOW);
    queue_watch_connect(&viewer.watch, session->run);
    while (!viewer.outcome && !viewer.console.gone)
        step(&viewer);
    int status = finish(&viewer, error);
    queue_watch_close(&viewer.watch);
    keys_release(&viewer.keys);
    buffer_release(&viewer.received);
    free(viewer.message);
    return status;
}
