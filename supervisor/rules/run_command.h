/* run_command.h - finds the agent in a run's command, and adds its profile's arguments there. */
#pragma once

#include "policies/settings.h"

/* The index of the program that the command starts by way of npx, env and the like; else 0. */
size_t run_command_find_program(const struct string_list *argv);

/* That word without a folder or a version, as a program's or a package's name. The caller frees it.
 */
char *run_command_program_name(const struct string_list *argv);

/* A program that fetches a package and starts it, such as npx. */
enum package_runner { RUNNER_NONE, RUNNER_NPM, RUNNER_PNPM, RUNNER_BUN };

struct run_command {
    struct string_list argv;
    struct string_list variables;      /* NAME=VALUE, of `auto` lines */
    const struct agent_setting *agent; /* that the command names, or NULL */
    enum package_runner runner;        /* that starts that agent */
    size_t options_at;                 /* where in argv more of its options can go, or 0 */
    char *warning;                     /* or NULL */
};

#define AUTO_RUN_COMMAND AUTO(run_command_release)

void run_command_build(const struct settings *settings, const struct string_list *typed,
                       bool automatic, struct run_command *command);
void run_command_release(struct run_command *command);
