/* known_versions.h - whether a version of a file is known, so that writing it needs no question:
 * a person approved it for this project, or the project's trusted history has it at that path.
 *
 * Any thread but the loop's, except where noted. A call may block for a bounded time, and every
 * failure means "not known". Paths are absolute and resolved. */
#pragma once

#include "policies/request.h"
#include "supervisor/core/launcher.h"
#include "supervisor/rules/project.h"

struct known_versions;

struct known_deps {
    struct launcher *launcher;
    const struct notices *notices;
    const struct project *project;

    /* Whether the rules let the run read or write that path without a question. */
    bool (*rules_allow)(enum kind kind, const char *path, void *data);
    void *data;
};

struct known_version {
    const char *path;
    const struct buffer *content; /* of a symlink, its target */
    bool symlink;
    bool executable; /* what is known as executable is also known as not, but not the reverse */
};

/* Does no I/O. Any thread. The result lasts until the process exits. */
struct known_versions *known_versions_new(const struct known_deps *deps);

bool known_has(struct known_versions *known, const struct known_version *version);

/* For a version that a person approved, or that was on the disk and is being replaced. It stays
 * known in the project's later runs. */
void known_add(struct known_versions *known, const struct known_version *version);

/* Whether the tips or recent commits of the trusted history have a version at that path. It loads
 * those versions, so that known_has finds them at once. */
bool known_is_tracked(struct known_versions *known, const char *path);

/* Whether the path is tracked or has an approved version. */
bool known_has_any(struct known_versions *known, const char *path);

/* For reads: whether the nearest repository above path has a blob with exactly the bytes of fd, a
 * pinned regular file, and the rules let the run read its objects. Then `git show` gives the bytes
 * anyway. With `has_credential`, that is pointed out, once for each content in a project. */
bool known_is_committed(struct known_versions *known, const char *path, int fd,
                        bool has_credential);

/* For a file, pinned as fd, in which only a run can have put a credential. While it keeps that
 * content it hides nothing from the project's later runs either. */
void known_add_written(struct known_versions *known, const char *path, int fd);
bool known_was_written(struct known_versions *known, const char *path, int fd);

/* The same for a run's edit of committed content that added no credential. Unlike a written file,
 * it is as free to read as the committed one, whatever guard of gatehouse's covers it. */
void known_add_edit(struct known_versions *known, const char *path, int fd);
bool known_is_edit(struct known_versions *known, const char *path, int fd);

/* Before every change of a file that outlives the run. The first call notes the repository's tips,
 * so that the run's commits are never trusted; later ones cost a look at the path. After -errno the
 * change must not be made, and the person has been told. */
int known_before_change(struct known_versions *known, const char *path);

/* Loop thread, once the run's processes are gone. Records the run's commits, and posts done to the
 * loop. */
void known_finish(struct known_versions *known, void (*done)(void *data), void *data);

/* Whether the path is in a worktree of this repository outside the workspace. The project's
 * versions are known there too, which gives no right to write there. */
bool known_is_in_other_worktree(const struct known_versions *known, const char *path);
