#include "share/vt/viewer_protocol.h"

#include "share/base/io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { HEADER = 1 + sizeof(uint32_t), SOCKET_BUFFER = 32 << 10, MAX_LEFT = 64 << 20 };

void frame_add(struct buffer *out, enum frame_type type, const void *bytes, size_t size)
{
    uint32_t length = size;
    buffer_add_byte(out, (char)type);
    buffer_add(out, &length, sizeof length);
    if (size)
        buffer_add(out, bytes, size);
}

bool frame_next(const struct buffer *in, size_t *offset, struct frame *frame)
{
    if (in->length - *offset < HEADER)
        return false;
    const char *at = in->data + *offset;
    uint32_t length;
    memcpy(&length, at + 1, sizeof length);
    if (in->length - *offset - HEADER < length)
        return false;
    *frame = (struct frame){ .type = (unsigned char)*at, .bytes = at + HEADER, .size = length };
    *offset += HEADER + length;
    return true;
}

int frame_send(int socket, struct buffer *out)
{
    if (!out->length)
        return 0;
    ssize_t sent = send(socket, out->data, out->length, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    buffer_drop(out, sent);
    return 0;
}

int frame_receive(int socket, struct buffer *in)
{
    char bytes[2 * SOCKET_BUFFER];
    AUTO_FD int rest = -1;
    ssize_t size = io_receive_fd(socket, bytes, sizeof bytes, &rest);
    if (size == -EAGAIN)
        return 0;
    if (size <= 0)
        return -EPIPE;
    buffer_add(in, bytes, size);
    return rest < 0 ? 0 : io_read_all(rest, MAX_LEFT, in);
}

void frame_prepare(int socket)
{
    fcntl(socket, F_SETFL, O_NONBLOCK);
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BUFFER }, sizeof(int));
}

void frame_send_last(int socket, struct buffer *out)
{
    if (frame_send(socket, out) < 0 || !out->length)
        return;
    AUTO_FD int rest = memfd_create("output", MFD_CLOEXEC);
    if (rest < 0 || io_write_all(rest, out->data + 1, out->length - 1) < 0)
        return;
    lseek(rest, 0, SEEK_SET);
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ 4 * SOCKET_BUFFER }, sizeof(int));
    io_send_fd(socket, out->data, 1, rest);
}
