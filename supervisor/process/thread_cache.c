#include "supervisor/process/thread_cache.h"

#include "share/base/memory.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>
#include <sys/pidfd.h>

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

struct caller *callers_find(struct callers *callers, pid_t thread)
{
    pthread_mutex_lock(&callers->lock);
    struct caller *caller = callers->slots[thread % CALLER_SLOTS];
    if (caller && caller->thread == thread)
        caller->references++;
    else
        caller = NULL;
    pthread_mutex_unlock(&callers->lock);
    if (!caller || pidfd_send_signal(caller->folder, 0, NULL, 0) == 0)
        return caller;
    caller_unref(caller);
    return NULL;
}

void callers_remember(struct callers *callers, struct caller *caller)
{
    struct caller **slot = &callers->slots[caller->thread % CALLER_SLOTS];
    pthread_mutex_lock(&callers->lock);
    if (!caller->process->ended) {
        caller_unref(*slot);
        caller->references++;
        *slot = caller;
    }
    pthread_mutex_unlock(&callers->lock);
}

void callers_forget(struct callers *callers, const struct process *process)
{
    pthread_mutex_lock(&callers->lock);
    for (size_t i = 0; i < CALLER_SLOTS; i++)
        if (callers->slots[i] && callers->slots[i]->process == process)
            caller_unref(TAKE(callers->slots[i]));
    pthread_mutex_unlock(&callers->lock);
}
