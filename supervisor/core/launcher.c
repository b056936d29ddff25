#include "supervisor/core/launcher.h"

#include "share/base/hash_table.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/privileges.h"
#include "supervisor/core/socket_poll.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MAX_MESSAGE_BYTES = 1 << 20, SIGNALLED = 128 };

enum launcher_message {
    LAUNCHER_SPAWN,    /* JSON: program, argv and variables */
    LAUNCHER_FORK,     /* struct fork_message */
    LAUNCHER_CALL,     /* struct call_message */
    LAUNCHER_EXITED,   /* struct exit_report; the reply to LAUNCHER_SPAWN */
    LAUNCHER_RETURNED, /* the text; the reply to LAUNCHER_CALL */
};

struct fork_message {
    void (*main)(int fd, const void *data);
    const void *data;
};

struct call_message {
    char *(*function)(void *data);
    void *data;
};

struct exit_report {
    int result;
    int status;
};

/* The launcher's own side. */

struct launcher_process {
    uv_loop_t loop;
    struct channel *channel;
};

struct spawned_program {
    struct socket_poll *pidfd;
    struct channel *channel;
    uint64_t id;
};

static void report_exit(struct channel *channel, uint64_t id, struct exit_report report)
{
    channel_send(channel, (struct message){ LAUNCHER_EXITED, id, &report, .size = sizeof report });
}

static void on_program_exit(void *data, int events)
{
    AUTO_FREE struct spawned_program *program = data;
    siginfo_t end = { 0 };
    waitid(P_PIDFD, (id_t)socket_poll_fd(program->pidfd), &end, WEXITED);
    int status = end.si_status + (end.si_code == CLD_EXITED ? 0 : SIGNALLED);
    report_exit(program->channel, program->id, (struct exit_report){ 0, status });
    socket_poll_close(&program->pidfd);
}

static bool is_overridden(const struct string_list *variables, const char *variable)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], variable, strcspn(variable, "=") + 1) == 0)
            return true;
    return false;
}

/* Pointers only. A copy of the environment would stay in the heap, which helpers inherit. */
static char **join_environment(const struct string_list *variables)
{
    struct buffer joined = { 0 };
    char *end = NULL;
    for (size_t i = 0; i < variables->count; i++)
        buffer_add(&joined, &variables->items[i], sizeof end);
    for (char **variable = environ; variable && *variable; variable++)
        if (!is_overridden(variables, *variable))
            buffer_add(&joined, variable, sizeof end);
    buffer_add(&joined, &end, sizeof end);
    return (char **)joined.data;
}

/* uv_spawn cannot be used: it needs a pipe of libuv's, which the launcher has closed with all else
 * that it inherited. Returns a pidfd or -errno. */
static int spawn_with_fds(const char *path, char **argv, char **environment,
                          const struct message *message)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    /* The event loop holds the lowest numbers, so none of these overwrites a later source. */
    for (size_t i = 0; i < message->fd_count; i++)
        posix_spawn_file_actions_adddup2(&actions, message->fds[i], 1 + (int)i);

    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    pid_t pid;
    int failure = posix_spawn(&pid, path, &actions, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    int pidfd = failure ? -1 : pidfd_open(pid, 0);
    return pidfd < 0 ? -(failure ?: errno) : pidfd;
}

static void spawn_program(struct launcher_process *self, const struct message *message)
{
    AUTO_JSON struct json_object *body = json_parse_line(message->bytes, message->size);
    AUTO_FREE char *path = json_get_text(body, "program");
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_STRINGS struct string_list variables = { 0 };
    json_get_strings(body, "argv", &argv);
    json_get_strings(body, "variables", &variables);
    AUTO_FREE char **environment = join_environment(&variables);

    int pidfd = spawn_with_fds(path, argv.items, environment, message);
    if (pidfd < 0) {
        report_exit(self->channel, message->id, (struct exit_report){ .result = pidfd });
        return;
    }
    struct spawned_program *program = memory_new(sizeof *program);
    program->channel = self->channel;
    program->id = message->id;
    program->pidfd = socket_poll_new(&self->loop, pidfd, on_program_exit, program);
    socket_poll_set(program->pidfd, UV_READABLE);
}

/* With CLONE_PARENT the supervisor can kill and reap the child, which outlives the launcher. If the
 * clone fails, the descriptor is closed, and that tells the supervisor. */
static void fork_sibling(struct message *message)
{
    struct fork_message body;
    if (message_copy(message, &body, sizeof body) &&
        syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL) == 0)
        body.main(message_take_fd(message, 0), body.data);
}

static void call_function(struct launcher_process *self, const struct message *message)
{
    struct call_message body;
    AUTO_FREE char *text =
        message_copy(message, &body, sizeof body) ? body.function(body.data) : NULL;
    channel_send(self->channel, (struct message){ LAUNCHER_RETURNED, .bytes = text,
                                                  .size = text ? strlen(text) : 0 });
}

static void on_supervisor_message(struct message *message, void *self)
{
    if (message->type == LAUNCHER_SPAWN)
        spawn_program(self, message);
    else if (message->type == LAUNCHER_FORK)
        fork_sibling(message);
    else if (message->type == LAUNCHER_CALL)
        call_function(self, message);
}

