#include "supervisor/outside/outside_command.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/outside/reaper.h"

#include <fcntl.h>

enum { OUR_FAILURE = 125, SIGNALLED = 128 };

struct errand *errand_new(struct parts *parts)
{
    struct errand *errand = memory_new(sizeof *errand);
    errand->parts = parts;
    errand->cwd_fd = -1;
    for (size_t i = 0; i < OUTSIDE_PIPES; i++)
        errand->pipes[i] = -1;
    return errand;
}

void errand_release(struct errand **pointer)
{
    AUTO_FREE struct errand *errand = TAKE(*pointer);
    if (!errand)
        return;
    for (size_t i = 0; i < OUTSIDE_PIPES; i++)
        fd_close(&errand->pipes[i]);
    fd_close(&errand->cwd_fd);
    string_list_release(&errand->argv);
    program_release(&errand->program);
    free(errand->cwd);
}

static void on_closed(uv_handle_t *handle)
{
    struct errand *errand = handle->data;
    errand_release(&errand);
}

/* The caller shares the pipe's flags and could have filled it, so this writes through a description
 * of its own that cannot block. */
static void tell_status(int pipe, unsigned char status)
{
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", pipe);
    AUTO_FD int own = open(link, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (own >= 0)
        TEMP_FAILURE_RETRY(write(own, &status, sizeof status));
}

/* It is recorded first, since the run may end as soon as the caller knows. */
static void finish(struct errand *errand, int result, int status)
{
    struct audit_outcome outcome = { .result = result,
                                     .duration_ms = clock_steady_ms() - errand->started_ms,
                                     .has_status = result == 0,
                                     .status = status };
    audit_write_outcome(errand->parts->writer, errand->event, &outcome);
    tell_status(errand->pipes[OUTSIDE_STATUS], (unsigned char)status);
    uv_close((uv_handle_t *)&errand->keeper, on_closed);
}

static void on_exited(uv_process_t *keeper, int64_t status, int signal)
{
    finish(keeper->data, 0, signal ? SIGNALLED + signal : (int)status);
}

/* On the loop's thread, which has the supervisor's own umask and lives as long as it does. libuv
 * resets the child's signal mask and dispositions. */
static void spawn(void *data)
{
    struct errand *errand = data;
    AUTO_STRINGS struct string_list argv = { 0 };
    const char *start[] = { "gatehouse", KEEPER_SUBCOMMAND, "--", errand->program.path };
    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(&argv, start[i]);
    string_list_add_all(&argv, &errand->argv);
    uv_stdio_container_t streams[KEEPER_FDS] = {
        [STDIN_FILENO] = { .flags = UV_IGNORE },
        [STDOUT_FILENO] = { UV_INHERIT_FD, .data.fd = errand->pipes[OUTSIDE_OUTPUT] },
        [STDERR_FILENO] = { UV_INHERIT_FD, .data.fd = errand->pipes[OUTSIDE_ERRORS] },
        [KEEPER_CALLER_FD] = { UV_INHERIT_FD, .data.fd = errand->pipes[OUTSIDE_STATUS] },
        [KEEPER_CWD_FD] = { UV_INHERIT_FD, .data.fd = errand->cwd_fd },
    };
    uv_process_options_t options = { .exit_cb = on_exited,
                                     .file = "/proc/self/exe",
                                     .args = argv.items,
                                     .flags = UV_PROCESS_DETACHED,
                                     .stdio = streams,
                                     .stdio_count = KEEPER_FDS };
    errand->started_ms = clock_steady_ms();
    int result = uv_spawn(errand->parts->loop, &errand->keeper, &options);
    errand->keeper.data = errand;
    fd_close(&errand->pipes[OUTSIDE_OUTPUT]);
    fd_close(&errand->pipes[OUTSIDE_ERRORS]);
    if (result < 0)
        finish(errand, result, OUR_FAILURE);
}

void errand_start(struct errand *errand)
{
    loop_post(errand->parts->post, spawn, errand);
}
