/* layer_view.h - reads a stack of overlay layers as the kernel would merge them, without mounting
 * it. A run wrote the layers, so no symlink is followed, and a tree of any depth takes neither
 * recursion nor more than one descriptor. One thread at a time. */
#pragma once

#include "share/base/string_list.h"

#include <sys/stat.h>

#define OPAQUE_XATTR "user.overlay.opaque"

/* A cursor that is at the same folder in all of its trees. */
struct layer_view {
    struct view_tree {
        int fd;
        size_t missed;       /* levels since this tree stopped contributing, or 0 */
        struct buffer above; /* the inode numbers of the folders on the way */
    } * trees;               /* topmost first */
    size_t count;
    size_t layer_count; /* all but the base */
    int failure;        /* the first -errno; what the view says after it is incomplete */
};

struct view_entry {
    int folder; /* borrowed from the view, until it moves */
    size_t tree;
    struct stat info;
};

#define AUTO_VIEW AUTO(layer_view_release)

/* base may be NULL. A folder of the base that cannot be read counts as empty. */
struct layer_view layer_view_open(const struct string_list *layers, const char *base);
void layer_view_release(struct layer_view *view);

/* The topmost entry of that name, which may be a whiteout. */
bool layer_view_find(struct layer_view *view, const char *name, struct view_entry *entry);
bool view_entry_is_whiteout(const struct view_entry *entry);

/* The same without whiteouts. */
bool layer_view_has(struct layer_view *view, const char *name, struct view_entry *entry);

/* Goes into a folder, which need not exist. Returns whether the layers hide what any tree below
 * them has in it. */
bool layer_view_enter(struct layer_view *view, const char *name);
void layer_view_leave(struct layer_view *view);

/* Adds the names in the folder, with those of whiteouts. */
void layer_view_list(struct layer_view *view, struct string_list *names);

/* Appends a regular file's content. */
int view_entry_read(const struct view_entry *entry, const char *name, size_t most,
                    struct buffer *content);

/* Keeps the place in a depth-first walk. A zeroed one is at its end. */
struct tree_walk {
    struct buffer path; /* of the current entry, absolute */
    struct walk_level {
        struct string_list names;
        size_t next;
        size_t path_length;
    } * levels;
    size_t depth;
};

#define AUTO_WALK AUTO(tree_walk_release)

/* Takes over the names in the root, or in the current entry. They come sorted, and once each. */
void tree_walk_descend(struct tree_walk *walk, struct string_list *names);

/* The next name. NULL at the end of a folder, which is then the current entry again; the walk is
 * over if depth is then 0. */
const char *tree_walk_next(struct tree_walk *walk);
void tree_walk_release(struct tree_walk *walk);
