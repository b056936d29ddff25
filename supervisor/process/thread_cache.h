/* thread_cache.h - the threads that made trapped calls lately. One system call tells that such a
 * thread's id has not passed to another, and its folder in /proc need not be looked up again. Any
 * thread. */
#pragma once

#include "supervisor/process/process.h"

#include <pthread.h>

enum { THREAD_CACHE_SLOTS = 256 };

struct caller {
    pid_t thread;
    int folder; /* /proc/THREAD, which never comes to mean another thread */
    struct process *process;
    atomic_uint references;
};

struct thread_cache {
    pthread_mutex_t lock;
    struct caller *slots[THREAD_CACHE_SLOTS]; /* by thread id */
};

/* A new reference to a caller that has yet to be given its process, or NULL if it is gone. */
struct caller *caller_open(pid_t thread);
void caller_unref(struct caller *caller);

/* A new reference, or NULL if the thread that now has this id is not remembered. */
struct caller *thread_cache_find(struct thread_cache *thread_cache, pid_t thread);

void thread_cache_remember(struct thread_cache *thread_cache, struct caller *caller);

/* The process has been marked as ended. */
void thread_cache_forget(struct thread_cache *thread_cache, const struct process *process);
