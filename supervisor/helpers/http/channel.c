#include "supervisor/helpers/http/channel.h"

#include "share/base/io.h"
#include "share/base/memory.h"

#include <sys/queue.h>

enum { PACKETS_AT_ONCE = 256 };

struct waiting {
    STAILQ_ENTRY(waiting) link;
    uint64_t connection;
    enum packet_type type;
    char *text;
    int fd;
};

struct channel {
    uv_poll_t poll;
    int fd; /* -1 once closed */
    STAILQ_HEAD(, waiting) outbox;
    void (*heard)(const struct packet *packet, void *data);
    void *data;
};

static void on_ready(uv_poll_t *poll, int status, int events);

static void drop_first(struct channel *channel)
{
    struct waiting *first = STAILQ_FIRST(&channel->outbox);
    STAILQ_REMOVE_HEAD(&channel->outbox, link);
    fd_close(&first->fd);
    free(first->text);
    free(first);
}

static void flush(struct channel *channel)
{
    for (struct waiting *first; (first = STAILQ_FIRST(&channel->outbox));) {
        struct packet packet;
        size_t size = packet_fill(&packet, first->connection, first->type, NULL, NULL, first->text);
        if (io_send_fd(channel->fd, &packet, size, first->fd) == -EAGAIN)
            break;
        drop_first(channel);
    }
}

static void watch(struct channel *channel)
{
    int writable = STAILQ_EMPTY(&channel->outbox) ? 0 : UV_WRITABLE;
    uv_poll_start(&channel->poll, UV_READABLE | writable, on_ready);
}

void channel_drain(struct channel *channel)
{
    for (int i = 0; i < PACKETS_AT_ONCE && channel->fd >= 0; i++) {
        struct packet packet;
        AUTO_FD int unwanted = -1;
        int result = packet_receive(channel->fd, &packet, &unwanted);
        if (result == -EAGAIN)
            return;
        channel->heard(result < 0 ? NULL : &packet, channel->data);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct channel *channel = poll->data;
    if (events & UV_WRITABLE) {
        flush(channel);
        watch(channel);
    }
    channel_drain(channel);
}

int channel_open(uv_loop_t *loop, int fd, void (*heard)(const struct packet *packet, void *data),
                 void *data, struct channel **channel)
{
    AUTO_FREE struct channel *made = memory_new(sizeof *made);
    int result = uv_poll_init(loop, &made->poll, fd);
    if (result < 0) {
        close(fd);
        return result;
    }
    made->poll.data = made;
    made->fd = fd;
    made->heard = heard;
    made->data = data;
    STAILQ_INIT(&made->outbox);
    watch(made);
    *channel = TAKE(made);
    return 0;
}

void channel_send(struct channel *channel, uint64_t connection, enum packet_type type,
                  const char *text, int fd)
{
    struct waiting *waiting = memory_new(sizeof *waiting);
    *waiting = (struct waiting){
        .connection = connection, .type = type, .text = string_copy(text), .fd = fd
    };
    STAILQ_INSERT_TAIL(&channel->outbox, waiting, link);
    flush(channel);
    if (!STAILQ_EMPTY(&channel->outbox))
        watch(channel);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void channel_close(struct channel *channel)
{
    while (!STAILQ_EMPTY(&channel->outbox))
        drop_first(channel);
    uv_close((uv_handle_t *)&channel->poll, on_closed);
    fd_close(&channel->fd);
}
