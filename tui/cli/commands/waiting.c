#include "tui/cli/commands/waiting.h"

#include "policies/request.h"
#include "share/base/memory.h"
#include "tui/client/control_client.h"

#include <fcntl.h>
#include <poll.h>

enum { RETRY_MS = 1000 };

static int add_from_run(int64_t run, int kind, struct json_object *requests, struct error *error)
{
    AUTO_JSON struct json_object *message = control_message("pending");
    for (bool more = true; more;) {
        AUTO_JSON struct json_object *reply = NULL;
        int result = control_ask(run, message, &reply, error);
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
    size_t count = control_list(&runs);
    for (size_t i = 0; i < count; i++) {
        int result = add_from_run(runs[i], filter->kind, requests, error);
        if (result < 0 && result != -ENOENT && warn)
            error_print(error);
    }
    json_object_array_sort(requests, compare_age);
    return 0;
}

/* The first watches the list of runs, and each of the others a run. */
struct lookout {
    struct pollfd *posts;
    int64_t *runs;
    size_t count;
};

static void lookout_add(struct lookout *lookout, int64_t run, int fd)
{
    lookout->posts = memory_resize(lookout->posts, lookout->count + 1, sizeof *lookout->posts);
    lookout->runs = memory_resize(lookout->runs, lookout->count + 1, sizeof *lookout->runs);
    lookout->posts[lookout->count] = (struct pollfd){ fd, POLLIN, 0 };
    lookout->runs[lookout->count++] = run;
}

static void lookout_release(struct lookout *lookout)
{
    for (size_t i = 0; i < lookout->count; i++)
        fd_close(&lookout->posts[i].fd);
    free(lookout->posts);
    free(lookout->runs);
}

static bool lookout_covers(const struct lookout *lookout, int64_t run)
{
    for (size_t i = 0; i < lookout->count; i++)
        if (lookout->runs[i] == run)
            return true;
    return false;
}

/* Returns whether every run is watched. */
static bool lookout_extend(struct lookout *lookout, int64_t only)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_list(&runs);
    AUTO_JSON struct json_object *message = control_message("watch");
    bool complete = lookout->posts[0].fd >= 0;
    for (size_t i = 0; i < count; i++) {
        if ((only && runs[i] != only) || lookout_covers(lookout, runs[i]))
            continue;
        struct error ignored;
        AUTO_FD int socket = control_connect(runs[i], &ignored);
        if (socket >= 0 && control_send(socket, message, &ignored) == 0 &&
            fcntl(socket, F_SETFL, O_NONBLOCK) == 0)
            lookout_add(lookout, runs[i], fd_take(&socket));
        else
            complete = false;
    }
    return complete;
}

/* What the events say does not matter: any of them is a reason to look again. */
static void lookout_wait(struct lookout *lookout, int timeout_ms)
{
    poll(lookout->posts, lookout->count, timeout_ms);
    for (size_t i = lookout->count; i-- > 0;) {
        char events[65536];
        if (!lookout->posts[i].revents || read(lookout->posts[i].fd, events, sizeof events) > 0 ||
            i == 0)
            continue;
        close(lookout->posts[i].fd);
        lookout->count--;
        lookout->posts[i] = lookout->posts[lookout->count];
        lookout->runs[i] = lookout->runs[lookout->count];
    }
}

/* A run that starts after the list is read shows in the list's watch, and a request that comes
 * after the look shows in its run's, whose first events are all that waits by then. */
static int await_some(const struct waiting_filter *filter, struct json_object *requests,
                      struct error *error)
{
    AUTO(lookout_release) struct lookout lookout = { 0 };
    lookout_add(&lookout, 0, control_watch_list(error));
    for (;;) {
        bool complete = lookout_extend(&lookout, filter->run);
        int result = gather(filter, false, requests, error);
        if (json_object_array_length(requests))
            return 0;
        if (result < 0 && result != -ETIMEDOUT)
            return result;
        lookout_wait(&lookout, complete ? -1 : RETRY_MS);
    }
}

int waiting_list(const struct waiting_filter *filter, bool block, struct json_object **requests,
                 struct error *error)
{
    *requests = json_object_new_array();
    int result = gather(filter, true, *requests, error);
    if (!block || json_object_array_length(*requests))
        return result;
    return await_some(filter, *requests, error);
}
