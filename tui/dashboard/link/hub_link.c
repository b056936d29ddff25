#include "tui/dashboard/link/hub_link.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/link/dashboard_child.h"
#include "tui/hub/hub.h"

#include <sys/param.h>

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    GRACE_MS = 200, /* between SIGTERM and SIGKILL */
    MIN_BACKOFF_MS = 250,
    MAX_BACKOFF_MS = 60000,
    STABLE_LINK_MS = 10000,
    PING_MS = 5000,
    SILENCE_TIMEOUT_MS = 20000,
    CALL_TIMEOUT_MS = 120000,
    MAX_ERRORS = 2048,
    MAX_BACKLOG = 16 << 20,
};

#define MAX_TIME_MS (INT64_C(1) << 46)

static int spawn(struct hub_link *link, const int streams[3])
{
    AUTO_FREE char *line = string_format("%s gatehouse serve", link->command ?: "");
    const char *remote[] = { "sh", "-c", line, NULL }, *local[] = { "gatehouse", "serve", NULL };
    /* In a session of its own, ssh cannot open /dev/tty to prompt across the screen. */
    return dashboard_child_start(link->command ? "/bin/sh" : "/proc/self/exe",
                                 (char *const *)(link->command ? remote : local), streams,
                                 link->own_session, &link->pid);
}

static int start_hub(struct hub_link *link, bool with_terminal)
{
    int *ours[3] = { &link->stream.out_fd, &link->stream.in_fd, &link->errors_fd };
    int theirs[3] = { -1, -1, -1 };
    int result = 0;
    for (int fd = 0; fd < 3 && result == 0; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0) {
            result = -errno;
            break;
        }
        theirs[fd] = ends[fd != STDIN_FILENO];
        *ours[fd] = ends[fd == STDIN_FILENO];
        fcntl(*ours[fd], F_SETFL, O_NONBLOCK);
    }
    link->own_session = !with_terminal;
    if (result == 0)
        result = spawn(link, theirs);
    for (int fd = 0; fd < 3; fd++)
        fd_close(&theirs[fd]);
    return result;
}

/* Closes the descriptors, and ends and reaps the process. */
static void stop_hub(struct hub_link *link)
{
    fd_close(&link->stream.in_fd);
    fd_close(&link->stream.out_fd);
    fd_close(&link->errors_fd);
    json_lines_release(&link->stream);
    if (link->pid <= 0)
        return;
    pid_t all = link->own_session ? -link->pid : link->pid;
    AUTO_FD int process = pidfd_open(link->pid, 0);
    kill(all, SIGTERM);
    poll(&(struct pollfd){ process, POLLIN, 0 }, 1, GRACE_MS);
    kill(all, SIGKILL);
    waitpid(link->pid, NULL, 0);
    link->pid = 0;
}

char *hub_link_name(const char *command)
{
    AUTO_FREE char *copy = string_copy(command);
    const char *name = "remote";
    char *rest = NULL;
    for (char *word = strtok_r(copy, " \t'\"", &rest); word; word = strtok_r(NULL, " \t'\"", &rest))
        if (word[0] != '-' && !strchr(word, '=') && !text_equal(word, "env"))
            name = word;
    for (const char *at = name; *at; at++)
        if ((*at == '@' || *at == '/') && at[1])
            name = at + 1;
    return string_copy(name);
}

void hub_link_init(struct hub_link *link, const char *command,
                   const struct hub_link_handlers *handlers, struct dashboard *dashboard)
{
    *link = (struct hub_link){
        .dashboard = dashboard,
        .handlers = handlers,
        .command = string_copy(command),
        .name = command ? hub_link_name(command) : string_copy("this machine"),
        .stream = { .in_fd = -1, .out_fd = -1 },
        .errors_fd = -1,
    };
}

void hub_link_release(struct hub_link *link)
{
    stop_hub(link);
    for (struct hub_call *call = link->calls, *next; call; call = next) {
        next = call->next;
        free(call);
    }
    buffer_release(&link->errors);
    free(link->command);
    free(link->name);
    free(link->down_reason);
    free(link->audit_error);
}

