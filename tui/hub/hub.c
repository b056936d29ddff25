#include "tui/hub/hub.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/version.h"
#include "tui/client/control_client.h"
#include "tui/hub/followed_runs.h"
#include "tui/hub/history_tail.h"
#include "tui/hub/hub_query.h"
#include "tui/hub/run_links.h"

#include <signal.h>

enum { MAX_BACKLOG = 256 << 10 };

struct json_object *hub_event(const char *name)
{
    struct json_object *event = json_object_new_object();
    json_set_text(event, "event", name);
    return event;
}

void hub_reply(struct hub *hub, struct json_object *message, struct json_object *reply, int result,
               const struct error *error)
{
    AUTO_JSON struct json_object *sent =
        reply && result >= 0 ? json_object_get(reply) : json_object_new_object();
    json_set_bool(sent, "ok", result >= 0);
    json_set_int(sent, "tag", json_get_int(message, "tag"));
    if (result < 0)
        json_set_text(sent, "error", error->message);
    json_lines_send(&hub->client, sent);
}

int db_worker_open(struct db_worker *worker, struct error *error)
{
    if (worker->audit && audit_is_outdated(worker->audit)) {
        followed_runs_keep(worker, 0);
        audit_release(&worker->audit);
    }
    return worker->audit ? 0 : audit_open(&worker->audit, error);
}

static void serve(struct hub *hub, struct json_object *message)
{
    struct error error;
    int result;
    if (!message)
        result = error_message(&error, EINVAL, "a message is one JSON object on one line");
    else if (json_get_int(message, "v") != HUB_VERSION)
        result = error_message(&error, EPROTO, "this hub speaks version %d", HUB_VERSION);
    else if (json_get_int(message, "to"))
        result = run_links_forward(hub, message, &error);
    else
        result = hub_query_start(hub, message, &error);
    if (result < 0)
        hub_reply(hub, message, NULL, result, &error);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct hub *hub = poll->data;
    if (!json_lines_fill(&hub->client) || status < 0) {
        hub->client_done = true;
        uv_poll_stop(poll);
    }
    for (struct json_lines_line line; json_lines_next(&hub->client, &line);) {
        serve(hub, line.message);
        json_release(&line.message);
    }
}

/* Waking the loop is enough: before_sleep writes. */
static void on_writable(uv_poll_t *poll, int status, int events)
{
}

/* If the client is slow or stopped, the hub stops reading from the runs. They then drop the hub
 * instead of waiting for it, and it reconnects once the client has caught up. */
static void before_sleep(uv_prepare_t *prepare)
{
    struct hub *hub = prepare->data;
    if (!json_lines_flush(&hub->client)) {
        hub->client_done = true;
        buffer_release(&hub->client.out);
    }
    if (hub->client.out.length)
        uv_poll_start(&hub->writing, UV_WRITABLE, on_writable);
    else
        uv_poll_stop(&hub->writing);
    hub->congested = hub->client.out.length > MAX_BACKLOG;
    run_links_flush_all(hub);
    if (hub->client_done && !hub->workers[WORKER_CHANGES].jobs.first)
        uv_stop(&hub->loop);
}

static void greet(struct hub *hub)
{
    AUTO_JSON struct json_object *hello = hub_event("hello");
    json_set_int(hello, "v", HUB_VERSION);
    json_set_text(hello, "version", GATEHOUSE_VERSION);
    json_set_int(hello, "now_ms", clock_wall_ms());
    /* The newline ends any partial line that a login script has printed. */
    buffer_add_byte(&hub->client.out, '\n');
    json_lines_send(&hub->client, hello);
}

int hub_serve(int in_fd, int out_fd, struct error *error)
{
    struct hub *hub = memory_new(sizeof *hub);
    int result = uv_loop_init(&hub->loop);
    if (result < 0)
        return error_errno(error, result, "cannot start an event loop");
    if (isatty(in_fd) || uv_poll_init(&hub->loop, &hub->reading, in_fd) < 0 ||
        uv_poll_init(&hub->loop, &hub->writing, out_fd) < 0)
        return error_message(error, EINVAL,
                             "serve talks to a dashboard over pipes; give --remote a command that "
                             "makes no terminal (no -t)");
    signal(SIGPIPE, SIG_IGN);
    hub->client = (struct json_lines){ .in_fd = in_fd, .out_fd = out_fd };
    hub->who = control_client_who();
    hub->reading.data = hub->before_sleep.data = hub;
    for (size_t i = 0; i < WORKER_COUNT; i++)
        hub->workers[i].jobs.loop = &hub->loop;
    uv_poll_start(&hub->reading, UV_READABLE, on_readable);
    uv_prepare_init(&hub->loop, &hub->before_sleep);
    uv_prepare_start(&hub->before_sleep, before_sleep);
    greet(hub);
    run_links_start(hub);
    history_tail_start(hub);
    uv_run(&hub->loop, UV_RUN_DEFAULT);
    return 0;
}
