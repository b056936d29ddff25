#include "supervisor/helpers/relay/relay.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum {
    /* Pipes count against a quota that all of the user's processes share, so there are few. A flow
     * that finds none copies through memory. */
    MAX_PIPES = 8,
    PIPE_SIZE = 512 * 1024,
    COPY_SIZE = 16 * 1024,
    PROBE_S = 2,
    FINISH_IDLE_MS = 500,
    FINISH_MAX_MS = 10000,
};

enum relay_side { INNER, OUTER, SIDES };

struct splice_pipe {
    int ends[2];
};

/* What is read from one side, on its way to the other. */
struct flow {
    struct relay *relay;
    enum relay_side from;
    struct socket_poll *source;
    struct splice_pipe pipe; /* while piped is not 0 */
    size_t piped;
    struct buffer copied;
    struct throttle_turn turn;
    bool drained;    /* the source has no more */
    bool discarding; /* the other side takes no more */
    bool closed;     /* drained, and all of it passed on */
    uint64_t bytes;
};

struct relay {
    LIST_ENTRY(relay) link;
    struct relays *relays;
    struct flow flows[SIDES];
    bool broken[SIDES];
    struct host_check *check;
    int result;
    void (*ended)(const struct relay_report *report, void *data);
    void *data;
};

struct relays {
    uv_loop_t *loop;
    struct throttle *throttle;
    LIST_HEAD(, relay) all;
    uint64_t bytes_out;
    struct splice_pipe spare_pipes[MAX_PIPES];
    unsigned spare_count;
    unsigned pipe_count;

    uv_timer_t *finish_timer;
    int64_t finish_deadline_ms;
    uint64_t finish_progress;
};

struct relays *relays_new(uv_loop_t *loop, struct throttle *throttle)
{
    struct relays *relays = memory_new(sizeof(*relays));
    relays->loop = loop;
    relays->throttle = throttle;
    return relays;
}

static bool pipe_take(struct relays *relays, struct splice_pipe *pipe)
{
    if (relays->spare_count > 0) {
        *pipe = relays->spare_pipes[--relays->spare_count];
        return true;
    }
    if (relays->pipe_count == MAX_PIPES || pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    relays->pipe_count++;
    fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    return true;
}

static void pipe_return(struct relays *relays, const struct splice_pipe *pipe)
{
    relays->spare_pipes[relays->spare_count++] = *pipe;
}

static void pipe_close(struct relays *relays, const struct splice_pipe *pipe)
{
    close(pipe->ends[0]);
    close(pipe->ends[1]);
    relays->pipe_count--;
}

static struct flow *opposite(struct flow *flow)
{
    return &flow->relay->flows[!flow->from];
}

static bool is_empty(const struct flow *flow)
{
    return flow->piped == 0 && flow->copied.length == 0;
}

static void drop_bytes(struct flow *flow)
{
    if (flow->piped > 0)
        pipe_close(flow->relay->relays, &flow->pipe);
    flow->piped = 0;
    buffer_release(&flow->copied);
}

static void note_broken(struct relay *relay, enum relay_side side, int code)
{
    relay->broken[side] = true;
    relay->flows[!side].discarding = true;
    drop_bytes(&relay->flows[!side]);
    if (side == OUTER && relay->result == 0)
        relay->result = -code;
}

static void end(struct relay *relay)
{
    struct relays *relays = relay->relays;
    struct relay_report report = { relay->result, relay->flows[INNER].bytes,
                                   relay->flows[OUTER].bytes };

    for (struct flow *flow = relay->flows; flow < relay->flows + SIDES; flow++) {
        if (relay->broken[!flow->from])
            socket_reset_on_close(socket_poll_fd(flow->source));
        socket_poll_close(&flow->source);
        throttle_leave(relays->throttle, &flow->turn);
        drop_bytes(flow);
    }
    LIST_REMOVE(relay, link);
    relay->ended(&report, relay->data);
    free(relay);
    if (LIST_EMPTY(&relays->all))
        while (relays->spare_count > 0)
            pipe_close(relays, &relays->spare_pipes[--relays->spare_count]);
}

void relay_abort(struct relay *relay, int result)
{
    relay->result = result;
    relay->broken[INNER] = relay->broken[OUTER] = true;
    end(relay);
}

static void write_out(struct flow *flow)
{
    if (is_empty(flow))
        return;
    struct relays *relays = flow->relay->relays;
    int to = socket_poll_fd(opposite(flow)->source);
    ssize_t size = flow->piped > 0
                       ? splice(flow->pipe.ends[0], NULL, to, NULL, flow->piped, SPLICE_F_NONBLOCK)
                       : send(to, flow->copied.data, flow->copied.length, MSG_NOSIGNAL);
    if (size < 0) {
        if (errno != EAGAIN && errno != EINTR)
            note_broken(flow->relay, !flow->from, errno);
        return;
    }
    flow->bytes += size;
    if (flow->from == INNER)
        relays->bytes_out += size;
    if (flow->piped == 0)
        buffer_drop(&flow->copied, size);
    else if ((flow->piped -= size) == 0)
        pipe_return(relays, &flow->pipe);
    if (flow->copied.length == 0)
        buffer_release(&flow->copied);
}

static ssize_t read_by_splice(struct flow *flow, size_t max)
{
    if (!pipe_take(flow->relay->relays, &flow->pipe))
        return -EAGAIN;
    ssize_t size = splice(socket_poll_fd(flow->source), NULL, flow->pipe.ends[1], NULL, max,
                          SPLICE_F_NONBLOCK);
    if (size > 0) {
        flow->piped = size;
        return size;
    }
    /* splice stalls at an urgent byte and can take it for the end; recv knows better. */
    size = size == 0 ? -EAGAIN : -errno;
    pipe_return(flow->relay->relays, &flow->pipe);
    return size;
}

static ssize_t read_by_copy(struct flow *flow, size_t max)
{
    struct relay *relay = flow->relay;
    char bytes[COPY_SIZE];
    ssize_t size = recv(socket_poll_fd(flow->source), bytes, max < COPY_SIZE ? max : COPY_SIZE, 0);
    if (size <= 0 || flow->discarding)
        return size < 0 ? -errno : size;
    if (flow->from == OUTER || !relay->check) {
        buffer_add(&flow->copied, bytes, size);
        return size;
    }
    enum host_check_result result = host_check_feed(relay->check, bytes, size, &flow->copied);
    if (result == HOST_CHECK_FINISHED)
        relay->check = NULL;
    if (result == HOST_CHECK_REFUSED) {
        relay->result = -EACCES;
        relay->broken[INNER] = relay->broken[OUTER] = true;
    }
    return size;
}

static void read_in(struct flow *flow)
{
    struct relay *relay = flow->relay;
    if (flow->drained || !is_empty(flow))
        return;
    size_t max = throttle_allow(relay->relays->throttle, &flow->turn, PIPE_SIZE);
    if (max == 0)
        return;
    bool must_copy = flow->discarding || (flow->from == INNER && relay->check);
    ssize_t size = must_copy ? -EAGAIN : read_by_splice(flow, max);
    if (size == -EAGAIN)
        size = read_by_copy(flow, max);
    if (size > 0) {
        throttle_spend(relay->relays->throttle, size);
        write_out(flow);
    } else if (size != -EAGAIN && size != -EINTR) {
        flow->drained = true;
        if (size < 0)
            note_broken(relay, flow->from, -size);
    }
}

/* A close and a half-close look alike until the closed socket is gone and resets a probe. Without
 * probes, a silent peer on the other side would keep the relay for ever. */
static void pass_on_close(struct flow *flow)
{
    int fd = socket_poll_fd(flow->source);
    shutdown(socket_poll_fd(opposite(flow)->source), SHUT_WR);
    if (flow->from == OUTER || opposite(flow)->closed)
        return;
    socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_S);
    socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_S);
    socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static int wanted_events(struct flow *flow)
{
    int events = is_empty(opposite(flow)) ? 0 : UV_WRITABLE;
    if (!flow->drained && is_empty(flow) && !flow->turn.waiting)
        events |= UV_READABLE;
    return events == 0 && flow->closed ? SOCKET_POLL_BROKEN : events;
}

