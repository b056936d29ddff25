/* What `doctor --reach` runs inside the sandbox. It prints a line "probe ERRNO" for each pair of
 * operands, and reads, changes and sends nothing. */
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/cli/options/subcommand.h"

#include <fcntl.h>
#include <signal.h>

static int try_open(const char *path, int flags)
{
    AUTO_FD int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    return fd < 0 ? errno : 0;
}

static int try_signal(const char *text)
{
    int64_t pid;
    if (!number_parse(text, 1, INT32_MAX, &pid))
        return EINVAL;
    return kill((pid_t)pid, 0) < 0 ? errno : 0;
}

static int try_one(const char *what, const char *target)
{
    if (text_equal(what, "env"))
        return getenv(target) ? 0 : EACCES;
    if (text_equal(what, "signal"))
        return try_signal(target);
    if (text_equal(what, "read"))
        return try_open(target, O_RDONLY);
    /* For a directory, O_TMPFILE tests write access and leaves nothing behind. */
    int code = try_open(target, O_WRONLY);
    return code == EISDIR ? try_open(target, O_WRONLY | O_TMPFILE) : code;
}

static int probe(const struct arguments *arguments, struct error *error)
{
    char *const *words = arguments->operands.items;
    for (size_t i = 0; i + 1 < arguments->operands.count; i += 2)
        printf("probe %d\n", try_one(words[i], words[i + 1]));
    return 0;
}

const struct subcommand cmd_probe = {
    .name = "probe",
    .operands = "-- [read|write|env|signal TARGET]...",
    .summary = "Try targets from within a sandbox, for `doctor --reach`",
    .group = GROUP_HIDDEN,
    .max_operands = ANY_NUMBER,
    .run = probe,
};
