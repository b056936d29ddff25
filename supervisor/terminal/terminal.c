#include "supervisor/terminal/terminal.h"

#include "share/base/memory.h"
#include "supervisor/terminal/viewer_backlog.h"
#include "supervisor/terminal/viewer_protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

enum {
    READ_SIZE = 16 << 10,
    OUTPUT_WINDOW = 64 << 10,   /* how far the run may get ahead of the terminal that started it */
    MAX_INPUT_BYTES = 16 << 20, /* typed or pasted, and not yet read by the run */
    MAX_ANSWERS = 4 << 10,
    LONGEST_FRAME = 2 << 20,
    MAX_LAST_READS = 64,
};

struct seat {
    struct seat *next;
    struct terminal *terminal;
    int socket;
    uv_poll_t poll;
    struct buffer received;
    struct feed feed;
    bool owner; /* it started the run, and has not detached */
};

struct terminal {
    struct parts *parts;
    int master;
    uv_poll_t poll;
    struct scanner scanner;
    struct display display;
    struct buffer input;
    struct seat *seats;
    bool stopped;
    bool hung_up; /* the master cannot be read */
    bool finished;
};

static void on_master(uv_poll_t *poll, int status, int events);
static void on_seat(uv_poll_t *poll, int status, int events);

static void free_seat(uv_handle_t *handle)
{
    struct seat *seat = handle->data;
    buffer_release(&seat->received);
    feed_release(&seat->feed);
    free(seat);
}

static void remove_seat(struct seat *seat)
{
    struct seat **link = &seat->terminal->seats;
    while (*link != seat)
        link = &(*link)->next;
    *link = seat->next;
    uv_close((uv_handle_t *)&seat->poll, free_seat);
    fd_close(&seat->socket);
}

static struct seat *add_seat(struct terminal *terminal, int socket)
{
    struct seat *seat = memory_new(sizeof *seat);
    frame_prepare(socket);
    if (uv_poll_init(terminal->parts->loop, &seat->poll, socket) < 0) {
        close(socket);
        free(seat);
        return NULL;
    }
    seat->terminal = terminal;
    seat->socket = socket;
    seat->poll.data = seat;
    seat->next = terminal->seats;
    terminal->seats = seat;
    return seat;
}

static void write_input(struct terminal *terminal)
{
    if (!terminal->input.length)
        return;
    ssize_t written = write(terminal->master, terminal->input.data, terminal->input.length);
    if (written > 0)
        buffer_drop(&terminal->input, written);
    else if (errno != EAGAIN && errno != EINTR)
        buffer_release(&terminal->input);
}

/* Sends what can be sent, and waits for what is left. A failed send shows as the socket's end. */
static void pump(struct terminal *terminal)
{
    bool may_read = true;
    for (struct seat *seat = terminal->seats; seat; seat = seat->next) {
        struct feed *feed = &seat->feed;
        feed_flush(feed, &terminal->display);
        frame_send(seat->socket, &feed->frames);
        bool more = feed->frames.length || (feed->shown && feed->lost);
        uv_poll_start(&seat->poll, UV_READABLE | (more ? UV_WRITABLE : 0), on_seat);
        if (seat->owner && feed->shown && feed->frames.length > OUTPUT_WINDOW)
            may_read = false;
    }
    write_input(terminal);
    int events = (may_read ? UV_READABLE : 0) | (terminal->input.length ? UV_WRITABLE : 0);
    uv_poll_start(&terminal->poll, terminal->hung_up ? 0 : events, on_master);
}

static void take_output(const struct token *token, void *data)
{
    struct terminal *terminal = data;
    bool shown = false;
    display_take(&terminal->display, token);
    for (struct seat *seat = terminal->seats; seat; seat = seat->next) {
        shown |= seat->feed.shown && !seat->feed.lost;
        feed_take(&seat->feed, &terminal->display, token);
    }
    struct buffer *answers = &terminal->display.canvas->answers;
    if (answers->length && !shown && terminal->input.length < MAX_ANSWERS)
        buffer_add(&terminal->input, answers->data, answers->length);
    buffer_release(answers);
}

static bool read_output(struct terminal *terminal)
{
    char bytes[READ_SIZE];
    ssize_t size = read(terminal->master, bytes, sizeof bytes);
    if (size > 0)
        scanner_feed(&terminal->scanner, bytes, size, take_output, terminal);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        terminal->hung_up = true;
    return size > 0;
}

static void on_master(uv_poll_t *poll, int status, int events)
{
    struct terminal *terminal = poll->data;
    if (status < 0 || events & UV_READABLE)
        read_output(terminal);
    pump(terminal);
}

static void resize(struct terminal *terminal, const struct frame *frame)
{
    struct winsize size;
    if (frame->size != sizeof size)
        return;
    memcpy(&size, frame->bytes, sizeof size);
    ioctl(terminal->master, TIOCSWINSZ, &size);
    display_resize(&terminal->display, size.ws_row, size.ws_col);
}

static void show(struct seat *seat, const struct frame *frame)
{
    struct terminal *terminal = seat->terminal;
    resize(terminal, frame);
    feed_show(&seat->feed, &terminal->display);
    if (terminal->stopped)
        sandbox_signal_command(terminal->parts->sandbox, SIGCONT);
    terminal->stopped = false;
}

