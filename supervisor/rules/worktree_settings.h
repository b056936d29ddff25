/* worktree_settings.h - git's settings within a --worktree run. They only make its housekeeping fit
 * what the broker allows: a run that drops them gains nothing. */
#pragma once

#include "share/base/string_list.h"

void worktree_settings_add(struct string_list *environment);
