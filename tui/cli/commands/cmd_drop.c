#include "tui/cli/options/subcommand.h"
#include "tui/work/work.h"

static int drop_one(struct audit *audit, const char *text, bool undo, struct error *error)
{
    AUTO_WORK_LIST struct work_list list = { 0 };
    struct work *work = NULL;
    int result = work_list_all(audit, &list, error) ?: work_find(audit, &list, text, &work, error);
    if (result == -ENOENT && undo)
        return error_message(
            error, result,
            "no dropped work is kept for '%s'; 'gatehouse review --dropped' lists what is", text);
    return result ?: undo ? work_restore(audit, work, error) : work_drop(audit, work, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    int result = audit_open(&audit, error);
    if (result < 0)
        return result;
    int status = 0;
    for (size_t i = 0; i < arguments->operands.count; i++) {
        if (drop_one(audit, arguments->operands.items[i], arguments_flag(arguments, "undo"),
                     error) < 0) {
            error_print(error);
            status = EXIT_FAILURE;
        }
    }
    work_expire(audit);
    return status;
}

const struct subcommand cmd_drop = {
    .name = "drop",
    .operands = "RUN...",
    .summary = "Throw a finished run's work away",
    .details = "The work is set aside with its commits and ignored files, and --undo brings it\n"
               "back. It is deleted after 14 days, or sooner by `prune --older-than`.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "undo", NULL, "bring dropped work back", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run,
};
