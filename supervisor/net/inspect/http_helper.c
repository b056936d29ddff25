#include "supervisor/net/inspect/http_helper.h"

#include "share/base/io.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/helpers/http/confine.h"
#include "supervisor/helpers/http/session.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum { CHANNEL_EVENT = 0, DEADLINE_CHECK_MS = 1000, MAX_REPORT = 64 * 1024 * 1024 };

static struct session *find_session(const struct helper *helper, uint64_t id)
{
    return hash_table_get(&helper->sessions, &id, sizeof id);
}

static void hear_supervisor(struct helper *helper)
{
    struct packet packet;
    AUTO_FD int fd = -1;
    int result = packet_receive(helper->channel, &packet, &fd);
    if (result == -EAGAIN)
        return;
    if (result < 0)
        _exit(0);
    struct session *session = find_session(helper, packet.connection);
    bool local = packet.type == PACKET_LOCAL_CLIENT;
    if (local || packet.type == PACKET_CLIENT)
        session_open(helper, packet.connection, packet.text, local, fd_take(&fd));
    else if (session)
        session_hear(session, &packet, fd_take(&fd));
}

static void dispatch(struct helper *helper, const struct epoll_event *event)
{
    uint64_t number = event->data.u64;
    struct session *session = find_session(helper, number & ~SESSION_CLIENT_EVENT);
    if (number == CHANNEL_EVENT)
        hear_supervisor(helper);
    else if (session)
        session_wake(session, (number & SESSION_CLIENT_EVENT) && (event->events & EPOLLRDHUP));
}

/* Plain epoll, since libuv may use io_uring, which no filter could bound. */
static _Noreturn void serve(struct helper *helper)
{
    int64_t checked_ms = 0;
    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(helper->poller, events, COUNT_OF(events),
                               helper->timed ? DEADLINE_CHECK_MS : -1);
        if (count < 0 && errno != EINTR)
            _exit(1);
        for (int i = 0; i < count; i++)
            dispatch(helper, &events[i]);
        int64_t now_ms = clock_steady_ms();
        if (!helper->timed || now_ms - checked_ms < DEADLINE_CHECK_MS)
            continue;
        checked_ms = now_ms;
        for (struct hash_cursor at = { 0 }; hash_table_next(&helper->sessions, &at);)
            session_check_deadline(at.value, now_ms);
    }
}

static void close_all_but(int one, int other)
{
    unsigned low = one < other ? one : other;
    unsigned high = one < other ? other : one;
    if (low > 0)
        close_range(0, low - 1, 0);
    if (high > low + 1)
        close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0U, 0);
}

/* Gives up the terminal with its signals, the supervisor's descriptors and its environment. */
static int withdraw(struct helper *helper, int report, struct error *error)
{
    setsid();
    signal(SIGPIPE, SIG_IGN);
    tzset();
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    close_all_but(helper->channel, report);
    /* Else a connection would get the number of standard error, and with it libc's messages. */
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR);

    struct epoll_event event = { .events = EPOLLIN, .data.u64 = CHANNEL_EVENT };
    helper->poller = epoll_create1(0);
    if (helper->poller < 0 || epoll_ctl(helper->poller, EPOLL_CTL_ADD, helper->channel, &event) < 0)
        return error_errno(error, errno, "cannot set up the HTTP helper");
    return confine_helper(error);
}

static void describe(const struct helper *helper, struct json_object *report)
{
    AUTO_STRINGS struct string_list placeholders = { 0 };
    for (size_t i = 0; i < helper->secrets.count; i++)
        string_list_add(&placeholders, helper->secrets.items[i].placeholder);
    AUTO_BUFFER struct buffer authority = { 0 };
    authority_add_pem(&helper->tls.authority, &authority);
    json_set_strings(report, "placeholders", &placeholders);
    json_set_text(report, "authority", buffer_text(&authority));
    json_set_text(report, "trusted", buffer_text(&helper->tls.trusted));
}

static int set_up(struct helper *helper, const struct settings *settings, int report_fd)
{
    struct error error;
    AUTO_JSON struct json_object *report = json_object_new_object();
    int result = secrets_fetch(settings, &helper->secrets, &error);
    result = result ?: tls_prepare(&helper->tls, &error) ?: withdraw(helper, report_fd, &error);
    if (result < 0)
        json_set_text(report, "error", error.message);
    else
        describe(helper, report);
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, report);
    return io_write_all(report_fd, line.data, line.length - 1) ?: result;
}

static _Noreturn void become_helper(const struct settings *settings, pid_t supervisor, int channel,
                                    int report)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != supervisor)
        _exit(1);
    prctl(PR_SET_NAME, "gatehouse-http");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    struct helper helper = { .channel = channel };
    if (set_up(&helper, settings, report) < 0)
        _exit(1);
    close(report);
    serve(&helper);
}

static int read_report(int fd, size_t secret_count, struct helper_start *start, struct error *error)
{
    AUTO_BUFFER struct buffer line = { 0 };
    int result = io_read_all(fd, MAX_REPORT, &line);
    AUTO_JSON struct json_object *report = json_parse_line(buffer_text(&line), line.length);
    if (result < 0 || !report)
        return error_message(error, EIO, "the HTTP helper ended before it was ready");
    AUTO_FREE char *failure = json_get_text(report, "error");
    if (failure)
        return error_message(error, EINVAL, "%s", failure);
    json_get_strings(report, "placeholders", &start->placeholders);
    start->authority = json_get_text(report, "authority");
    start->trusted = json_get_text(report, "trusted");
    if (!start->authority || !start->trusted || start->placeholders.count != secret_count)
        return error_message(error, EIO, "the HTTP helper's report is incomplete");
    return 0;
}

int helper_start(const struct settings *settings, struct helper_start *start, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, errno, "cannot make a socket for the HTTP helper");
    AUTO_FD int channel = ends[0];
    AUTO_FD int helpers_channel = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe for the HTTP helper");
    AUTO_FD int report = ends[0];
    AUTO_FD int helpers_report = ends[1];

    pid_t supervisor = getpid();
    start->pid = fork();
    if (start->pid < 0)
        return error_errno(error, errno, "cannot start the HTTP helper");
    if (start->pid == 0)
        become_helper(settings, supervisor, helpers_channel, helpers_report);
    fd_close(&helpers_report);
    int result = read_report(report, settings->secret_count, start, error);
    if (result < 0) {
        kill(start->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(start->pid, NULL, 0));
        return result;
    }
    start->channel = fd_take(&channel);
    return 0;
}

void helper_start_release(struct helper_start *start)
{
    string_list_release(&start->placeholders);
    free(start->authority);
    free(start->trusted);
}
