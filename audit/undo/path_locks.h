/* path_locks.h - keeps changes in the order of their records. Changes to different files go on side
 * by side. A turn taken alone waits for all others, but holds up none while it waits. Any thread.
 */
#pragma once

#include "audit/undo/nofollow_fs.h"

#include <pthread.h>

struct turn {
    const char *paths[2]; /* NULL for none */
    uint64_t inodes[2];   /* 0 for none */
    bool alone;
    struct turn *next;
};

struct turns {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    struct turn *taken;
    int shared_fd; /* locked shared during any turn, so that another process can stop them; or -1 */
};

void turns_init(struct turns *turns);
void turn_take(struct turns *turns, struct turn *turn);
void turn_end(struct turns *turns, struct turn *turn);
