#include "tui/dashboard/link/hub_link.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/link/hub_spawn.h"
#include "tui/hub/hub.h"

#include <sys/param.h>

enum {
    FIRST_BACKOFF_MS = 250,
    LAST_BACKOFF_MS = 60000,
    STEADY_MS = 10000,
    PING_MS = 5000,
    SILENCE_MS = 20000,
    CALL_MS = 120000,
    MAX_ERRORS = 2048,
    MAX_BACKLOG = 16 << 20,
};

#define LATEST_TIME_MS (INT64_C(1) << 46)

void host_init(struct host *host, const char *command, const struct host_handlers *handlers,
               struct board *board)
{
    *host = (struct host){
        .board = board,
        .handlers = handlers,
        .command = string_copy(command),
        .name = command ? launch_name(command) : string_copy("this machine"),
        .wire = { .in_fd = -1, .out_fd = -1 },
        .errors_fd = -1,
    };
}

void host_release(struct host *host)
{
    launch_stop(host);
    for (struct call *call = host->calls, *next; call; call = next) {
        next = call->next;
        free(call);
    }
    buffer_release(&host->errors);
    free(host->command);
    free(host->name);
    free(host->trouble);
    free(host->audit_trouble);
}

static void finish_call(struct host *host, struct call **at, struct json_object *reply)
{
    AUTO_FREE struct call *call = *at;
    *at = call->next;
    if (call->replied)
        call->replied(host->board, call, reply);
}

static void fail_call(struct host *host, struct call **at, const char *why)
{
    AUTO_JSON struct json_object *reply = json_object_new_object();
    json_set_text(reply, "error", why);
    finish_call(host, at, reply);
}

void host_forget_run(struct host *host, int64_t run)
{
    for (struct call **at = &host->calls; *at;)
        if ((*at)->run == run)
            fail_call(host, at, "the run has ended");
        else
            at = &(*at)->next;
}

static bool read_errors(struct host *host)
{
    ssize_t size = read(host->errors_fd, buffer_room(&host->errors, MAX_ERRORS), MAX_ERRORS);
    if (size == 0)
        fd_close(&host->errors_fd);
    buffer_resize(&host->errors, host->errors.length + (size_t)MAX(size, 0));
    if (host->errors.length > MAX_ERRORS)
        buffer_drop(&host->errors, host->errors.length - MAX_ERRORS);
    return size > 0;
}

static char *last_words(struct host *host)
{
    for (int reads = 0; reads < 64 && read_errors(host); reads++)
        continue;
    const char *text = buffer_text(&host->errors);
    size_t end = strlen(text), start;
    while (end && strchr(" \r\n", text[end - 1]))
        end--;
    for (start = end; start && text[start - 1] != '\n';)
        start--;
    return start < end ? memory_copy(text + start, end - start) : string_copy("the link closed");
}

void host_drop(struct host *host, const char *why)
{
    int64_t now_ms = clock_steady_ms();
    free(host->trouble);
    host->trouble = why ? string_copy(why) : last_words(host);
    launch_stop(host);
    if (host->state == HOST_UP && now_ms - host->up_since_ms > STEADY_MS)
        host->backoff_ms = 0;
    host->backoff_ms = MIN(MAX(host->backoff_ms * 2, FIRST_BACKOFF_MS), LAST_BACKOFF_MS);
    host->retry_ms = now_ms + host->backoff_ms;
    host->state = HOST_DOWN;
    host->handlers->changed(host->board, host);
}

void host_connect(struct host *host, bool with_terminal)
{
    launch_stop(host);
    buffer_release(&host->errors);
    host->state = HOST_CONNECTING;
    host->heard_ms = clock_steady_ms();
    int result = launch_start(host, with_terminal);
    if (result < 0)
        host_drop(host, strerror(-result));
}

struct json_object *host_message(const char *op)
{
    struct json_object *message = json_object_new_object();
    json_set_int(message, "v", HUB_VERSION);
    json_set_text(message, "op", op);
    return message;
}

void host_call(struct host *host, struct json_object *message, struct call call)
{
    call.host = host;
    call.tag = ++host->last_tag;
    call.deadline_ms = host->state == HOST_UP ? clock_steady_ms() + CALL_MS : 0;
    json_set_int(message, "tag", call.tag);
    if (call.run)
        json_set_int(message, "to", call.run);
    if (host->state == HOST_UP)
        json_lines_send(&host->wire, message);
    json_object_put(message);
    if (!call.replied && !call.changes)
        return;
    struct call **at = &host->calls;
    while (*at)
        at = &(*at)->next;
    *at = memory_copy(&call, sizeof call);
}

