#include "supervisor/helpers/screen/screen_helper.h"

#include "audit/store/run_output.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/helpers/screen/output_redactor.h"
#include "supervisor/helpers/screen/transcript.h"
#include "supervisor/helpers/screen/typed_paths.h"
#include "supervisor/helpers/screen/viewer_backlog.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

enum {
    READ_SIZE = 16 << 10,
    OUTPUT_WINDOW = 64 << 10,   /* how far the run may get ahead of the terminal that started it */
    MAX_INPUT_BYTES = 16 << 20, /* typed or pasted, and not yet read by the run */
    MAX_ANSWERS = 4 << 10,
    MAX_FRAME_BYTES = 2 << 20,
    MAX_LAST_READS = 64,
    MAX_DESCRIPTION = 64 << 20,
};

struct screen_viewer {
    struct screen_viewer *next;
    struct screen_process *self;
    int socket;
    uv_poll_t poll;
    struct buffer received;
    struct viewer_backlog backlog;
    bool owner; /* it started the run, and has not detached */
};

struct screen_process {
    uv_loop_t *loop;
    struct channel *supervisor;
    int master;
    uv_poll_t poll;
    struct escape_scanner scanner;
    struct screen_state screen;
    struct buffer input;
    struct typed_paths typed;
    unsigned paths_awaited; /* input is held until this is 0 */
    struct screen_viewer *viewers;
    int64_t read_ms; /* when output last came */
    bool stopped;
    bool hung_up; /* the master cannot be read */

    bool detached; /* so a transcript is kept */
    struct transcript transcript;
    struct output_redactor redactor;
    int file;
    size_t file_bytes;
    bool file_awaited; /* no output is read meanwhile */
};

static void on_master(uv_poll_t *poll, int status, int events);
static void on_viewer(uv_poll_t *poll, int status, int events);

static void tell(struct screen_process *self, enum screen_message type, uint64_t id)
{
    channel_send(self->supervisor, (struct message){ type, .id = id });
}

static void free_viewer(uv_handle_t *handle)
{
    struct screen_viewer *viewer = handle->data;
    buffer_release(&viewer->received);
    viewer_backlog_release(&viewer->backlog);
    free(viewer);
}

static void remove_viewer(struct screen_viewer *viewer)
{
    struct screen_viewer **link = &viewer->self->viewers;
    while (*link != viewer)
        link = &(*link)->next;
    *link = viewer->next;
    uv_close((uv_handle_t *)&viewer->poll, free_viewer);
    fd_close(&viewer->socket);
}

static struct screen_viewer *add_viewer(struct screen_process *self, int socket)
{
    struct screen_viewer *viewer = memory_new(sizeof *viewer);

    if (uv_poll_init(self->loop, &viewer->poll, socket) < 0) {
        close(socket);
        free(viewer);
        return NULL;
    }
    viewer->self = self;
    viewer->socket = socket;
    viewer->poll.data = viewer;
    viewer->next = self->viewers;
    self->viewers = viewer;
    return viewer;
}

static void write_input(struct screen_process *self)
{
    if (!self->input.length || self->paths_awaited)
        return;
    ssize_t written = write(self->master, self->input.data, self->input.length);
    if (written > 0)
        buffer_drop(&self->input, written);
    else if (errno != EAGAIN && errno != EINTR)
        buffer_release(&self->input);
}

static void ask_for_file(struct screen_process *self)
{
    self->file_awaited = true;
    tell(self, SCREEN_WANTS_FILE, 0);
}

static void write_transcript(struct screen_process *self)
{
    struct buffer *text = &self->transcript.text;
    if (!text->length || (self->file < 0 && self->file_awaited))
        return;
    output_redactor_apply(&self->redactor, text);
    int result = self->file < 0 ? 0 : io_write_all(self->file, text->data, text->length);
    self->file_bytes += text->length;
    buffer_resize(text, 0);
    if (result < 0) {
        fd_close(&self->file);
        tell(self, SCREEN_WRITE_FAILED, (uint64_t)-result);
    } else if (self->file >= 0 && self->file_bytes >= OUTPUT_PART_BYTES && !self->file_awaited) {
        ask_for_file(self);
    }
}

