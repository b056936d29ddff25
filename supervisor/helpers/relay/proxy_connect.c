#include "supervisor/helpers/relay/proxy_connect.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/socket_poll.h"

#include <http_parser.h>

enum { TIMEOUT_MS = 120000, READ_SIZE = 4096, SKIP_BODY = 2 };

struct proxy_connect {
    struct socket_poll *watch;
    uv_timer_t *timer;
    http_parser parser;
    bool replied;
    void (*done)(int result, int status, void *data);
    void *data;
};

static void finish(struct proxy_connect *tunnel, int result)
{
    socket_poll_close(&tunnel->watch);
    timer_close(&tunnel->timer);
    tunnel->done(result, tunnel->replied ? tunnel->parser.status_code : 0, tunnel->data);
    free(tunnel);
}

static int on_headers_complete(http_parser *parser)
{
    struct proxy_connect *tunnel = parser->data;
    tunnel->replied = true;
    return SKIP_BODY;
}

static void ready(void *data, int events)
{
    static const http_parser_settings callbacks = { .on_headers_complete = on_headers_complete };
    struct proxy_connect *tunnel = data;
    int fd = socket_poll_fd(tunnel->watch);
    char bytes[READ_SIZE];
    ssize_t size = recv(fd, bytes, sizeof(bytes), MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0)
        size = recv(fd, bytes, http_parser_execute(&tunnel->parser, &callbacks, bytes, size), 0);
    int status = tunnel->parser.status_code;
    if (size <= 0 || HTTP_PARSER_ERRNO(&tunnel->parser) != HPE_OK)
        finish(tunnel, -ECONNREFUSED);
    else if (tunnel->replied && status / 100 == 2)
        finish(tunnel, 0);
    else if (tunnel->replied)
        finish(tunnel, status == HTTP_STATUS_GATEWAY_TIMEOUT ? -ETIMEDOUT : -ECONNREFUSED);
}

static void time_out(uv_timer_t *timer)
{
    finish(timer->data, -ETIMEDOUT);
}

void proxy_connect_start(uv_loop_t *loop, int socket, const char *request,
                         void (*done)(int result, int status, void *data), void *data)
{
    struct proxy_connect *tunnel = memory_new(sizeof(*tunnel));
    tunnel->done = done;
    tunnel->data = data;
    http_parser_init(&tunnel->parser, HTTP_RESPONSE);
    tunnel->parser.data = tunnel;
    tunnel->timer = timer_new(loop, tunnel);
    uv_timer_start(tunnel->timer, time_out, TIMEOUT_MS, 0);
    tunnel->watch = socket_poll_new(loop, socket, ready, tunnel);
    socket_poll_set(tunnel->watch, UV_READABLE);

    /* A new socket has room for it. If not, the end of input reports the failure. */
    if (send(socket, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
        shutdown(socket, SHUT_RDWR);
}
