/* places.h - the user's home and gatehouse's own folders. Paths are absolute and resolved, and the
 * caller frees them. */
#pragma once

#include "share/base/error.h"
#include "share/base/words.h"

enum place {
    PLACE_STATE,   /* audit.db, undo journals */
    PLACE_CONFIG,  /* the user's policy files */
    PLACE_RUNTIME, /* control sockets */
    PLACE_CACHE,   /* each project's `private` folders */
    PLACE_DATA,    /* worktrees; the only place that a run may be granted */
};

char *place_home(void);
char *place_path(enum place place);

/* Makes the folder if need be, and sees to it that it is the user's alone. */
int place_make(enum place place, char **path, struct error *error);

/* Every folder that no run may touch, wherever the environment or the defaults put it. */
void place_add_forbidden(struct words *folders);
