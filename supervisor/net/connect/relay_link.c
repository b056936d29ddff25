#include "supervisor/net/connect/relay_link.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"

#include <fcntl.h>
#include <string.h>

/* The helper gives up on its connections sooner than this, if it still works. */
enum { FINISH_TIMEOUT_MS = 12000, MAX_ERRNO = 4095 };

struct relayed {
    struct relay_link *link;
    uint64_t id;
    int inner; /* -1 for a tunnel */
    int outer;
    bool handed_over;
    bool aborted;
    struct relay_report at_abort;
    void (*ended)(const struct relay_end *end, void *data);
    void (*tunnelled)(int socket, int status, void *data);
    void *data;
};

struct relay_link {
    struct helper *helper;
    const struct notices *notices;
    int64_t bytes_per_second;
    bool throttled;
    uint64_t last_id;
    struct hash_table by_id;
    struct net_traffic ended; /* of the connections that are over */
    uv_timer_t *refuse_soon;

    uv_timer_t *finish_timer;
    void (*finished)(void *data);
    void *finished_data;
};

static void relayed_free(struct relayed *relayed)
{
    hash_table_remove(&relayed->link->by_id, &relayed->id, sizeof relayed->id);
    fd_close(&relayed->inner);
    fd_close(&relayed->outer);
    free(relayed);
}

static void check_finished(struct relay_link *link)
{
    if (!link->finished || link->by_id.count)
        return;
    timer_close(&link->finish_timer);
    helper_stop(link->helper, 0);
    TAKE(link->finished)(link->finished_data);
}

static void end_relay(struct relayed *relayed, struct relay_end *end)
{
    struct relay_link *link = relayed->link;
    if (relayed->aborted)
        end->report.result = relayed->at_abort.result;
    link->ended.bytes_out += end->report.bytes_out;
    link->ended.bytes_in += end->report.bytes_in;
    relayed->ended(end, relayed->data);
    relayed_free(relayed);
}

static void end_tunnel(struct relayed *relayed, struct tunnel_end end)
{
    struct relayed tunnel = *relayed;
    int socket = end.result < 0 ? end.result : fd_take(&relayed->outer);
    relayed_free(relayed);
    tunnel.tunnelled(socket, end.status, tunnel.data);
}

/* The kernel forgets a socket's counts when it is reset. */
static void abort_sockets(struct relayed *relayed, int result)
{
    if (relayed->aborted)
        return;
    relayed->aborted = true;
    relayed->at_abort.result = result;
    socket_count_bytes(relayed->outer, &relayed->at_abort.bytes_out, &relayed->at_abort.bytes_in);
    socket_abort(relayed->outer);
    socket_abort(relayed->inner);
}

/* Ends what no helper will report on. A callback may start or cancel others, so this goes by ids.
 */
static void end_abandoned(struct relay_link *link, bool also_handed_over)
{
    AUTO_BUFFER struct buffer ids = { 0 };
    for (struct hash_cursor at = { 0 }; hash_table_next(&link->by_id, &at);)
        if (also_handed_over || !((struct relayed *)at.value)->handed_over)
            buffer_add(&ids, at.key, at.key_size);

    for (size_t offset = 0; offset < ids.length; offset += sizeof link->last_id) {
        struct relayed *relayed =
            hash_table_get(&link->by_id, ids.data + offset, sizeof link->last_id);
        if (relayed && relayed->tunnelled) {
            end_tunnel(relayed, (struct tunnel_end){ .result = -ECONNABORTED });
        } else if (relayed) {
            abort_sockets(relayed, -ECONNABORTED);
            end_relay(relayed, &(struct relay_end){ .report = relayed->at_abort });
        }
    }
    check_finished(link);
}

static void on_failed(void *link)
{
    end_abandoned(link, true);
}

static void on_refuse_soon(uv_timer_t *timer)
{
    end_abandoned(timer->data, false);
}

static void announce_throttling(struct relay_link *link)
{
    if (link->throttled)
        return;
    link->throttled = true;
    AUTO_FREE char *text =
        string_format("the run has reached its bandwidth limit of %s a second, and is slowed down",
                      size_label(link->bytes_per_second).text);
    notices_announce(link->notices, "limit", text);
}

static bool is_result(int result)
{
    return result <= 0 && result >= -MAX_ERRNO;
}

static bool on_message(const struct message *message, void *data)
{
    struct relay_link *link = data;
    struct relayed *relayed = hash_table_get(&link->by_id, &message->id, sizeof message->id);
    struct relay_end end;
    struct tunnel_end tunnel;
    if (message->type == RELAY_THROTTLED && link->bytes_per_second) {
        announce_throttling(link);
    } else if (message->type == RELAY_ENDED && relayed && relayed->ended &&
               message_copy(message, &end, sizeof end) && is_result(end.report.result)) {
        end.refusal[sizeof end.refusal - 1] = end.other_host.text[MAX_HOST_NAME] = '\0';
        end_relay(relayed, &end);
    } else if (message->type == RELAY_TUNNELLED && (!relayed || relayed->tunnelled) &&
               message_copy(message, &tunnel, sizeof tunnel) && is_result(tunnel.result)) {
        if (relayed) /* else it was cancelled */
            end_tunnel(relayed, tunnel);
    } else {
        return false;
    }
    check_finished(link);
    return true;
}

