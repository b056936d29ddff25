/* decide_path.h - lets a directory scan skip the decision for most files. Any thread. */
#pragma once

#include "policies/pointer_list.h"
#include "policies/policy.h"

/* Adds the patterns that continue below the folder. The entries live as long as the policy. */
void policy_folder_patterns(const struct policy *policy, const char *folder,
                            struct pointer_list *patterns);

/* Whether one of those patterns matches the name. All regular files of the folder that match
 * none get the same read decision. That does not hold for subfolders, since one may be home. */
bool policy_folder_patterns_match(const struct pointer_list *patterns, const char *name);
