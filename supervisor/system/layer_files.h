/* layer_files.h - a small layer that gatehouse generates for one run, as a list in memory. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct layer_file {
    char *path;  /* absolute */
    char *text;  /* a file's content or a symlink's target; NULL for a folder */
    mode_t mode; /* with the type */
};

/* A zeroed struct is empty. */
struct layer_files {
    struct layer_file *items;
    size_t count;
};

#define AUTO_LAYER_FILES AUTO(layer_files_release)

/* Parent folders need not be added. */
void layer_files_add(struct layer_files *files, const char *path, const char *text, mode_t mode);
void layer_files_add_folder(struct layer_files *files, const char *path);
void layer_files_add_symlink(struct layer_files *files, const char *path, const char *target);

bool layer_files_has(const struct layer_files *files, const char *path);

/* Makes the tree, which nothing else may write, and the files in it. Returns 0 or -errno. */
int layer_files_write(const struct layer_files *files, const char *tree);
void layer_files_release(struct layer_files *files);
