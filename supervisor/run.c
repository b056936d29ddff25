#include "supervisor/run.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/broker.h"
#include "supervisor/broker/calls/host_temporary.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/control/control.h"
#include "supervisor/limit/limits.h"
#include "supervisor/lockdown.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/net/net.h"
#include "supervisor/prepare.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/namespaces.h"
#include "supervisor/sandbox/plan/mount_plan.h"
#include "supervisor/terminal/terminal.h"
#include "supervisor/undo/journal.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

enum { GRACE_MS = 2000, HANG_UP_GRACE_MS = 5000, RULES_RECHECK_MS = 250, EXIT_OUR_FAILURE = 125 };

struct run {
    const struct run_options *options;
    struct notices notices;
    struct launcher *launcher;
    struct prepared prepared;
    const struct settings *settings; /* as at the start */
    struct sandbox *sandbox;
    struct audit_run record;
    struct audit_writer *writer;
    struct steps *steps;
    struct hook_server *hooks;
    struct processes *processes;
    struct decider *decider;
    struct queue *queue;
    struct tracer *tracer;
    struct pause *pause;
    struct limits *limits;
    struct net *net;
    struct outside outside;
    struct known_versions *known;
    struct lost_work *lost_work;
    struct journal *journal;   /* NULL with `undo off` */
    struct terminal *terminal; /* NULL where the streams pass straight through */
    struct broker *broker;
    struct control *control;

    uv_loop_t loop;
    uv_poll_t reports;
    uv_poll_t ended;
    uv_poll_t signals;
    uv_timer_t grace;
    uv_timer_t expiry;
    int signal_fd;
    bool suspending; /* SIGTSTP has been passed on, and the command has yet to stop */
    bool stopping;
    bool failed;
    bool command_ended; /* a staged file may still wait for its answer */
    bool over;
    int status;
    const char *state;
    struct buffer exit_notices; /* printed on a terminal after the run has left it */
};

static void add_exit_notice(struct run *run, const char *text)
{
    if (text)
        buffer_add_format(&run->exit_notices, "%s%s", run->exit_notices.length ? "\n" : "", text);
}

static void announce(struct run *run, const char *op, const char *text)
{
    audit_write_note(run->writer, op, text);
    if (!run->over && run->control)
        control_notice(run->control, op, text);
    if (!run->terminal) {
        notice_print("%s", text);
    } else if (text_equal(op, NOTICE_OFFER)) {
        terminal_print(run->terminal, text);
    } else if (run->exit_notices.length < PIPE_BUF) {
        AUTO_FREE char *safe = text_safe(text);
        add_exit_notice(run, safe);
    }
}

static void on_grace_over(uv_timer_t *timer)
{
    sandbox_signal_all(((struct run *)timer->data)->sandbox, SIGKILL);
}

static void terminate(uv_timer_t *timer)
{
    struct run *run = timer->data;
    sandbox_signal_all(run->sandbox, SIGTERM);
    sandbox_signal_all(run->sandbox, SIGCONT);
    uv_timer_start(&run->grace, on_grace_over, GRACE_MS, GRACE_MS / 10);
}

static void on_notice(const char *op, const char *text, void *data)
{
    struct run *run = data;
    bool hangs_up = text_equal(op, NOTICE_HANG_UP);
    bool stops = hangs_up || text_equal(op, NOTICE_STOP);
    if (stops && (run->stopping || run->over))
        return;
    announce(run, stops ? NOTICE_STOP : op, text);
    run->stopping |= stops;
    if (stops && run->command_ended) {
        staging_discard_all(run->broker->staging);
    } else if (hangs_up) {
        sandbox_hang_up(run->sandbox);
        uv_timer_start(&run->grace, terminate, HANG_UP_GRACE_MS, 0);
    } else if (stops) {
        terminate(&run->grace);
    }
}

static void on_expiry(uv_timer_t *timer)
{
    control_reload(((struct run *)timer->data)->control, NULL, NULL);
}

static void reload(control_reloaded *reloaded, void *reloaded_data, void *data)
{
    control_reload(((struct run *)data)->control, reloaded, reloaded_data);
}

static void schedule_reload(struct run *run, int64_t expires_ms)
{
    int64_t left_ms = expires_ms - clock_wall_ms();
    uv_timer_stop(&run->expiry);
    if (expires_ms)
        uv_timer_start(&run->expiry, on_expiry, left_ms > 0 ? (uint64_t)left_ms + 1 : 1, 0);
}

