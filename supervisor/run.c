#include "supervisor/run.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/broker.h"
#include "supervisor/control/control.h"
#include "supervisor/limit/limits.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/net/net.h"
#include "supervisor/prepare.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/namespaces.h"
#include "supervisor/sandbox/plan/mount_plan.h"
#include "supervisor/terminal/terminal.h"
#include "supervisor/undo/journal.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { GRACE_MS = 2000, REREAD_MS = 250, EXIT_OUR_FAILURE = 125 };

struct run {
    struct parts parts; /* first, so that the run_ functions can get back here */
    const struct run_options *options;
    struct prepared prepared;
    struct broker *broker;
    struct audit_run record;
    uv_loop_t loop;
    uv_poll_t reports;
    uv_poll_t ended;
    uv_poll_t signals;
    uv_timer_t grace;
    uv_timer_t expiry;
    int signal_fd;
    bool stopping;
    bool failed;
    bool over;
    int status;
    const char *state;
    struct buffer last_words; /* for a terminal, once its screen is the person's again */
};

struct announcement {
    struct run *run;
    char *op;
    char *text;
};

static void announce(struct run *run, const char *op, const char *text)
{
    audit_write_note(run->parts.writer, op, text);
    if (!run->over && run->parts.control)
        control_notice(run->parts.control, op, text);
    if (!run->parts.terminal) {
        notice_print("%s", text);
    } else if (run->last_words.length < PIPE_BUF) {
        AUTO_FREE char *safe = text_safe(text);
        buffer_add_format(&run->last_words, "%sgatehouse: %s", run->last_words.length ? "\n" : "",
                          safe);
    }
}

static void on_grace_over(uv_timer_t *timer)
{
    sandbox_signal_all(((struct run *)timer->data)->parts.sandbox, SIGKILL);
}

static void deliver(void *data)
{
    struct announcement *announcement = data;
    struct run *run = announcement->run;
    bool stops = text_equal(announcement->op, "stop");
    if (!stops || (!run->stopping && !run->over))
        announce(run, announcement->op, announcement->text);
    if (stops && !run->stopping && !run->over) {
        run->stopping = true;
        sandbox_signal_all(run->parts.sandbox, SIGTERM);
        sandbox_signal_all(run->parts.sandbox, SIGCONT);
        uv_timer_start(&run->grace, on_grace_over, GRACE_MS, GRACE_MS / 10);
    }
    free(announcement->op);
    free(announcement->text);
    free(announcement);
}

void run_announce(struct parts *parts, const char *op, const char *text)
{
    struct announcement announcement = { (struct run *)parts, string_copy(op), string_copy(text) };
    loop_post(parts->post, deliver, memory_copy(&announcement, sizeof announcement));
}

void run_stop(struct parts *parts, const char *why)
{
    run_announce(parts, "stop", why);
}

static void on_expiry(uv_timer_t *timer)
{
    control_reload(((struct run *)timer->data)->parts.control);
}

static void await_expiry(struct run *run, int64_t expires_ms)
{
    int64_t left_ms = expires_ms - clock_wall_ms();
    uv_timer_stop(&run->expiry);
    if (expires_ms)
        uv_timer_start(&run->expiry, on_expiry, left_ms > 0 ? (uint64_t)left_ms + 1 : 1, 0);
}

void run_use_policy(struct parts *parts, struct policy *policy, int64_t expires_ms)
{
    struct run *run = (struct run *)parts;
    if (run->options->walled &&
        !layout_wall_keeps(&run->prepared.plan, run->prepared.policy, policy))
        run_stop(parts, "the rules now allow less reading, which --reads walled cannot follow");
    gate_use_policy(parts->gate, policy);
    policy_unref(policy);
    if (run->over)
        return;
    queue_rejudge(parts->queue);
    net_rejudge(parts->net);
    await_expiry(run, expires_ms);
}

static void mark_failed(void *data)
{
    ((struct run *)data)->failed = true;
}

/* Nothing may happen off the record, so there is no grace. */
static void on_writer_failure(const struct error *error, void *data)
{
    struct run *run = data;
    loop_post(run->parts.post, mark_failed, run);
    run_stop(&run->parts, error->message);
    sandbox_signal_all(run->parts.sandbox, SIGKILL);
}