static void on_supervisor_gone(void *self)
{
    _exit(EXIT_SUCCESS);
}

/* Root's programs get their capabilities back at exec, so the launcher need not keep any. */
static _Noreturn void launcher_main(int fd)
{
    static const struct channel_handlers handlers = { on_supervisor_message, on_supervisor_gone };
    struct launcher_process self;
    setsid();
    prctl(PR_SET_NAME, "gatehouse-spawn");
    privileges_close_all_but(fd, fd);
    privileges_close_streams();
    if (privileges_drop_capabilities() < 0 || uv_loop_init(&self.loop) < 0)
        _exit(EXIT_FAILURE);
    self.channel = channel_open(&self.loop, fd, MAX_MESSAGE_BYTES, &handlers, &self);
    uv_run(&self.loop, UV_RUN_DEFAULT);
    _exit(EXIT_FAILURE);
}

/* The supervisor's side. */

struct launcher {
    const struct notices *notices;
    pid_t pid;
    struct channel *channel; /* NULL once it has gone */
    uint64_t last_id;
    struct hash_table running; /* struct launch_waiter, by id */
    char *returned;
};

struct launch_waiter {
    launch_ended *ended;
    void *data;
};

static void on_reply(struct message *message, void *data)
{
    struct launcher *launcher = data;
    struct exit_report report;
    if (message->type == LAUNCHER_RETURNED) {
        launcher->returned = string_copy(message->bytes);
    } else if (message_copy(message, &report, sizeof report)) {
        AUTO_FREE struct launch_waiter *waiter =
            hash_table_remove(&launcher->running, &message->id, sizeof message->id);
        waiter->ended(report.result, report.status, waiter->data);
    }
}

void launcher_stop(struct launcher *launcher)
{
    if (!launcher->channel)
        return;
    channel_close(TAKE(launcher->channel));
    kill(launcher->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
}

static void fail_waiter(void *data)
{
    AUTO_FREE struct launch_waiter *waiter = data;
    waiter->ended(-EPIPE, 0, waiter->data);
}

static void on_launcher_gone(void *data)
{
    struct launcher *launcher = data;
    launcher_stop(launcher);
    notices_announce(
        launcher->notices, "helper",
        "the launcher has failed; for the rest of the run there are no outside commands "
        "and no notifications, and the network works only if it has been used already");
    hash_table_release(&launcher->running, fail_waiter);
}

int launcher_start(const struct notices *notices, struct launcher **launcher, struct error *error)
{
    static const struct channel_handlers handlers = { on_reply, on_launcher_gone };
    AUTO_FD int ours = -1, theirs = -1;
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = channel_make_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (pid < 0)
        return error_errno(error, errno, "cannot start the launcher");
    if (pid == 0)
        launcher_main(theirs);
    struct launcher *started = *launcher = memory_new(sizeof *started);
    started->notices = notices;
    started->pid = pid;
    started->channel =
        channel_open(notices->loop, fd_take(&ours), MAX_MESSAGE_BYTES, &handlers, started);
    return 0;
}

pid_t launcher_session(const struct launcher *launcher)
{
    return launcher->pid;
}

const struct notices *launcher_notices(const struct launcher *launcher)
{
    return launcher->notices;
}

static int send_to_launcher(struct launcher *launcher, struct message body)
{
    if (!launcher->channel) {
        message_close_fds(&body);
        return -EPIPE;
    }
    channel_send(launcher->channel, body);
    return 0;
}

void launcher_spawn(struct launcher *launcher, const struct launch *launch, launch_ended *ended,
                    void *data)
{
    AUTO_JSON struct json_object *body = json_object_new_object();
    AUTO_BUFFER struct buffer line = { 0 };
    json_set_text(body, "program", launch->program);
    json_set_strings(body, "argv", launch->argv);
    if (launch->variables)
        json_set_strings(body, "variables", launch->variables);
    json_add_line(&line, body);

    struct message message = { LAUNCHER_SPAWN, ++launcher->last_id, line.data, line.length - 1,
                               .fd_count = launch->fd_count };
    memcpy(message.fds, launch->fds, sizeof message.fds);
    struct launch_waiter waiter = { ended, data };
    if (send_to_launcher(launcher, message) < 0)
        ended(-EPIPE, 0, data);
    else
        hash_table_put(&launcher->running, &message.id, sizeof message.id,
                       memory_copy(&waiter, sizeof waiter));
}

int launcher_fork(struct launcher *launcher, void (*main)(int fd, const void *data), int fd,
                  const void *data)
{
    struct fork_message body = { main, data };
    return send_to_launcher(launcher,
                            (struct message){ LAUNCHER_FORK, 0, &body, sizeof body, { fd }, 1 });
}

char *launcher_call(struct launcher *launcher, char *(*function)(void *data), void *data)
{
    struct call_message body = { function, data };
    send_to_launcher(launcher, (struct message){ LAUNCHER_CALL, 0, &body, .size = sizeof body });
    while (launcher->channel && !launcher->returned)
        channel_wait(launcher->channel, -1);
    AUTO_FREE char *text = TAKE(launcher->returned);
    return text && *text ? TAKE(text) : NULL;
}
