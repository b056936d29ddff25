/* outside_command.h - one command that a run has asked to have run outside the sandbox. */
#pragma once

#include "supervisor/outside/find_program.h"
#include "supervisor/outside/protocol.h"

struct errand {
    struct parts *parts;
    struct string_list argv;
    struct program program;
    char *cwd;
    int cwd_fd;
    int pipes[OUTSIDE_PIPES];
    uint64_t event; /* the decision whose outcome is to be recorded */

    uv_process_t keeper;
    int64_t started_ms;
};

struct errand *errand_new(struct parts *parts);
void errand_release(struct errand **pointer);

/* Takes over an errand that a person has allowed, and runs it from the loop. Any thread. */
void errand_start(struct errand *errand);
