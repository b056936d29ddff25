/* sandbox_fs.h - the files as one run sees them, and what the run has made among them. Any thread.
 */
#pragma once

#include "share/base/hash_table.h"
#include "supervisor/process/process_table.h"

#include <sys/stat.h>

struct view {
    const struct sandbox *sandbox;
    const struct plan *plan;
    bool flat;
    int own_fds; /* the supervisor's /proc/self/fd */
    dev_t proc_device;
    dev_t pts_device;
    struct string_list stand_in_paths; /* resolved, in the plan's order */
    uint64_t *own_mounts;              /* of the temporary and private folders, in namespaces */
    size_t own_mount_count;

    struct string_list forbidden; /* gatehouse's own folders, in flat isolation */
    pthread_mutex_t naming;       /* from a change of a name in a shared folder until it is noted */
    uint64_t namings;

    pthread_mutex_t lock;
    struct hash_table made;
};

int view_open(struct view *view, const struct sandbox *sandbox, struct error *error);

/* The name of one of the supervisor's descriptors, in own_fds or from the root. Opening it reaches
 * the very file, whatever has happened to its path. */
struct fd_name {
    char text[32];
};

struct fd_name fd_name(int fd);
struct fd_name fd_path(int fd);

/* What the kernel calls the file: a path in the run's view, or such as "pipe:[7]". */
int view_name(const struct view *view, int fd, struct buffer *name);

/* Whether path is the run's own. fd is that file; or, with absent, the folder to make it in. */
bool view_is_scratch(struct view *view, const char *path, int fd, bool absent);

/* In flat isolation the temporary folders are shared, and only what the run made there is its own.
 */
void view_note_name(struct view *view, const char *path, bool exists);

/* Around such a change and its note, if view_shares_name says that path needs it. */
bool view_shares_name(const struct view *view, const char *path);
void view_begin_naming(struct view *view);
void view_end_naming(struct view *view);

/* Whether path may have seemed another's only because such a change was under way since *seen was
 * last brought up to date by this. */
bool view_is_unsettled(struct view *view, const char *path, uint64_t *seen);

/* Sockets and ptys that the run made, and abstract names that it bound. */
void view_note_file(struct view *view, int dir, const char *name);
void view_note_terminal(struct view *view, int master);
bool view_made_file(struct view *view, int fd);
void view_note_abstract(struct view *view, int socket, const char *name, size_t size);
bool view_made_abstract(struct view *view, int socket, const char *name, size_t size);

/* Why no rule can give the run this file, or NULL. */
const char *view_fence(struct view *view, int fd, const struct stat *facts, const char *path,
                       bool writing);

/* What the run reads in place of that file, or NULL. */
const char *view_stand_in(const struct view *view, const char *path);
