#include "supervisor/helpers/relay/relay_helper.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "supervisor/helpers/relay/proxy_connect.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>

struct relay_process {
    uv_loop_t *loop;
    struct channel *supervisor;
    struct relays *relays;   /* made at the first RELAY_START, which gives the bandwidth */
    struct hash_table by_id; /* struct relay_task */
};

/* One relay or tunnel. */
struct relay_task {
    struct relay_process *self;
    uint64_t id;
    struct relay *relay;
    struct host_check *check;
};

static struct relay_task *task_new(struct relay_process *self, uint64_t id)
{
    struct relay_task task = { .self = self, .id = id };
    return memory_copy(&task, sizeof task);
}

static void on_throttled(void *data)
{
    struct relay_process *self = data;
    channel_send(self->supervisor, (struct message){ .type = RELAY_THROTTLED });
}

static void on_relay_ended(const struct relay_report *report, void *data)
{
    AUTO_FREE struct relay_task *task = data;
    struct relay_end end = { .report = *report };
    if (task->check) {
        snprintf(end.refusal, sizeof end.refusal, "%s", host_check_reason(task->check) ?: "");
        snprintf(end.other_host.text, sizeof end.other_host.text, "%s",
                 host_check_other_host(task->check) ?: "");
    }
    host_check_free(task->check);
    hash_table_remove(&task->self->by_id, &task->id, sizeof task->id);
    channel_send(task->self->supervisor,
                 (struct message){ RELAY_ENDED, task->id, &end, .size = sizeof end });
}

static void start_relay(struct relay_process *self, struct message *message)
{
    struct relay_setup setup;
    memcpy(&setup, message->bytes, sizeof setup);
    if (!self->relays)
        self->relays = relays_new(
            self->loop, throttle_new(self->loop, setup.bytes_per_second, on_throttled, self));

    struct relay_task *task = task_new(self, message->id);
    if (message->fd_count != 2) {
        on_relay_ended(&(struct relay_report){ .result = -EMFILE }, task);
        return;
    }
    if (setup.host.text[0])
        task->check = host_check_new(setup.host.text, &setup.asked);
    if (setup.wants_urls)
        host_check_use_proxy(task->check, (const char *)message->bytes + sizeof setup);
    hash_table_put(&self->by_id, &task->id, sizeof task->id, task);
    task->relay = relay_start(self->relays, message_take_fd(message, 0),
                              message_take_fd(message, 1), task->check, on_relay_ended, task);
}

static void on_tunnelled(int result, int status, void *data)
{
    AUTO_FREE struct relay_task *task = data;
    struct tunnel_end end = { result, status };
    channel_send(task->self->supervisor,
                 (struct message){ RELAY_TUNNELLED, task->id, &end, .size = sizeof end });
}

static void receive(struct message *message, void *state)
{
    struct relay_process *self = state;
    struct relay_task *task = hash_table_get(&self->by_id, &message->id, sizeof message->id);
    if (message->type == RELAY_START)
        start_relay(self, message);
    else if (message->type == RELAY_ABORT && task)
        relay_abort(task->relay, -ECONNABORTED);
    else if (message->type == RELAY_FINISH && self->relays)
        relays_finish(self->relays);
    else if (message->type == RELAY_TUNNEL && message->fd_count)
        proxy_connect_start(self->loop, message_take_fd(message, 0), message->bytes, on_tunnelled,
                            task_new(self, message->id));
    else if (message->type == RELAY_TUNNEL)
        on_tunnelled(-EMFILE, 0, task_new(self, message->id));
}

static void *start(uv_loop_t *loop, struct channel *supervisor, void *argument)
{
    struct relay_process self = { .loop = loop, .supervisor = supervisor };
    return memory_copy(&self, sizeof self);
}

static const struct allowed_call calls[] = {
    { .number = SCMP_SYS(splice) },
    { .number = SCMP_SYS(uname) },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_SETPIPE_SZ) } },
    SOCKET_OPTION(SOL_SOCKET, SO_LINGER),
    SOCKET_OPTION(SOL_SOCKET, SO_KEEPALIVE),
    SOCKET_OPTION(IPPROTO_TCP, TCP_KEEPIDLE),
    SOCKET_OPTION(IPPROTO_TCP, TCP_KEEPINTVL),
    SOCKET_OPTION(IPPROTO_TCP, TCP_NODELAY),
};

const struct helper_spec relay_helper = {
    .process_name = "gatehouse-relay",
    .title = "relay",
    .max_message_size = sizeof(struct relay_end),
    .calls = calls,
    .call_count = COUNT_OF(calls),
    .start = start,
    .receive = receive,
};
