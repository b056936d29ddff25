/* nofollow_fs.h - examines and copies the host's files without following any symlink, since a
 * run may have planted one anywhere in a path. To pin a file is to hold an O_PATH descriptor for
 * it. If the user owns a file but its mode denies the access, the owner's bits are set for the
 * length of one call. Failures return -errno. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/io.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The birth time tells a file from a later one that was given its inode number. */
struct file_id {
    uint64_t device;
    uint64_t inode;
    int64_t born_ns;
};

/* Zeroed: there is no such file. */
struct file_stat {
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t links;
    int64_t size;
    int64_t modified_ns;
    struct file_id identity;

    /* Not stored in a journal. */
    int64_t changed_ns;
    int64_t allocated;
};

bool file_id_equal(const struct file_id *a, const struct file_id *b);

/* Whether the two have the same size and modification time. */
bool file_stat_unwritten(const struct file_stat *a, const struct file_stat *b);

/* An empty name means dir itself. */
int nofollow_stat(int dir, const char *name, struct file_stat *info);

/* Pins an absolute path of any length. info may be NULL. */
int nofollow_pin(const char *path, struct file_stat *info);

/* Zeroed if the absolute path names nothing. */
struct file_stat nofollow_stat_path(const char *path);

/* Opens a pinned file or folder. */
int nofollow_reopen(int pinned, int flags);

/* Adds these owner bits to the mode. Returns the old mode, or -1 if nothing changed, to pass to
 * nofollow_restore_mode, which preserves errno. */
int nofollow_grant_owner(int pinned, mode_t rights);
void nofollow_restore_mode(int pinned, int mode);

/* Whether any process has the file open or mapped for writing. The kernel tells only the file's
 * owner, and not on every filesystem. fd is open for reading, or negative. */
enum writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN };
enum writers nofollow_writers(int fd);

/* `to` must be empty. Reflinks where the filesystem can, and keeps holes. */
int nofollow_copy(int from, int to);
bool nofollow_same_content(int a, int b);

/* A symlink's text, or NULL. The caller frees it. */
char *nofollow_link_text(int pinned);

/* Extended attributes as one block: for each, NAME NUL SIZE NUL VALUE. */
void nofollow_get_xattrs(int pinned, struct buffer *block);
int nofollow_set_xattrs(int pinned, const struct buffer *block);

struct string_list;

/* Adds the names in a pinned folder. */
int nofollow_list(int pinned, struct string_list *names);

/* Adds the paths of what lies directly in a folder; none if it cannot be listed. */
void nofollow_children(const char *folder, struct string_list *paths);

/* Visits everything below a folder, parents first. If visit returns a negative number the walk
 * ends; a positive one skips what is below that path. */
int nofollow_walk(const char *folder,
                  int (*visit)(const char *path, const struct file_stat *info, void *data),
                  void *data);