static void hide(struct seat *seat, enum frame_type why)
{
    bool visits = why == FRAME_HIDDEN && seat->feed.shown;
    feed_hide(&seat->feed, &seat->terminal->display);
    if (visits)
        feed_keep_column(&seat->feed, &seat->terminal->display);
    frame_add(&seat->feed.frames, why, NULL, 0);
}

static void obey(struct seat *seat, const struct frame *frame)
{
    struct terminal *terminal = seat->terminal;
    if (frame->type == FRAME_SHOW)
        show(seat, frame);
    else if (frame->type == FRAME_HIDE)
        hide(seat, FRAME_HIDDEN);
    else if (frame->type == FRAME_SIZE)
        resize(terminal, frame);
    else if (frame->type == FRAME_INPUT && terminal->input.length < MAX_INPUT_BYTES)
        buffer_add(&terminal->input, frame->bytes, frame->size);
    else if (frame->type == FRAME_SIGNAL && frame->size == 1)
        sandbox_signal_command(terminal->parts->sandbox, frame->bytes[0]);
    else if (frame->type == FRAME_DETACH)
        seat->owner = false;
}

static void lose_seat(struct seat *seat)
{
    struct parts *parts = seat->terminal->parts;
    if (seat->owner) {
        sandbox_signal_command(parts->sandbox, SIGHUP);
        run_stop(parts, "its terminal has gone");
    }
    remove_seat(seat);
}

static void on_seat(uv_poll_t *poll, int status, int events)
{
    struct seat *seat = poll->data;
    struct terminal *terminal = seat->terminal;
    /* After an error there may still be frames to read, and one of them may be FRAME_DETACH. */
    int result = frame_receive(seat->socket, &seat->received);
    size_t offset = 0;
    for (struct frame frame; frame_next(&seat->received, &offset, &frame);)
        obey(seat, &frame);
    if (offset)
        buffer_drop(&seat->received, offset);
    if (result < 0 || seat->received.length > LONGEST_FRAME)
        lose_seat(seat);
    pump(terminal);
}

int terminal_start(struct parts *parts, int viewer, struct error *error)
{
    AUTO_FREE struct terminal *terminal = memory_new(sizeof *terminal);
    terminal->parts = parts;
    terminal->master = parts->sandbox->terminal;
    fcntl(terminal->master, F_SETFL, O_NONBLOCK);
    /* Held until this process exits. The master gives EIO while nothing has the other end open, and
     * no event when a command that closed its streams opens /dev/tty again. */
    if (ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot open the run's terminal");
    int result = uv_poll_init(parts->loop, &terminal->poll, terminal->master);
    if (result < 0)
        return error_errno(error, result, "cannot watch the run's terminal");
    terminal->poll.data = terminal;
    const struct winsize *size = &parts->sandbox->plan->size;
    display_init(&terminal->display, size->ws_row, size->ws_col);
    parts->terminal = TAKE(terminal);
    if (viewer >= 0) {
        struct seat *seat = add_seat(parts->terminal, viewer);
        if (!seat)
            return error_message(error, EIO, "cannot watch the terminal that started the run");
        seat->owner = true;
        seat->feed.shown = true;
    }
    pump(parts->terminal);
    return 0;
}

void terminal_attach(struct terminal *terminal, int viewer)
{
    if (terminal->finished) {
        close(viewer);
        return;
    }
    struct seat *seat = add_seat(terminal, viewer);
    if (seat)
        seat->feed.lost = true;
    pump(terminal);
}

/* What a program wrote just before it stopped or ended; bounded, since others may write on. */
static void read_last_output(struct terminal *terminal)
{
    for (int reads = 0; reads < MAX_LAST_READS && read_output(terminal);)
        reads++;
}

void terminal_command_stopped(struct terminal *terminal)
{
    if (terminal->finished)
        return;
    terminal->stopped = true;
    read_last_output(terminal);
    for (struct seat *seat = terminal->seats; seat; seat = seat->next)
        if (seat->feed.shown)
            hide(seat, FRAME_STOPPED);
    pump(terminal);
}

void terminal_finish(struct terminal *terminal, int status, const char *message)
{
    AUTO_BUFFER struct buffer end = { 0 };
    buffer_add_byte(&end, (char)status);
    buffer_add_text(&end, message ? message : "");
    read_last_output(terminal);
    scanner_flush(&terminal->scanner, take_output, terminal);
    uv_poll_stop(&terminal->poll);
    terminal->finished = true;
    while (terminal->seats) {
        struct seat *seat = terminal->seats;
        feed_show(&seat->feed, &terminal->display);
        feed_hide(&seat->feed, &terminal->display);
        frame_add(&seat->feed.frames, FRAME_END, end.data, end.length);
        frame_send_last(seat->socket, &seat->feed.frames);
        remove_seat(seat);
    }
}

uint64_t terminal_version(struct terminal *terminal)
{
    return terminal->display.version;
}

void terminal_describe(struct terminal *terminal, struct json_object *reply)
{
    display_describe(&terminal->display, reply);
}