static void use_file(struct screen_process *self, struct message *message)
{
    fd_close(&self->file);
    self->file = message->fd_count ? message_take_fd(message, 0) : -1;
    self->file_bytes = 0;
    self->file_awaited = false;
}

/* Sends what can be sent, and waits for what is left. A failed send shows as the socket's end. */
static void pump(struct screen_process *self)
{
    write_transcript(self);
    bool may_read = !self->file_awaited;
    for (struct screen_viewer *viewer = self->viewers; viewer; viewer = viewer->next) {
        struct viewer_backlog *backlog = &viewer->backlog;
        viewer_backlog_flush(backlog, &self->screen);
        frame_send(viewer->socket, &backlog->frames);
        bool more = backlog->frames.length || (backlog->shown && backlog->lost);
        uv_poll_start(&viewer->poll, UV_READABLE | (more ? UV_WRITABLE : 0), on_viewer);
        if (viewer->owner && backlog->shown && backlog->frames.length > OUTPUT_WINDOW)
            may_read = false;
    }
    write_input(self);
    int events = (may_read ? UV_READABLE : 0) |
                 (self->input.length && !self->paths_awaited ? UV_WRITABLE : 0);
    uv_poll_start(&self->poll, self->hung_up ? 0 : events, on_master);
}

static void take_output(const struct token *token, void *data)
{
    struct screen_process *self = data;
    bool shown = false;
    if (self->detached)
        transcript_take(&self->transcript, &self->screen, token);
    else
        screen_state_take(&self->screen, token);
    for (struct screen_viewer *viewer = self->viewers; viewer; viewer = viewer->next) {
        shown |= viewer->backlog.shown && !viewer->backlog.lost;
        viewer_backlog_take(&viewer->backlog, &self->screen, token, self->read_ms);
    }
    struct buffer *answers = &self->screen.emulator->answers;
    if (answers->length && !shown && self->input.length < MAX_ANSWERS)
        buffer_add(&self->input, answers->data, answers->length);
    buffer_release(answers);
}

static bool read_output(struct screen_process *self)
{
    char bytes[READ_SIZE];
    ssize_t size = read(self->master, bytes, sizeof bytes);
    self->read_ms = clock_steady_ms();
    if (size > 0)
        escape_scanner_feed(&self->scanner, bytes, size, take_output, self);
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        self->hung_up = true;
    return size > 0;
}

static void on_master(uv_poll_t *poll, int status, int events)
{
    struct screen_process *self = poll->data;
    if (status < 0 || events & UV_READABLE)
        read_output(self);
    pump(self);
}

static void resize(struct screen_process *self, const struct frame *frame)
{
    struct winsize size;
    if (frame->size != sizeof size)
        return;
    memcpy(&size, frame->bytes, sizeof size);
    ioctl(self->master, TIOCSWINSZ, &size);
    screen_state_resize(&self->screen, size.ws_row, size.ws_col);
}

static void show(struct screen_viewer *viewer, const struct frame *frame)
{
    struct screen_process *self = viewer->self;
    resize(self, frame);
    viewer_backlog_show(&viewer->backlog, &self->screen);
    if (self->stopped)
        tell(self, SCREEN_SIGNAL, SIGCONT);
    self->stopped = false;
}

static void hide(struct screen_viewer *viewer, enum frame_type why)
{
    bool visits = why == FRAME_HIDDEN && viewer->backlog.shown;
    viewer_backlog_hide(&viewer->backlog, &viewer->self->screen);
    if (visits)
        viewer_backlog_keep_column(&viewer->backlog, &viewer->self->screen);
    frame_add(&viewer->backlog.frames, why, NULL, 0);
}