/* Puts the policy in force, and applies it to waiting requests and open connections. */
static void use_policy(struct policy *policy, int64_t expires_ms, void *data)
{
    struct run *run = data;
    if (run->options->walled &&
        !walled_reads_still_valid(&run->prepared.plan, run->prepared.policy, policy))
        notices_stop_run(&run->notices,
                         "the rules now allow less reading, which --reads walled cannot follow");
    decider_use_policy(run->decider, policy);
    policy_unref(policy);
    if (run->over)
        return;
    queue_decide_again(run->queue);
    net_decide_again(run->net);
    schedule_reload(run, expires_ms);
}

static void mark_failed(void *data)
{
    ((struct run *)data)->failed = true;
}

/* Nothing may happen unlogged, so the run is killed with no grace period. */
static void on_writer_failure(const struct error *error, void *data)
{
    struct run *run = data;
    loop_post(&run->loop, mark_failed, run);
    notices_stop_run(&run->notices, error->message);
    sandbox_signal_all(run->sandbox, SIGKILL);
}

static void on_writer_delay(const char *message, void *data)
{
    notices_announce(&((struct run *)data)->notices, "audit", message);
}

static void finish_audit(void *data)
{
    struct run *run = data;
    struct error error;
    inspector_stop(run->prepared.inspector);
    control_stop(run->control, run->status);
    queue_finish(run->queue);
    steps_finish(run->steps);
    int result = audit_writer_finish(run->writer, run->state, run->status, &error);
    if (result != 0 && !run->failed)
        announce(run, "audit", error.message);
    if (result < 0)
        run->status = EXIT_OUR_FAILURE;
    AUTO_FREE char *message =
        run->options->ended ? launcher_call(run->launcher, run->options->ended, run->options->data)
                            : NULL;
    const char *why = run->status ? (run->stopping ? "the run was stopped" : "the run failed")
                      : run->broker && staging_refused_untold(run->broker->staging)
                          ? "the run exited 0, but not all its writes were made"
                          : NULL;
    AUTO_FREE char *refused = why ? decider_list_refusals(run->decider, run->record.id, why) : NULL;
    add_exit_notice(run, refused);
    add_exit_notice(run, message);
    if (run->terminal)
        terminal_finish(run->terminal, run->status, run->exit_notices.data);
    else
        notice_print_lines(run->exit_notices.data);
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
    net_stop(run->net, finish_audit, run);
}

static void finish_journal(void *data)
{
    struct run *run = data;
    if (run->status == 0 && staging_refused_first_process(run->broker->staging))
        run->status = EXIT_FAILURE;
    limits_stop(run->limits);
    if (run->journal)
        journal_finish(run->journal);
    /* This posts its callback, so notices already queued are delivered before the end. */
    known_finish(run->known, stop_network, run);
}

static void finish(struct run *run, int wait_status)
{
    run->status = exit_status_of(wait_status);
    run->state = run->stopping ? "stopped" : WIFSIGNALED(wait_status) ? "killed" : "exited";
    run->command_ended = true;
    uv_poll_stop(&run->reports);
    uv_timer_stop(&run->grace);
    uv_timer_stop(&run->expiry);
    if (run->stopping || WIFSIGNALED(wait_status))
        staging_discard_all(run->broker->staging);
    sandbox_end(run->sandbox);
    processes_finish(run->processes, run->status);
    broker_finish(run->broker, finish_journal, run);
}

/* Not before the command has stopped: it gets no signal while the tracer is stopped. */
static void suspend(struct run *run)
{
    run->suspending = false;
    broker_suspend(run->broker);
    sandbox_signal_command(run->sandbox, SIGCONT);
}

static void on_report(uv_poll_t *poll, int error, int events)
{
    struct run *run = poll->data;
    int status;
    if (sandbox_next_report(run->sandbox, &status) < 0)
        status = W_EXITCODE(0, SIGKILL);
    else if (run->stopping && !run->sandbox->empty)
        return; /* The command's children get their grace period too. */
    if (!WIFSTOPPED(status))
        finish(run, status);
    else if (run->terminal && !pause_caused(run->pause, WSTOPSIG(status)))
        terminal_command_stopped(run->terminal);
    else if (run->suspending && !pause_caused(run->pause, WSTOPSIG(status)))
        suspend(run);
}

