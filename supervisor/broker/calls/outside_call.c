#include "supervisor/broker/calls/outside_call.h"

#include "share/base/memory.h"
#include "supervisor/broker/calls/browser_call.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/outside/outside_command.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static int copy_arguments(struct call *call, const struct outside_call *asked,
                          struct string_list *argv)
{
    if (asked->argv_size > OUTSIDE_MAX_ARGV)
        return -E2BIG;
    AUTO_FREE char *block = memory_new(asked->argv_size + 1);
    int result = call_read(call, asked->argv, block, asked->argv_size);
    if (result < 0)
        return result;
    if (!block[0] || block[asked->argv_size - 1])
        return -EINVAL;
    string_list_add_block(argv, block, asked->argv_size);
    return 0;
}

/* Nothing but a pipe: the command must get no file, socket or terminal of the caller's choice. */
static int take_pipes(struct call *call, const struct outside_call *asked, int *pipes)
{
    for (size_t i = 0; i < OUTSIDE_PIPES; i++) {
        struct statfs info;
        pipes[i] = process_take_fd(call->process, asked->pipes[i]);
        if (pipes[i] < 0 || fstatfs(pipes[i], &info) < 0 || info.f_type != PIPEFS_MAGIC ||
            (fcntl(pipes[i], F_GETFL) & O_ACCMODE) != O_WRONLY)
            return -EBADF;
    }
    return 0;
}

/* The caller's directory, pinned as the host sees it. One that only the run has is refused, since
 * relative arguments would mean other files anywhere else. */
static int pin_cwd(const struct call *call, struct outside_command *command)
{
    AUTO_FREE char *link = string_format("/proc/%d/cwd", call->tid);
    char path[PATH_MAX];
    struct stat inside, outside;
    ssize_t length = readlink(link, path, sizeof path);
    if (length <= 0 || (size_t)length == sizeof path || stat(link, &inside) < 0)
        return -EXDEV;
    command->cwd = memory_copy(path, (size_t)length);
    command->cwd_fd = open(command->cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (command->cwd_fd < 0 || fstat(command->cwd_fd, &outside) < 0 ||
        inside.st_dev != outside.st_dev || inside.st_ino != outside.st_ino)
        return -EXDEV;
    return 0;
}

static int read_command(struct call *call, struct outside_command *command)
{
    struct outside_call asked;
    struct error ignored;
    int result = call_read(call, call->args[1], &asked, sizeof asked);
    if (result == 0 && asked.version != OUTSIDE_VERSION)
        result = -EPROTO;
    if (result == 0)
        result = copy_arguments(call, &asked, &command->argv);
    if (result == 0)
        result = take_pipes(call, &asked, command->pipes);
    if (result < 0)
        return result;
    /* While it is off, the refusal is recorded and the host's files are not looked at. */
    if (!call->deps->settings->outside)
        return 0;
    result = pin_cwd(call, command);
    if (result < 0)
        return result;
    return outside_find_program(call->deps->outside, command->argv.items[0], command->cwd,
                                &command->program, &ignored);
}

int serve_outside(struct call *call)
{
    if ((int)call->args[0] == PR_SET_KEEPCAPS)
        return pretended_ids_keep_rights(call);
    if (call->args[2] == OUTSIDE_OPEN_URL)
        return serve_open_url(call);
    if (call->args[2] == OUTSIDE_BECOME_ROOT)
        return pretended_ids_become_root(call);
    if (call->args[2] == OUTSIDE_ROOT_OWNS)
        return pretended_ids_root_owns(call, call->args[1]);
    AUTO(outside_command_release)
    struct outside_command *command = outside_command_new(call->deps->outside);
    int result = read_command(call, command);
    if (result < 0)
        return result;
    AUTO_FREE char *line = shell_join(&command->argv);
    struct request request = {
        .kind = KIND_EXEC,
        .op = OP_OUTSIDE,
        .target = line,
        .argv = command->argv,
        .invoked = command->argv.items[0],
        .program = command->program.real ?: command->argv.items[0],
        .cwd = command->cwd ?: call->deps->run->workspace,
        .writable = command->program.writable,
    };
    /* The call is not served afresh after the answer: the copy that was shown is what runs. */
    AUTO_RULING struct ruling ruling = { 0 };
    do
        result = call_authorise(call, &request, &ruling);
    while (result == CALL_AGAIN);
    if (result < 0)
        return result;
    if (ruling.by != BY_PERSON || !command->program.path) {
        struct ruling refusal = { .by = BY_DEFAULT, .reason = "only a person can allow that" };
        decide_record_refused(call->deps->decider, call->process, &request, &refusal);
        return -EACCES;
    }
    command->event = decide_record_allowed(call->deps->decider, call->process, &request, &ruling,
                                           RESULT_PENDING);
    outside_command_start(TAKE(command));
    return 0;
}
