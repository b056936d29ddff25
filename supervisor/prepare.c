#include "supervisor/prepare.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/hooks/hook_setup.h"
#include "supervisor/limit/limits.h"
#include "supervisor/limit/systemd_scope.h"
#include "supervisor/net/connect/git_proxy.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/net/net.h"
#include "supervisor/outside/browser.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/process/step_table.h"
#include "supervisor/rules/dropped_variables.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/rules/setup_credentials.h"
#include "supervisor/rules/signing.h"
#include "supervisor/rules/worktree_settings.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/plan/host_programs.h"
#include "supervisor/sandbox/plan/mount_plan.h"
#include "supervisor/sandbox/plan/runner_cache.h"
#include "supervisor/sandbox/plan/system_layers.h"
#include "supervisor/sandbox/plan/system_packages.h"
#include "supervisor/sandbox/plan/system_plan.h"
#include "supervisor/sandbox/plan/trial_plan.h"
#include "supervisor/startup/postgres_plan.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

static int load_policy(const struct run_options *options, struct prepared *prepared,
                       struct error *error)
{
    AUTO_STRINGS struct string_list warnings = { 0 };
    prepared->rulebook = rulebook_begin(options->sources.project);
    int result = audit_open_to_write(&prepared->audit, error);
    if (result == 0)
        result =
            rulebook_load(prepared->rulebook, &options->sources, prepared->audit, &warnings, error);
    if (result == 0)
        result = rulebook_policy(prepared->rulebook, prepared->audit, 0, &prepared->policy,
                                 &prepared->expires_ms, error);
    for (size_t i = 0; i < warnings.count; i++)
        notice_print("%s", warnings.items[i]);

    return result;
}

static void plan_command(const struct run_options *options, const struct settings *settings,
                         struct prepared *prepared)
{
    struct plan *plan = &prepared->plan;
    AUTO_STRINGS struct string_list dropped = { 0 };
    AUTO_RUN_COMMAND struct run_command command = { 0 };
    run_command_build(settings, &options->argv, options->sources.automatic, &command);
    if (command.warning)
        notice_print("%s", command.warning);
    string_list_add_all(&plan->argv, &command.argv);
    prepared->agent = command.agent;
    prepared->runner = command.runner;
    environment_build(settings, &command.variables, environ, &plan->environment, &dropped);
    plan->has_agent = settings_separate_agent(settings);
    if (plan->has_agent)
        environment_take_keys(settings, &plan->environment, &plan->agent_keys);
    environment_set(&plan->environment, "PWD", options->cwd);
    if (options->own_branch)
        worktree_settings_add(&plan->environment);
    free(prepared->command);
    prepared->command = shell_join(&plan->argv);
    prepared->has_hooks = hook_setup_plan(settings, command.agent, command.options_at, plan);
    free(prepared->dropped);
    prepared->dropped = dropped_variables_describe(settings, options->sources.project->workspace,
                                                   &dropped, &plan->environment);
    plan->cwd = string_copy(options->cwd);
    plan->has_startup =
        !options->startup.skipped && settings_start_any(settings, options->startup.new_workspace);
    plan->trap_forks = limits_trap_forks(settings);

    plan->terminal = options->terminal;
    plan->size = options->size;
    plan->has_modes = options->modes;
    if (options->modes)
        plan->modes = *options->modes;
    for (size_t i = 0; i < COUNT_OF(plan->terminal_streams); i++)
        plan->terminal_streams[i] = options->terminal_streams[i];
}

/* Whoever has opened their own GnuPG home to the run, or named another, keeps that. */
static void plan_gpg_home(const struct project *project, struct prepared *prepared)
{
    const struct git_settings *git = rulebook_git_settings(prepared->rulebook);
    struct plan *plan = &prepared->plan;
    AUTO_FREE char *users = path_join(project->home, ".gnupg/pubring.kbx");
    if (project->trial || !signing_uses_gpg(git) ||
        environment_get(&plan->environment, "GNUPGHOME") ||
        policy_allows_read(prepared->policy, users))
        return;
    AUTO_FREE char *cache = path_join(project->home, ".cache");
    AUTO_FREE char *cache_on_host = project_private_folder(project, cache);
    AUTO_FREE char *on_host = path_join(cache_on_host, "gnupg");
    AUTO_FREE char *in_run = path_join(cache, "gnupg");
    struct error error;
    if (signing_make_gpg_home(prepared->policy, project->workspace, git, on_host, &error) < 0) {
        AUTO_FREE char *cause = text_safe(error.message);
        notice_print("the run cannot sign commits through gpg-agent: %s", cause);
        return;
    }
    environment_set(&plan->environment, "GNUPGHOME",
                    plan->isolation == ISOLATION_FLAT ? on_host : in_run);
}

