#include "supervisor/helpers/http/http_helper.h"

#include "share/base/io.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/helpers/http/session.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { DEADLINE_CHECK_MS = 1000, MAX_REPORT = 64 * 1024 * 1024 };

static struct session *find_session(const struct http_process *self, uint64_t id)
{
    return hash_table_get(&self->sessions, &id, sizeof id);
}

static void check_deadlines(uv_timer_t *timer)
{
    struct http_process *self = timer->data;
    int64_t now_ms = clock_steady_ms();
    for (struct hash_cursor at = { 0 }; hash_table_next(&self->sessions, &at);)
        session_check_deadline(at.value, now_ms);
    if (!self->timed)
        uv_timer_stop(timer);
}

static void watch_deadlines(struct http_process *self)
{
    if (self->timed && !uv_is_active((uv_handle_t *)&self->timer))
        uv_timer_start(&self->timer, check_deadlines, DEADLINE_CHECK_MS, DEADLINE_CHECK_MS);
}

static void receive(struct message *message, void *state)
{
    struct http_process *self = state;
    struct session *session = find_session(self, message->id);
    struct http_client client;
    if (message->type == HTTP_CLIENT && message_copy(message, &client, sizeof client))
        session_open(self, message->id, &client, message_take_fd(message, 0));
    else if (session)
        session_receive(session, message);
    watch_deadlines(self);
}

/* Sessions need edge-triggered events, which libuv does not offer, so they have an epoll set of
 * their own within the loop. */
static void on_sockets_ready(uv_poll_t *poll, int status, int ready)
{
    struct http_process *self = poll->data;
    struct epoll_event events[64];
    int count = epoll_wait(self->poller, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        uint64_t number = events[i].data.u64;
        struct session *session = find_session(self, number & ~SESSION_CLIENT_EVENT);
        if (session)
            session_wake(session,
                         (number & SESSION_CLIENT_EVENT) && (events[i].events & EPOLLRDHUP));
    }
    watch_deadlines(self);
}

/* Another live run may have put a symlink there since the path was resolved. */
static void read_credential_file(const char *path, struct buffer *content)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *real = fd < 0 ? NULL : realpath(fd_path(fd).text, NULL);
    if (!text_equal(real, path) || io_read_all(fd, MAX_CREDENTIAL_FILE, content) < 0)
        buffer_release(content);
}

static int prepare(void *argument, struct error *error)
{
    struct http_setup *setup = argument;
    struct http_process *self = setup->self = memory_new(sizeof *self);
    const struct string_list *files = setup->credential_files;
    self->files = memory_new((files->count + 1) * sizeof *self->files);
    for (size_t i = 0; i < files->count; i++)
        read_credential_file(files->items[i], &self->files[i]);
    return secrets_fetch(setup->policy, &self->secrets, error) ?: tls_prepare(&self->tls, error);
}

/* A run may have written these files, so they are parsed only once the helper is confined. */
static void find_credentials(struct http_process *self, const struct http_setup *setup)
{
    for (size_t i = 0; i < setup->credential_files->count; i++) {
        const char *path = setup->credential_files->items[i];
        size_t first = self->credentials.count;
        host_credentials_add(&self->credentials, i, path, &self->files[i]);
        for (size_t k = first; k < self->credentials.count; k++)
            self->credentials.items[k].in_workspace = path_within(path, setup->workspace);
        buffer_release(&self->files[i]);
    }
    free(TAKE(self->files));
}

static void report_ready(const struct http_process *self)
{
    AUTO_STRINGS struct string_list placeholders = { 0 };
    for (size_t i = 0; i < self->secrets.count; i++)
        string_list_add(&placeholders, self->secrets.items[i].placeholder);
    AUTO_BUFFER struct buffer authority = { 0 };
    run_ca_add_pem(&self->tls.authority, &authority);

    AUTO_JSON struct json_object *report = json_object_new_object();
    json_set_strings(report, "placeholders", &placeholders);
    host_credentials_describe(&self->credentials, report);
    json_set_text(report, "authority", buffer_text(&authority));
    json_set_text(report, "trusted", buffer_text(&self->tls.trusted));
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, report);
    channel_send(self->supervisor,
                 (struct message){ HTTP_READY, .bytes = line.data, .size = line.length - 1 });
}

static void *start(uv_loop_t *loop, struct channel *supervisor, void *argument)
{
    struct http_process *self = ((struct http_setup *)argument)->self;
    self->supervisor = supervisor;
    self->poller = epoll_create1(0);
    if (self->poller < 0 || uv_poll_init(loop, &self->poll, self->poller) < 0)
        _exit(EXIT_FAILURE);
    uv_timer_init(loop, &self->timer);
    self->poll.data = self->timer.data = self;
    uv_poll_start(&self->poll, UV_READABLE, on_sockets_ready);
    find_credentials(self, argument);
    report_ready(self);
    return self;
}

static const struct allowed_call calls[] = { SOCKET_OPTION(SOL_SOCKET, SO_LINGER) };

const struct helper_spec http_helper = {
    .process_name = "gatehouse-http",
    .title = "HTTP",
    .max_message_size = MAX_REPORT,
    .calls = calls,
    .call_count = COUNT_OF(calls),
    .prepare = prepare,
    .start = start,
    .receive = receive,
};
