#include "supervisor/broker/stage/own_files.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/thread_pool.h"
#include "supervisor/core/loop_post.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/inotify.h>

enum {
    MAX_OWN_FILES = 1000,
    MAX_REMEMBERED = 100,
    /* Opens are watched only to keep inotify from merging two closes into one event. */
    EVENTS = IN_OPEN | IN_CLOSE_WRITE,
};

struct own_files {
    pthread_mutex_t lock;
    int inotify;               /* -1 until it is needed */
    struct hash_table writers; /* by watch: an unsigned, the run's opens that are not closed yet */
    struct string_list paths;  /* of the first */
};

struct own_files *own_files_new(void)
{
    struct own_files own = { .lock = PTHREAD_MUTEX_INITIALIZER, .inotify = -1 };
    return memory_copy(&own, sizeof own);
}

static void forget(struct own_files *own, int watch)
{
    free(hash_table_remove(&own->writers, &watch, sizeof watch));
    inotify_rm_watch(own->inotify, watch);
}

static void read_events(struct own_files *own)
{
    struct inotify_event event;
    while (read(own->inotify, &event, sizeof event) == sizeof event) {
        unsigned *writers = hash_table_get(&own->writers, &event.wd, sizeof event.wd);
        if (event.mask & IN_Q_OVERFLOW)
            hash_table_release(&own->writers, free);
        else if (writers && *writers && (event.mask & IN_CLOSE_WRITE))
            (*writers)--;
        else if (writers && !(event.mask & IN_OPEN))
            forget(own, event.wd);
    }
}

void own_files_add(struct own_files *own, const char *path, int fd, unsigned writers)
{
    pthread_mutex_lock(&own->lock);
    if (own->inotify < 0)
        own->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    read_events(own);
    int watch = inotify_add_watch(own->inotify, fd_path(fd).text, EVENTS);
    unsigned *count = hash_table_get(&own->writers, &watch, sizeof watch);
    if (count)
        *count += writers;
    else if (watch >= 0 && own->writers.count < MAX_OWN_FILES)
        hash_table_put(&own->writers, &watch, sizeof watch, memory_copy(&writers, sizeof writers));
    else
        forget(own, watch);
    if (own->paths.count < MAX_REMEMBERED && !string_list_contains(&own->paths, path))
        string_list_add(&own->paths, path);
    pthread_mutex_unlock(&own->lock);
}

/* A file that is watched already gives the same watch again. */
bool own_files_has(struct own_files *own, int fd)
{
    bool has = false;
    pthread_mutex_lock(&own->lock);
    if (own->writers.count) {
        read_events(own);
        int watch = inotify_add_watch(own->inotify, fd_path(fd).text, EVENTS);
        has = hash_table_get(&own->writers, &watch, sizeof watch);
        if (!has)
            forget(own, watch);
    }
    pthread_mutex_unlock(&own->lock);
    return has;
}

static void *remember_all(void *data)
{
    struct broker *broker = data;
    struct own_files *own = broker->own_files;
    AUTO_STRINGS struct string_list paths = { 0 };
    pthread_mutex_lock(&own->lock);
    string_list_add_all(&paths, &own->paths);
    pthread_mutex_unlock(&own->lock);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FD int fd = open(paths.items[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat info;
        if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && info.st_size &&
            own_files_has(own, fd))
            known_add_written(broker->deps.known, paths.items[i], fd);
    }
    loop_post(broker->deps.loop, broker->finished, broker->finished_data);
    return NULL;
}

void own_files_finish(struct broker *broker)
{
    pthread_mutex_lock(&broker->own_files->lock);
    bool any = broker->own_files->paths.count;
    pthread_mutex_unlock(&broker->own_files->lock);
    if (!any || thread_spawn(remember_all, broker) < 0)
        broker->finished(broker->finished_data);
}
