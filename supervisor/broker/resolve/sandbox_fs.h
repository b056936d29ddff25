/* sandbox_fs.h - the files as one run sees them, and what the run has made among them. Any thread.
 */
#pragma once

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "supervisor/process/process_table.h"

#include <sys/stat.h>

struct sandbox_fs {
    struct sandbox *sandbox;
    const struct plan *plan;
    bool flat;
    int own_fds; /* the supervisor's /proc/self/fd */
    struct deep_names *deep_names;
    dev_t proc_device;
    dev_t pts_device;
    struct string_list replacement_paths; /* resolved, in the plan's order */
    struct stat *mounted_replacements;    /* the same; zeroed where none is mounted */
    uint64_t *own_mounts;                 /* of the temporary and private folders, in namespaces */
    size_t own_mount_count;
    struct hash_table system_mounts;                   /* by id; see system_fs.h */
    atomic_bool told_of_new_folder, recorded_packages; /* see system_copy.c */

    struct string_list forbidden; /* gatehouse's own folders, in flat isolation */
    pthread_mutex_t naming;       /* from a change of a name in a shared folder until it is noted */
    uint64_t name_changes;

    pthread_mutex_t lock;
    struct hash_table made;
    struct hash_table this_runs; /* by path */
};

int sandbox_fs_open(struct sandbox_fs *fs, struct sandbox *sandbox, struct error *error);

/* A descriptor's name within own_fds, which is quicker to look up than fd_path. */
struct fd_name {
    char text[32];
};

struct fd_name fd_name(int fd);

/* What the kernel calls the file: a path in the run's view, or such as "pipe:[7]". */
int sandbox_fs_name(const struct sandbox_fs *fs, int fd, struct buffer *name);

/* Whether path is the run's own. fd is that file; or, with absent, the folder to make it in. */
bool sandbox_fs_is_scratch(struct sandbox_fs *fs, const char *path, int fd, bool absent);

/* In flat isolation the temporary folders are shared, and only what the run made there is its own.
 */
void sandbox_fs_note_name(struct sandbox_fs *fs, const char *path, bool exists);

/* Around such a change and its note, if sandbox_fs_shares_name says that path needs it. */
bool sandbox_fs_shares_name(const struct sandbox_fs *fs, const char *path);
void sandbox_fs_begin_naming(struct sandbox_fs *fs);
void sandbox_fs_end_naming(struct sandbox_fs *fs);

/* Whether path may have seemed another's only because such a change was under way since *seen was
 * last brought up to date by this. */
bool sandbox_fs_names_changed(struct sandbox_fs *fs, const char *path, uint64_t *seen);

/* Sockets and ptys that the run made, and abstract names that it bound. */
void sandbox_fs_note_file(struct sandbox_fs *fs, int dir, const char *name);
void sandbox_fs_note_terminal(struct sandbox_fs *fs, int master);
bool sandbox_fs_made_file(struct sandbox_fs *fs, int fd);
void sandbox_fs_note_abstract(struct sandbox_fs *fs, int socket, const char *name, size_t size);
bool sandbox_fs_made_abstract(struct sandbox_fs *fs, int socket, const char *name, size_t size);

/* The files that a rule with --this-run covers. */
void sandbox_fs_note_this_runs(struct sandbox_fs *fs, const char *path);
bool sandbox_fs_is_this_runs(struct sandbox_fs *fs, const char *path);

/* Why no rule can give the run this file, or NULL. */
const char *always_denied_reason(struct sandbox_fs *fs, int fd, const struct stat *info,
                                 const char *path, bool writing);

/* What the run reads in place of that file, or NULL. */
const char *replacement_content(const struct sandbox_fs *fs, const char *path);

/* In namespaces a replacement is also mounted, so that stat agrees with what is read. */
bool replacement_is_mounted(const struct sandbox_fs *fs, const char *path, const struct stat *info);
