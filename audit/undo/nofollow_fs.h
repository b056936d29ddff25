/* nofollow_fs.h - looks at and copies the host's files without following any symlink. Where the
 * user owns a file whose mode shuts them out, the right is lent for one call. All return -errno on
 * failure. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The birth time tells a file from a later one that was given its inode number. */
struct identity {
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
    struct identity identity;

    /* Not stored in a journal. */
    int64_t changed_ns;
    int64_t allocated;
};

bool identity_equal(const struct identity *a, const struct identity *b);

/* An empty name means dir itself. */
int disk_facts(int dir, const char *name, struct file_stat *facts);

/* An O_PATH descriptor for an absolute path of any length. facts may be NULL. */
int disk_pin(const char *path, struct file_stat *facts);

/* What an absolute path names, if anything. */
struct file_stat disk_look(const char *path);

/* Opens a pinned file or folder. */
int disk_open(int pinned, int flags);

struct fd_path {
    char text[32];
};

struct fd_path disk_fd_path(int fd);

/* Gives the owner these rights; returns the mode for disk_take_back, which leaves errno alone. */
int disk_lend(int pinned, mode_t rights);
void disk_take_back(int pinned, int mode);

/* Whether any process may have the file open or mapped for writing. fd is open for reading. */
bool disk_has_writer(int fd);

/* to is empty. Shares blocks where the filesystem can, and keeps holes. */
int disk_copy(int from, int to);
bool disk_same_content(int a, int b);

/* A symlink's text, or NULL. The caller frees it. */
char *disk_link_text(int pinned);

/* Extended attributes as one block: for each, NAME NUL SIZE NUL VALUE. */
void disk_get_xattrs(int pinned, struct buffer *block);
int disk_set_xattrs(int pinned, const struct buffer *block);

struct string_list;

/* Adds the names in a pinned folder. */
int disk_list(int pinned, struct string_list *names);

/* Adds the paths of what lies directly in a folder; none if it cannot be listed. */
void disk_children(const char *folder, struct string_list *paths);

/* Visits all that lies below a folder, parents first, until visit returns a negative number; a
 * positive one skips what lies below that path. */
int disk_walk(const char *folder,
              int (*visit)(const char *path, const struct file_stat *facts, void *data),
              void *data);
