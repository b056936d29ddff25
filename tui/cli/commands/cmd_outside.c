#include "share/base/io.h"
#include "supervisor/outside/protocol.h"
#include "tui/cli/options/subcommand.h"
#include "tui/terminal/exit_status.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>

static int explain(int code, const char *program, struct error *error)
{
    switch (code) {
    case EACCES:
        notice_print("%s may not run outside: that takes the policy line `outside ask`, and a "
                     "person's yes",
                     program);
        return EXIT_REFUSED;
    case ENOENT:
        notice_print("there is no program %s outside the sandbox", program);
        return EXIT_NOT_FOUND;
    case EINVAL:
        return error_message(error, code,
                             "outside works only from within a run, and takes a command");
    case EXDEV:
        return error_message(error, code,
                             "this directory exists only in the sandbox; cd to another");
    case E2BIG:
        return error_message(error, code,
                             "a person must read the command, so it is at most %d bytes",
                             OUTSIDE_MAX_ARGV);
    default:
        return error_errno(error, code, "cannot ask the supervisor");
    }
}

static int ask(const struct string_list *argv, struct pollfd *readers)
{
    AUTO_BUFFER struct buffer block = { 0 };
    for (size_t i = 0; i < argv->count; i++)
        buffer_add(&block, argv->items[i], strlen(argv->items[i]) + 1);
    struct outside_call call = { .version = OUTSIDE_VERSION,
                                 .argv = (uintptr_t)block.data,
                                 .argv_size = block.length };
    for (size_t i = 0; i < OUTSIDE_PIPES; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        readers[i] = (struct pollfd){ ends[0], POLLIN, 0 };
        call.pipes[i] = ends[1];
    }
    int result = prctl(OUTSIDE_PRCTL, &call, 0, 0, 0) < 0 ? -errno : 0;
    for (size_t i = 0; i < OUTSIDE_PIPES; i++)
        close(call.pipes[i]);
    return result;
}

static void pass_on(struct pollfd *reader, int stream)
{
    char bytes[65536];
    ssize_t got = read(reader->fd, bytes, sizeof bytes);
    if (got <= 0 || io_write_all(stream, bytes, (size_t)got) < 0)
        fd_close(&reader->fd);
}

/* The status comes once the command's processes are gone, so by then all output is in the pipes. */
static int relay(struct pollfd *readers, struct error *error)
{
    for (;;) {
        if (poll(readers, OUTSIDE_PIPES, -1) < 0)
            continue;
        if (readers[OUTSIDE_OUTPUT].revents)
            pass_on(&readers[OUTSIDE_OUTPUT], STDOUT_FILENO);
        if (readers[OUTSIDE_ERRORS].revents)
            pass_on(&readers[OUTSIDE_ERRORS], STDERR_FILENO);
        if (readers[OUTSIDE_OUTPUT].revents || readers[OUTSIDE_ERRORS].revents)
            continue;
        unsigned char status;
        if (read(readers[OUTSIDE_STATUS].fd, &status, sizeof status) == sizeof status)
            return status;
        return error_message(error, EPIPE, "the supervisor did not say how the command ended");
    }
}

static int outside(const struct arguments *arguments, struct error *error)
{
    struct pollfd readers[OUTSIDE_PIPES];
    int result = ask(&arguments->operands, readers);
    if (result < 0)
        return explain(-result, arguments->operands.items[0], error);
    return relay(readers, error);
}

const struct subcommand cmd_outside = {
    .name = "outside",
    .operands = "-- COMMAND...",
    .summary = "From within a run: ask to run one command unsandboxed",
    .details = "This needs the policy line `outside ask`, and a person must allow each command.\n"
               "The command runs in the current folder, with the supervisor's environment and no\n"
               "input. The exit status is the command's, 126 if it was refused, or 127 if it was\n"
               "not found.",
    .group = GROUP_RUNS,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = outside,
};