bool host_is_changing(const struct host *host)
{
    const struct call *call = host->calls;
    while (call && !call->changes)
        call = call->next;
    return call != NULL;
}

/* A network can vanish without closing anything. Returns when to look again. */
static int64_t check_pulse(struct host *host, int64_t now_ms)
{
    if (!host->command)
        return INT64_MAX;
    if (host->state == HOST_UP && now_ms - host->heard_ms < PING_MS)
        return host->heard_ms + PING_MS;
    if (host->state == HOST_UP && host->pinged_ms <= host->heard_ms) {
        host_call(host, host_message("ping"), (struct call){ 0 });
        host->pinged_ms = now_ms;
    }
    int64_t limit_ms = MAX(host->heard_ms, host->pinged_ms) + SILENCE_MS;
    if (now_ms >= limit_ms && (host->own_session || host->state == HOST_UP))
        host_drop(host, "it does not respond");
    return MAX(limit_ms, now_ms + 1000);
}

int64_t host_prepare(struct host *host, int64_t now_ms, struct pollfd fds[HOST_POLL_FDS])
{
    int64_t due_ms = host->state == HOST_DOWN ? INT64_MAX : check_pulse(host, now_ms);
    if (!json_lines_flush(&host->wire))
        host_drop(host, NULL);
    else if (host->wire.out.length > MAX_BACKLOG)
        host_drop(host, "it does not read");
    bool failed = false;
    while (host->calls && (host->state != HOST_UP || host->calls->deadline_ms <= now_ms)) {
        fail_call(host, &host->calls, host->state == HOST_UP ? "no reply" : "the link is down");
        failed = true;
    }
    if (host->state == HOST_DOWN && now_ms >= host->retry_ms)
        host_connect(host, false);
    fds[0] = (struct pollfd){ host->wire.in_fd, POLLIN, 0 };
    fds[1] = (struct pollfd){ host->wire.out.length ? host->wire.out_fd : -1, POLLOUT, 0 };
    fds[2] = (struct pollfd){ host->errors_fd, POLLIN, 0 };
    if (failed)
        return now_ms;
    if (host->state == HOST_DOWN)
        return host->retry_ms;
    return MIN(due_ms, host->calls ? host->calls->deadline_ms : INT64_MAX);
}

static int64_t bounded_time(struct json_object *object, const char *key)
{
    int64_t time_ms = json_get_int(object, key);
    return MIN(MAX(time_ms, 0), LATEST_TIME_MS);
}

int64_t host_time(const struct host *host, struct json_object *object, const char *key)
{
    int64_t time_ms = bounded_time(object, key);
    return time_ms ? time_ms + host->skew_ms : 0;
}

/* Until the greeting, lines are a login script's. */
static void await_greeting(struct host *host, struct json_object *message)
{
    if (!text_equal(json_get_name(message, "event"), "hello"))
        return;
    if (json_get_int(message, "v") != HUB_VERSION) {
        host_drop(host, "its gatehouse speaks another version of the protocol");
        return;
    }
    host->skew_ms = host->command ? clock_wall_ms() - bounded_time(message, "now_ms") : 0;
    host->state = HOST_UP;
    host->up_since_ms = host->heard_ms = clock_steady_ms();
    free(TAKE(host->trouble));
    buffer_release(&host->errors);
    host->handlers->changed(host->board, host);
}

static void take_line(struct host *host, const struct json_lines_line *line)
{
    if (host->state != HOST_UP) {
        await_greeting(host, line->message);
        return;
    }
    int64_t tag = json_get_int(line->message, "tag");
    if (!tag) {
        host->handlers->event(host->board, host, line);
        return;
    }
    struct call **at = &host->calls;
    while (*at && (*at)->tag != tag)
        at = &(*at)->next;
    if (*at)
        finish_call(host, at, line->message);
}

void host_handle(struct host *host, const struct pollfd fds[HOST_POLL_FDS])
{
    if (fds[2].revents && fds[2].fd == host->errors_fd)
        read_errors(host);
    if (!fds[0].revents || fds[0].fd != host->wire.in_fd)
        return;
    bool open = json_lines_fill(&host->wire);
    if (host->state == HOST_UP)
        host->heard_ms = clock_steady_ms();
    for (struct json_lines_line line; json_lines_next(&host->wire, &line);) {
        take_line(host, &line);
        json_release(&line.message);
    }
    if (!open && host->state != HOST_DOWN)
        host_drop(host, NULL);
}
