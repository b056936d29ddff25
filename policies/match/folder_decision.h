/* folder_decision.h - spares a decision for each file of a folder. Any thread. */
#pragma once

#include "policies/pointer_list.h"
#include "policies/policy.h"

/* Adds the patterns that go on below the folder to a list, which lasts as long as the policy. */
void folder_find_patterns(const struct policy *policy, const char *folder, struct list *patterns);

/* Whether one of them matches the name. Reading gets the same decision for all the folder's regular
 * files that none does. A folder may differ even so, by being the home. */
bool folder_singles_out(const struct list *patterns, const char *name);