/* An agent may look for a file as soon as its path is pasted. */
static void take_input(struct screen_process *self, const struct frame *frame)
{
    AUTO_BUFFER struct buffer paths = { 0 };
    buffer_add(&self->input, frame->bytes, frame->size);
    if (!typed_paths_feed(&self->typed, (const char *)frame->bytes, frame->size, &paths))
        return;
    self->paths_awaited++;
    channel_send(self->supervisor,
                 (struct message){ SCREEN_PATHS, .bytes = paths.data, .size = paths.length });
}

static void detach(struct screen_viewer *viewer)
{
    struct screen_process *self = viewer->self;
    if (viewer->owner && !self->detached) {
        self->detached = true;
        transcript_begin_with_screen(&self->transcript, &self->screen);
        ask_for_file(self);
    }
    viewer->owner = false;
}

static void handle_frame(struct screen_viewer *viewer, const struct frame *frame)
{
    struct screen_process *self = viewer->self;
    if (frame->type == FRAME_SHOW)
        show(viewer, frame);
    else if (frame->type == FRAME_HIDE)
        hide(viewer, FRAME_HIDDEN);
    else if (frame->type == FRAME_SIZE)
        resize(self, frame);
    else if (frame->type == FRAME_INPUT && self->input.length < MAX_INPUT_BYTES)
        take_input(self, frame);
    else if (frame->type == FRAME_KEY)
        viewer_backlog_note_key(&viewer->backlog, clock_steady_ms());
    else if (frame->type == FRAME_SIGNAL && frame->size == 1)
        tell(self, SCREEN_SIGNAL, frame->bytes[0]);
    else if (frame->type == FRAME_DETACH)
        detach(viewer);
}

static void lose_viewer(struct screen_viewer *viewer)
{
    if (viewer->owner)
        tell(viewer->self, SCREEN_OWNER_GONE, 0);
    remove_viewer(viewer);
}

static void on_viewer(uv_poll_t *poll, int status, int events)
{
    struct screen_viewer *viewer = poll->data;
    struct screen_process *self = viewer->self;
    /* After an error there may still be frames to read, and one of them may be FRAME_DETACH. */
    int result = frame_receive(viewer->socket, &viewer->received);
    size_t offset = 0;
    for (struct frame frame; frame_next(&viewer->received, &offset, &frame);)
        handle_frame(viewer, &frame);
    if (offset)
        buffer_drop(&viewer->received, offset);
    if (result < 0 || viewer->received.length > MAX_FRAME_BYTES)
        lose_viewer(viewer);
    pump(self);
}

static void open_pty(struct screen_process *self, struct message *message)
{
    struct screen_setup setup;
    self->master = message_take_fd(message, 0);
    if (!message_copy(message, &setup, sizeof setup) ||
        uv_poll_init(self->loop, &self->poll, self->master) < 0)
        _exit(EXIT_FAILURE);
    self->poll.data = self;
    screen_state_init(&self->screen, setup.size.ws_row, setup.size.ws_col);
    self->screen.version = setup.first_version;
    self->detached = self->file_awaited = setup.detached;
}

static void attach(struct screen_process *self, struct message *message)
{
    struct viewer_role role;
    struct screen_viewer *viewer = message_copy(message, &role, sizeof role)
                                       ? add_viewer(self, message_take_fd(message, 0))
                                       : NULL;
    if (!viewer)
        return;
    viewer->owner = role.owner;
    viewer->backlog.shown = role.first;
    viewer->backlog.lost = !role.first;
}

/* What a program wrote just before it stopped or ended; bounded, since others may write on. */
static void read_last_output(struct screen_process *self)
{
    for (int reads = 0; reads < MAX_LAST_READS && read_output(self);)
        reads++;
}

