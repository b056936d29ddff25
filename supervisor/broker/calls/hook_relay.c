#include "supervisor/broker/calls/hook_relay.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/thread_pool.h"
#include "supervisor/helpers/hook/hook_reply.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { CHUNK_BYTES = 16 << 10 };

static const struct pollfd nothing = { -1, 0, 0 };

struct hook_relay {
    struct hook_server *server;
    int pidfd;
    atomic_bool is_no_hook; /* it counts as one until the agent's input shows otherwise */
    sem_t decided;          /* posted once that can no longer change */
    atomic_int references;
};

struct relayed_stream {
    struct hook_relay *relay;
    int from;
    int to;
};

static void relay_unref(struct hook_relay *relay)
{
    if (--relay->references)
        return;
    fd_close(&relay->pidfd);
    sem_destroy(&relay->decided);
    free(relay);
}

static void *end_stream(struct relayed_stream *stream)
{
    fd_close(&stream->from);
    fd_close(&stream->to);
    relay_unref(stream->relay);
    free(stream);
    return NULL;
}

/* The agent's descriptors may be of either mode. */
static bool send_all(int fd, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
        ssize_t wrote = write(fd, bytes + done, size - done);
        if (wrote < 0 && errno != EAGAIN)
            return false;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return true;
}

/* Adds what can be read next. False at the end of the input, or once nothing is left to read and
 * the other descriptor has its event. */
static bool receive(int fd, struct pollfd other, struct buffer *bytes)
{
    for (;;) {
        struct pollfd watched[] = { other, { fd, POLLIN, 0 } };
        if (poll(watched, COUNT_OF(watched), -1) < 0 || !watched[1].revents)
            return false;
        ssize_t size = read(fd, buffer_room(bytes, CHUNK_BYTES), CHUNK_BYTES);
        buffer_resize(bytes, bytes->length + (size > 0 ? (size_t)size : 0));
        if (size >= 0 || errno != EAGAIN)
            return size > 0;
    }
}

/* A hook is given a JSON object, which unlike a server's is no JSON-RPC request. */
static bool is_for_hook(const char *first)
{
    return *first == '{' && !text_starts(first, "{\"jsonrpc\"") &&
           !text_starts(first, "{\"method\"");
}

/* Only the agent can make the program no hook: by other words, or by closing its input unused
 * while the program still runs. */
static bool decide(struct hook_relay *relay, int input, struct buffer *first)
{
    struct pollfd watched[] = { { relay->pidfd, POLLIN, 0 }, { input, POLLIN, 0 } };
    bool agent_acted = poll(watched, COUNT_OF(watched), -1) > 0 && watched[1].revents;
    bool more = agent_acted && receive(input, nothing, first);
    relay->is_no_hook = more ? !is_for_hook(first->data) : agent_acted && !watched[0].revents;
    sem_post(&relay->decided);
    return more;
}

static void *relay_input(void *data)
{
    struct relayed_stream *stream = data;
    const struct pollfd unread = { stream->to, 0, 0 };
    AUTO_BUFFER struct buffer bytes = { 0 };
    bool more = decide(stream->relay, stream->from, &bytes);
    while (more && send_all(stream->to, bytes.data, bytes.length)) {
        buffer_resize(&bytes, 0);
        more = receive(stream->from, unread, &bytes);
    }
    /* The agent takes a failed write for a failed hook, and may then ignore its decision. */
    for (fd_close(&stream->to); more && !stream->relay->is_no_hook; buffer_resize(&bytes, 0))
        more = receive(stream->from, (struct pollfd){ stream->relay->pidfd, POLLIN, 0 }, &bytes);
    return end_stream(stream);
}

static void *relay_output(void *data)
{
    struct relayed_stream *stream = data;
    struct hook_relay *relay = stream->relay;
    const struct pollfd exited = { relay->pidfd, POLLIN, 0 };
    AUTO_BUFFER struct buffer bytes = { 0 };
    while (!relay->is_no_hook && bytes.length < MAX_HOOK_REPLY &&
           receive(stream->from, exited, &bytes))
        continue;
    if (bytes.length < MAX_HOOK_REPLY && sem_wait(&relay->decided) == 0)
        sem_post(&relay->decided);
    if (relay->is_no_hook) {
        while (send_all(stream->to, bytes.data, bytes.length)) {
            buffer_drop(&bytes, bytes.length);
            if (!receive(stream->from, nothing, &bytes))
                break;
        }
        return end_stream(stream);
    }
    hook_server_check_reply(relay->server, &bytes);
    send_all(stream->to, bytes.data, bytes.length);
    /* What a hook has left running must not add to the reply, nor die of a closed pipe. */
    for (fd_close(&stream->to); receive(stream->from, nothing, &bytes);)
        buffer_resize(&bytes, 0);
    return end_stream(stream);
}

int hook_relay_start(struct hook_server *server, int pidfd, const int *to_agent,
                     const int *to_program)
{
    struct hook_relay *relay = memory_new(sizeof *relay);
    *relay = (struct hook_relay){ server, pidfd, .references = 1 + RELAYED_STREAMS };
    sem_init(&relay->decided, false, 0);
    int result = 0;
    for (int i = 0; i < RELAYED_STREAMS; i++) {
        struct relayed_stream *stream = memory_new(sizeof *stream);
        *stream = i == STDIN_FILENO ? (struct relayed_stream){ relay, to_agent[i], to_program[i] }
                                    : (struct relayed_stream){ relay, to_program[i], to_agent[i] };
        bool is_relayed = stream->from >= 0 && stream->to >= 0;
        if (is_relayed && result == 0)
            result = thread_spawn(i == STDIN_FILENO ? relay_input : relay_output, stream);
        if (!is_relayed || result < 0)
            end_stream(stream);
    }
    relay_unref(relay);
    return result;
}