struct relay_link *relay_link_new(struct launcher *launcher, const struct notices *notices,
                                  int64_t bytes_per_second)
{
    static const struct helper_handlers handlers = { on_message, on_failed,
                                                     "the run's open connections were reset" };
    struct relay_link *link = memory_new(sizeof *link);
    link->helper = helper_new(&relay_helper, launcher, notices, &handlers, link);
    link->notices = notices;
    link->bytes_per_second = bytes_per_second;
    link->refuse_soon = timer_new(notices->loop, link);
    return link;
}

struct net_traffic relay_link_traffic(const struct relay_link *link)
{
    struct net_traffic total = link->ended;
    for (struct hash_cursor at = { 0 }; hash_table_next(&link->by_id, &at);) {
        struct net_traffic open;
        socket_count_bytes(((struct relayed *)at.value)->outer, &open.bytes_out, &open.bytes_in);
        total.bytes_out += open.bytes_out;
        total.bytes_in += open.bytes_in;
    }
    return total;
}

/* Sends copies of its sockets with the message. */
static struct relayed *hand_over(struct relayed wanted, struct message message)
{
    struct relay_link *link = wanted.link;
    struct relayed *relayed = memory_copy(&wanted, sizeof wanted);
    message.id = relayed->id = ++link->last_id;
    hash_table_put(&link->by_id, &relayed->id, sizeof relayed->id, relayed);

    if (relayed->inner >= 0)
        message.fds[message.fd_count++] = fcntl(relayed->inner, F_DUPFD_CLOEXEC, 0);
    message.fds[message.fd_count++] = fcntl(relayed->outer, F_DUPFD_CLOEXEC, 0);
    if (message.fds[0] < 0 || message.fds[message.fd_count - 1] < 0)
        message_close_fds(&message);
    else
        relayed->handed_over = helper_send(link->helper, message) == 0;
    if (!relayed->handed_over)
        uv_timer_start(link->refuse_soon, on_refuse_soon, 0, 0);
    else if (link->finished)
        helper_send(link->helper, (struct message){ .type = RELAY_FINISH });
    return relayed;
}

struct relayed *relay_link_start(struct relay_link *link, int inner, int outer,
                                 const struct relay_check *check,
                                 void (*ended)(const struct relay_end *end, void *data), void *data)
{
    struct relay_setup setup;
    memset(&setup, 0, sizeof setup); /* the padding too */
    setup.bytes_per_second = link->bytes_per_second;
    if (check) {
        snprintf(setup.host.text, sizeof setup.host.text, "%s", check->host);
        setup.asked = check->asked;
        setup.wants_urls = check->proxy_headers;
    }
    AUTO_BUFFER struct buffer bytes = { 0 };
    buffer_add(&bytes, &setup, sizeof setup);
    if (setup.wants_urls)
        buffer_add_text(&bytes, check->proxy_headers);
    return hand_over(
        (struct relayed){ link, .inner = inner, .outer = outer, .ended = ended, .data = data },
        (struct message){ RELAY_START, .bytes = bytes.data, .size = bytes.length });
}

void relay_link_abort(struct relayed *relayed, int result)
{
    abort_sockets(relayed, result);
    if (relayed->handed_over)
        helper_send(relayed->link->helper, (struct message){ RELAY_ABORT, .id = relayed->id });
}

struct relayed *relay_link_tunnel(struct relay_link *link, int socket, const char *request,
                                  void (*done)(int socket, int status, void *data), void *data)
{
    return hand_over(
        (struct relayed){ link, .inner = -1, .outer = socket, .tunnelled = done, .data = data },
        (struct message){ RELAY_TUNNEL, .bytes = request, .size = strlen(request) });
}

void relay_link_cancel_tunnel(struct relayed *tunnel)
{
    shutdown(tunnel->outer, SHUT_RDWR);
    relayed_free(tunnel);
}

static void on_finish_timeout(uv_timer_t *timer)
{
    helper_fail(((struct relay_link *)timer->data)->helper);
}

void relay_link_finish(struct relay_link *link, void (*finished)(void *data), void *data)
{
    link->finished = finished;
    link->finished_data = data;
    link->finish_timer = timer_new(link->notices->loop, link);
    uv_timer_start(link->finish_timer, on_finish_timeout, FINISH_TIMEOUT_MS, 0);
    if (helper_is_running(link->helper))
        helper_send(link->helper, (struct message){ .type = RELAY_FINISH });
    check_finished(link);
}
