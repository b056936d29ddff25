#include "supervisor/core/channel.h"

#include "share/base/memory.h"
#include "supervisor/core/socket_poll.h"

#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum { MAX_PACKET_BYTES = 32 << 10, MAX_PACKETS_PER_WAKEUP = 256 };

/* A long message is sent as several packets. The last one carries the descriptors. */
struct packet_header {
    uint64_t id;
    uint32_t type;
    uint32_t continues;
};

struct unsent_packet {
    STAILQ_ENTRY(unsent_packet) link;
    int fds[IO_MAX_FDS];
    size_t fd_count;
    size_t size;
    char bytes[];
};

struct channel {
    struct socket_poll *poll; /* NULL once it is closed */
    const struct channel_handlers *handlers;
    void *data;
    size_t max_size;
    struct buffer incoming; /* the packets of a message so far */
    STAILQ_HEAD(, unsent_packet) unsent;
    bool receiving; /* a handler may be running, so channel_close must not free it yet */
};

int message_take_fd(struct message *message, size_t index)
{
    return index < message->fd_count ? fd_take(&message->fds[index]) : -1;
}

void message_close_fds(struct message *message)
{
    for (size_t i = 0; i < message->fd_count; i++)
        fd_close(&message->fds[i]);
}

bool message_copy(const struct message *message, void *into, size_t size)
{
    if (message->size == size)
        memcpy(into, message->bytes, size);
    return message->size == size;
}

static void drop_first_unsent(struct channel *channel)
{
    struct unsent_packet *packet = STAILQ_FIRST(&channel->unsent);
    STAILQ_REMOVE_HEAD(&channel->unsent, link);
    for (size_t i = 0; i < packet->fd_count; i++)
        fd_close(&packet->fds[i]);
    free(packet);
}

static void send_unsent(struct channel *channel)
{
    int fd = socket_poll_fd(channel->poll);
    for (struct unsent_packet *packet; (packet = STAILQ_FIRST(&channel->unsent));) {
        int result = io_send_fds(fd, packet->bytes, packet->size, packet->fds, packet->fd_count);
        if (result == -EAGAIN)
            break;
        /* Neither end can go on after a lost packet. This makes both read an end of file. */
        if (result < 0)
            shutdown(fd, SHUT_RDWR);
        drop_first_unsent(channel);
    }
    socket_poll_set(channel->poll,
                    UV_READABLE | (STAILQ_EMPTY(&channel->unsent) ? 0 : UV_WRITABLE));
}

void channel_send(struct channel *channel, struct message message)
{
    size_t done = 0;
    do {
        size_t size =
            message.size - done < MAX_PACKET_BYTES ? message.size - done : MAX_PACKET_BYTES;
        struct packet_header header = { message.id, message.type, done + size < message.size };
        struct unsent_packet *packet = memory_new(sizeof *packet + sizeof header + size);
        packet->size = sizeof header + size;
        packet->fd_count = header.continues ? 0 : message.fd_count;
        memcpy(packet->fds, message.fds, sizeof packet->fds);
        memcpy(packet->bytes, &header, sizeof header);
        if (size)
            memcpy(packet->bytes + sizeof header, (const char *)message.bytes + done, size);
        STAILQ_INSERT_TAIL(&channel->unsent, packet, link);
        done += size;
    } while (done < message.size);
    send_unsent(channel);
}

/* Returns 0, -EAGAIN if no packet waits, or -EPIPE. */
static int receive_packet(struct channel *channel)
{
    /* One byte longer than any packet, so that one that is too long shows. */
    char packet[sizeof(struct packet_header) + MAX_PACKET_BYTES + 1];
    struct packet_header header;
    AUTO(message_close_fds) struct message message = { .fd_count = IO_MAX_FDS };
    ssize_t got = io_receive_fds(socket_poll_fd(channel->poll), packet, sizeof packet, message.fds,
                                 &message.fd_count);
    if (got == -EAGAIN)
        return -EAGAIN;
    if (got < (ssize_t)sizeof header || got == sizeof packet)
        return -EPIPE;
    memcpy(&header, packet, sizeof header);
    buffer_add(&channel->incoming, packet + sizeof header, (size_t)got - sizeof header);
    if (channel->incoming.length > channel->max_size)
        return -EPIPE;
    if (header.continues)
        return 0;

    message.type = header.type;
    message.id = header.id;
    message.size = channel->incoming.length;
    AUTO_FREE char *bytes = buffer_take(&channel->incoming);
    message.bytes = bytes;
    channel->handlers->received(&message, channel->data);
    return 0;
}

static void on_ready(void *data, int events)
{
    struct channel *channel = data;
    int result = 0;
    send_unsent(channel);
    channel->receiving = true;
    for (int i = 0; i < MAX_PACKETS_PER_WAKEUP && result == 0 && channel->poll; i++)
        result = receive_packet(channel);
    if (result == -EPIPE)
        channel->handlers->broken(channel->data);
    channel->receiving = false;
    if (!channel->poll)
        free(channel);
}

bool channel_wait(struct channel *channel, int timeout_ms)
{
    struct pollfd socket = { socket_poll_fd(channel->poll),
                             POLLIN | (STAILQ_EMPTY(&channel->unsent) ? 0 : POLLOUT), 0 };
    if (TEMP_FAILURE_RETRY(poll(&socket, 1, timeout_ms)) <= 0)
        return false;
    on_ready(channel, 0);
    return true;
}

int channel_make_pair(int *one, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    *one = ends[0];
    *other = ends[1];
    return 0;
}

struct channel *channel_open(uv_loop_t *loop, int fd, size_t max_size,
                             const struct channel_handlers *handlers, void *data)
{
    struct channel *channel = memory_new(sizeof *channel);
    channel->poll = socket_poll_new(loop, fd, on_ready, channel);
    channel->handlers = handlers;
    channel->data = data;
    channel->max_size = max_size;
    STAILQ_INIT(&channel->unsent);
    socket_poll_set(channel->poll, UV_READABLE);
    return channel;
}

void channel_close(struct channel *channel)
{
    while (!STAILQ_EMPTY(&channel->unsent))
        drop_first_unsent(channel);
    buffer_release(&channel->incoming);
    socket_poll_close(&channel->poll);
    if (!channel->receiving)
        free(channel);
}
