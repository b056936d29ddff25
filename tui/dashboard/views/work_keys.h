/* work_keys.h - keys that review, merge or drop the work of the run under the cursor. Each shows
 * the review first, and y then acts on the version that it shows. */
#pragma once

#include "tui/dashboard/model/state.h"

void work_keys_open(struct dashboard *dashboard);

/* Whether the diff in front is that of work that waits. */
bool work_keys_apply_to_diff(const struct dashboard *dashboard);

/* The arguments are their hints in the diff. */
/* clang-format off */
#define WORK_ACTIONS(merge, drop)                                                                  \
    { { 'R' }, "R", NULL, "review: its prompt, last words, refusals and changes",                  \
      work_keys_open, NULL },                                                                      \
    { { 'a' }, "a", merge, "merge its work; shows the review first",                               \
      work_keys_open, work_keys_apply_to_diff },                                                   \
    { { 'd' }, "d", drop, "drop its work; shows the review first",                                 \
      work_keys_open, work_keys_apply_to_diff },                                                   \
    { { 'P' }, "P", NULL, "push its work and open a pull request; shows the review first",         \
      work_keys_open, NULL }
/* clang-format on */
