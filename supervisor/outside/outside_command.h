/* outside_command.h - programs that the supervisor has run outside the sandbox, with the user's
 * rights. */
#pragma once

#include "share/base/find_program.h"
#include "supervisor/core/launcher.h"
#include "supervisor/decide/decide.h"
#include "supervisor/outside/protocol.h"

/* The modules that this uses. It lasts until the supervisor exits. */
struct outside {
    uv_loop_t *loop;
    struct launcher *launcher;
    struct decider *decider;
    struct audit_writer *writer;
    const char *workspace;
};

/* As find_program, on the supervisor's PATH and by this run's rules. Any thread. */
int outside_find_program(const struct outside *outside, const char *name, const char *cwd,
                         struct found_program *program, struct error *error);

/* One that a run has asked for with `gatehouse outside`. */
struct outside_command {
    const struct outside *outside;
    struct string_list argv;
    struct found_program program;
    char *cwd;
    int cwd_fd;
    int pipes[OUTSIDE_PIPES];
    uint64_t event; /* the decision whose outcome is to be recorded */
    int64_t started_ms;
};

struct outside_command *outside_command_new(const struct outside *outside);
void outside_command_release(struct outside_command **pointer);

/* Takes over a command that a person has allowed, and has the launcher run it. Any thread. */
void outside_command_start(struct outside_command *command);