static void on_process_exit(uv_poll_t *poll, int error, int events)
{
    processes_reap(((struct run *)poll->data)->processes);
}

/* The run is in a session of its own, so signals to the supervisor are forwarded. */
static void on_signal(uv_poll_t *poll, int error, int events)
{
    struct run *run = poll->data;
    struct signalfd_siginfo info;
    if (read(run->signal_fd, &info, sizeof info) != sizeof info)
        return;
    if (run->command_ended) {
        if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGTSTP && info.ssi_signo != SIGCONT)
            staging_discard_all(run->broker->staging);
        return;
    }
    if (info.ssi_signo != SIGCONT || run->suspending)
        sandbox_signal_command(run->sandbox, (int)info.ssi_signo);
    if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
        run->suspending = info.ssi_signo == SIGTSTP && !run->terminal;
}

static void watch(struct run *run, uv_poll_t *poll, int fd, uv_poll_cb readable)
{
    uv_poll_init(&run->loop, poll, fd);
    poll->data = run;
    uv_poll_start(poll, UV_READABLE, readable);
}

static int start_audit(struct run *run, struct error *error)
{
    run->record = prepare_record(run->options, &run->prepared);
    return audit_writer_start(TAKE(run->prepared.audit), &run->record, on_writer_failure, run,
                              &run->writer, error);
}

static int start_net(struct run *run, const int *bound_ports, struct error *error)
{
    const struct net_deps deps = {
        .loop = &run->loop,
        .notices = &run->notices,
        .launcher = run->launcher,
        .settings = run->settings,
        .writer = run->writer,
        .sandbox = run->sandbox,
        .decider = run->decider,
        .queue = run->queue,
        .inspector = run->prepared.inspector,
        .git = rulebook_git_settings(run->prepared.rulebook),
        .bound_ports = bound_ports,
        .run = run->record.id,
    };
    return net_start(&deps, &run->net, error);
}

static int start_broker(struct run *run, struct error *error)
{
    const struct broker_deps deps = {
        .loop = &run->loop,
        .notices = &run->notices,
        .launcher = run->launcher,
        .project = run->options->sources.project,
        .run = &run->record,
        .settings = run->settings,
        .sandbox = run->sandbox,
        .steps = run->steps,
        .processes = run->processes,
        .decider = run->decider,
        .queue = run->queue,
        .pause = run->pause,
        .tracer = run->tracer,
        .limits = run->limits,
        .net = run->net,
        .outside = &run->outside,
        .known = run->known,
        .lost_work = run->lost_work,
        .hooks = run->hooks,
        .ephemeral = run->options->ephemeral,
        .journal = run->journal,
        .setup = rulebook_setup(run->prepared.rulebook),
        .reload = reload,
        .data = run,
    };
    return broker_start(&deps, &run->broker, error);
}

static int start_control(struct run *run, struct error *error)
{
    const struct control_deps deps = {
        .loop = &run->loop,
        .notices = &run->notices,
        .run = &run->record,
        .settings = run->settings,
        .rulebook = run->prepared.rulebook,
        .writer = run->writer,
        .sandbox = run->sandbox,
        .steps = run->steps,
        .processes = run->processes,
        .decider = run->decider,
        .queue = run->queue,
        .pause = run->pause,
        .net = run->net,
        .outside = &run->outside,
        .lost_work = run->lost_work,
        .journal = run->journal,
        .terminal = run->terminal,
        .launcher = run->launcher,
        .limits = run->limits,
        .broker = run->broker,
        .use_policy = use_policy,
        .data = run,
    };
    return control_start(&deps, &run->control, error);
}

