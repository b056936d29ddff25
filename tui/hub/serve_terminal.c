#include "tui/hub/serve_terminal.h"

#include "share/base/io.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pty.h>
#include <string.h>
#include <sys/wait.h>

enum { MAX_REQUEST = 4096, READ_SIZE = 16 << 10, MAX_PENDING = 1 << 20 };

void serve_terminal_words(int64_t run, bool shell, struct string_list *argv)
{
    string_list_add(argv, "gatehouse");
    string_list_add(argv, shell ? "exec" : "attach");
    if (!shell)
        string_list_add(argv, "--from-dashboard");
    string_list_give(argv, string_format("%" PRId64, run));
}

/* A byte at a time, since frames follow. */
static struct json_object *read_request(void)
{
    AUTO_BUFFER struct buffer line = { 0 };
    for (char byte; line.length < MAX_REQUEST && read(STDIN_FILENO, &byte, 1) == 1;) {
        if (byte == '\n')
            return json_parse_line(buffer_text(&line), line.length);
        buffer_add_byte(&line, byte);
    }
    return NULL;
}

static pid_t start_command(struct json_object *request, int *master)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_FREE char *term = json_get_text(request, "term");
    struct winsize size = { .ws_row = (uint16_t)json_get_int(request, "rows"),
                            .ws_col = (uint16_t)json_get_int(request, "columns") };
    serve_terminal_words(json_get_int(request, "run"), json_get_bool(request, "shell"), &argv);
    pid_t pid = forkpty(master, NULL, NULL, &size);
    if (pid != 0)
        return pid;
    setenv("TERM", term ?: "xterm", 1);
    execv("/proc/self/exe", argv.items);
    _exit(EXIT_FAILURE);
}

/* Returns false at the end of the input. */
static bool take_frames(int master, struct buffer *received, struct buffer *keys)
{
    ssize_t size = read(STDIN_FILENO, buffer_room(received, READ_SIZE), READ_SIZE);
    if (size <= 0)
        return false;
    buffer_resize(received, received->length + (size_t)size);
    size_t offset = 0;
    for (struct frame frame; frame_next(received, &offset, &frame);) {
        if (frame.type == FRAME_INPUT)
            buffer_add(keys, frame.bytes, frame.size);
        else if (frame.type == FRAME_SIZE && frame.size == sizeof(struct winsize))
            ioctl(master, TIOCSWINSZ, frame.bytes);
    }
    buffer_drop(received, offset);
    return received->length < MAX_PENDING;
}

static bool pass_output(int master)
{
    char bytes[READ_SIZE];
    ssize_t size = read(master, bytes, sizeof bytes);
    return size > 0 ? io_write_all(STDOUT_FILENO, bytes, (size_t)size) == 0
                    : size < 0 && errno == EAGAIN;
}

static void relay(int master)
{
    AUTO_BUFFER struct buffer received = { 0 }, keys = { 0 };
    fcntl(master, F_SETFL, O_NONBLOCK);
    for (bool open = true; open;) {
        struct pollfd fds[] = { { keys.length < MAX_PENDING ? STDIN_FILENO : -1, POLLIN, 0 },
                                { master, POLLIN | (keys.length ? POLLOUT : 0), 0 } };
        poll(fds, COUNT_OF(fds), -1);
        open = pass_output(master) && (!fds[0].revents || take_frames(master, &received, &keys));
        ssize_t written = keys.length ? write(master, keys.data, keys.length) : 0;
        if (written > 0)
            buffer_drop(&keys, (size_t)written);
    }
}

int serve_terminal(struct error *error)
{
    AUTO_JSON struct json_object *request = read_request();
    if (!request)
        return error_message(error, EINVAL, "serve --terminal is for a dashboard to start");
    int master, status = 0;
    pid_t command = start_command(request, &master);
    if (command < 0)
        return error_errno(error, errno, "cannot make a terminal");
    io_write_all(STDOUT_FILENO, SERVE_TERMINAL_GREETING, strlen(SERVE_TERMINAL_GREETING));
    relay(master);
    close(master);
    waitpid(command, &status, 0);
    return exit_status_of(status);
}
