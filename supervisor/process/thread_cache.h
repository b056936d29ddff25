/* thread_cache.h - the threads that made trapped calls lately. One system call tells that such a
 * thread's id has not passed to another, and its folder in /proc need not be looked up again. Any
 * thread. */
#pragma once

#include "supervisor/process/process.h"

#include <pthread.h>

enum { CALLER_SLOTS = 256 };

struct caller {
    pid_t thread;
    int folder; /* /proc/THREAD, which never comes to mean another thread */
    struct process *process;
    atomic_uint references;
};

struct callers {
    pthread_mutex_t lock;
    struct caller *slots[CALLER_SLOTS]; /* by thread id */
};

/* A new reference to a caller that has yet to be given its process, or NULL if it is gone. */
struct caller *caller_open(pid_t thread);
void caller_unref(struct caller *caller);

/* A new reference, or NULL if the thread that now has this id is not remembered. */
struct caller *callers_find(struct callers *callers, pid_t thread);

void callers_remember(struct callers *callers, struct caller *caller);

/* The process has been marked as ended. */
void callers_forget(struct callers *callers, const struct process *process);
