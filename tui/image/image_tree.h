/* image_tree.h - changes an unpacked image. Paths are absolute, as the image sees them: its
 * symlinks are followed, but never out of it. */
#pragma once

#include "tui/image/image_job.h"

/* Removes what could mislead the host or an overlay: setuid and setgid bits, extended attributes,
 * and everything that is not a file, folder or symlink. Gives the owner read and write permission
 * on the rest, because root in a system has only the owner's rights. */
int image_tree_sanitise(struct image_job *job);

bool image_tree_has(const struct image_job *job, const char *path);

/* Each makes the folders that lead to the path. The last two replace what is there. */
int image_tree_add_folder(struct image_job *job, const char *path);
int image_tree_add_link(struct image_job *job, const char *path, const char *target);
int image_tree_add_program(struct image_job *job, const char *path, const struct buffer *text);