static bool is_over(const struct relay *relay)
{
    const struct flow *out = &relay->flows[INNER];
    const struct flow *in = &relay->flows[OUTER];
    if (relay->broken[INNER] && relay->broken[OUTER])
        return true;
    /* What a side sent before it broke is still delivered. */
    if (in->closed && relay->broken[OUTER])
        return true;
    return out->closed && (in->closed || relay->broken[INNER] || relay->relays->finish_timer);
}

static void update(struct relay *relay)
{
    for (struct flow *flow = relay->flows; flow < relay->flows + SIDES; flow++) {
        if (flow->closed || !flow->drained || !is_empty(flow))
            continue;
        flow->closed = true;
        if (!relay->broken[flow->from])
            pass_on_close(flow);
    }
    if (is_over(relay)) {
        end(relay);
        return;
    }
    for (struct flow *flow = relay->flows; flow < relay->flows + SIDES; flow++)
        socket_poll_set(flow->source, wanted_events(flow));
}

static void ready(void *data, int events)
{
    struct flow *flow = data;
    if (events & SOCKET_POLL_BROKEN)
        note_broken(flow->relay, flow->from, 0);
    if (events & UV_WRITABLE)
        write_out(opposite(flow));
    if (events & UV_READABLE)
        read_in(flow);
    update(flow->relay);
}

static void resume(void *data)
{
    ready(data, UV_READABLE);
}

struct relay *relay_start(struct relays *relays, int inner, int outer, struct host_check *check,
                          void (*ended)(const struct relay_report *report, void *data), void *data)
{
    struct relay *relay = memory_new(sizeof(*relay));
    *relay = (struct relay){ .relays = relays, .check = check, .ended = ended, .data = data };
    for (enum relay_side side = INNER; side < SIDES; side++) {
        struct flow *flow = &relay->flows[side];
        int fd = side == INNER ? inner : outer;
        socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
        flow->relay = relay;
        flow->from = side;
        flow->turn = (struct throttle_turn){ .resume = resume, .data = flow };
        flow->source = socket_poll_new(relays->loop, fd, ready, flow);
        socket_poll_set(flow->source, UV_READABLE);
    }
    LIST_INSERT_HEAD(&relays->all, relay, link);

    return relay;
}

static void check_progress(uv_timer_t *timer)
{
    struct relays *relays = timer->data;
    bool moving = relays->bytes_out != relays->finish_progress;
    relays->finish_progress = relays->bytes_out;
    if (moving && clock_steady_ms() < relays->finish_deadline_ms)
        return;
    for (struct relay *relay = LIST_FIRST(&relays->all), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        relay_abort(relay, -ECONNABORTED);
    }
}

void relays_finish(struct relays *relays)
{
    if (relays->finish_timer)
        return;
    for (struct relay *relay = LIST_FIRST(&relays->all), *next; relay; relay = next) {
        next = LIST_NEXT(relay, link);
        if (relay->flows[INNER].closed)
            end(relay);
    }

    relays->finish_deadline_ms = clock_steady_ms() + FINISH_MAX_MS;
    relays->finish_progress = relays->bytes_out;
    relays->finish_timer = timer_new(relays->loop, relays);
    uv_timer_start(relays->finish_timer, check_progress, FINISH_IDLE_MS, FINISH_IDLE_MS);
}
