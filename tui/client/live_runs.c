#include "tui/client/live_runs.h"

#include "audit/store/audit_run.h"
#include "policies/request.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/control_client.h"
#include "tui/client/last_run.h"

#include <fcntl.h>

#include <poll.h>

enum { RETRY_MS = 1000 };

struct json_object *live_runs_list(bool quiet)
{
    AUTO_FREE int64_t *ids = NULL;
    size_t count = control_client_list(&ids);
    AUTO_JSON struct json_object *message = control_client_message("status");
    struct json_object *runs = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON struct json_object *reply = NULL;
        struct error error;
        int result = control_client_ask(ids[i], message, &reply, &error);
        if (result == 0)
            json_object_array_add(runs, json_object_get(json_get(reply, "run", json_type_object)));
        else if (result != -ENOENT && !quiet)
            error_print(&error);
    }
    return runs;
}

/* A stopped supervisor cannot tell its name, but the history has it. */
static bool find_in_history(const char *name, int64_t *run)
{
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_run *found = NULL;
    struct error ignored;
    if (audit_open(&audit, &ignored) < 0 || audit_run_find(audit, name, &found, &ignored) < 0)
        return false;
    *run = found->id;
    audit_run_free(found);
    AUTO_FD int socket = control_client_connect(*run, &ignored);
    return socket >= 0;
}

int live_runs_find(const char *text, int64_t *run, struct error *error)
{
    if (text_equal(text, "last"))
        return last_run_live(run, error);
    AUTO_FREE int64_t *ids = NULL;
    size_t count = number_parse(text, 1, INT64_MAX, run) ? control_client_list(&ids) : 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FD int socket = ids[i] == *run ? control_client_connect(*run, error) : -ENOENT;
        if (socket != -ENOENT)
            return 0;
    }
    AUTO_JSON struct json_object *runs = live_runs_list(true);

    for (size_t i = json_object_array_length(runs); i-- > 0;) {
        struct json_object *status = json_object_array_get_idx(runs, i);
        AUTO_FREE char *name = json_get_text(status, "name");
        *run = json_get_int(status, "id");
        if (text_equal(name, text))
            return 0;
    }
    if (find_in_history(text, run))
        return 0;
    return error_message(error, ENOENT, "no live run is %s; 'gatehouse ps' lists them", text);
}

struct json_object *live_runs_message(const char *op)
{
    AUTO_FREE char *who = control_client_who();
    struct json_object *message = control_client_message(op);
    json_set_text(message, "who", who);
    return message;
}

int live_runs_send_op(int64_t run, void *data, struct error *error)
{
    AUTO_JSON struct json_object *message = live_runs_message(data);
    return control_client_ask(run, message, NULL, error);
}

int live_runs_each(const struct string_list *names,
                   int (*act)(int64_t run, void *data, struct error *error), void *data)
{
    AUTO_FREE int64_t *runs = names->count ? memory_new(names->count * sizeof *runs) : NULL;
    size_t count = names->count ? 0 : control_client_list(&runs);
    struct error error;
    bool failed = false;
    /* All are found first, since ending one run changes what `last` or a shared name means. */
    for (size_t i = 0; i < names->count; i++) {
        if (live_runs_find(names->items[i], &runs[count], &error) == 0) {
            count++;
        } else {
            error_print(&error);
            failed = true;
        }
    }
    for (size_t i = 0; i < count; i++) {
        int result = act(runs[i], data, &error);
        if (result < 0 && (names->count || result != -ENOENT)) {
            error_print(&error);
            failed = true;
        }
    }
    return failed ? EXIT_FAILURE : 0;
}

static int add_from_run(int64_t run, int kind, struct json_object *requests, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("pending");
    for (bool more = true; more;) {
        AUTO_JSON struct json_object *reply = NULL;
        int result = control_client_ask(run, message, &reply, error);
        if (result < 0)
            return result;
        struct json_object *page = json_get(reply, "requests", json_type_array);
        for (size_t i = 0; page && i < json_object_array_length(page); i++) {
            struct json_object *request = json_object_array_get_idx(page, i);
            json_set_int(message, "after", json_get_int(request, "id"));
            if (kind < 0 || kind == kind_parse(json_get_name(request, "kind")))
                json_object_array_add(requests, json_object_get(request));
        }
        more = json_get_bool(reply, "more");
    }
    return 0;
}

