#include "tui/client/control_client.h"

#include "share/base/io.h"
#include "share/base/json_lines.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/control/control_socket.h"
#include "supervisor/net/connect/publish.h"
#include "supervisor/process/proc_scan.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <pwd.h>
#include <sys/inotify.h>

enum {
    STOP_CHECK_MS = 100,
    REPLY_TIMEOUT_MS = 5000,
    DISK_REPLY_TIMEOUT_MS = 60000,

    MAX_REPLY = 64 << 20,
};

static int compare_ids(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static size_t add_runs(enum socket_place where, int64_t **runs, size_t count)
{
    AUTO_FREE char *place = control_socket_folder(where);
    AUTO_FREE char *prefix = control_socket_prefix();
    AUTO_DIR DIR *folder = opendir(place);
    size_t known = count;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t run;
        if (!text_starts(entry->d_name, prefix) ||
            !number_parse(entry->d_name + strlen(prefix), 1, INT64_MAX, &run) ||
            (known && bsearch(&run, *runs, known, sizeof run, compare_ids)))
            continue;
        *runs = memory_resize(*runs, count + 1, sizeof run);
        (*runs)[count++] = run;
    }
    if (count)
        qsort(*runs, count, sizeof **runs, compare_ids);
    return count;
}

size_t control_client_list(int64_t **runs)
{
    size_t count = 0;
    *runs = NULL;
    for (enum socket_place where = 0; where < SOCKET_PLACES; where++)
        count = add_runs(where, runs, count);
    return count;
}

int control_client_watch_list(struct error *error)
{
    AUTO_FD int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch < 0)
        return error_errno(error, errno, "cannot use inotify");
    for (enum socket_place where = 0; where < SOCKET_PLACES; where++) {
        AUTO_FREE char *place = NULL;
        int result = control_socket_make_folder(where, &place, error);
        if (result < 0)
            return result;
        if (inotify_add_watch(watch, place, IN_MOVED_TO | IN_DELETE) < 0)
            return error_errno(error, errno, "cannot watch %s with inotify", place);
    }
    return fd_take(&watch);
}

int control_client_connect(int64_t run, struct error *error)
{
    AUTO_FD int socket = control_socket_connect(run);
    if (socket == -ENOENT)
        return error_message(error, ENOENT, "run %" PRId64 " is not running", run);
    if (socket < 0)
        return error_errno(error, socket, "cannot reach run %" PRId64, run);
    if (control_socket_peer(socket) < 0)
        return error_message(error, EPERM, "the socket of run %" PRId64 " is another user's", run);
    fcntl(socket, F_SETFL, 0);
    return fd_take(&socket);
}

struct json_object *control_client_message(const char *op)
{
    struct json_object *message = json_object_new_object();
    json_set_int(message, "v", CONTROL_VERSION);
    json_set_text(message, "op", op);
    return message;
}

/* Polls in short steps, so that a stopped supervisor is reported at once, not at the deadline. */
static int wait_for(int socket, short event, int64_t deadline_ms, struct error *error)
{
    struct pollfd watched = { socket, event, 0 };
    while (poll(&watched, 1, STOP_CHECK_MS) <= 0) {
        struct proc_stat supervisor;
        if (proc_stat_read(control_socket_peer(socket), &supervisor) && supervisor.state == 'T')
            return error_message(error, ETIMEDOUT,
                                 "its supervisor is stopped; `fg` or `kill -CONT %d` continues it",
                                 supervisor.pid);
        if (clock_steady_ms() >= deadline_ms)
            return error_message(error, ETIMEDOUT, "its supervisor does not respond");
    }
    return 0;
}

static int ended(struct error *error)
{
    return error_message(error, ENOENT, "the run has ended");
}

void control_client_pass_port(int socket, struct json_object *message)
{
    int64_t port = json_get_int(message, "host_port");
    if (!text_equal(json_get_name(message, "op"), "publish") || port <= 0 ||
        port >= IPPORT_RESERVED)
        return;
    /* If this fails, so does the supervisor's own attempt, and its reply says why. */
    AUTO_FD int bound = publisher_bind((uint16_t)port);
    if (bound >= 0)
        io_send_fd(socket, " ", 1, bound);
}

