#include "supervisor/control/op_watch.h"

#include "share/base/text.h"
#include "supervisor/control/notify.h"
#include "supervisor/control/to_json.h"
#include "supervisor/core/loop_post.h"

enum { STATUS_DELAY_MS = 10, USAGE_EVERY_MS = 1000 };

static struct json_object *new_event(const char *name)
{
    struct json_object *event = json_object_new_object();
    json_set_text(event, "event", name);
    return event;
}

static void send_line(struct control *control, const struct buffer *line)
{
    for (struct peer *peer = control->peers, *next; peer; peer = next) {
        next = peer->next;
        if (peer->watching)
            peer_send_event(peer, line);
    }
}

static void send_event(struct control *control, struct json_object *event)
{
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, event);
    send_line(control, &line);
}

static void send_status(struct control *control)
{
    AUTO_JSON struct json_object *event = new_event("status");
    AUTO_BUFFER struct buffer line = { 0 };
    json_object_object_add(event, "run", run_to_json(control));
    json_add_line(&line, event);
    if (text_equal(line.data, buffer_text(&control->last_status)))
        return;
    buffer_release(&control->last_status);
    buffer_add(&control->last_status, line.data, line.length);
    send_line(control, &line);
}

static void on_status_due(uv_timer_t *timer)
{
    send_status(timer->data);
}

static void on_usage_due(uv_timer_t *timer)
{
    control_measure_usage(timer->data);
    send_status(timer->data);
}

void watch_changed(struct control *control)
{
    bool watched = false, usage = false;
    for (const struct peer *peer = control->peers; peer && !control->stopped; peer = peer->next) {
        watched |= peer->watching;
        usage |= peer->usage;
    }
    if (watched && !uv_is_active((uv_handle_t *)&control->status_soon))
        uv_timer_start(&control->status_soon, on_status_due, STATUS_DELAY_MS, 0);
    if (!usage)
        uv_timer_stop(&control->usage_tick);
    else if (!uv_is_active((uv_handle_t *)&control->usage_tick))
        uv_timer_start(&control->usage_tick, on_usage_due, USAGE_EVERY_MS, USAGE_EVERY_MS);
}

static void offer(struct control *control, int64_t id)
{
    for (struct peer *peer = control->peers, *next; peer; peer = next) {
        next = peer->next;
        if (peer->watching)
            peer_offer(peer, id);
    }
}

static void on_queue_change(enum queue_change change, const struct question *question, void *data)
{
    struct control *control = data;
    if (!control->peers)
        return;
    if (change == QUEUE_ADDED) {
        offer(control, question->id);
    } else {
        AUTO_JSON struct json_object *event = new_event(change == QUEUE_COUNTED ? "count" : "gone");
        json_set_int(event, "id", question->id);
        if (change == QUEUE_COUNTED)
            json_set_int(event, "count", question->count);
        send_event(control, event);
    }
    watch_changed(control);
}

static void take_step_change(void *data)
{
    struct control *control = data;
    control->steps_changed = false;
    notify_steps_changed(control->notifier);
    watch_changed(control);
}

static void on_step_change(void *data)
{
    struct control *control = data;
    if (!atomic_exchange(&control->steps_changed, true))
        loop_post(control->deps->loop, take_step_change, control);
}

void watch_start(struct control *control)
{
    steps_watch(control->deps->steps, on_step_change, control);
    queue_watch(control->deps->queue, on_queue_change, control);
}

void watch_stop(struct control *control, int status)
{
    uv_timer_stop(&control->status_soon);
    uv_timer_stop(&control->usage_tick);
    AUTO_JSON struct json_object *event = new_event("end");
    json_set_int(event, "status", status);
    send_event(control, event);
}

int op_watch(struct peer *peer, struct error *error)
{
    struct control *control = peer->control;
    struct queue *queue = control->deps->queue;
    for (const struct question *at = NULL; !peer->watching && (at = queue_next(queue, at));)
        peer_offer(peer, at->id);
    peer->watching = true;
    peer->dashboard = json_get_bool(peer->message, "dashboard");
    peer->usage = json_get_bool(peer->message, "usage");
    if (peer->usage)
        control_measure_usage(control);
    json_object_object_add(peer->reply, "run", run_to_json(control));
    /* This peer now knows a status that the last event may not have held. */
    buffer_release(&control->last_status);
    watch_changed(control);
    return 0;
}

struct json_object *watch_fetch(struct peer *peer, int64_t id)
{
    const struct question *question = queue_find(peer->control->deps->queue, id);
    if (!question)
        return NULL;
    struct json_object *event = new_event("request");
    json_object_object_add(event, "request", question_to_json(peer->control->deps, question));
    return event;
}

void control_notice(struct control *control, const char *op, const char *text)
{
    if (!control || control->stopped)
        return;
    AUTO_JSON struct json_object *event = new_event("notice");
    json_set_text(event, "op", op);
    json_set_text(event, "text", text);
    send_event(control, event);
    watch_changed(control);
}
