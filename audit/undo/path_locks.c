#include "audit/undo/path_locks.h"

#include "share/base/text.h"

#include <sys/file.h>

void turns_init(struct turns *turns)
{
    *turns = (struct turns){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, -1 };
}

static bool clash(const struct turn *a, const struct turn *b)
{
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < 2; j++)
            if ((a->inodes[i] && a->inodes[i] == b->inodes[j]) ||
                (a->paths[i] && text_equal(a->paths[i], b->paths[j])))
                return true;
    return a->alone || b->alone;
}

static bool must_wait(const struct turns *turns, const struct turn *turn)
{
    for (const struct turn *other = turns->taken; other; other = other->next)
        if (clash(turn, other))
            return true;
    return false;
}

void turn_take(struct turns *turns, struct turn *turn)
{
    pthread_mutex_lock(&turns->lock);
    while (must_wait(turns, turn))
        pthread_cond_wait(&turns->freed, &turns->lock);
    if (!turns->taken && turns->shared_fd >= 0)
        TEMP_FAILURE_RETRY(flock(turns->shared_fd, LOCK_SH));
    turn->next = turns->taken;
    turns->taken = turn;
    pthread_mutex_unlock(&turns->lock);
}

void turn_end(struct turns *turns, struct turn *turn)
{
    pthread_mutex_lock(&turns->lock);
    struct turn **link = &turns->taken;
    while (*link != turn)
        link = &(*link)->next;
    *link = turn->next;
    if (!turns->taken && turns->shared_fd >= 0)
        flock(turns->shared_fd, LOCK_UN);
    pthread_cond_broadcast(&turns->freed);
    pthread_mutex_unlock(&turns->lock);
}
