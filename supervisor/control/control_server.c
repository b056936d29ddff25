#include "supervisor/control/control_server.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/control/examine.h"
#include "supervisor/control/notify.h"
#include "supervisor/control/op_answer.h"
#include "supervisor/control/op_exec.h"
#include "supervisor/control/op_query.h"
#include "supervisor/control/op_run.h"
#include "supervisor/control/op_watch.h"
#include "supervisor/terminal/terminal.h"

#include <sys/socket.h>

enum { MAX_PEERS = 64, LISTEN_AGAIN_MS = 100 };

static const struct {
    const char *name;
    int (*serve)(struct peer *peer, struct error *error);
} operations[] = {
    { "status", op_status },   { "pending", op_pending },       { "tree", op_tree },
    { "screen", op_screen },   { "watch", op_watch },           { "answer", op_answer },
    { "try", op_try },         { "covers", op_covers },         { "reload", op_reload },
    { "pause", op_pause },     { "resume", op_resume },         { "stop", op_stop },
    { "publish", op_publish }, { "checkpoint", op_checkpoint }, { "attach", op_attach },
    { "exec", op_exec },
};

static int serve(struct peer *peer, struct error *error)
{
    if (json_get_int(peer->message, "v") != CONTROL_VERSION)
        return error_message(
            error, EPROTO,
            "this run speaks version %d of the control protocol; use the gatehouse "
            "that started it",
            CONTROL_VERSION);
    const char *name = json_get_name(peer->message, "op");
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (text_equal(operations[i].name, name))
            return operations[i].serve(peer, error);
    return error_message(error, EINVAL, "unknown op %.40s", name ? name : "(none)");
}

static void on_closed(struct peer *peer, int socket)
{
    struct control *control = peer->control;
    struct peer **link = &control->peers;
    while (*link != peer)
        link = &(*link)->next;
    *link = peer->next;
    op_pause_release(peer);
    if (peer->watching)
        watch_changed(control);
    if (peer->exec)
        op_exec_connect(TAKE(peer->exec), fd_take(&socket));
    if (socket >= 0 && !control->stopped)
        terminal_attach(control->deps->terminal, fd_take(&socket), peer->owns_terminal);
    fd_close(&socket);
}

static const struct peer_handlers handlers = { serve, watch_fetch, on_closed };

static int keep_priority(const struct peer *peer)
{
    return peer->holds_pause ? 2 : peer->watching || peer->reply;
}

/* Idle connections must not lock a person out, so the newest is never the one refused. */
static void evict_if_full(struct control *control)
{
    struct peer *victim = NULL;
    size_t count = 0;
    for (struct peer *peer = control->peers; peer; peer = peer->next, count++)
        if (!victim || keep_priority(peer) < keep_priority(victim) ||
            (keep_priority(peer) == keep_priority(victim) &&
             peer->last_message_ms <= victim->last_message_ms))
            victim = peer;
    if (count >= MAX_PEERS)
        peer_close(victim);
}

static void add_peer(struct control *control, int socket)
{
    evict_if_full(control);
    struct peer *peer = peer_open(control->deps->loop, socket, &handlers);
    if (!peer)
        return;
    peer->control = control;
    peer->next = control->peers;
    control->peers = peer;
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void listen_again(uv_timer_t *timer)
{
    struct control_listener *listener = timer->data;
    uv_poll_start(&listener->listening, UV_READABLE, on_connection);
}

/* One per loop iteration, so that each is served before a flood of later ones can push it out. */
static void on_connection(uv_poll_t *poll, int status, int events)
{
    struct control_listener *listener = poll->data;
    AUTO_FD int socket = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
        if (errno == EAGAIN)
            return;
        uv_poll_stop(poll);
        uv_timer_start(&listener->listen_again, listen_again, LISTEN_AGAIN_MS, 0);
        return;
    }
    /* The broker makes the run's connections, so one from this process is the run's. */
    pid_t pid = control_socket_peer(socket);
    if (pid >= 0 && pid != getpid())
        add_peer(listener->control, fd_take(&socket));
}

static int open_listener(struct control *control, enum socket_place where, struct error *error)
{
    struct control_listener *listener = &control->listeners[where];
    uv_loop_t *loop = control->deps->loop;
    AUTO_FREE char *path = NULL;
    AUTO_FD int fd = control_socket_listen(where, control->deps->run->id, &path, error);
    if (fd < 0)
        return fd;
    int result = uv_poll_init(loop, &listener->listening, fd);
    if (result < 0) {
        unlink(path);
        return error_errno(error, result, "cannot watch the control socket");
    }
    uv_timer_init(loop, &listener->listen_again);
    listener->listening.data = listener->listen_again.data = listener;
    listener->control = control;
    listener->fd = fd_take(&fd);
    listener->path = TAKE(path);
    listen_again(&listener->listen_again);
    return 0;
}

static void close_listener(struct control_listener *listener)
{
    if (!listener->path)
        return;
    unlink(listener->path);
    uv_close((uv_handle_t *)&listener->listening, NULL);
    fd_close(&listener->fd);
    uv_timer_stop(&listener->listen_again);
}

int control_start(const struct control_deps *deps, struct control **started, struct error *error)
{
    AUTO_FREE struct control *control = memory_new(sizeof *control);
    control->deps = memory_copy(deps, sizeof *deps);
    int result = open_listener(control, SOCKET_IN_RUNTIME, error);
    if (result < 0)
        return result;
    AUTO_FREE char *state = control_socket_folder(SOCKET_IN_STATE);
    AUTO_FREE char *runtime = path_parent(control->listeners[SOCKET_IN_RUNTIME].path);
    struct error ignored;
    if (!text_equal(state, runtime))
        open_listener(control, SOCKET_IN_STATE, &ignored);

    control->rule_jobs.loop = control->pause_jobs.loop = deps->loop;
    uv_timer_t *timers[] = { &control->pause_again, &control->status_soon, &control->usage_tick };
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        uv_timer_init(deps->loop, timers[i]);
        timers[i]->data = control;
    }
    examine_start(control->deps);
    watch_start(control);
    control->notifier = notify_start(control->deps);
    *started = TAKE(control);
    return 0;
}

void control_stop(struct control *control, int status)
{
    if (!control || control->stopped)
        return;
    control->stopped = true;
    for (size_t i = 0; i < SOCKET_PLACES; i++)
        close_listener(&control->listeners[i]);
    uv_timer_stop(&control->pause_again);
    op_answer_stop(control);
    watch_stop(control, status);
    while (control->peers)
        peer_close(control->peers);
}

void control_notify_end(struct control *control, const char *state, int status)
{
    if (control)
        notify_end(control->notifier, state, status);
}
