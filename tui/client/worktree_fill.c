#include "tui/client/worktree_fill.h"

#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/client/worktree_copy.h"
#include "tui/client/worktree_submodules.h"

static char *mark_set_up(void *worktree)
{
    worktree_mark_set_up(worktree);
    return NULL;
}

int worktree_fill(struct worktree *worktree, const struct project *original,
                  struct run_options *run, struct error *error)
{
    /* A bare repository has no main worktree. */
    const char *main_worktree = text_equal(path_name(original->git_common_dir), ".git")
                                    ? original->root
                                    : original->workspace;
    run->sources.policy_folder = original->workspace;
    run->startup.new_workspace = true;
    run->startup.prepared = mark_set_up;
    run->startup.data = worktree;

    AUTO_STRINGS struct string_list copied = { 0 };
    int submodules = worktree_add_submodules(original, run->sources.project, error);
    int result =
        submodules < 0 ? submodules : worktree_copy(main_worktree, &run->sources, &copied, error);
    if (result == 0 && copied.count)
        result = worktree_add_copies(worktree, &copied, error);
    if (submodules || copied.count || result < 0)
        worktree_mark_untouched(worktree);
    return result;
}