static void finish_call(struct hub_link *link, struct hub_call **at, struct json_object *reply)
{
    AUTO_FREE struct hub_call *call = *at;
    *at = call->next;
    if (call->replied)
        call->replied(link->dashboard, call, reply);
}

static void fail_call(struct hub_link *link, struct hub_call **at, const char *why)
{
    AUTO_JSON struct json_object *reply = json_object_new_object();
    json_set_text(reply, "error", why);
    finish_call(link, at, reply);
}

void hub_link_forget_run(struct hub_link *link, int64_t run)
{
    for (struct hub_call **at = &link->calls; *at;)
        if ((*at)->run == run)
            fail_call(link, at, "the run has ended");
        else
            at = &(*at)->next;
}

static bool read_errors(struct hub_link *link)
{
    ssize_t size = read(link->errors_fd, buffer_room(&link->errors, MAX_ERRORS), MAX_ERRORS);
    if (size == 0)
        fd_close(&link->errors_fd);
    buffer_resize(&link->errors, link->errors.length + (size_t)MAX(size, 0));
    if (link->errors.length > MAX_ERRORS)
        buffer_drop(&link->errors, link->errors.length - MAX_ERRORS);
    return size > 0;
}

static char *last_error_line(struct hub_link *link)
{
    for (int reads = 0; reads < 64 && read_errors(link); reads++)
        continue;
    const char *text = buffer_text(&link->errors);
    size_t end = strlen(text), start;
    while (end && strchr(" \r\n", text[end - 1]))
        end--;
    for (start = end; start && text[start - 1] != '\n';)
        start--;
    return start < end ? memory_copy(text + start, end - start) : string_copy("the link closed");
}

void hub_link_drop(struct hub_link *link, const char *why)
{
    int64_t now_ms = clock_steady_ms();
    free(link->down_reason);
    link->down_reason = why ? string_copy(why) : last_error_line(link);
    stop_hub(link);
    if (link->state == LINK_UP && now_ms - link->up_since_ms > STABLE_LINK_MS)
        link->backoff_ms = 0;
    link->backoff_ms = MIN(MAX(link->backoff_ms * 2, MIN_BACKOFF_MS), MAX_BACKOFF_MS);
    link->retry_ms = now_ms + link->backoff_ms;
    link->state = LINK_DOWN;
    link->handlers->changed(link->dashboard, link);
}

void hub_link_connect(struct hub_link *link, bool with_terminal)
{
    stop_hub(link);
    buffer_release(&link->errors);
    link->state = LINK_CONNECTING;
    link->heard_ms = clock_steady_ms();
    int result = start_hub(link, with_terminal);
    if (result < 0)
        hub_link_drop(link, strerror(-result));
}

struct json_object *hub_link_message(const char *op)
{
    struct json_object *message = json_object_new_object();
    json_set_int(message, "v", HUB_VERSION);
    json_set_text(message, "op", op);
    return message;
}

void hub_link_call(struct hub_link *link, struct json_object *message, struct hub_call call)
{
    call.link = link;
    call.tag = ++link->last_tag;
    call.deadline_ms = link->state == LINK_UP ? clock_steady_ms() + CALL_TIMEOUT_MS : 0;
    json_set_int(message, "tag", call.tag);
    if (call.run)
        json_set_int(message, "to", call.run);
    if (link->state == LINK_UP)
        json_lines_send(&link->stream, message);
    json_object_put(message);
    if (!call.replied && !call.changes)
        return;
    struct hub_call **at = &link->calls;
    while (*at)
        at = &(*at)->next;
    *at = memory_copy(&call, sizeof call);
}

bool hub_link_has_pending_change(const struct hub_link *link)
{
    const struct hub_call *call = link->calls;
    while (call && !call->changes)
        call = call->next;
    return call != NULL;
}

/* A network can fail without closing the connection, so a quiet remote hub is pinged, and dropped
 * if it stays silent. Returns when to check again. */
