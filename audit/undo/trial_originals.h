/* trial_originals.h - the parts of a trial's folder, and the originals kept there: each file as it
 * was when the trial first changed it. A merge needs them to tell the trial's changes from the
 * person's later ones, and to put back what the trial was not shown. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <sys/stat.h>

#define TRIAL_UPPER "upper"         /* the overlays' upper tree, which mirrors absolute paths */
#define TRIAL_WORK "work"           /* their work folders */
#define TRIAL_CACHE "cache"         /* the run's ~/.cache */
#define TRIAL_ORIGINALS "originals" /* named by a digest of the path */

#define TRIAL_WITHHELD_PREFIX "gatehouse-withheld-"

/* Of a larger file, and of a folder, only the mode is kept. */
enum { MAX_TRIAL_ORIGINAL = 4 << 20 };

/* Keeps a pinned regular file or folder, unless that path has an original. Returns 0 or -errno. */
int trial_original_save(const char *trial, const char *path, int pinned);

struct trial_original {
    mode_t mode; /* 0 if none was kept */
    bool has_content;
    struct buffer content;
};

#define AUTO_TRIAL_ORIGINAL AUTO(trial_original_release)

/* Fills a zeroed original. Returns 0, also if there is none, or -errno. */
int trial_original_load(const char *trial, const char *path, struct trial_original *original);
void trial_original_release(struct trial_original *original);

/* The line that stands for the whole content of a file which the trial may change but not read. It
 * is a comment in most formats. The caller frees it. */
char *trial_withheld_line(const char *path);

/* Whether the path names a backup beside the original, as ~/.zshrc.old does for ~/.zshrc. */
bool trial_is_backup_name(const char *path, const char *original);