int control_client_send(int socket, struct json_object *message, struct error *error)
{
    AUTO(json_lines_release)
    struct json_lines stream = { .out_fd = socket, .flags = JSON_LINES_SOCKET };
    int64_t deadline_ms = clock_steady_ms() + REPLY_TIMEOUT_MS;
    if (!json_get(message, "v", json_type_int))
        json_set_int(message, "v", CONTROL_VERSION);
    control_client_pass_port(socket, message);
    json_lines_send(&stream, message);
    while (stream.out.length) {
        int result = wait_for(socket, POLLOUT, deadline_ms, error);
        if (result < 0)
            return result;
        if (!json_lines_flush(&stream))
            return ended(error);
    }
    return 0;
}

/* Reads exactly one line, because terminal frames follow the reply to `attach` on this socket. */
static int read_message(int socket, int64_t deadline_ms, struct json_object **message,
                        struct error *error)
{
    AUTO(json_lines_release)
    struct json_lines stream = {
        .in_fd = socket,
        .flags = JSON_LINES_SOCKET | JSON_LINES_UNLIMITED | JSON_LINES_NO_READ_AHEAD,
    };
    struct json_lines_line line;
    while (!json_lines_next(&stream, &line)) {
        if (json_lines_next_size(&stream) >= MAX_REPLY)
            return error_message(error, EMSGSIZE, "the supervisor's reply is too long");
        int result = wait_for(socket, POLLIN, deadline_ms, error);
        if (result < 0)
            return result;
        if (!json_lines_fill(&stream))
            return ended(error);
    }
    *message = line.message;
    return 0;
}

static int read_reply(int socket, int64_t deadline_ms, struct json_object **reply,
                      struct error *error)
{
    for (;;) {
        AUTO_JSON struct json_object *message = NULL;
        int result = read_message(socket, deadline_ms, &message, error);
        if (result < 0)
            return result;
        if (json_get_name(message, "event"))
            continue;
        if (!json_get_bool(message, "ok")) {
            AUTO_FREE char *text = json_get_text(message, "error");
            return error_message(error, EREMOTEIO, "%s", text ? text : "the reply is malformed");
        }
        if (reply)
            *reply = TAKE(message);
        return 0;
    }
}

int control_client_call(int socket, struct json_object *message, struct json_object **reply,
                        struct error *error)
{
    const char *op = json_get_name(message, "op");
    bool slow = text_equal(op, "answer") || text_equal(op, "checkpoint") || text_equal(op, "pause");
    int result = control_client_send(socket, message, error);
    if (result < 0)
        return result;
    return read_reply(socket, clock_steady_ms() + (slow ? DISK_REPLY_TIMEOUT_MS : REPLY_TIMEOUT_MS),
                      reply, error);
}

int control_client_ask(int64_t run, struct json_object *message, struct json_object **reply,
                       struct error *error)
{
    AUTO_FD int socket = control_client_connect(run, error);
    if (socket < 0)
        return socket;
    int result = control_client_call(socket, message, reply, error);
    if (result < 0 && result != -EREMOTEIO)
        return error_prefix(error, result, "run %" PRId64, run);
    return result;
}

/* All are told before any is waited for. A stopped one finds the message when it continues. */
void control_client_reload_all(void)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_client_list(&runs);
    AUTO_FREE int *sockets = memory_new((count + 1) * sizeof *sockets);
    AUTO_JSON struct json_object *message = control_client_message("reload");
    struct error ignored;
    for (size_t i = 0; i < count; i++) {
        sockets[i] = control_client_connect(runs[i], &ignored);
        if (sockets[i] >= 0 && control_client_send(sockets[i], message, &ignored) < 0)
            fd_close(&sockets[i]);
    }
    int64_t deadline_ms = clock_steady_ms() + REPLY_TIMEOUT_MS;
    for (size_t i = 0; i < count; i++) {
        if (sockets[i] >= 0)
            read_reply(sockets[i], deadline_ms, NULL, &ignored);
        fd_close(&sockets[i]);
    }
}

char *control_client_who(void)
{
    struct passwd entry, *found = NULL;
    char strings[4096];
    getpwuid_r(getuid(), &entry, strings, sizeof strings, &found);
    return found ? string_copy(found->pw_name) : string_format("uid %u", getuid());
}