static int64_t check_keepalive(struct hub_link *link, int64_t now_ms)
{
    if (!link->command)
        return INT64_MAX;
    if (link->state == LINK_UP && now_ms - link->heard_ms < PING_MS)
        return link->heard_ms + PING_MS;
    if (link->state == LINK_UP && link->pinged_ms <= link->heard_ms) {
        hub_link_call(link, hub_link_message("ping"), (struct hub_call){ 0 });
        link->pinged_ms = now_ms;
    }
    int64_t limit_ms = MAX(link->heard_ms, link->pinged_ms) + SILENCE_TIMEOUT_MS;
    if (now_ms >= limit_ms && (link->own_session || link->state == LINK_UP))
        hub_link_drop(link, "it does not respond");
    return MAX(limit_ms, now_ms + 1000);
}

int64_t hub_link_prepare(struct hub_link *link, int64_t now_ms, struct pollfd fds[LINK_POLL_FDS])
{
    int64_t due_ms = link->state == LINK_DOWN ? INT64_MAX : check_keepalive(link, now_ms);
    if (!json_lines_flush(&link->stream))
        hub_link_drop(link, NULL);
    else if (link->stream.out.length > MAX_BACKLOG)
        hub_link_drop(link, "it does not read");
    bool failed = false;
    while (link->calls && (link->state != LINK_UP || link->calls->deadline_ms <= now_ms)) {
        fail_call(link, &link->calls, link->state == LINK_UP ? "no reply" : "the link is down");
        failed = true;
    }
    if (link->state == LINK_DOWN && now_ms >= link->retry_ms)
        hub_link_connect(link, false);
    fds[0] = (struct pollfd){ link->stream.in_fd, POLLIN, 0 };
    fds[1] = (struct pollfd){ link->stream.out.length ? link->stream.out_fd : -1, POLLOUT, 0 };
    fds[2] = (struct pollfd){ link->errors_fd, POLLIN, 0 };
    if (failed)
        return now_ms;
    if (link->state == LINK_DOWN)
        return link->retry_ms;
    return MIN(due_ms, link->calls ? link->calls->deadline_ms : INT64_MAX);
}

static int64_t bounded_time(struct json_object *object, const char *key)
{
    int64_t time_ms = json_get_int(object, key);
    return MIN(MAX(time_ms, 0), MAX_TIME_MS);
}

int64_t hub_link_time(const struct hub_link *link, struct json_object *object, const char *key)
{
    int64_t time_ms = bounded_time(object, key);
    return time_ms ? time_ms + link->skew_ms : 0;
}

/* Lines before the hub's greeting are ignored, since a login script may print anything. */
static void await_greeting(struct hub_link *link, struct json_object *message)
{
    if (!text_equal(json_get_name(message, "event"), "hello"))
        return;
    if (json_get_int(message, "v") != HUB_VERSION) {
        hub_link_drop(link, "its gatehouse speaks another version of the protocol");
        return;
    }
    link->skew_ms = link->command ? clock_wall_ms() - bounded_time(message, "now_ms") : 0;
    link->state = LINK_UP;
    link->up_since_ms = link->heard_ms = clock_steady_ms();
    free(TAKE(link->down_reason));
    buffer_release(&link->errors);
    link->handlers->changed(link->dashboard, link);
}

static void take_line(struct hub_link *link, const struct json_lines_line *line)
{
    if (link->state != LINK_UP) {
        await_greeting(link, line->message);
        return;
    }
    int64_t tag = json_get_int(line->message, "tag");
    if (!tag) {
        link->handlers->event(link->dashboard, link, line);
        return;
    }
    struct hub_call **at = &link->calls;
    while (*at && (*at)->tag != tag)
        at = &(*at)->next;
    if (*at)
        finish_call(link, at, line->message);
}

void hub_link_handle(struct hub_link *link, const struct pollfd fds[LINK_POLL_FDS])
{
    if (fds[2].revents && fds[2].fd == link->errors_fd)
        read_errors(link);
    if (!fds[0].revents || fds[0].fd != link->stream.in_fd)
        return;
    bool open = json_lines_fill(&link->stream);
    if (link->state == LINK_UP)
        link->heard_ms = clock_steady_ms();
    for (struct json_lines_line line; json_lines_next(&link->stream, &line);) {
        take_line(link, &line);
        json_release(&line.message);
    }
    if (!open && link->state != LINK_DOWN)
        hub_link_drop(link, NULL);
}
