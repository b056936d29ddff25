#include "supervisor/helpers/dns/dns_helper.h"

#include "share/base/memory.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/helpers/dns/dns_message.h"

#include <arpa/nameser.h>
#include <string.h>
#include <sys/queue.h>

enum { MAX_QUERY = 1232, MAX_STREAMS = 1024, MAX_QUERIES_PER_WAKEUP = 64 };

struct dns_process {
    uv_loop_t *loop;
    struct channel *supervisor;
    struct dns_source source;
    struct socket_poll *datagrams;
    LIST_HEAD(, dns_stream) streams;
    unsigned stream_count;
    char *answer; /* NULL until the supervisor has given it */
};

struct dns_stream {
    struct dns_process *self;
    LIST_ENTRY(dns_stream) link;
    uint64_t id;
    struct socket_poll *watch;
    bool waits; /* for the records that its first query wants */
    bool broken;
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

/* Sends the reply to the first query, and drops that query. The reply starts after room for its
 * size. False if there is none, or the client has left a socket buffer of replies unread. */
static bool send_reply(struct dns_stream *stream, uint8_t *reply, size_t size)
{
    size_t whole = NS_INT16SZ + ns_get16(stream->input);
    stream->length -= whole;
    memmove(stream->input, stream->input + whole, stream->length);
    ns_put16(size, reply);
    return size > 0 && send(socket_poll_fd(stream->watch), reply, NS_INT16SZ + size,
                            MSG_NOSIGNAL) == (ssize_t)(NS_INT16SZ + size);
}

/* False when the stream is to be closed. */
static bool answer_stream(struct dns_stream *stream)
{
    while (!stream->waits && stream->length >= NS_INT16SZ) {
        const uint8_t *query = stream->input + NS_INT16SZ;
        size_t size = ns_get16(stream->input);
        if (NS_INT16SZ + size > stream->length)
            return size <= MAX_QUERY;
        struct record_query wanted;
        uint8_t reply[NS_INT16SZ + DNS_MAX_REPLY];
        stream->waits = dns_wants_records(query, size, &wanted);
        if (stream->waits)
            channel_send(
                stream->self->supervisor,
                (struct message){ DNS_RECORDS_OF, stream->id, &wanted, .size = sizeof wanted });
        else if (!send_reply(stream, reply,
                             dns_answer(&stream->self->source, query, size, reply + NS_INT16SZ)))
            return false;
    }
    return true;
}

static void on_stream(void *data, int events)
{
    struct dns_stream *stream = data;
    struct dns_process *self = stream->self;
    socket_poll_set(stream->watch, UV_READABLE);
    ssize_t size = recv(socket_poll_fd(stream->watch), stream->input + stream->length,
                        sizeof(stream->input) - stream->length, 0);
    if (size > 0)
        stream->length += size;
    bool is_open = size > 0 || (size < 0 && errno == EAGAIN);
    if (is_open && !stream->broken && answer_stream(stream))
        return;
    channel_send(self->supervisor, (struct message){ DNS_STREAM_CLOSED, .id = stream->id });
    self->stream_count--;
    LIST_REMOVE(stream, link);
    socket_poll_close(&stream->watch);
    free(stream);
}

static void add_stream(struct dns_process *self, struct message *message)
{
    if (!message->fd_count || self->stream_count == MAX_STREAMS) {
        channel_send(self->supervisor, (struct message){ DNS_STREAM_CLOSED, .id = message->id });
        return;
    }
    struct dns_stream *stream = memory_new(sizeof(*stream));
    stream->self = self;
    stream->id = message->id;
    stream->watch = socket_poll_new(self->loop, message_take_fd(message, 0), on_stream, stream);
    socket_poll_set(stream->watch, UV_READABLE);
    LIST_INSERT_HEAD(&self->streams, stream, link);
    self->stream_count++;
}

/* This may run while another query waits for the supervisor, so on_stream does the rest. */
static void take_records(struct dns_process *self, const struct message *message)
{
    struct dns_stream *stream = LIST_FIRST(&self->streams);
    while (stream && stream->id != message->id)
        stream = LIST_NEXT(stream, link);
    if (!stream || !stream->waits)
        return;
    uint8_t reply[NS_INT16SZ + DNS_MAX_RECORDS_SIZE];
    size_t size = dns_answer_with(stream->input + NS_INT16SZ, ns_get16(stream->input),
                                  message->type == DNS_RECORDS ? message->bytes : NULL,
                                  message->size, reply + NS_INT16SZ);
    stream->waits = false;
    stream->broken = !send_reply(stream, reply, size);
    socket_poll_set(stream->watch, UV_READABLE | UV_WRITABLE);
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
    } else if (message->type == DNS_STREAM) {
        add_stream(self, message);
    } else if (message->type == DNS_RECORDS || message->type == DNS_NO_RECORDS) {
        take_records(self, message);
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
    .max_message_size = sizeof(struct record_query),
    .start = start,
    .receive = receive,
};