static int plan_inspection(const struct run_options *options, struct prepared *prepared,
                           struct error *error)
{
    AUTO_STRINGS struct string_list files = { 0 };
    if (!prepared->plan.trial)
        setup_list_credential_files(rulebook_setup(prepared->rulebook), prepared->policy, &files);
    struct http_setup setup = { prepared->policy, &files,
                                .workspace = options->sources.project->workspace };
    return inspector_plan(prepared->inspector, setup, &prepared->plan, error);
}

static int plan_system(const struct run_options *options, struct prepared *prepared,
                       struct error *error)
{
    const struct project *project = options->sources.project;
    struct plan *plan = &prepared->plan;
    AUTO_SYSTEM struct system system = { 0 };
    int result =
        system_open(policy_settings(prepared->policy)->system, project->root, &system, error);
    if (result == 0)
        result = system_begin_run(&system, !project->trial, &prepared->system_run, error);
    if (result == 0)
        result = system_plan_build(prepared->policy, project, &system, &prepared->system_run, plan,
                                   error);
    if (result == 0)
        result = host_programs_plan(prepared->policy, prepared->agent, plan, error);
    if (result == 0)
        result = system_packages_plan(&system, &prepared->system_run, plan, &prepared->host_change,
                                      error);
    if (result == 0)
        system_layers_plan(plan, project->home);
    return result;
}

static int make_plan(const struct run_options *options, const struct notices *notices,
                     struct prepared *prepared, struct error *error)
{
    const struct policy *policy = prepared->policy;
    const struct settings *settings = policy_settings(policy);
    struct plan *plan = &prepared->plan;
    if (plan->isolation == ISOLATION_FLAT && (options->ephemeral || options->walled))
        return error_message(error, ENOTSUP, "%s needs namespaces isolation",
                             options->ephemeral ? "--ephemeral" : "--reads walled");
    if (plan->isolation == ISOLATION_FLAT && settings->system)
        return error_message(error, ENOTSUP,
                             "a system needs namespaces isolation, and this run would have flat "
                             "isolation; 'gatehouse doctor' says whether systems work here");
    if (options->walled && settings->system)
        return error_message(error, ENOTSUP,
                             "--reads walled cannot tell a system's files from the host's; leave "
                             "that option out");
    if (options->walled && settings_separate_agent(settings))
        return error_message(
            error, ENOTSUP,
            "--reads walled cannot keep the agent's login and keys from its commands; "
            "leave it out, or share them with --rule 'agent-only off'");
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) != sizeof unique)
        return error_errno(error, errno, "cannot get random bytes");
    /* It is on PATH, and some build tools start afresh when that changes. */
    plan->folder = plan->isolation == ISOLATION_FLAT
                       ? string_format("/dev/shm/.gatehouse-%016" PRIx64, unique)
                       : string_copy("/dev/shm/.gatehouse");
    plan->overlay = options->ephemeral ? string_copy(options->sources.project->workspace) : NULL;
    plan->walled = options->walled;
    plan_command(options, settings, prepared);
    trial_plan(options->sources.project, plan);
    plan->has_sudo = settings->system;
    plan->has_agent_layout = plan->has_agent && !settings->system && agent_layout_is_possible();
    browser_plan(plan);
    int result = mount_plan_build(policy, options->sources.project, plan, error);
    if (result == 0) {
        net_plan(settings, plan);
        git_proxies_plan(rulebook_git_settings(prepared->rulebook), &plan->environment);
        plan_gpg_home(options->sources.project, prepared);
    }
    if (result == 0)
        result = postgres_plan(settings, plan, error) ?: plan_inspection(options, prepared, error);
    if (result == 0 && settings->system)
        result = plan_system(options, prepared, error);
    if (result == 0) {
        environment_add_for_commands(settings, &plan->environment, &plan->command_environment);
        runner_cache_plan(settings, options->sources.project, prepared->agent, prepared->runner,
                          plan);
    }
    /* A mask is a mount on one spelling of a name, and a lookup by another may miss it. */
    if (result == 0 && plan->walled && options->sources.project->ignores_case)
        result = error_message(error, ENOTSUP,
                               "--reads walled cannot guard files where the workspace or "
                               "home ignores letter case; leave that option out");
    if (result == 0 && plan->walled)
        result = walled_reads_plan(&(struct walled_deps){ .policy = policy,
                                                          .notices = notices,
                                                          .project = options->sources.project },
                                   plan, error);
    return result;
}

