/* repository.h - asks the git job about one repository, and checks the form of its replies. Any
 * thread but the loop's. Failures are -errno, and lists are those of git_id.h. */
#pragma once

#include "supervisor/helpers/git/version_search.h"
#include "supervisor/known/known_versions.h"

struct repository {
    const struct known_deps *deps;
    const char *common_dir; /* the git folder with the objects; refused if it has a symlink */
    const char *own_dir;    /* the worktree's git folder */
};

/* The resolved path of a git that no run can write, or NULL. The caller frees it. */
char *repository_find_git(const struct known_deps *deps);

/* The nearest folder with a .git, from this one up, and the git folder with its objects. Either may
 * be NULL, and the caller frees both. A run may have written the files that lead there. */
char *repository_find_above(const char *folder, char **common_dir);

int repository_list_tips(const struct repository *repository, struct buffer *tips);

/* As new_commits_find. */
int repository_find_new(const struct repository *repository, const struct buffer *new_tips,
                        const struct buffer *old_tips, const struct buffer *barriers,
                        struct buffer *found, struct buffer *new_barriers);

/* As version_search, with each path followed by a NUL. Returns 1 if it saw the whole history. */
int repository_find_versions(const struct repository *repository, const struct buffer *tips,
                             const struct commit_trust *trust, const struct buffer *paths,
                             const struct git_id *wanted, struct buffer *versions);

/* Alternates are not searched. */
bool repository_has_blob(const struct repository *repository, const struct buffer *content);
