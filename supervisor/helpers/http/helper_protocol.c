#include "supervisor/helpers/http/helper_protocol.h"

#include "share/base/io.h"

#include <string.h>

size_t packet_fill(struct packet *packet, uint64_t connection, enum packet_type type,
                   const char *method, const char *path, const char *text)
{
    memset(packet, 0, offsetof(struct packet, path));
    packet->connection = connection;
    packet->type = type;
    snprintf(packet->method, sizeof packet->method, "%s", method ?: "");
    snprintf(packet->text, sizeof packet->text, "%s", text ?: "");
    snprintf(packet->path, sizeof packet->path, "%s", path ?: "");
    return offsetof(struct packet, path) + strlen(packet->path) + 1;
}

int packet_receive(int socket, struct packet *packet, int *fd)
{
    *fd = -1;
    ssize_t size = io_receive_fd(socket, packet, sizeof *packet, fd);
    if (size == -EAGAIN)
        return -EAGAIN;
    ssize_t path_size = size - (ssize_t)offsetof(struct packet, path);
    if (path_size <= 0 || (size_t)path_size > sizeof packet->path || packet->path[path_size - 1] ||
        packet->method[sizeof packet->method - 1] || packet->text[sizeof packet->text - 1]) {
        fd_close(fd);
        return -EPIPE;
    }
    return 0;
}
