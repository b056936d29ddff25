/* resolve.h - follows a path as its caller's own call would, to a pinned file and its true name.
 *
 * The kernel takes every step, so permissions and errno are its own; but it follows no symlink for
 * us, since it would do so from the supervisor's root and as the supervisor's /proc/self. */
#pragma once

#include "supervisor/broker/resolve/sandbox_fs.h"

enum follow {
    FOLLOW_NEVER,      /* calls that make or remove the last name */
    FOLLOW_WITH_SLASH, /* as O_NOFOLLOW: only if a slash comes after it */
    FOLLOW_ALWAYS,
};

struct lookup {
    struct sandbox_fs *fs;
    const struct caller *caller;
    int dir; /* the caller's descriptor, or AT_FDCWD */
    const char *path;
    enum follow follow;
    bool empty_is_dir; /* AT_EMPTY_PATH */
    bool creating;     /* open with O_CREAT, for which a last slash is EISDIR */
    uint64_t limits;   /* openat2's RESOLVE_ flags */
    bool host_view;    /* see host_view.h */
};

struct resolved {
    struct buffer path;
    int parent;      /* O_PATH; -1 where the file was reached through a descriptor */
    int object;      /* -1 if nothing has that name */
    int replacement; /* the run's own file that stands in for object, or -1 */
    struct stat info;
    char name[NAME_MAX + 2]; /* within parent, with a slash if the caller's path ended in one */
    bool slash;
    int last_error;    /* under FOLLOW_NEVER, of looking up the last name; rename reports it late */
    bool dots;         /* the path ends in ".", ".." or the root, and names no entry of parent */
    bool anonymous;    /* a pipe, socket or memfd: path is the kernel's label for it */
    bool foreign;      /* path does not lead to it in the run's view */
    int held;          /* the open flags of the caller's descriptor that led to it, or -1 */
    bool on_host;      /* path is a system's, but the file is the host's; see host_view.h */
    bool through_host; /* so the kernel may not end at the same file */

    struct string_list links; /* the paths of the symlinks on the way, if the agent is the caller */
};

#define RESOLVED_NONE                                                                              \
    {                                                                                              \
        .parent = -1, .object = -1, .replacement = -1, .held = -1                                  \
    }
#define AUTO_RESOLVED AUTO(resolved_release)

/* A missing last name is no failure. */
int resolve(const struct lookup *lookup, struct resolved *resolved);

/* One of the caller's descriptors; object is then a copy of it, and not O_PATH. */
int resolve_descriptor(const struct lookup *lookup, struct resolved *resolved);

/* Turns a lookup of /proc/self/fd/N or a path below it into one that starts from descriptor N.
 * Returns false, and changes nothing, for any other path. */
bool lookup_from_descriptor(struct lookup *lookup);

/* Opens the lookup's starting folder. */
int resolve_open_base(const struct lookup *lookup);

void resolved_release(struct resolved *resolved);

/* openat2, returning -errno. */
int open_limited(int dir, const char *path, uint64_t flags, uint64_t limits);

uint64_t mount_id(int fd);

/* The kernel keeps a mount point from being removed or renamed only within the caller's own mount
 * namespace, and the broker is outside the run's. */
bool is_mount_point(int fd);
