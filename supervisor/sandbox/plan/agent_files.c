#include "supervisor/sandbox/plan/agent_files.h"

#include "policies/parse/policy_builder.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/rules/environment.h"

#include <sys/stat.h>

/* What agents load from the project's private cache, and run with their keys. Every run in the
 * project shares that cache, so these are reserved whichever agent a run has. */
static const struct {
    const char *agent;
    const char *path;
} cached_code[] = {
    { "amp", "amp/global-plugins" },     { "amp", "amp/global-skills" },
    { "copilot", "copilot/pkg" },        { "opencode", "opencode/models.json" },
    { "opencode", "opencode/packages" }, { "opencode", "opencode/skills" },
    { "amp", "amp-libraries" },          { "opencode", "opencode-libraries" },
};

static void reserve_cached_code(const struct settings *settings, const char *cache,
                                struct plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(cached_code); i++)
        string_list_give(settings_have_agent(settings, cached_code[i].agent) ? &plan->agents_code
                                                                             : &plan->others_code,
                         path_join(cache, cached_code[i].path));
}

/* An agent that is built with Bun unpacks its native libraries under fixed names in /tmp, and loads
 * whatever has those names: a command's file, or in flat isolation the host's. So it is given a
 * reserved folder, in a variable that commands lose as they lose its keys. */
static void move_bun_libraries(const char *agent, const struct project *project, const char *cache,
                               struct plan *plan)
{
    static const char variable[] = "BUN_TMPDIR";
    AUTO_FREE char *usual = path_join(project->home, ".cache");
    AUTO_FREE char *stored = project_private_folder(project, usual);
    AUTO_FREE char *on_host = string_format("%s/%s-libraries", stored, agent);
    AUTO_FREE char *in_run = path_join(cache, path_name(on_host));
    if (!plan_is_scratch(plan, in_run) || environment_get(&plan->environment, variable) ||
        (mkdir(on_host, S_IRWXU) < 0 && errno != EEXIST))
        return;
    if (plan->has_agent) {
        string_list_give(&plan->agent_keys, string_format("%s=%s", variable, in_run));
        free(in_run);
        in_run = environment_placeholder(&plan->agent_keys, plan->agent_keys.count - 1);
    }
    environment_set(&plan->environment, variable, in_run);
}

static void install_offline_in(const char *folder, struct plan *plan)
{
    AUTO_FREE char *path = path_join(folder, ".npmrc");
    if (access(path, F_OK) < 0)
        plan_add_replacement(plan, path, "offline=true\n");
}

/* At each start opencode downloads its plugin library for any folder of settings that lacks it. Its
 * profile declines the files, so asking about the registry would be for nothing. */
static void spare_opencode_a_download(const struct project *project, struct plan *plan)
{
    const struct policy_env env = { project->home, project->workspace, .environment = environ };
    AUTO_FREE char *settings = policy_agent_folder(&env, "OPENCODE_DIR");
    AUTO_FREE char *in_home = path_join(project->home, ".opencode");
    AUTO_FREE char *in_project = path_join(project->workspace, ".opencode");
    install_offline_in(settings, plan);
    install_offline_in(in_home, plan);
    install_offline_in(in_project, plan);
}

/* Flat isolation cannot make its snapshots private, and it fails where it may not write them. */
static void turn_off_opencodes_snapshots(struct plan *plan)
{
    static const char variable[] = "OPENCODE_CONFIG_CONTENT";
    if (!environment_get(&plan->environment, variable))
        environment_set(&plan->environment, variable, "{\"snapshot\":false}");
}

void agent_files_plan(const struct policy *policy, const struct project *project, struct plan *plan)
{
    const struct settings *settings = policy_settings(policy);
    const char *moved = environment_get(&plan->environment, "XDG_CACHE_HOME");
    AUTO_FREE char *named = path_clean(project->home, moved ?: ".cache");
    AUTO_FREE char *cache = io_real_path(named);
    reserve_cached_code(settings, cache, plan);
    if (settings_have_agent(settings, "amp"))
        move_bun_libraries("amp", project, cache, plan);
    if (!settings_have_agent(settings, "opencode"))
        return;
    move_bun_libraries("opencode", project, cache, plan);
    spare_opencode_a_download(project, plan);
    if (plan->isolation == ISOLATION_FLAT)
        turn_off_opencodes_snapshots(plan);
}
