#include "supervisor/core/helper.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/privileges.h"
#include "share/base/units.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

/* Restarts are limited: each gives another attempt to an exploit that crashes the helper when it
 * fails. */
enum { MAX_STARTS = 5, MAX_MESSAGE_BYTES = 1 << 20 };

/* The helper's own side. Its first message is sent before it has read anything, so that one can be
 * trusted. The id is its pid, and the text is why it cannot start, or empty. */

struct helper_process {
    const struct helper_spec *spec;
    void *state;
};

static void on_supervisor_message(struct message *message, void *data)
{
    struct helper_process *self = data;
    self->spec->receive(message, self->state);
}

static void on_supervisor_gone(void *data)
{
    _exit(EXIT_SUCCESS);
}

/* Not dumpable: the user's other processes cannot read its memory. */
static void set_up_process(const struct helper_spec *spec)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, spec->process_name);
}

static int drop_privileges(const struct helper_spec *spec, int fd, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    signal(SIGPIPE, SIG_IGN);
    tzset(); /* while it can still read the time zone's file */
    privileges_wipe_environment();
    privileges_close_all_but(fd, fd);
    privileges_close_streams();
    return confine_helper(spec->calls, spec->call_count, error);
}

static _Noreturn void serve(const struct helper_spec *spec, int fd, void *argument,
                            const char *failure)
{
    static const struct channel_handlers handlers = { on_supervisor_message, on_supervisor_gone };
    struct helper_process self = { .spec = spec };
    uv_loop_t loop;
    if (uv_loop_init(&loop) < 0)
        _exit(EXIT_FAILURE);
    struct channel *supervisor = channel_open(&loop, fd, MAX_MESSAGE_BYTES, &handlers, &self);
    channel_send(supervisor,
                 (struct message){ .id = getpid(), .bytes = failure, .size = strlen(failure) });
    if (!*failure) {
        self.state = spec->start(&loop, supervisor, argument);
        uv_run(&loop, UV_RUN_DEFAULT);
    }
    _exit(EXIT_FAILURE);
}

static _Noreturn void main_from_launcher(int fd, const void *spec)
{
    struct error error;
    set_up_process(spec);
    serve(spec, fd, NULL, drop_privileges(spec, fd, &error) < 0 ? error.message : "");
}

/* It leaves the terminal's session only after prepare, which may ask for a passphrase there. */
static _Noreturn void main_from_supervisor(const struct helper_spec *spec, int fd, void *argument)
{
    struct error error;
    set_up_process(spec);
    int result = spec->prepare ? spec->prepare(argument, &error) : 0;
    setsid();
    result = result ?: drop_privileges(spec, fd, &error);
    serve(spec, fd, argument, result < 0 ? error.message : "");
}

/* The supervisor's side. */

struct helper {
    const struct helper_spec *spec;
    struct launcher *launcher;
    const struct notices *notices;
    const struct helper_handlers *handlers;
    void *data;

    struct channel *channel; /* NULL while no process runs */
    int pidfd;               /* -1 until its first message */
    unsigned starts_left;
    bool quiet;          /* its end is expected, or is the caller's to report */
    char *start_failure; /* as its first message gave it, or NULL */
};

struct helper *helper_new(const struct helper_spec *spec, struct launcher *launcher,
                          const struct notices *notices, const struct helper_handlers *handlers,
                          void *data)
{
    struct helper helper = {
        spec, launcher, notices, handlers, data, .pidfd = -1, .starts_left = MAX_STARTS
    };
    return memory_copy(&helper, sizeof helper);
}

/* A helper whose pid is not known yet has parsed nothing, and exits when it finds the channel
 * closed. */
static void end_process(struct helper *helper)
{
    if (helper->channel)
        channel_close(TAKE(helper->channel));
    if (helper->pidfd >= 0 && pidfd_send_signal(helper->pidfd, SIGKILL, NULL, 0) == 0)
        TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)helper->pidfd, &(siginfo_t){ 0 }, WEXITED));
    fd_close(&helper->pidfd);
}

void helper_fail(struct helper *helper)
{
    end_process(helper);
    if (helper->quiet)
        return;
    bool gives_up = !helper->starts_left && !helper->spec->prepare;
    AUTO_FREE char *cause = TAKE(helper->start_failure);
    AUTO_FREE char *text =
        string_format("the %s helper has failed%s%s; %s%s", helper->spec->title, cause ? ": " : "",
                      cause ?: "", helper->handlers->consequence,
                      gives_up ? ". It has failed too often to be started again" : "");
    notices_announce(helper->notices, "helper", text);
    helper->handlers->failed(helper->data);
}

static void on_message(struct message *message, void *data)
{
    struct helper *helper = data;
    bool good;
    if (helper->pidfd >= 0) {
        good = helper->handlers->received(message, helper->data);
    } else {
        helper->pidfd = pidfd_open((pid_t)message->id, 0);
        helper->start_failure = message->size ? string_copy(message->bytes) : NULL;
        good = helper->pidfd >= 0 && !helper->start_failure;
    }
    if (!good)
        helper_fail(helper);
}

static void on_helper_gone(void *helper)
{
    helper_fail(helper);
}

static void open_channel(struct helper *helper, int fd)
{
    static const struct channel_handlers handlers = { on_message, on_helper_gone };
    helper->channel =
        channel_open(helper->notices->loop, fd,
                     helper->spec->max_message_size + sizeof(struct error), &handlers, helper);
}

static void start_by_launcher(struct helper *helper)
{
    AUTO_FD int ours = -1;
    int theirs;
    if (channel_make_pair(&ours, &theirs) < 0 ||
        launcher_fork(helper->launcher, main_from_launcher, theirs, helper->spec) < 0)
        return;
    helper->starts_left--;
    open_channel(helper, fd_take(&ours));
}

int helper_send(struct helper *helper, struct message message)
{
    if (!helper->channel && helper->starts_left)
        start_by_launcher(helper);
    if (!helper->channel) {
        message_close_fds(&message);
        return -EPIPE;
    }
    channel_send(helper->channel, message);
    return 0;
}

int helper_start_now(struct helper *helper, void *argument, struct error *error)
{
    AUTO_FD int ours = -1, theirs = -1;
    helper->starts_left = 0;
    pid_t child = channel_make_pair(&ours, &theirs) < 0 ? -1 : fork();
    if (child < 0)
        return error_errno(error, errno, "cannot start the %s helper", helper->spec->title);
    if (child == 0)
        main_from_supervisor(helper->spec, theirs, argument);
    fd_close(&theirs);

    open_channel(helper, fd_take(&ours));
    helper->quiet = true;
    while (helper->channel && helper->pidfd < 0)
        helper_wait(helper, -1);
    helper->quiet = false;
    if (helper->start_failure)
        return error_message(error, EINVAL, "%s", helper->start_failure);
    if (!helper->channel)
        return error_message(error, EIO, "the %s helper ended before it was ready",
                             helper->spec->title);
    return 0;
}

bool helper_is_running(const struct helper *helper)
{
    return helper->channel;
}

bool helper_wait(struct helper *helper, int timeout_ms)
{
    return helper->channel && channel_wait(helper->channel, timeout_ms);
}

void helper_stop(struct helper *helper, int grace_ms)
{
    int64_t deadline_ms = clock_steady_ms() + grace_ms;
    helper->starts_left = 0;
    helper->quiet = true;
    /* Even with no grace, what it has sent already is received. */
    for (int left_ms = grace_ms; helper_wait(helper, left_ms);)
        if ((left_ms = (int)(deadline_ms - clock_steady_ms())) <= 0)
            break;
    end_process(helper);
}
