/* git_discard.h - what a git command line would throw away, as far as its arguments tell. It does
 * no I/O. */
#pragma once

#include "share/base/string_list.h"

enum git_discard_op {
    DISCARD_NOTHING,
    DISCARD_CHANGES,   /* checkout, restore, reset --hard, rm -f and the like */
    DISCARD_UNTRACKED, /* clean */
    DISCARD_STASH,     /* stash drop, stash clear */
};

/* Its plain strings are borrowed from argv. */
struct git_discard {
    enum git_discard_op op;

    struct string_list folders; /* of each -C */
    const char *git_dir;
    const char *work_tree;
    struct string_list pathspec_modes; /* such as --literal-pathspecs */
    struct string_list paths;          /* pathspecs; none means the whole work tree */
    struct string_list settings;       /* each -c and --config-env, with its value */
    char *const *push;                 /* if it is `git push`, the words after that */

    bool overwrites_files;
    bool overwrites_index;
    bool overlay;       /* it leaves the files that the source lacks */
    const char *source; /* a revision, or NULL for the usual one; of DISCARD_STASH, the entry */

    bool spares_unstaged;   /* it leaves a file that has no staged change or conflict */
    bool takes_untracked;   /* untracked files in paths go too */
    bool takes_submodules;  /* and so do the work trees of submodules */
    const char *worktree;   /* the one that it removes, as the command names it */
    const char *moved_to;   /* `git mv`'s last operand; paths are then the files to move */
    const char *only_if[2]; /* if set, it does nothing unless the git folder has one of these */

    /* `git checkout WORD...` without `--`: the first of paths, which is the source if it names a
     * revision. */
    const char *possible_source;
    bool whole_tree_too; /* with no path left, it discards all and does not just switch */

    bool all_stashes;
    struct string_list clean_options; /* those that choose the files */
};

#define AUTO_GIT_DISCARD AUTO(git_discard_release)
void git_discard_release(struct git_discard *discard);

/* Fills a zeroed struct. False if the command is not git, or a script of that name. */
bool git_discard_parse(const struct string_list *argv, struct git_discard *discard);

/* For when possible_source has turned out to name a revision. */
void git_discard_take_source(struct git_discard *discard);

/* Whether the command is git, and its arguments alone show that it discards nothing. */
bool git_discards_nothing(const struct string_list *argv);
