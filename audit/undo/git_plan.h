/* git_plan.h - plans the undo of git repositories. Their files depend on each other, so they cannot
 * be restored one by one.
 *
 * A repository that nobody else has used since the run began goes back whole, file for file. In any
 * other, objects only come back and are never removed, and each ref and index is moved on its own,
 * as git would move it. If the run made or moved such a repository, it stays whole. One thread at
 * a time. */
#pragma once

#include "audit/undo/restore.h"
#include "share/base/json.h"
#include "share/base/string_list.h"

/* A ref or an index that differs from what the undo wants. With the name "refs" or "", it says that
 * all the refs stay, or the whole git folder. */
struct git_change {
    char *path;       /* of the index, or of the ref as a loose file; first, to sort by */
    const char *name; /* the end of path: "index", "HEAD" or "refs/..." */
    char *repository;
    char *now; /* a ref's value or an index's digest, or NULL where there is none */
    char *wanted;
    uint64_t saved; /* the wanted index's content */
    bool by_files;  /* restoring files makes this change, and it is listed only to be shown */
    bool changed_outside;
    char *reflog; /* its path, unless that is restored as a file */
    struct step step;
};

struct git_plan {
    struct git_change *changes; /* sorted by path */
    size_t count;
    struct string_list used; /* the repositories that do not go back file for file */
    bool objects_stay;       /* some that the run added */
};

#define AUTO_GIT_PLAN AUTO(git_plan_release)

/* Call between restore_choose and restore_conclude: it changes the outcomes of git's files. A
 * repository that looks unused counts as used if is_pruned, which may be NULL, says so. */
void git_plan_make(struct git_plan *plan, struct restore *restore,
                   bool (*is_pruned)(const struct restore *restore, const char *repository));
void git_plan_release(struct git_plan *plan);

struct git_change *git_plan_find(const struct git_plan *plan, const char *path);

/* The digest of the index at path, or NULL. The caller frees it. */
char *git_index_value(const char *path);

bool git_change_is_index(const struct git_change *change);

/* "branch main", "tag v1", "HEAD"..., with the git folder unless that is the project's own; and
 * "from 1a2b3c4 to 5d6e7f8", "at 5d6e7f8" or "(was 1a2b3c4)". The caller frees the results, which
 * are safe on a terminal. */
char *git_change_title(const struct git_change *change, const struct audit_run *run);
char *git_move_label(const char *old, const char *new);

/* What has happened to a ref since the point: "added", "deleted" or "moved". */
const char *git_move_word(const struct git_change *change);

/* Adds the fields `ref`, `old` and `new`. */
void git_change_add_json(struct json_object *object, const char *name, const char *old,
                         const char *new);
