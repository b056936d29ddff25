/* overlay.h - lays a writable overlay on a folder, also where that folder has mounts inside it.
 * Init calls it, in the run's own user and mount namespaces.
 *
 * In a user namespace the kernel refuses a folder with mounts inside as a lower layer, since that
 * would reveal what they cover. Such a folder is split: it gets an overlay on a copy of its own
 * small files and symlinks, and each folder in it gets an overlay of its own. Those folders are
 * then mount points, which cannot be renamed or removed. What can be neither copied nor overlaid is
 * shown read-only. So no write below the folder reaches the base. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

/* Each descriptor is a folder, opened in this mount namespace; O_PATH will do. A tree mirrors
 * absolute paths: TREE/home/u/x stands for /home/u/x. No symlink in a tree is followed. */
struct overlay {
    const char *folder; /* absolute and resolved */
    int upper;          /* the tree that takes the changes; folders on the way are made in it */
    int work;           /* on the same mount as upper; several overlays may share both */

    const int *layers; /* upper trees of earlier overlays, the newest first */
    size_t layer_count;
    const int *base; /* the tree at the bottom, such as an image's; NULL for the host's */

    const char *mount_point; /* NULL for the folder itself */
    const char *source;      /* its name in the mount table; may be NULL */
    bool is_volatile;        /* neither fsync nor unmounting waits for the disk */

    /* Folders of the host's that are shown empty. The kernel refuses a layer that lies within
     * another, so name the folder that holds the layers if it may lie in this one. May be NULL. */
    const struct string_list *hidden;
};

int overlay_mount(const struct overlay *overlay, struct error *error);
