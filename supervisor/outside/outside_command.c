#include "supervisor/outside/outside_command.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/outside/reaper.h"

#include <fcntl.h>

enum { OUR_FAILURE = 125 };

static bool run_can_write(const char *path, const void *data)
{
    const struct outside *outside = data;
    AUTO_POLICY struct policy *policy = decider_policy(outside->decider);
    return policy_anyone_can_write(policy, path) || path_within(path, outside->workspace);
}

int outside_find_program(const struct outside *outside, const char *name, const char *cwd,
                         struct found_program *program, struct error *error)
{
    struct program_search search = { .cwd = cwd, .run_can_write = run_can_write, .data = outside };
    return find_program(&search, name, program, error);
}

struct outside_command *outside_command_new(const struct outside *outside)
{
    struct outside_command *command = memory_new(sizeof *command);
    command->outside = outside;
    command->cwd_fd = -1;
    for (size_t i = 0; i < OUTSIDE_PIPES; i++)
        command->pipes[i] = -1;
    return command;
}

void outside_command_release(struct outside_command **pointer)
{
    AUTO_FREE struct outside_command *command = TAKE(*pointer);
    if (!command)
        return;
    for (size_t i = 0; i < OUTSIDE_PIPES; i++)
        fd_close(&command->pipes[i]);
    fd_close(&command->cwd_fd);
    string_list_release(&command->argv);
    program_release(&command->program);
    free(command->cwd);
}

/* The caller shares the pipe's flags and could have filled it, so this writes through a description
 * of its own that cannot block. */
static void send_status(int pipe, unsigned char status)
{
    AUTO_FD int own = io_reopen_nonblocking(pipe);
    if (own >= 0)
        TEMP_FAILURE_RETRY(write(own, &status, sizeof status));
}

/* It is recorded first, since the run may end as soon as the caller knows. */
static void on_ended(int result, int status, void *data)
{
    AUTO(outside_command_release) struct outside_command *command = data;
    struct audit_outcome outcome = { .result = result,
                                     .duration_ms = clock_steady_ms() - command->started_ms,
                                     .has_status = result == 0,
                                     .status = result < 0 ? OUR_FAILURE : status };
    audit_write_outcome(command->outside->writer, command->event, &outcome);
    send_status(command->pipes[OUTSIDE_STATUS], (unsigned char)outcome.status);
}

static void spawn(void *data)
{
    struct outside_command *command = data;
    AUTO_STRINGS struct string_list argv = { 0 };
    const char *start[] = { "gatehouse", REAPER_SUBCOMMAND, "--", command->program.path };
    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(&argv, start[i]);
    string_list_add_all(&argv, &command->argv);

    command->started_ms = clock_steady_ms();
    int status_pipe = fcntl(command->pipes[OUTSIDE_STATUS], F_DUPFD_CLOEXEC, 0);
    if (status_pipe < 0) {
        on_ended(-errno, 0, command);
        return;
    }
    struct launch launch = {
        .program = "/proc/self/exe",
        .argv = &argv,
        .fds = { [STDOUT_FILENO - 1] = fd_take(&command->pipes[OUTSIDE_OUTPUT]),
                 [STDERR_FILENO - 1] = fd_take(&command->pipes[OUTSIDE_ERRORS]),
                 [REAPER_CALLER_FD - 1] = status_pipe,
                 [REAPER_CWD_FD - 1] = fd_take(&command->cwd_fd) },
        .fd_count = REAPER_FDS - 1,
    };
    launcher_spawn(command->outside->launcher, &launch, on_ended, command);
}

void outside_command_start(struct outside_command *command)
{
    loop_post(command->outside->loop, spawn, command);
}
