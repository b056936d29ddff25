/* layer_changes.h - what a run's layer changes in the system beneath it, as packages, counts and
 * paths; and the file that keeps this for `diff`. All text in it is the run's. Any thread but the
 * loop's. */
#pragma once

#include "supervisor/helpers/review/package_job.h"
#include "supervisor/system/system_state.h"

struct layer_changes {
    struct layer_id layer;
    struct package_changes packages;
    int64_t added; /* paths, other than those of caches and logs */
    int64_t modified;
    int64_t deleted;
    int64_t caches;
    int64_t rewritten; /* files that are in the layer, with the content that they had */

    /* A JSON object a line: path, change, directory and cache. There may be too many to list. */
    struct buffer paths;
    int64_t omitted;
};

#define AUTO_LAYER_CHANGES AUTO(layer_changes_release)

/* Fills zeroed changes. beneath has the lower trees, topmost first. base_tree is NULL for the host.
 * launcher may be NULL. On failure the changes are those that could be read. */
int layer_changes_find(const char *upper, const struct string_list *beneath, const char *base_tree,
                       struct launcher *launcher, struct layer_changes *changes);

/* Whether it changes more than caches and logs. */
bool layer_changes_matter(const struct layer_changes *changes);

/* "installed jq 1.6, cowsay 1.5 (npm); 41 paths added, 3 modified", with at most so many packages
 * named. Not escaped. The caller frees it. */
char *layer_changes_describe(const struct layer_changes *changes, size_t most);

/* "installed", "removed" or "changed". */
const char *package_change_verb(const struct package_change *change);

/* "jq 1.6" or "jq 1.5 -> 1.6". The caller frees it. */
char *package_change_describe(const struct package_change *change);

/* Without the paths. The caller releases it. */
struct json_object *layer_changes_to_json(const struct layer_changes *changes);

int layer_changes_save(int folder, const char *path, const struct layer_changes *changes);

/* Fills zeroed changes. -EBADMSG if the file was not written in full. */
int layer_changes_load(int folder, const char *path, struct layer_changes *changes);
void layer_changes_release(struct layer_changes *changes);
