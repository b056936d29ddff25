#include "tui/doctor/demo_server.h"

#include "share/base/pidfd.h"
#include "tui/client/control_client.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { TIMEOUT_MS = 1000 };

int demo_server_listen(uint16_t *port, struct error *error)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    AUTO_FD int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, &address, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, &address, &size) < 0)
        return error_errno(error, errno, "cannot listen on the loopback");
    *port = ntohs(address.sin_port);
    return fd_take(&listener);
}

static void serve_one(int listener)
{
    static const char response[] = "HTTP/1.0 200 OK\r\n\r\n  charts 1.4.2\n";
    char request[4096];
    AUTO_FD int client = accept(listener, NULL, NULL);
    if (client >= 0 && poll(&(struct pollfd){ client, POLLIN, 0 }, 1, TIMEOUT_MS) > 0 &&
        read(client, request, sizeof request) > 0)
        send(client, response, sizeof response - 1, MSG_NOSIGNAL);
}

/* An idle control connection becomes readable only when its run ends. */
static void serve_during(int listener, int64_t run)
{
    struct error ignored;
    AUTO_FD int control = control_client_connect(run, &ignored);
    struct pollfd fds[] = { { control, POLLIN, 0 }, { listener, POLLIN, 0 } };
    while (control >= 0 && !fds[0].revents)
        if (poll(fds, 2, -1) > 0 && fds[1].revents)
            serve_one(listener);
}

int demo_server_start(int listener, struct error *error)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_client_list(&runs);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (size_t i = 0; i < count; i++)
            serve_during(listener, runs[i]);
        _exit(0);
    }
    int server = child < 0 ? -1 : pidfd_open(child, 0);
    return server < 0 ? error_errno(error, errno, "cannot start the demo's server") : server;
}

void demo_server_stop(int server)
{
    siginfo_t info;
    pidfd_send_signal(server, SIGKILL, NULL, 0);
    waitid(P_PIDFD, server, &info, WEXITED);
}
