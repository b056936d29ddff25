#include "tui/cli/commands/undo_options.h"

#include "share/base/io.h"
#include "share/base/path.h"

int change_operands_read(const struct arguments *arguments, size_t most_paths,
                         struct change_operands *operands, struct error *error)
{
    const struct string_list *words = &arguments->operands;
    int result = audit_open(&operands->audit, error);
    if (result == 0)
        result = audit_run_find(operands->audit, words->items[0], &operands->run, error);
    if (result < 0)
        return result;
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    const char *workspace = operands->run->workspace;
    for (size_t i = 1; i < words->count && i <= most_paths; i++) {
        if (!words->items[i][0])
            return error_message(error, EINVAL, "a path cannot be empty");
        AUTO_FREE char *path =
            path_clean(cwd && path_within(cwd, workspace) ? cwd : workspace, words->items[i]);
        AUTO_FREE char *parent = path_parent(path);
        /* Within the workspace a symlink may be the run's, and is not followed. */
        AUTO_FREE char *real = path_within(path, workspace) ? NULL : io_real_path(parent);
        string_list_give(&operands->paths, real ? path_clean(real, path_name(path)) : TAKE(path));
    }
    return 0;
}

void change_operands_release(struct change_operands *operands)
{
    string_list_release(&operands->paths);
    if (operands->run)
        audit_run_free(operands->run);
    audit_release(&operands->audit);
}
