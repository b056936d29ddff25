/* layer_merge.h - work on whole layers: merging several into one, finding out whether two overlap,
 * and measuring them. Each takes paths of trees, and is as careful as layer_view.h. Any thread. */
#pragma once

#include "share/base/hash_table.h"
#include "share/base/string_list.h"

/* Fills an empty tree so that it has the effect of the layers, which come topmost first. It gets
 * hard links to their files. */
int layer_merge(const struct string_list *layers, const char *into);

/* Whether a change of that path is only to a cache, a log or a lock. */
bool layer_path_is_cache(const char *path);

/* Sets *path to one that both layers change, other than a cache's, or to NULL. The caller frees it.
 */
int layer_find_overlap(const char *one, const char *other, char **path);

/* Lets the owner list and search each folder in a run's upper tree, which a run can forbid. All
 * other work on the layer depends on it. */
int layer_make_readable(const char *tree);

/* The bytes that a tree takes on the disk. A file with several names is counted once for each
 * `seen`, which the caller releases. */
int64_t layer_measure(const char *tree, struct hash_table *seen);
