#include "supervisor/run_modules.h"

#include "share/base/units.h"
#include "supervisor/broker/calls/host_temporary.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/sandbox/plan/mount_plan.h"

enum { RULES_RECHECK_MS = 250 };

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

static void watch_rules(struct run *run)
{
    uv_timer_init(&run->loop, &run->expiry);
    run->expiry.data = run;
    /* A rule saved before the control socket existed came with no `reload`, so reload once. */
    int64_t again_ms = clock_wall_ms() + RULES_RECHECK_MS;
    int64_t expires_ms = run->prepared.expires_ms;
    schedule_reload(run, expires_ms && expires_ms < again_ms ? expires_ms : again_ms);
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

int run_modules_start_audit(struct run *run, struct error *error)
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
        .writer = run->writer,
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
        .ephemeral = run->options->ephemeral || run->prepared.plan.trial,
        .own_branch = run->options->own_branch,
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

int run_modules_start(struct run *run, const int *bound_ports, struct error *error)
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
        queue_new(&run->loop, run->decider, run->processes, run->writer, options->ask_timeouts);
    run->outside = (struct outside){ &run->loop, run->launcher, run->decider, run->writer,
                                     run->record.workspace };
    const struct known_deps git = { run->launcher, &run->notices, options->sources.project,
                                    decider_rules_allow, run->decider };
    run->known = known_versions_new(&git);
    run->hooks = hook_server_new(&git, run->steps);
    run->lost_work = lost_work_new(&git, &run->record);
    if (run->prepared.plan.trial)
        audit_write_note(run->writer, "trial", "its changes wait to be merged or dropped");
    else if (!run->settings->no_undo)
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
    if (result == 0)
        result = start_control(run, error);
    if (result == 0)
        watch_rules(run);
    return result;
}
