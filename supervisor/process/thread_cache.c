#include "supervisor/process/thread_cache.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>

struct caller *caller_open(pid_t thread)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", thread);
    struct caller caller = { thread, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), NULL, 1 };
    return caller.folder < 0 ? NULL : memory_copy(&caller, sizeof caller);
}

void caller_unref(struct caller *caller)
{
    if (!caller || atomic_fetch_sub(&caller->references, 1) != 1)
        return;
    close(caller->folder);
    process_unref(caller->process);
    free(caller);
}

struct caller *thread_cache_find(struct thread_cache *thread_cache, pid_t thread)
{
    pthread_mutex_lock(&thread_cache->lock);
    struct caller *caller = thread_cache->slots[thread % THREAD_CACHE_SLOTS];
    if (caller && caller->thread == thread)
        caller->references++;
    else
        caller = NULL;
    pthread_mutex_unlock(&thread_cache->lock);
    if (!caller || pidfd_send_signal(caller->folder, 0, NULL, 0) == 0)
        return caller;
    caller_unref(caller);
    return NULL;
}

void thread_cache_remember(struct thread_cache *thread_cache, struct caller *caller)
{
    struct caller **slot = &thread_cache->slots[caller->thread % THREAD_CACHE_SLOTS];
    pthread_mutex_lock(&thread_cache->lock);
    if (!caller->process->ended) {
        caller_unref(*slot);
        caller->references++;
        *slot = caller;
    }
    pthread_mutex_unlock(&thread_cache->lock);
}

void thread_cache_forget(struct thread_cache *thread_cache, const struct process *process)
{
    pthread_mutex_lock(&thread_cache->lock);
    for (size_t i = 0; i < THREAD_CACHE_SLOTS; i++)
        if (thread_cache->slots[i] && thread_cache->slots[i]->process == process)
            caller_unref(TAKE(thread_cache->slots[i]));
    pthread_mutex_unlock(&thread_cache->lock);
}
