/* xdg_dirs.h - the user's home and gatehouse's own folders. Paths are absolute and resolved, and
 * the caller frees them. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

enum xdg_dir {
    XDG_DIR_STATE,   /* audit.db, undo journals */
    XDG_DIR_CONFIG,  /* the user's policy files */
    XDG_DIR_RUNTIME, /* control sockets */
    XDG_DIR_CACHE,   /* each project's `private` folders */
    XDG_DIR_DATA,    /* worktrees; the only place that a run may be granted */
};

char *xdg_home(void);
char *xdg_dir_path(enum xdg_dir place);

/* Makes the folder if need be, and makes sure that only the user can access it. */
int xdg_dir_make(enum xdg_dir place, char **path, struct error *error);

/* Every folder that no run may touch, wherever the environment or the defaults put it. */
void xdg_dir_add_forbidden(struct string_list *folders);