static void note_stopped(struct screen_process *self)
{
    self->stopped = true;
    read_last_output(self);
    for (struct screen_viewer *viewer = self->viewers; viewer; viewer = viewer->next)
        if (viewer->backlog.shown)
            hide(viewer, FRAME_STOPPED);
}

/* The first byte of the message is the status, and the rest is gatehouse's last notices. */
static void finish_transcript(struct screen_process *self, const struct message *end)
{
    struct buffer *text = &self->transcript.text;
    transcript_add_rest(&self->transcript, &self->screen, text);
    AUTO_FREE char *notices =
        end->size > 1 ? memory_copy((char *)end->bytes + 1, end->size - 1) : NULL;
    for (char *rest = notices, *line; (line = strsep(&rest, "\n"));)
        buffer_add_format(text, "%s%s\n", *line == ' ' ? "" : "gatehouse: ", line);
    write_transcript(self);
}

static _Noreturn void finish(struct screen_process *self, const struct message *end)
{
    read_last_output(self);
    escape_scanner_flush(&self->scanner, take_output, self);
    if (self->detached)
        finish_transcript(self, end);
    for (struct screen_viewer *viewer = self->viewers; viewer; viewer = viewer->next) {
        viewer_backlog_show(&viewer->backlog, &self->screen);
        viewer_backlog_hide(&viewer->backlog, &self->screen);
        frame_add(&viewer->backlog.frames, FRAME_END, end->bytes, end->size);
        frame_send_last(viewer->socket, &viewer->backlog.frames);
    }
    _exit(EXIT_SUCCESS);
}

static void describe(struct screen_process *self, uint64_t known_version)
{
    AUTO_JSON struct json_object *reply = json_object_new_object();
    AUTO_BUFFER struct buffer line = { 0 };
    AUTO_BUFFER struct buffer unsaved = { 0 };
    if (known_version != self->screen.version) {
        screen_state_describe(&self->screen, reply);
        transcript_add_rest(&self->transcript, &self->screen, &unsaved);
        struct output_redactor redactor = self->redactor;
        if (unsaved.length)
            output_redactor_apply(&redactor, &unsaved);
        json_set_text(reply, "unsaved", unsaved.data);
    }
    json_set_int(reply, "version", (int64_t)self->screen.version);
    json_add_line(&line, reply);
    channel_send(self->supervisor, (struct message){ SCREEN_DESCRIPTION, .bytes = line.data,
                                                     .size = line.length - 1 });
}

static void receive(struct message *message, void *state)
{
    struct screen_process *self = state;
    if (message->type == SCREEN_OPEN)
        open_pty(self, message);
    else if (message->type == SCREEN_VIEWER)
        attach(self, message);
    else if (message->type == SCREEN_STOPPED)
        note_stopped(self);
    else if (message->type == SCREEN_DESCRIBE)
        describe(self, message->id);
    else if (message->type == SCREEN_PATHS_READY)
        self->paths_awaited--;
    else if (message->type == SCREEN_OUTPUT_FILE)
        use_file(self, message);
    else if (message->type == SCREEN_FINISH)
        finish(self, message);
    pump(self);
}

static void *start(uv_loop_t *loop, struct channel *supervisor, void *argument)
{
    struct screen_process self = { .loop = loop, .supervisor = supervisor, .file = -1 };
    return memory_copy(&self, sizeof self);
}

static const struct allowed_call calls[] = {
    { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, TIOCSWINSZ) } },
    /* For frame_send_last. */
    { .number = SCMP_SYS(memfd_create) },
    { .number = SCMP_SYS(lseek) },
    SOCKET_OPTION(SOL_SOCKET, SO_SNDBUF),
};

const struct helper_spec screen_helper = {
    .process_name = "gatehouse-tty",
    .title = "screen",
    .max_message_size = MAX_DESCRIPTION,
    .calls = calls,
    .call_count = COUNT_OF(calls),
    .start = start,
    .receive = receive,
};
