#include "policies/match/folder_decision.h"

#include "policies/policy_internal.h"

#include <string.h>

void folder_find_patterns(const struct policy *policy, const char *folder, struct list *patterns)
{
    tree_walk(&policy->files, glob_of(folder), patterns, NULL);
}

bool folder_singles_out(const struct list *patterns, const char *name)
{
    AUTO_LIST(matches);
    size_t size = strlen(name);
    for (size_t i = 0; i < patterns->count && !matches.count; i++) {
        const struct node *node = patterns->items[i];
        glob_index_match(&node->children, name, size, &matches);
    }
    return matches.count > 0;
}