static void close_record(void *data)
{
    struct run *run = data;
    struct parts *parts = &run->parts;
    struct error error;
    http_stop(parts->http);
    control_stop(parts->control, run->status);
    if (audit_writer_finish(parts->writer, run->state, run->status, &error) < 0 && !run->failed) {
        announce(run, "audit", error.message);
        run->status = EXIT_OUR_FAILURE;
    }
    AUTO_FREE char *message = run->options->ended ? run->options->ended(run->options->data) : NULL;
    if (message)
        buffer_add_format(&run->last_words, "%s%s", run->last_words.length ? "\n" : "", message);
    if (parts->terminal)
        terminal_finish(parts->terminal, run->status, run->last_words.data);
    else if (message)
        fprintf(stderr, "%s\n", message);
    uv_stop(&run->loop);
}

static void stop_network(void *data)
{
    struct run *run = data;
    if (run->failed) {
        run->state = "failed";
        run->status = EXIT_OUR_FAILURE;
    }
    run->over = true;
    net_stop(run->parts.net, close_record, run);
}

static void finish(struct run *run, int wait_status)
{
    struct parts *parts = &run->parts;
    run->status = exit_status_of(wait_status);
    run->state = run->stopping ? "stopped" : WIFSIGNALED(wait_status) ? "killed" : "exited";
    uv_poll_stop(&run->reports);
    uv_timer_stop(&run->grace);
    uv_timer_stop(&run->expiry);
    sandbox_end(parts->sandbox);
    processes_finish(parts->processes, run->status);
    limits_stop(parts->limits);
    if (parts->journal)
        journal_finish(parts->journal);
    /* By way of the mailbox, so that what was announced before the end is told before it. */
    loop_post(parts->post, stop_network, run);
}

static void on_report(uv_poll_t *poll, int error, int events)
{
    struct run *run = poll->data;
    int status;
    if (sandbox_next_report(run->parts.sandbox, &status) < 0)
        status = W_EXITCODE(0, SIGKILL);
    if (!WIFSTOPPED(status))
        finish(run, status);
    else if (run->parts.terminal && !pause_caused(run->parts.pause, WSTOPSIG(status)))
        terminal_command_stopped(run->parts.terminal);
}

static void on_ended(uv_poll_t *poll, int error, int events)
{
    processes_reap(((struct run *)poll->data)->parts.processes);
}

/* The run is in a session of its own, so what reaches the supervisor is passed on. */
static void on_signal(uv_poll_t *poll, int error, int events)
{
    struct run *run = poll->data;
    struct signalfd_siginfo info;
    if (read(run->signal_fd, &info, sizeof info) != sizeof info)
        return;
    sandbox_signal_command(run->parts.sandbox, (int)info.ssi_signo);
    if (info.ssi_signo == SIGTSTP && !run->parts.terminal) {
        broker_suspend(run->broker);
        sandbox_signal_command(run->parts.sandbox, SIGCONT);
    }
}

