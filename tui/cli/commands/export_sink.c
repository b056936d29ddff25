#include "tui/cli/commands/export_sink.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <linux/sockios.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { SEND_AT = 64 << 10, ACKNOWLEDGE_POLL_MS = 5 };

static int connect_to(struct export_sink *sink, const struct sockaddr *address, socklen_t size,
                      int type)
{
    AUTO_FD int fd = socket(address->sa_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, address, size) < 0)
        return -errno;
    sink->fd = fd_take(&fd);
    sink->datagrams = type == SOCK_DGRAM;
    return 0;
}

static int connect_unix(struct export_sink *sink, const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path) + 1);
    const struct sockaddr *any = (struct sockaddr *)&address;
    int result = connect_to(sink, any, sizeof address, SOCK_DGRAM);
    return result == -EPROTOTYPE ? connect_to(sink, any, sizeof address, SOCK_STREAM) : result;
}

static int connect_host(struct export_sink *sink, const char *place, int type, struct error *error)
{
    AUTO_FREE char *host = string_copy(place + (*place == '['));
    char *end = host + strcspn(host, *place == '[' ? "]" : ":");
    const char *colon = strchr(end, ':');
    const char *port = colon ? colon + 1 : "514";
    *end = '\0';
    /* getaddrinfo would take a larger number modulo 65536. */
    char *rest;
    long number = strtol(port, &rest, 10);
    if (!*rest && (number < 1 || number > UINT16_MAX))
        return error_message(error, EINVAL, "the port in %s is not from 1 to 65535", sink->address);
    struct addrinfo *found;
    int code = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = type }, &found);
    if (code)
        return error_message(error, EHOSTUNREACH, "cannot find %s: %s", sink->address,
                             gai_strerror(code));
    int result = -EHOSTUNREACH;
    for (const struct addrinfo *at = found; at && result < 0; at = at->ai_next)
        result = connect_to(sink, at->ai_addr, at->ai_addrlen, type);
    freeaddrinfo(found);
    return result < 0 ? error_errno(error, result, "cannot connect to %s", sink->address) : 0;
}

int export_sink_open(struct export_sink *sink, const char *address, bool syslog,
                     struct error *error)
{
    *sink = (struct export_sink){ .address = address, .fd = address ? -1 : STDOUT_FILENO };
    if (!address)
        return 0;
    signal(SIGPIPE, SIG_IGN);
    if (text_starts(address, "unix:")) {
        int result = connect_unix(sink, address + strlen("unix:"));
        return result < 0 ? error_errno(error, result, "cannot connect to %s", address) : 0;
    }
    bool tcp = text_starts(address, "tcp://");
    if (!tcp && !text_starts(address, "udp://"))
        return error_message(error, EINVAL,
                             "--to takes tcp://HOST:PORT, udp://HOST:PORT or unix:PATH");
    sink->counted = tcp && syslog;
    return connect_host(sink, address + strlen("tcp://"), tcp ? SOCK_STREAM : SOCK_DGRAM, error);
}

void export_sink_close(struct export_sink *sink)
{
    if (sink->address)
        fd_close(&sink->fd);
    buffer_release(&sink->waiting);
}

int export_sink_send(struct export_sink *sink, const char *message, size_t size,
                     struct error *error)
{
    if (sink->counted)
        buffer_add_format(&sink->waiting, "%zu ", size);
    buffer_add(&sink->waiting, message, size);
    if (!sink->counted && !sink->datagrams)
        buffer_add_byte(&sink->waiting, '\n');
    bool due = sink->datagrams || sink->waiting.length >= SEND_AT;
    return due ? export_sink_flush(sink, false, error) : 0;
}

/* Waits for the socket's send queue to empty. A write alone proves nothing: on a closed connection
 * it succeeds, and the reset comes later. A receiver that has shut down only its sending side still
 * acknowledges, so end of input is no failure. The kernel has no event for an empty queue, hence
 * the polling. */
static int await_acknowledgement(int fd)
{
    for (int left = 1; left;) {
        struct pollfd closed = { .fd = fd };
        if (ioctl(fd, SIOCOUTQ, &left) < 0)
            return -errno;
        if (poll(&closed, 1, left ? ACKNOWLEDGE_POLL_MS : 0) > 0 &&
            (left || (closed.revents & POLLERR)))
            return -ECONNRESET;
    }
    return 0;
}

int export_sink_flush(struct export_sink *sink, bool safely, struct error *error)
{
    int result = io_write_all(sink->fd, sink->waiting.data, sink->waiting.length);
    buffer_resize(&sink->waiting, 0);
    if (result == 0 && safely && sink->address && !sink->datagrams)
        result = await_acknowledgement(sink->fd);
    else if (result == 0 && safely && fdatasync(sink->fd) < 0 && errno != EINVAL)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot write to %s",
                           sink->address ? sink->address : "standard output");
    return 0;
}
