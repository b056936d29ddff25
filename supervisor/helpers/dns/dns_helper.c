#include "supervisor/helpers/dns/dns_helper.h"

#include "share/base/memory.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/helpers/dns/dns_message.h"

#include <arpa/nameser.h>
#include <string.h>

enum { MAX_QUERY = 1232, MAX_STREAMS = 1024, MAX_QUERIES_PER_WAKEUP = 64 };

struct dns_process {
    uv_loop_t *loop;
    struct channel *supervisor;
    struct dns_source source;
    struct socket_poll *datagrams;
    unsigned streams;
    char *answer; /* NULL until the supervisor has given it */
};

struct dns_stream {
    struct dns_process *self;
    struct socket_poll *watch;
    size_t length;
    uint8_t input[NS_INT16SZ + MAX_QUERY];
};

/* The caller frees the answer. The helper exits if the supervisor has gone. */
static char *ask(struct dns_process *self, struct message question)
{
    channel_send(self->supervisor, question);
    while (!self->answer)
        channel_wait(self->supervisor, -1);
    return TAKE(self->answer);
}

static struct ip_address address_of(const char *name, int family, void *self)
{
    struct ip_address address;
    AUTO_FREE char *answer =
        ask(self, (struct message){ DNS_ADDRESS_OF, (uint64_t)family, name, .size = strlen(name) });
    memcpy(&address, answer, sizeof address);
    return address;
}

static bool name_of(const struct ip_address *address, struct host_name *name, void *self)
{
    AUTO_FREE char *answer =
        ask(self, (struct message){ DNS_NAME_OF, .bytes = address, .size = sizeof *address });
    snprintf(name->text, sizeof name->text, "%s", answer);
    return answer[0];
}

static void on_datagram(void *data, int events)
{
    struct dns_process *self = data;
    int fd = socket_poll_fd(self->datagrams);
    for (int i = 0; i < MAX_QUERIES_PER_WAKEUP; i++) {
        uint8_t query[MAX_QUERY];
        uint8_t reply[DNS_MAX_REPLY];
        struct socket_name from = { .size = sizeof(from.v6) };
        ssize_t size = recvfrom(fd, query, sizeof(query), 0, &from.any, &from.size);
        if (size < 0)
            return;
        size = dns_answer(&self->source, query, size, reply);
        if (size > 0)
            sendto(fd, reply, size, 0, &from.any, from.size);
    }
}

/* False when the client breaks the protocol, or has left a socket buffer of replies unread. */
static bool answer_stream(struct dns_stream *stream)
{
    while (stream->length >= NS_INT16SZ) {
        size_t whole = NS_INT16SZ + ns_get16(stream->input);
        if (whole > stream->length)
            return whole <= sizeof(stream->input);
        uint8_t reply[NS_INT16SZ + DNS_MAX_REPLY];
        ssize_t size = dns_answer(&stream->self->source, stream->input + NS_INT16SZ,
                                  whole - NS_INT16SZ, reply + NS_INT16SZ);
        ns_put16(size, reply);
        if (size == 0 || send(socket_poll_fd(stream->watch), reply, NS_INT16SZ + size,
                              MSG_NOSIGNAL) != NS_INT16SZ + size)
            return false;
        stream->length -= whole;
        memmove(stream->input, stream->input + whole, stream->length);
    }
    return true;
}

static void on_stream(void *data, int events)
{
    struct dns_stream *stream = data;
    ssize_t size = recv(socket_poll_fd(stream->watch), stream->input + stream->length,
                        sizeof(stream->input) - stream->length, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0)
        stream->length += size;
    if (size > 0 && answer_stream(stream))
        return;
    stream->self->streams--;
    socket_poll_close(&stream->watch);
    free(stream);
}

static void receive(struct message *message, void *state)
{
    struct dns_process *self = state;
    if (message->type == DNS_ANSWER) {
        self->answer = memory_copy(message->bytes, message->size);
    } else if (message->type == DNS_DATAGRAMS && message->fd_count) {
        self->datagrams =
            socket_poll_new(self->loop, message_take_fd(message, 0), on_datagram, self);
        socket_poll_set(self->datagrams, UV_READABLE);
    } else if (message->type == DNS_STREAM && message->fd_count && self->streams < MAX_STREAMS) {
        struct dns_stream *stream = memory_new(sizeof(*stream));
        stream->self = self;
        stream->watch = socket_poll_new(self->loop, message_take_fd(message, 0), on_stream, stream);
        socket_poll_set(stream->watch, UV_READABLE);
        self->streams++;
    }
}

static void *start(uv_loop_t *loop, struct channel *supervisor, void *argument)
{
    struct dns_process *self = memory_new(sizeof *self);
    *self = (struct dns_process){ loop, supervisor, .source = { address_of, name_of, self } };
    return self;
}

const struct helper_spec dns_helper = {
    .process_name = "gatehouse-dns",
    .title = "DNS",
    .max_message_size = MAX_HOST_NAME,
    .start = start,
    .receive = receive,
};