static void take_signals(struct run *run)
{
    static const int passed[] = { SIGINT,  SIGTERM, SIGHUP,   SIGQUIT,
                                  SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP };
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaddset(&signals, passed[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    run->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
}

static void watch(struct run *run, uv_poll_t *poll, int fd, uv_poll_cb readable)
{
    uv_poll_init(&run->loop, poll, fd);
    poll->data = run;
    uv_poll_start(poll, UV_READABLE, readable);
}

static int start_record(struct run *run, struct error *error)
{
    static const char *const on_ask[] = { "wait", "deny", "allow" };
    const struct run_options *options = run->options;
    const struct project *project = run->parts.project;
    run->record = (struct audit_run){
        .name = options->name ? options->name : path_name(project->workspace),
        .command = shell_join(&run->prepared.plan.argv),
        .workspace = project->workspace,
        .project = project->root,
        .cwd = options->cwd,
        .home = project->home,
        .isolation = run->prepared.plan.isolation == ISOLATION_FLAT ? "flat" : "namespaces",
        .reads = options->walled ? "walled" : "traced",
        .on_ask = on_ask[options->on_ask],
        .in_force = run->prepared.policy,
        .pid = getpid(),
        .started_ms = clock_wall_ms(),
    };
    run->parts.run = &run->record;
    return audit_writer_start(TAKE(run->prepared.audit), &run->record, on_writer_failure, run,
                              &run->parts.writer, error);
}

static void tell_weaknesses(struct run *run)
{
    if (run->prepared.fallback)
        announce(run, "isolation", run->prepared.fallback);
    AUTO_FREE char *walled = string_format(
        "reads are walled: they are neither asked about nor logged, and what the rules do not "
        "allow fails; %zu guarded paths are masked, but not one that you make or replace "
        "from now on",
        run->prepared.plan.masked.count);
    if (run->options->walled)
        announce(run, "reads", walled);
}

static int start_parts(struct run *run, struct error *error)
{
    const struct run_options *options = run->options;
    struct parts *parts = &run->parts;
    parts->processes = processes_new(parts->sandbox, parts->writer);
    parts->gate =
        gate_new(run->prepared.policy, options->on_ask, parts->writer, parts->project->home);
    parts->queue = queue_new(parts, options->ask_timeout_ms);
    parts->pause = pause_new(parts->sandbox);
    tell_weaknesses(run);
    int result = limits_start(parts, error);
    if (result == 0)
        result = net_start(parts, error);
    if (result == 0 && capabilities_drop() < 0)
        result = error_errno(error, errno, "cannot drop capabilities");
    if (result == 0)
        result = http_start(parts, error);
    if (result == 0 && !parts->settings->no_undo)
        journal_start(parts);
    if (result == 0)
        result = broker_start(parts, &run->broker, error);
    if (result == 0 && options->terminal)
        result = terminal_start(parts, options->viewer, error);
    return result < 0 ? result : control_start(parts, error);
}

/* The supervisor holds a descriptor for each process and several for each connection. The run was
 * forked before this, and keeps the user's limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int start(struct run *run, struct error *error)
{
    struct parts *parts = &run->parts;
    raise_descriptor_limit();
    take_signals(run);
    /* Meanwhile, on another core, the view is built and the command confined. */
    int result = start_record(run, error);
    if (result == 0)
        result = sandbox_await_confined(parts->sandbox, error);
    if (result == 0)
        result = start_parts(run, error);
    if (result < 0)
        return result;
    uv_timer_init(&run->loop, &run->grace);
    uv_timer_init(&run->loop, &run->expiry);
    run->grace.data = run->expiry.data = run;
    /* Whoever saved a rule since these were read may have found no socket to say so on. */
    int64_t again_ms = clock_wall_ms() + REREAD_MS;
    int64_t expires_ms = run->prepared.expires_ms;
    await_expiry(run, expires_ms && expires_ms < again_ms ? expires_ms : again_ms);
    watch(run, &run->reports, parts->sandbox->reports, on_report);
    watch(run, &run->ended, processes_ended_fd(parts->processes), on_ended);
    watch(run, &run->signals, run->signal_fd, on_signal);
    if (run->options->started)
        run->options->started(run->record.id, run->options->data);
    return sandbox_release(parts->sandbox, error);
}

int run_supervise(const struct run_options *options, struct error *error)
{
    /* Never freed: broker threads use it until the process exits. */
    struct run *run = memory_new(sizeof *run);
    run->options = options;
    run->parts.loop = &run->loop;
    int result = uv_loop_init(&run->loop);
    if (result < 0)
        return error_errno(error, result, "cannot make an event loop");
    run->parts.post = loop_post_new(&run->loop);
    result = prepare_run(options, &run->parts, &run->prepared, error);
    if (result < 0)
        return result;
    result = start(run, error);
    if (result < 0) {
        struct error ignored;
        sandbox_end(run->parts.sandbox);
        limits_stop(run->parts.limits);
        if (run->parts.writer)
            audit_writer_finish(run->parts.writer, "failed", EXIT_OUR_FAILURE, &ignored);
        return result;
    }
    uv_run(&run->loop, UV_RUN_DEFAULT);
    sandbox_await_gone(run->parts.sandbox);
    return run->status;
}
