#include "supervisor/net/dns/dns_server.h"

#include "share/base/memory.h"
#include "supervisor/net/dns/dns_message.h"
#include "supervisor/net/socket_poll.h"
#include "supervisor/net/sockets.h"

#include <arpa/nameser.h>
#include <netinet/tcp.h>
#include <string.h>

enum { MAX_QUERY = 1232, MAX_STREAMS = 1024, QUERIES_A_TURN = 64, RECEIVE_BUFFER = 4 << 20 };

struct stub {
    struct parts *parts;
    struct names *names;
    struct watch *datagrams;
    unsigned streams;
};

struct stream {
    struct stub *stub;
    struct watch *watch;
    size_t length;
    uint8_t input[NS_INT16SZ + MAX_QUERY];
};

struct address stub_address(void)
{
    return address_v4(0x7f000035, NS_DEFAULTPORT);
}

struct stub *stub_new(struct parts *parts, struct names *names)
{
    struct stub *stub = memory_new(sizeof(*stub));
    stub->parts = parts;
    stub->names = names;
    return stub;
}

static size_t answer(struct stub *stub, const uint8_t *query, size_t size, uint8_t *reply)
{
    struct policy *policy = gate_policy(stub->parts->gate);
    size = dns_answer(stub->names, policy_settings(policy), query, size, reply);
    policy_unref(policy);
    return size;
}

static void datagram_ready(void *data, int events)
{
    struct stub *stub = data;
    int fd = watch_fd(stub->datagrams);
    for (int i = 0; i < QUERIES_A_TURN; i++) {
        uint8_t query[MAX_QUERY];
        uint8_t reply[DNS_MOST_REPLY];
        struct socket_name from = { .size = sizeof(from.v6) };
        ssize_t size = recvfrom(fd, query, sizeof(query), 0, &from.any, &from.size);
        if (size < 0)
            return;
        size = answer(stub, query, size, reply);
        if (size > 0)
            sendto(fd, reply, size, 0, &from.any, from.size);
    }
}

int stub_listen(struct stub *stub, struct error *error)
{
    struct address address = stub_address();
    AUTO_FD int fd = sandbox_socket(stub->parts->sandbox, AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    int result = fd < 0 ? fd : socket_bind(fd, &address);
    if (result < 0)
        return error_errno(error, result, "cannot start the run's resolver");
    /* A dropped query costs its sender a timeout of seconds. */
    socket_set(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    stub->datagrams = watch_new(stub->parts->loop, fd_take(&fd), datagram_ready, stub);
    watch_set(stub->datagrams, UV_READABLE);
    return 0;
}

/* False when the client breaks the protocol, or has left a socket buffer of replies unread. */
static bool answer_stream(struct stream *stream)
{
    while (stream->length >= NS_INT16SZ) {
        size_t whole = NS_INT16SZ + ns_get16(stream->input);
        if (whole > stream->length)
            return whole <= sizeof(stream->input);
        uint8_t reply[NS_INT16SZ + DNS_MOST_REPLY];
        ssize_t size = answer(stream->stub, stream->input + NS_INT16SZ, whole - NS_INT16SZ,
                              reply + NS_INT16SZ);
        ns_put16(size, reply);
        if (size == 0 || send(watch_fd(stream->watch), reply, NS_INT16SZ + size, MSG_NOSIGNAL) !=
                             NS_INT16SZ + size)
            return false;
        stream->length -= whole;
        memmove(stream->input, stream->input + whole, stream->length);
    }
    return true;
}

static void stream_ready(void *data, int events)
{
    struct stream *stream = data;
    ssize_t size = recv(watch_fd(stream->watch), stream->input + stream->length,
                        sizeof(stream->input) - stream->length, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0)
        stream->length += size;
    if (size > 0 && answer_stream(stream))
        return;
    stream->stub->streams--;
    watch_close(&stream->watch);
    free(stream);
}

void stub_serve(struct stub *stub, int fd)
{
    if (stub->streams == MAX_STREAMS) {
        close(fd);
        return;
    }
    stub->streams++;
    socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    struct stream *stream = memory_new(sizeof(*stream));
    stream->stub = stub;
    stream->watch = watch_new(stub->parts->loop, fd, stream_ready, stream);
    watch_set(stream->watch, UV_READABLE);
}