static int start_in(enum isolation isolation, const struct run_options *options,
                    const struct notices *notices, struct prepared *prepared, struct error *error)
{
    pid_t helper_session = prepared->plan.helper_session;
    plan_release(&prepared->plan);
    prepared->plan.isolation = isolation;
    prepared->plan.helper_session = helper_session;
    prepared->inspector = inspector_new(notices);
    int result =
        features_check_yama(isolation, error) ?: make_plan(options, notices, prepared, error);
    if (result == 0)
        result = sandbox_start(&prepared->plan, &prepared->sandbox, error);
    if (result < 0)
        inspector_stop(prepared->inspector);
    return result;
}

int prepare_run(const struct run_options *options, const struct notices *notices,
                pid_t helper_session, struct prepared *prepared, struct error *error)
{
    prepared->plan.helper_session = helper_session;
    int result = load_policy(options, prepared, error);
    if (result < 0)
        return result;
    systemd_scope_enter(policy_settings(prepared->policy)->limits,
                        options->sources.project->workspace);
    if (options->isolation == ISOLATION_FLAT)
        return start_in(ISOLATION_FLAT, options, notices, prepared, error);

    result = start_in(ISOLATION_NAMESPACES, options, notices, prepared, error);
    /* Only a host that forbids namespaces is a reason to fall back; the probe tells that from every
     * other failure. */
    struct error cause;
    if (result == 0 || features_try_namespaces(&cause) == 0)
        return result;
    if (options->isolation == ISOLATION_NAMESPACES)
        return error_message(error, result,
                             "%s; 'gatehouse doctor' says how to allow it, and "
                             "--isolation flat does without",
                             cause.message);
    prepared->fallback = string_format("%s, so this run has flat isolation, which promises less; "
                                       "'gatehouse doctor' says what, and how to fix it",
                                       cause.message);
    return start_in(ISOLATION_FLAT, options, notices, prepared, error);
}

int prepare_supervisor(void)
{
    static const int passed[] = { SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT };
    /* The supervisor holds a descriptor for each process and several for each connection. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        sigaddset(&signals, passed[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

void prepared_announce(const struct prepared *prepared, struct audit_writer *writer)
{
    AUTO_FREE char *walled = string_format(
        "reads are walled: they are neither asked about nor logged, and what the rules do not "
        "allow fails; %zu guarded paths are closed, but not one that you make or replace "
        "from now on",
        prepared->plan.closed.count);
    const struct {
        const char *op;
        const char *text;
    } notices[] = {
        { "isolation", prepared->fallback },
        { "reads", prepared->plan.walled ? walled : NULL },
        { "env", prepared->plan.trial ? NULL : prepared->dropped },
        { "system", prepared->host_change },
    };
    for (size_t i = 0; i < COUNT_OF(notices); i++) {
        if (!notices[i].text)
            continue;
        audit_write_note(writer, notices[i].op, notices[i].text);
        notice_print("%s", notices[i].text);
    }
}

struct audit_run prepare_record(const struct run_options *options, const struct prepared *prepared)
{
    static const char *const on_ask[] = { "wait", "deny", "allow" };
    const struct project *project = options->sources.project;
    return (struct audit_run){
        .name = options->name ? options->name : path_name(project->workspace),
        .command = prepared->command,
        .workspace = project->workspace,
        .project = project->root,
        .cwd = options->cwd,
        .home = project->home,
        .isolation = prepared->plan.isolation == ISOLATION_FLAT ? "flat" : "namespaces",
        .reads = options->walled ? "walled" : "traced",
        .on_ask = on_ask[options->on_ask],
        .in_force = prepared->policy,
        .pid = getpid(),
        .started_ms = clock_wall_ms(),
    };
}

struct steps *prepare_steps(const struct prepared *prepared, const struct audit_run *record,
                            struct audit_writer *writer)
{
    const struct settings *settings = policy_settings(prepared->policy);
    const struct agent_setting *agent = prepared->agent
                                            ?: settings->agent_count == 1 ? settings->agents
                                                                          : NULL;
    return steps_new(&(struct steps_deps){ .writer = writer,
                                           .workspace = record->workspace,
                                           .agent = agent ? agent->profile : NULL,
                                           .agent_was_named = prepared->agent,
                                           .has_hooks = prepared->has_hooks,
                                           .known_agent = agent && hook_setup_knows(agent->program),
                                           .no_prompts = settings->no_prompts });
}
