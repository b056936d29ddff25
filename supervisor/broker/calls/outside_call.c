#include "supervisor/broker/calls/outside_call.h"

#include "share/base/memory.h"
#include "supervisor/outside/outside_command.h"

#include <fcntl.h>
#include <linux/magic.h>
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
        struct statfs facts;
        pipes[i] = process_take_fd(call->process, asked->pipes[i]);
        if (pipes[i] < 0 || fstatfs(pipes[i], &facts) < 0 || facts.f_type != PIPEFS_MAGIC ||
            (fcntl(pipes[i], F_GETFL) & O_ACCMODE) != O_WRONLY)
            return -EBADF;
    }
    return 0;
}

/* The caller's directory, pinned as the host sees it. One that only the run has is refused, since
 * relative arguments would mean other files anywhere else. */
static int pin_cwd(const struct call *call, struct errand *errand)
{
    AUTO_FREE char *link = string_format("/proc/%d/cwd", call->tid);
    char path[PATH_MAX];
    struct stat inside, outside;
    ssize_t length = readlink(link, path, sizeof path);
    if (length <= 0 || (size_t)length == sizeof path || stat(link, &inside) < 0)
        return -EXDEV;
    errand->cwd = memory_copy(path, (size_t)length);
    errand->cwd_fd = open(errand->cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (errand->cwd_fd < 0 || fstat(errand->cwd_fd, &outside) < 0 ||
        inside.st_dev != outside.st_dev || inside.st_ino != outside.st_ino)
        return -EXDEV;
    return 0;
}

static int read_errand(struct call *call, struct errand *errand)
{
    struct outside_call asked;
    struct error ignored;
    int result = call_read(call, call->args[1], &asked, sizeof asked);
    if (result == 0 && asked.version != OUTSIDE_VERSION)
        result = -EPROTO;
    if (result == 0)
        result = copy_arguments(call, &asked, &errand->argv);
    if (result == 0)
        result = take_pipes(call, &asked, errand->pipes);
    if (result < 0)
        return result;
    /* While it is off, the refusal is recorded and the host's files are not looked at. */
    if (!call->parts->settings->outside)
        return 0;
    result = pin_cwd(call, errand);
    if (result < 0)
        return result;
    return program_find(call->parts, errand->argv.items[0], errand->cwd, &errand->program,
                        &ignored);
}

int serve_outside(struct call *call)
{
    AUTO(errand_release) struct errand *errand = errand_new(call->parts);
    int result = read_errand(call, errand);
    if (result < 0)
        return result;
    AUTO_FREE char *line = shell_join(&errand->argv);
    struct request request = {
        .kind = KIND_EXEC,
        .op = OP_OUTSIDE,
        .target = line,
        .argv = errand->argv,
        .invoked = errand->argv.items[0],
        .program = errand->program.real ?: errand->argv.items[0],
        .cwd = errand->cwd ?: call->parts->run->workspace,
        .writable = errand->program.writable,
    };
    /* The call is not served afresh after the answer: the copy that was shown is what runs. */
    AUTO_RULING struct ruling ruling = { 0 };
    do
        result = call_judge(call, &request, &ruling);
    while (result == CALL_AGAIN);
    if (result < 0)
        return result;
    if (ruling.by != BY_PERSON || !errand->program.path) {
        struct ruling refusal = { .by = BY_DEFAULT, .reason = "only a person can allow that" };
        gate_refuse(call->parts->gate, call->process, &request, &refusal);
        return -EACCES;
    }
    errand->event =
        gate_record(call->parts->gate, call->process, &request, &ruling, RESULT_PENDING);
    errand_start(TAKE(errand));
    return 0;
}