static int start_modules(struct run *run, const int *bound_ports, struct error *error)
{
    const struct run_options *options = run->options;
    pid_t init = run->sandbox->init;
    audit_writer_join_loop(run->writer, on_writer_delay);
    run->steps = prepare_steps(&run->prepared, &run->record, run->writer);
    run->processes =
        processes_new(init, options->cwd, run->prepared.plan.has_agent, run->writer, run->steps);
    run->decider =
        decider_new(run->prepared.policy, options->on_ask, run->writer, run->record.home);
    decider_name_program(run->decider, &run->record);
    run->queue =
        queue_new(&run->loop, run->decider, run->processes, run->writer, options->ask_timeout_ms);
    run->outside = (struct outside){ &run->loop, run->launcher, run->decider, run->writer,
                                     run->record.workspace };
    const struct known_deps git = { run->launcher, &run->notices, options->sources.project,
                                    decider_rules_allow, run->decider };
    run->known = known_versions_new(&git);
    run->hooks = hook_server_new(&git, run->steps);
    run->lost_work = lost_work_new(&git, &run->record);
    if (!run->settings->no_undo)
        run->journal = journal_new((struct journal_deps){ &run->record, run->writer, run->pause,
                                                          &run->notices, init, run->settings });
    if (options->ephemeral)
        audit_write_note(run->writer, "ephemeral", "changes to the workspace end with the run");
    prepared_announce(&run->prepared, run->writer);

    int result = limits_start(run->limits, error) ?: start_net(run, bound_ports, error) ?: start_broker(run, error);
    if (result == 0 && options->terminal)
        result = terminal_start(run->sandbox, run->launcher, &run->notices, &run->record,
                                options->viewer, &run->terminal, error);
    if (result == 0 && run->terminal)
        terminal_watch_paths(run->terminal, host_temporary_place_typed, run->broker);
    return result ?: start_control(run, error);
}

static int start(struct run *run, struct error *error)
{
    run->signal_fd = prepare_supervisor();
    run->settings = policy_settings(run->prepared.policy);
    run->sandbox = &run->prepared.sandbox;
    run->tracer = tracer_new(&run->notices);
    run->pause = pause_new(run->sandbox->init, run->tracer);

    /* What needs root's capabilities comes first, and the first thread after the lockdown.
     * Meanwhile init builds the run's mounts and confines the command. */
    AUTO_FREE int *bound_ports = net_bind_low_ports(run->settings);
    int result =
        limits_apply(run->settings, run->sandbox, run->pause, &run->notices, &run->limits, error);
    if (result == 0)
        result = lockdown_supervisor(error);
    if (result == 0)
        result = start_audit(run, error);
    if (result == 0)
        result = sandbox_await_confined(run->sandbox, error);
    if (result == 0)
        result = start_modules(run, bound_ports, error);
    if (result < 0)
        return result;
    uv_timer_init(&run->loop, &run->grace);
    uv_timer_init(&run->loop, &run->expiry);
    run->grace.data = run->expiry.data = run;
    /* A rule saved before the control socket existed came with no `reload`, so reload once. */
    int64_t again_ms = clock_wall_ms() + RULES_RECHECK_MS;
    int64_t expires_ms = run->prepared.expires_ms;
    schedule_reload(run, expires_ms && expires_ms < again_ms ? expires_ms : again_ms);
    watch(run, &run->reports, run->sandbox->reports, on_report);
    watch(run, &run->ended, processes_ended_fd(run->processes), on_process_exit);
    watch(run, &run->signals, run->signal_fd, on_signal);
    if (run->options->started)
        run->options->started(run->record.id, run->options->data);
    return sandbox_release(run->sandbox, error);
}

static int supervise(struct run *run, struct error *error)
{
    int result = prepare_run(run->options, &run->notices, launcher_session(run->launcher),
                             &run->prepared, error);
    if (result < 0)
        return result;
    result = start(run, error);
    if (result < 0) {
        struct error ignored;
        sandbox_end(run->sandbox);
        limits_stop(run->limits);
        if (run->writer)
            audit_writer_finish(run->writer, "failed", EXIT_OUR_FAILURE, &ignored);
        return result;
    }
    uv_run(&run->loop, UV_RUN_DEFAULT);
    sandbox_await_gone(run->sandbox);
    return run->status;
}

int run_supervise(const struct run_options *options, struct error *error)
{
    /* Never freed: broker threads use it until the process exits. */
    struct run *run = memory_new(sizeof *run);
    run->options = options;
    run->notices = (struct notices){ &run->loop, on_notice, run };
    int result = uv_loop_init(&run->loop);
    if (result < 0)
        return error_errno(error, result, "cannot make an event loop");
    loop_post_init(&run->loop);

    result = launcher_start(&run->notices, &run->launcher, error);
    if (result < 0)
        return result;
    result = supervise(run, error);
    launcher_stop(run->launcher);
    return result;
}
