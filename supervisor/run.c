#include "supervisor/run.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/lockdown.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/process/procfs.h"
#include "supervisor/run_modules.h"
#include "supervisor/sandbox/namespaces.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

enum { GRACE_MS = 2000, HANG_UP_GRACE_MS = 5000, EXIT_OUR_FAILURE = 125 };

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
    bool has_lines = text_equal(op, NOTICE_SETUP) || text_equal(op, NOTICE_SERVICE);
    AUTO_FREE char *safe = has_lines ? string_copy(text) : text_safe(text);
    if (!run->terminal)
        notice_print_lines(safe);
    else if (text_equal(op, NOTICE_OFFER) || text_equal(op, NOTICE_PROGRESS))
        terminal_print(run->terminal, text);
    else if (run->exit_notices.length < PIPE_BUF)
        add_exit_notice(run, safe);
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
    if (stops)
        startup_stop(run->startup);
    if (stops && run->command_ended) {
        staging_discard_all(run->broker->staging);
    } else if (hangs_up) {
        sandbox_hang_up(run->sandbox);
        uv_timer_start(&run->grace, terminate, HANG_UP_GRACE_MS, 0);
    } else if (stops) {
        terminate(&run->grace);
    }
}

static void finish_audit(void *data)
{
    struct run *run = data;
    struct error error;
    inspector_stop(run->prepared.inspector);
    control_stop(run->control, run->status);
    queue_finish(run->queue);
    steps_finish(run->steps);
    run->record.refusals = (int64_t)decider_counts(run->decider).refusals;
    run->record.waited_ms = queue_waited_ms(run->queue);
    audit_write_totals(run->writer, &run->record);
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
                      : run->terminal && run->options->viewer < 0 ? "the run exited 0"
                                                                  : NULL;
    AUTO_FREE char *refused = why ? decider_list_refusals(run->decider, run->record.id, why) : NULL;
    add_exit_notice(run, refused);
    add_exit_notice(run, message);
    if (run->terminal)
        terminal_finish(run->terminal, run->status, run->exit_notices.data);
    else
        notice_print_lines(run->exit_notices.data);
    control_notify_end(run->control, run->state, run->status);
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

static void commit_system(uv_work_t *work)
{
    struct run *run = work->data;
    run->system_notice = system_end_run(&run->prepared.system_run, run->launcher);
}

static void on_system_committed(uv_work_t *work, int status)
{
    struct run *run = work->data;
    if (run->system_notice)
        audit_write_note(run->writer, "system", run->system_notice);
    add_exit_notice(run, run->system_notice);
    stop_network(run);
}

static void finish_system(void *data)
{
    struct run *run = data;
    run->system_commit.data = run;
    if (run->prepared.plan.system)
        uv_queue_work(&run->loop, &run->system_commit, commit_system, on_system_committed);
    else
        stop_network(run);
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
    known_finish(run->known, finish_system, run);
}

static void note_command_end(struct run *run, int wait_status)
{
    run->status = exit_status_of(wait_status);
    run->state = run->stopping ? "stopped" : WIFSIGNALED(wait_status) ? "killed" : "exited";
    run->command_ended = true;
    uv_timer_stop(&run->expiry);
    if (run->stopping || WIFSIGNALED(wait_status))
        staging_discard_all(run->broker->staging);
    startup_stop(run->startup);
}

static void finish(struct run *run)
{
    uv_poll_stop(&run->reports);
    uv_timer_stop(&run->grace);
    sandbox_end(run->sandbox);
    run->failed |= startup_finish(run->startup);
    processes_finish(run->processes, run->status);
    broker_finish(run->broker, finish_journal, run);
}

/* Not before the command has stopped: it gets no signal while the tracer is stopped. */
static void suspend(struct run *run)
{
    run->suspending = false;
    audit_stop_process();
    sandbox_signal_command(run->sandbox, SIGCONT);
}

static void on_report(uv_poll_t *poll, int error, int events)
{
    struct run *run = poll->data;
    int status;
    bool reported = sandbox_next_report(run->sandbox, &status) == 0;
    bool others_remain = reported && !run->sandbox->empty;
    if (!reported)
        status = W_EXITCODE(0, SIGKILL);
    if (others_remain && (run->stopping || run->command_ended))
        return; /* The command's children get their grace period too. */
    if (!WIFSTOPPED(status)) {
        if (!run->command_ended)
            note_command_end(run, status);
        /* A service may have data to save, so it is ended as `stop` would end it. */
        if (others_remain && startup_has_services(run->startup))
            terminate(&run->grace);
        else
            finish(run);
    } else if (run->terminal && !pause_caused(run->pause, WSTOPSIG(status)))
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
        result = run_modules_start_audit(run, error);
    if (result == 0 && run->prepared.plan.system)
        result = system_name_run(&run->prepared.system_run, run->record.id, run->record.started_ms,
                                 error);
    if (result == 0)
        result = sandbox_await_confined(run->sandbox, error);
    if (result == 0)
        result = run_modules_start(run, bound_ports, error);
    if (result < 0)
        return result;
    uv_timer_init(&run->loop, &run->grace);
    run->grace.data = run;
    watch(run, &run->reports, run->sandbox->reports, on_report);
    watch(run, &run->ended, processes_ended_fd(run->processes), on_process_exit);
    watch(run, &run->signals, run->signal_fd, on_signal);
    if (run->options->started)
        run->options->started(run->record.id, run->options->data);
    return startup_begin(run->broker, run->writer, &run->options->startup, &run->startup, error);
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
