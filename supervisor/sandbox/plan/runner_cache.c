#include "supervisor/sandbox/plan/runner_cache.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/pnpm_store.h"

/* pnpm reads npm's kind of variable before version 11. Corepack may hold pnpm itself. */
static const struct {
    enum package_runner runner;
    const char *variable;
    const char *folder;
} caches[] = {
    { RUNNER_NPM, "npm_config_cache", "npm" },
    { RUNNER_BUN, "BUN_INSTALL_CACHE_DIR", "bun" },
    { RUNNER_PNPM, "COREPACK_HOME", "corepack" },
    { RUNNER_PNPM, "PNPM_HOME", "pnpm-home" },
    { RUNNER_PNPM, "npm_config_cache_dir", "pnpm" },
    { RUNNER_PNPM, "pnpm_config_cache_dir", "pnpm" },
    { RUNNER_PNPM, "npm_config_store_dir", "pnpm-store" },
    { RUNNER_PNPM, PNPM_STORE_VARIABLE, "pnpm-store" },
};

/* Commands lose the new value as they lose the agent's keys, and get the usual one back. */
static void move_cache(const char *variable, const char *name, struct plan *plan)
{
    const char *usual = environment_get(&plan->environment, variable);
    if (usual && !environment_get(&plan->command_environment, variable))
        environment_set(&plan->command_environment, variable, usual);
    AUTO_FREE char *folder = path_join(plan->runner_cache, name);
    environment_set(&plan->environment, variable, folder);
}

void runner_cache_plan(const struct settings *settings, const struct project *project,
                       const struct agent_setting *named, enum package_runner runner,
                       struct plan *plan)
{
    const char *moved = environment_get(&plan->environment, "XDG_CACHE_HOME");
    AUTO_FREE char *given = path_clean(project->home, moved ?: ".cache");
    AUTO_FREE char *cache = io_real_path(given);
    plan->runner_caches = path_join(cache, "agent-packages");
    if (!plan->has_agent || plan->system || (named && !runner) || !plan_is_scratch(plan, cache))
        return;
    plan->started_by_runner = runner;
    plan->runner_cache = path_join(plan->runner_caches, (named ?: settings->agents)->program);
    /* A command that names no agent may be a script that starts one with npx. */
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        if (caches[i].runner == (runner ?: RUNNER_NPM))
            move_cache(caches[i].variable, caches[i].folder, plan);
}
