/* copy_plan.h - decides what becomes of each file that a `copy` line names.
 *
 * A copy must not give a run more than the file does where it is. So the rules are asked about both
 * paths: about the source as for a run in the main worktree, and about the copy as for this run. */
#pragma once

#include "audit/undo/nofollow_fs.h"
#include "supervisor/rules/rulebook.h"

/* A project with the rules that a run there would have. */
struct copy_side {
    const char *folder;
    struct audit *audit;
    struct rulebook *rulebook;
    struct policy *policy;
};

struct planned_copy {
    char *path; /* relative to both folders */
    bool named; /* by a `copy` line itself, and not as part of a folder */
    struct file_stat info;

    const char *left_out; /* why, or NULL */
    bool examined;
    size_t credentials;
    bool is_masked;
    struct buffer masked; /* its content, if it has a credential */
};

/* Fills the second group of fields, and adds the policy lines with which the run can read its
 * copies. */
int copy_plan(const struct copy_side *from, const struct copy_side *to, struct planned_copy *files,
              size_t count, struct string_list *lines, struct error *error);
