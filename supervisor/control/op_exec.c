#include "supervisor/control/op_exec.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/process/process_table.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/init.h"

#include <signal.h>
#include <string.h>

enum { HANG_UP_GRACE_MS = 5000, MAX_FRAME_BYTES = 4096, EXIT_OUR_FAILURE = 125 };

struct exec_session {
    const struct control_deps *deps;
    int request;
    int client;
    pid_t command; /* as the run sees it */
    int reports;
    int master;
    struct terminal *terminal; /* NULL where the streams pass straight through */
    struct buffer received;
    int status;

    uv_poll_t reported;
    uv_poll_t client_sent;
    uv_timer_t grace;
    unsigned handles;
};

static void free_session(struct exec_session *session)
{
    fd_close(&session->request);
    fd_close(&session->client);
    fd_close(&session->reports);
    fd_close(&session->master);
    buffer_release(&session->received);
    free(session);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct exec_session *session = handle->data;
    if (--session->handles == 0)
        free_session(session);
}

static void close_handle(void *handle)
{
    if (((uv_handle_t *)handle)->data)
        uv_close(handle, on_handle_closed);
}

/* A command that has not been released exits when its reports are closed. */
static void finish(struct exec_session *session, int status, const char *message)
{
    if (session->terminal)
        terminal_finish(session->terminal, status, message);
    if (session->client >= 0) {
        AUTO_BUFFER struct buffer end = { 0 }, out = { 0 };
        buffer_add_byte(&end, (char)status);
        buffer_add_text(&end, message ?: "");
        frame_add(&out, FRAME_END, end.data, end.length);
        frame_send(session->client, &out);
    }
    close_handle(&session->reported);
    close_handle(&session->client_sent);
    close_handle(&session->grace);
}

static void on_grace_over(uv_timer_t *timer)
{
    struct exec_session *session = timer->data;
    sandbox_signal_joined(session->deps->sandbox, session->command, SIGKILL);
}

static void hang_up(void *data)
{
    struct exec_session *session = data;
    sandbox_signal_joined(session->deps->sandbox, session->command, SIGHUP);
    uv_timer_start(&session->grace, on_grace_over, HANG_UP_GRACE_MS, 0);
}

static void on_client_sent(uv_poll_t *poll, int status, int events)
{
    struct exec_session *session = poll->data;
    int result = frame_receive(session->client, &session->received);
    size_t offset = 0;
    for (struct frame frame; frame_next(&session->received, &offset, &frame);)
        if (frame.type == FRAME_SIGNAL && frame.size == 1)
            sandbox_signal_joined(session->deps->sandbox, session->command, frame.bytes[0]);
    if (offset)
        buffer_drop(&session->received, offset);
    if (result < 0 || status < 0 || session->received.length > MAX_FRAME_BYTES) {
        uv_poll_stop(poll);
        hang_up(session);
    }
}

static int watch(struct exec_session *session, uv_poll_t *poll, int fd, uv_poll_cb readable)
{
    int result = uv_poll_init(session->deps->loop, poll, fd);
    if (result < 0)
        return result;
    poll->data = session;
    session->handles++;
    return uv_poll_start(poll, UV_READABLE, readable);
}

static int serve_client(struct exec_session *session, struct error *error)
{
    const struct control_deps *deps = session->deps;
    if (session->master < 0) {
        int result = watch(session, &session->client_sent, session->client, on_client_sent);
        return result < 0 ? error_errno(error, result, "cannot watch the connection") : 0;
    }
    const struct joined_terminal joined = { session->command, session->master, session->client,
                                            hang_up, session };
    int result = terminal_start_joined(deps->sandbox, deps->launcher, deps->notices, &joined,
                                       &session->terminal, error);
    if (result == 0)
        fd_close(&session->client);
    return result;
}

/* The command is confined, and waits for a byte. */
static int release(struct exec_session *session, int *listener, struct error *error)
{
    const struct control_deps *deps = session->deps;
    pid_t pid = sandbox_host_thread(deps->sandbox, session->command);
    if (pid <= 0 || *listener < 0 || processes_join(deps->processes, pid) < 0)
        return error_message(error, ESRCH, "the command ended while it was being set up");
    return limits_join(deps->limits, pid, error)
               ?: broker_join(deps->broker, fd_take(listener), session->master, error)
               ?: serve_client(session, error);
}

static void on_logged(int result, void *data)
{
    struct exec_session *session = data;
    finish(session, session->status, NULL);
}

/* A program may read the log as soon as `exec` returns. */
static void finish_when_logged(struct exec_session *session, int wait_status)
{
    session->status = exit_status_of(wait_status);
    uv_poll_stop(&session->reported);
    queue_when_synced(session->deps->queue, on_logged, session);
}

static void on_reported(uv_poll_t *poll, int status, int events)
{
    struct exec_session *session = poll->data;
    struct init_report report;
    AUTO_FD int fd = -1;
    ssize_t size = io_receive_fd(session->reports, &report, sizeof report, &fd);
    if (size == -EAGAIN)
        return;
    if (size <= 0)
        finish(session, 128 + SIGKILL, "the run has ended");
    else if (report.type == REPORT_STATUS)
        finish_when_logged(session, report.value);
    else if (report.type == REPORT_TERMINAL)
        session->master = fd_take(&fd);
    else if (report.type != REPORT_LISTENER || release(session, &fd, &report.error) < 0)
        finish(session, EXIT_OUR_FAILURE, report.error.message);
    else
        io_send_fd(session->reports, "", 1, -1);
}

static void start(struct exec_session *session)
{
    int result = session->command =
        sandbox_join(session->deps->sandbox, session->request, &session->reports);
    fd_close(&session->request);
    if (result > 0)
        result = watch(session, &session->reported, session->reports, on_reported);
    if (result < 0)
        finish(session, EXIT_OUR_FAILURE,
               result == -EUSERS  ? "too many commands of exec are running in it already"
               : result == -EPIPE ? "the run has ended"
                                  : strerror(-result));
}

void op_exec_connect(struct exec_session *session, int socket)
{
    session->client = socket;
    if (socket < 0) {
        free_session(session);
        return;
    }
    uv_timer_init(session->deps->loop, &session->grace);
    session->grace.data = session;
    session->handles++;
    start(session);
}

int op_exec(struct peer *peer, struct error *error)
{
    const struct control_deps *deps = peer->control->deps;
    AUTO_FD int request = peer_take_fd(peer);
    if (request < 0)
        return error_message(error, EINVAL, "exec takes a socket; use `gatehouse exec`");
    if (peer->control->paused)
        return error_message(error, EBUSY, "the run is paused; `gatehouse resume` continues it");
    /* Like the run's own command, it needs the `setup` lines to be done and the services up. */
    if (!deps->sandbox->released)
        return error_message(error, EBUSY, "the run is still starting");
    AUTO_FREE char *who = json_get_text(peer->message, "who");
    AUTO_FREE char *note =
        string_format("a command was started from outside by %.64s", who ?: "a person");
    audit_write_note(deps->writer, "exec", note);
    struct exec_session session = { deps, fd_take(&request), -1, .reports = -1, .master = -1 };
    peer->exec = memory_copy(&session, sizeof session);
    peer_hand_over(peer);
    return 0;
}
