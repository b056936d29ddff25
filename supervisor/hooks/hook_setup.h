/* hook_setup.h - tells Claude Code, Codex and Gemini CLI to report to gatehouse, for one run and
 * beside the user's own hooks. No file of the user's is written. */
#pragma once

#include "policies/settings.h"
#include "supervisor/sandbox/plan/plan.h"

/* The hook is a shell's redirection, which costs no program's start. At that open the broker reads
 * the message from the shell's standard input, and may write a reply to its standard output. */
#define HOOK_PATH "/dev/gatehouse-hook"
#define HOOK_COMMAND ": 3>" HOOK_PATH

/* Claude Code runs a plugin's hook only once it has made this folder for the plugin, in the user's
 * home. Ours needs none, so the broker reports success and makes nothing. */
#define HOOK_PLUGIN_DATA "/plugins/data/gatehouse-inline"

/* Adds to the plan's arguments, environment and folder. `named` is the agent that the command
 * names, or NULL. Its options go in at that index of argv, unless that is 0. Returns whether an
 * agent of the run will call hooks. */
bool hook_setup_plan(const struct settings *settings, const struct agent_setting *named,
                     size_t arguments_at, struct plan *plan);

/* Whether the program is one of those three. */
bool hook_setup_knows(const char *program);
