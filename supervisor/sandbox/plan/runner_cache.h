/* runner_cache.h - gives the package runner that starts the agent a cache of its own.
 *
 * Every command of every run can write the project's private cache, so an agent that npx fetched
 * through it could have been changed by an earlier run. The runner's cache is written only by the
 * launchers of that agent, which could get its keys anyway; see broker/calls/runner_guard.h. */
#pragma once

#include "supervisor/rules/project.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/sandbox/plan/plan.h"

/* The plan has its private folders already. `named` is the agent that the run's command names, or
 * NULL. */
void runner_cache_plan(const struct settings *settings, const struct project *project,
                       const struct agent_setting *named, enum package_runner runner,
                       struct plan *plan);
