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

static int connect_to(struct outlet *outlet, const struct sockaddr *address, socklen_t size,
                      int type)
{
    AUTO_FD int fd = socket(address->sa_family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, address, size) < 0)
        return -errno;
    outlet->fd = fd_take(&fd);
    outlet->datagrams = type == SOCK_DGRAM;
    return 0;
}

static int connect_unix(struct outlet *outlet, const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path) + 1);
    const struct sockaddr *any = (struct sockaddr *)&address;
    int result = connect_to(outlet, any, sizeof address, SOCK_DGRAM);
    return result == -EPROTOTYPE ? connect_to(outlet, any, sizeof address, SOCK_STREAM) : result;
}

static int connect_host(struct outlet *outlet, const char *place, int type, struct error *error)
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
        return error_message(error, EINVAL, "the port in %s is not from 1 to 65535",
                             outlet->address);
    struct addrinfo *found;
    int code = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = type }, &found);
    if (code)
        return error_message(error, EHOSTUNREACH, "cannot find %s: %s", outlet->address,
                             gai_strerror(code));
    int result = -EHOSTUNREACH;
    for (const struct addrinfo *at = found; at && result < 0; at = at->ai_next)
        result = connect_to(outlet, at->ai_addr, at->ai_addrlen, type);
    freeaddrinfo(found);
    return result < 0 ? error_errno(error, result, "cannot connect to %s", outlet->address) : 0;
}

int outlet_open(struct outlet *outlet, const char *address, bool syslog, struct error *error)
{
    *outlet = (struct outlet){ .address = address, .fd = address ? -1 : STDOUT_FILENO };
    if (!address)
        return 0;
    signal(SIGPIPE, SIG_IGN);
    if (text_starts(address, "unix:")) {
        int result = connect_unix(outlet, address + strlen("unix:"));
        return result < 0 ? error_errno(error, result, "cannot connect to %s", address) : 0;
    }
    bool tcp = text_starts(address, "tcp://");
    if (!tcp && !text_starts(address, "udp://"))
        return error_message(error, EINVAL,
                             "--to takes tcp://HOST:PORT, udp://HOST:PORT or unix:PATH");
    outlet->counted = tcp && syslog;
    return connect_host(outlet, address + strlen("tcp://"), tcp ? SOCK_STREAM : SOCK_DGRAM, error);
}

void outlet_close(struct outlet *outlet)
{
    if (outlet->address)
        fd_close(&outlet->fd);
    buffer_release(&outlet->waiting);
}

int outlet_send(struct outlet *outlet, const char *message, size_t size, struct error *error)
{
    if (outlet->counted)
        buffer_add_format(&outlet->waiting, "%zu ", size);
    buffer_add(&outlet->waiting, message, size);
    if (!outlet->counted && !outlet->datagrams)
        buffer_add_byte(&outlet->waiting, '\n');
    bool due = outlet->datagrams || outlet->waiting.length >= SEND_AT;
    return due ? outlet_flush(outlet, false, error) : 0;
}

/* A write to a closed connection succeeds, and the reset comes later. A receiver that has only shut
 * its own direction still acknowledges. The kernel has no event for an empty send queue. */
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

int outlet_flush(struct outlet *outlet, bool safely, struct error *error)
{
    int result = io_write_all(outlet->fd, outlet->waiting.data, outlet->waiting.length);
    buffer_resize(&outlet->waiting, 0);
    if (result == 0 && safely && outlet->address && !outlet->datagrams)
        result = await_acknowledgement(outlet->fd);
    else if (result == 0 && safely && fdatasync(outlet->fd) < 0 && errno != EINVAL)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot write to %s",
                           outlet->address ? outlet->address : "standard output");
    return 0;
}