static int compare_age(const void *a, const void *b)
{
    struct json_object *left = *(struct json_object *const *)a;
    struct json_object *right = *(struct json_object *const *)b;
    int64_t difference = json_get_int(left, "asked_ms") - json_get_int(right, "asked_ms")
                             ?: json_get_int(left, "id") - json_get_int(right, "id");
    return (difference > 0) - (difference < 0);
}

static int gather(const struct waiting_filter *filter, bool warn, struct json_object *requests,
                  struct error *error)
{
    if (filter->run)
        return add_from_run(filter->run, filter->kind, requests, error);
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_client_list(&runs);
    for (size_t i = 0; i < count; i++) {
        int result = add_from_run(runs[i], filter->kind, requests, error);
        if (result < 0 && result != -ENOENT && warn)
            error_print(error);
    }
    json_object_array_sort(requests, compare_age);
    return 0;
}

/* Descriptors to wait on. The first watches the list of runs; each other is a `watch` connection to
 * the run at the same index. */
struct watch_set {
    struct pollfd *fds;
    int64_t *runs;
    size_t count;
};

static void watch_set_add(struct watch_set *watches, int64_t run, int fd)
{
    watches->fds = memory_resize(watches->fds, watches->count + 1, sizeof *watches->fds);
    watches->runs = memory_resize(watches->runs, watches->count + 1, sizeof *watches->runs);
    watches->fds[watches->count] = (struct pollfd){ fd, POLLIN, 0 };
    watches->runs[watches->count++] = run;
}

static void watch_set_release(struct watch_set *watches)
{
    for (size_t i = 0; i < watches->count; i++)
        fd_close(&watches->fds[i].fd);
    free(watches->fds);
    free(watches->runs);
}

static bool watch_set_covers(const struct watch_set *watches, int64_t run)
{
    for (size_t i = 0; i < watches->count; i++)
        if (watches->runs[i] == run)
            return true;
    return false;
}

/* Returns whether every run is watched. */
static bool watch_set_extend(struct watch_set *watches, int64_t only)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_client_list(&runs);
    AUTO_JSON struct json_object *message = control_client_message("watch");
    bool complete = watches->fds[0].fd >= 0;
    for (size_t i = 0; i < count; i++) {
        if ((only && runs[i] != only) || watch_set_covers(watches, runs[i]))
            continue;
        struct error ignored;
        AUTO_FD int socket = control_client_connect(runs[i], &ignored);
        if (socket >= 0 && control_client_send(socket, message, &ignored) == 0 &&
            fcntl(socket, F_SETFL, O_NONBLOCK) == 0)
            watch_set_add(watches, runs[i], fd_take(&socket));
        else
            complete = false;
    }
    return complete;
}

/* Events are read and discarded, since any of them is a reason to list the requests again. */
static void watch_set_wait(struct watch_set *watches, int timeout_ms)
{
    poll(watches->fds, watches->count, timeout_ms);
    for (size_t i = watches->count; i-- > 0;) {
        char events[65536];
        bool closed =
            watches->fds[i].revents && read(watches->fds[i].fd, events, sizeof events) <= 0;
        if (!closed || i == 0)
            continue;
        close(watches->fds[i].fd);
        watches->count--;
        watches->fds[i] = watches->fds[watches->count];
        watches->runs[i] = watches->runs[watches->count];
    }
}

/* No wake-up can be lost. The list of runs is watched before it is read, and a new `watch` starts
 * with an event for each request that already waits. */
static int await_some(const struct waiting_filter *filter, struct json_object *requests,
                      struct error *error)
{
    AUTO(watch_set_release) struct watch_set watches = { 0 };
    watch_set_add(&watches, 0, control_client_watch_list(error));
    for (;;) {
        bool complete = watch_set_extend(&watches, filter->run);
        int result = gather(filter, false, requests, error);
        if (json_object_array_length(requests))
            return 0;
        if (result < 0 && result != -ETIMEDOUT)
            return result;
        watch_set_wait(&watches, complete ? -1 : RETRY_MS);
    }
}

int live_runs_waiting(const struct waiting_filter *filter, bool block,
                      struct json_object **requests, struct error *error)
{
    *requests = json_object_new_array();
    int result = gather(filter, true, *requests, error);
    if (!block || json_object_array_length(*requests))
        return result;
    return await_some(filter, *requests, error);
}
