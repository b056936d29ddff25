#include "supervisor/startup/background_command.h"

#include "audit/undo/run_tool.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/limit/limits.h"
#include "supervisor/process/process_table.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/init.h"
#include "supervisor/sandbox/join.h"

#include <fcntl.h>
#include <sys/socket.h>

enum {
    KEPT_BYTES = 16 << 10,
    READ_BYTES = 64 << 10,
    SHOWN_LINES = 20,
    SHOWN_LINE_BYTES = 200,
    EXIT_OUR_FAILURE = 125,
};

struct background_command {
    struct broker *broker;
    struct background_request request;
    pid_t inner_pid;
    pid_t pid;
    struct run_step *step;
    struct socket_poll *reports; /* NULL once it has ended */
    struct socket_poll *output;  /* NULL once nothing can write there */
    struct buffer tail;
};

static void on_output(void *data, int events)
{
    struct background_command *command = data;
    struct buffer *tail = &command->tail;
    ssize_t size = read(socket_poll_fd(command->output), buffer_room(tail, READ_BYTES), READ_BYTES);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        socket_poll_close(&command->output);
    buffer_resize(tail, tail->length + (size > 0 ? (size_t)size : 0));
    if (tail->length > KEPT_BYTES)
        buffer_drop(tail, tail->length - KEPT_BYTES);
}

static void end(struct background_command *command, int status)
{
    socket_poll_close(&command->reports);
    if (command->step)
        steps_note_process_end(command->broker->deps.steps, command->step, status);
    command->request.ended(command, status, command->request.data);
}

/* The command is confined, and waits for a byte. */
static int release(struct background_command *command, int *listener, struct error *error)
{
    const struct broker_deps *deps = &command->broker->deps;
    pid_t pid = sandbox_host_thread(deps->sandbox, command->inner_pid);
    bool joined = pid > 0 && *listener >= 0 && processes_join(deps->processes, pid) == 0;
    struct process *process = joined ? processes_find(deps->processes, pid) : NULL;
    if (!process)
        return error_message(error, ESRCH, "it ended while it was being set up");
    command->pid = pid;
    command->step = steps_begin(deps->steps, command->request.tool, command->request.summary);
    process->own_step = step_ref(command->step);
    process_unref(process);
    return limits_join(deps->limits, pid, error)
               ?: broker_join(command->broker, fd_take(listener), -1, error);
}

static void on_report(void *data, int events)
{
    struct background_command *command = data;
    int reports = socket_poll_fd(command->reports);
    struct init_report report;
    AUTO_FD int fd = -1;
    ssize_t size = io_receive_fd(reports, &report, sizeof report, &fd);
    if (size == -EAGAIN)
        return;
    if (size <= 0) {
        end(command, 128 + SIGKILL);
    } else if (report.type == REPORT_STATUS) {
        end(command, exit_status_of(report.value));
    } else if (report.type != REPORT_LISTENER || release(command, &fd, &report.error) < 0) {
        buffer_add_format(&command->tail, "gatehouse: %s\n", report.error.message);
        end(command, EXIT_OUR_FAILURE);
    } else {
        io_send_fd(reports, "", 1, -1);
    }
}

/* Returns a socket that has the request waiting in it. */
static int open_request(const char *cwd, const char *const *argv, int output)
{
    AUTO_BUFFER struct buffer block = { 0 };
    buffer_add(&block, cwd, strlen(cwd) + 1);
    buffer_add_byte(&block, 0);
    for (; *argv; argv++)
        buffer_add(&block, *argv, strlen(*argv) + 1);
    AUTO_FD int words = run_tool_text_file(block.data, block.length);
    if (words < 0)
        return words;
    AUTO_FD int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int ends[2];
    if (null < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD int ours = ends[0], theirs = ends[1];
    const struct join_request request = { 0 };
    const int fds[JOIN_FDS] = { null, output, output, words };
    return io_send_fds(ours, &request, sizeof request, fds, JOIN_FDS) ?: fd_take(&theirs);
}

static struct socket_poll *watch(struct background_command *command, int fd,
                                 void (*readable)(void *data, int events))
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    struct socket_poll *poller = socket_poll_new(command->broker->deps.loop, fd, readable, command);
    socket_poll_set(poller, UV_READABLE);
    return poller;
}

int background_command_start(struct broker *broker, const struct background_request *request,
                             struct background_command **started, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    AUTO_FD int reader = ends[0], writer = ends[1];
    AUTO_FD int socket = open_request(broker->deps.project->workspace, request->argv, writer);
    int reports;
    pid_t pid = socket < 0 ? socket : sandbox_join(broker->deps.sandbox, socket, &reports);
    if (pid == -EUSERS)
        return error_message(error, pid, "too many services are running");
    if (pid < 0)
        return error_errno(error, pid, "cannot start it");
    struct background_command *command = *started = memory_new(sizeof *command);
    *command = (struct background_command){ broker, *request, .inner_pid = pid };
    command->reports = watch(command, reports, on_report);
    command->output = watch(command, fd_take(&reader), on_output);
    return 0;
}

pid_t background_command_pid(const struct background_command *command)
{
    return command->pid;
}

void background_command_poll(struct background_command *command)
{
    if (command->reports && command->pid)
        on_report(command, UV_READABLE);
}

void background_command_dismiss(struct background_command *command, bool done)
{
    if (done && command->reports && command->step)
        steps_note_process_end(command->broker->deps.steps, command->step, 0);
    socket_poll_close(&command->reports);
}

/* Whole lines are redacted before they are cut, since half a credential is not recognised. */
static void add_line(const struct background_command *command, const char *line, size_t size,
                     struct buffer *text)
{
    AUTO_FREE char *copy = memory_copy(line, size - (size && line[size - 1] == '\r'));
    /* A progress bar draws its line again after each carriage return. */
    const char *last = strrchr(copy, '\r');
    AUTO_FREE char *clean =
        audit_redact(command->request.writer, last ? last + 1 : copy, SHOWN_LINE_BYTES);
    buffer_add_text(text, "\n  | ");
    text_add_safe(text, clean, strlen(clean), false);
}

bool background_command_add_output(struct background_command *command, struct buffer *text)
{
    if (command->output)
        on_output(command, UV_READABLE);
    const char *start = buffer_text(&command->tail), *end = start + command->tail.length;
    while (end > start && end[-1] == '\n')
        end--;
    const char *line = end;
    for (int count = 0; line > start && (line[-1] != '\n' || ++count < SHOWN_LINES);)
        line--;
    for (const char *next; line < end; line = next + 1) {
        next = memchr(line, '\n', (size_t)(end - line)) ?: end;
        add_line(command, line, (size_t)(next - line), text);
    }
    return end > start;
}
