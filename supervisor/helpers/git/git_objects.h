/* git_objects.h - reads a repository's objects through `git cat-file --batch`, and checks each
 * against its id. The current directory is the git folder. For the git job only.
 *
 * git runs in an empty repository of gatehouse's own, and is given only the object folder. So it
 * sees none of the repository's configuration, hooks, replace refs, grafts or promisor remotes. */
#pragma once

#include "supervisor/helpers/git/git_id.h"

#include <stdint.h>

enum { GIT_MAX_OBJECT_BYTES = 16 << 20 };

enum git_object_type { GIT_UNREADABLE, GIT_COMMIT, GIT_TREE, GIT_BLOB, GIT_TAG };

struct git_objects {
    const char *program;
    const char *empty_repository;
    size_t id_size;
    int64_t deadline_ms; /* by the steady clock; after it every object is unreadable */

    int requests; /* the pipes to and from git, or -1 */
    int replies;
    int starts;
    struct buffer received;
};

/* The caller fills the first four members. Fails if git does not work. git ends with the job. */
int git_objects_start(struct git_objects *objects);

bool git_objects_timed_out(const struct git_objects *objects);

/* Replaces content. An object that is missing, damaged, forged or too large is unreadable. */
enum git_object_type git_objects_read(struct git_objects *objects, const struct git_id *id,
                                      struct buffer *content);
