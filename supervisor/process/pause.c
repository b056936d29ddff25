#include "supervisor/process/pause.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/process/tracer.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    TIMEOUT_MS = 2000, /* for a thread that is slow to leave the kernel, as in a write */
    LATE_REPORT_MS = 1000,
    FIRST_NAP_US = 50,
    LONGEST_NAP_US = 5000,
};

struct pause {
    pid_t init;
    struct tracer *tracer;
    pthread_mutex_t lock;
    atomic_uint depth;
    atomic_llong ended_ms;
    struct proc_scan stopped;    /* by this pause, parents first */
    struct hash_table signalled; /* the same, by identity */
    struct hash_table seen;      /* those, and the ones that had stopped before */
};

struct pause *pause_new(pid_t init, struct tracer *tracer)
{
    struct pause *pause = memory_new(sizeof *pause);
    pause->init = init;
    pause->tracer = tracer;
    pthread_mutex_init(&pause->lock, NULL);
    return pause;
}

void pause_free(struct pause *pause)
{
    pthread_mutex_destroy(&pause->lock);
    free(pause);
}

/* A thread in a held call, or waiting for its vfork child, wakes for no signal but SIGKILL. With
 * SIGSTOP pending it will stop before it runs its program again. */
static bool waits_killably(pid_t thread)
{
    AUTO_FREE char *path = string_format("/proc/%d/wchan", thread);
    AUTO_BUFFER struct buffer place = { 0 };
    io_read_file(AT_FDCWD, path, 256, &place);
    const char *name = buffer_text(&place);
    return strstr(name, "seccomp") || strstr(name, "vfork") || strstr(name, "kernel_clone");
}

static bool remember(struct pause *pause, struct hash_table *table, const struct proc_stat *process)
{
    uint64_t identity[] = { (uint64_t)process->pid, process->started };
    return !hash_table_put(table, identity, sizeof identity, pause);
}

/* Signals each thread that has not stopped, and returns whether all were at rest. */
static bool stop_threads(struct pause *pause, const struct proc_stat *process)
{
    AUTO_FREE pid_t *threads = NULL;
    size_t count = proc_scan_threads(process->pid, &threads);
    bool at_rest = true;
    for (size_t i = 0; i < count; i++) {
        struct proc_stat thread;
        if (!proc_stat_read(threads[i], &thread) || strchr("TZX", thread.state) ||
            (thread.state == 't' && pause->tracer &&
             tracer_thread_is_stopped(pause->tracer, threads[i])))
            continue;
        if (remember(pause, &pause->signalled, process))
            proc_scan_add(&pause->stopped, process);
        /* A signal for the whole process goes to one thread, and a held one would sit on it. */
        if (threads[i] == process->pid)
            proc_scan_signal(process, SIGSTOP);
        else if (proc_scan_signal(process, 0))
            tgkill(process->pid, threads[i], SIGSTOP);
        if (thread.state != 't' && !waits_killably(threads[i]))
            at_rest = false;
    }
    return at_rest;
}

/* A shell that is still running would take its child's stop for Ctrl-Z, so while orderly a child
 * waits until its parent is at rest. Returns whether the round found nothing to do. */
static bool stop_round(struct pause *pause, bool orderly)
{
    AUTO_PROC_SCAN struct proc_scan scan;
    struct hash_table restless = { 0 };
    bool done = true;
    proc_scan_descendants(pause->init, &scan);
    for (size_t i = 0; i < scan.count; i++) {
        const struct proc_stat *process = &scan.items[i];
        bool its_turn = !orderly || !hash_table_get(&restless, &process->parent, sizeof(pid_t));
        if (its_turn && remember(pause, &pause->seen, process))
            done = false;
        if (!its_turn || !stop_threads(pause, process)) {
            hash_table_put(&restless, &process->pid, sizeof(pid_t), pause);
            done = false;
        }
    }
    hash_table_release(&restless, NULL);
    return done;
}

static void stop_all(struct pause *pause)
{
    int64_t started_ms = clock_steady_ms();
    for (unsigned nap_us = FIRST_NAP_US;; nap_us += nap_us < LONGEST_NAP_US ? nap_us / 2 : 0) {
        int64_t waited_ms = clock_steady_ms() - started_ms;
        if (stop_round(pause, waited_ms < TIMEOUT_MS / 2) || waited_ms > TIMEOUT_MS)
            return;
        usleep(nap_us);
    }
}

void pause_begin(struct pause *pause)
{
    pthread_mutex_lock(&pause->lock);
    pause->depth++;
    stop_all(pause);
    pthread_mutex_unlock(&pause->lock);
}

void pause_renew(struct pause *pause)
{
    pthread_mutex_lock(&pause->lock);
    if (pause->depth)
        stop_all(pause);
    pthread_mutex_unlock(&pause->lock);
}

void pause_end(struct pause *pause)
{
    pthread_mutex_lock(&pause->lock);
    if (pause->depth == 1) {
        /* Children first, so that no parent finds one stopped. */
        for (size_t i = pause->stopped.count; i-- > 0;)
            proc_scan_signal(&pause->stopped.items[i], SIGCONT);
        proc_scan_release(&pause->stopped);
        hash_table_release(&pause->signalled, NULL);
        hash_table_release(&pause->seen, NULL);
        pause->ended_ms = clock_steady_ms();
    }
    pause->depth--;
    pthread_mutex_unlock(&pause->lock);
}

bool pause_is_active(struct pause *pause)
{
    return pause->depth > 0;
}

bool pause_caused(struct pause *pause, int signal)
{
    return signal == SIGSTOP &&
           (pause_is_active(pause) || clock_steady_ms() - pause->ended_ms < LATE_REPORT_MS);
}
