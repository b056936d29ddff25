/* step_content.h - compares a contested file with a step's versions of it, and makes the version
 * that an undo of the step wants. Internal to step_plan.c. */
#pragma once

#include "audit/undo/compare.h"
#include "audit/undo/step_changes.h"

struct step_planner {
    struct comparison *comparison;
    struct step_changes changes;
    struct hash_table destinations; /* the old path of what the step renamed -> its change */
    struct hash_table removed;      /* folders that others have removed since the step began */
    struct hash_table displaced;    /* struct file_id of those, and of folders that they renamed */
    struct hash_table settled;      /* struct file_id of files that stay or are fixed in place */
    struct hash_table begun;        /* path -> the interrupted undo's first record of it */
    struct hash_table copies;       /* struct file_id -> that of the copy that an undo made of it */
    struct hash_table recreated;    /* struct file_id -> the node that it comes back as */
};

/* `other` is the change's other side. A folder's mode counts only where both are folders. */
bool step_content_is_on_disk(const struct step_planner *planner, const struct difference *file,
                             const struct step_version *version, const struct step_version *other);

/* Makes the difference want this version, and no longer the tree's. before may be NULL. */
void step_content_want_before(struct step_planner *planner, struct difference *file,
                              const struct step_version *before);

/* The first record of what an interrupted undo did to the path, if nobody has changed it since. */
const struct journal_record *step_content_begun(const struct step_planner *planner,
                                                const struct difference *file);

/* What becomes of the extended attributes of the file on the disk. */
enum xattr_plan { XATTRS_STAY, XATTRS_GO_BACK, XATTRS_CONFLICT };
enum xattr_plan step_content_plan_xattrs(const struct step_change *change,
                                         const struct difference *file);

/* For a step that replaced the file: whether the one on the disk has the extended attributes that
 * the step left, and the replaced one had others. */
bool step_content_has_other_xattrs(const struct step_change *change, const struct difference *file);

/* Plans to fix the regular file or folder in place, so that later changes to its name and
 * attributes stay. Returns NULL, or what stands in the way, to follow the name of whoever did it.
 */
char *step_content_rewrite(struct step_planner *planner, const struct step_change *change,
                           struct difference *file);
