/* loss_search.h - finds the versions of files that a git command would destroy, and that no commit,
 * stash or file would still have. For the loss job only, whose end frees what this allocates. */
#pragma once

#include "policies/match/git_discard.h"
#include "supervisor/helpers/git/git_command.h"

#include <stdint.h>

struct loss_search {
    struct git_command git;
    int64_t started_ms;

    /* The results, as loss_job.h describes them. */
    char *top;
    struct buffer kept;
    struct buffer lost;

    char *objects;              /* the object folder */
    struct buffer candidates;   /* struct loss_candidate */
    struct string_list holders; /* the revisions whose versions count as kept */
};

/* The caller fills the first two members and zeroes the rest. False if git could not tell. */
bool loss_search_run(struct loss_search *search, struct git_discard *discard);
