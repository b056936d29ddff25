/* tracer.h - a thread that traces every thread of the run, so that signals do not fail trapped
 * calls.
 *
 * Until the broker has received a call, any signal interrupts it, and under a handler without
 * SA_RESTART it fails with EINTR, which no program expects of open or mkdir. The tracer sees each
 * signal before its handler runs, and has such a call restart instead. It stops a thread only for
 * signals, forks and execs. It also gives the process table each exit status.
 *
 * A thread can have one tracer, so it is released to a debugger in the run that asks for it, and
 * seized again afterwards. Ids are the host's. Any thread. */
#pragma once

#include "supervisor/core/notices.h"
#include "supervisor/process/call_registers.h"
#include "supervisor/process/process.h"

struct tracer;

/* The functions run on the tracer's thread. */
struct tracer_deps {
    struct processes *processes;
    /* Whether the run's filter traps that call. */
    bool (*is_trapped)(const struct call_registers *call, void *data);
    /* An exec has succeeded, and the new program has yet to run its first instruction. */
    void (*after_exec)(pid_t process, void *data);
    void *data;
};

/* It lasts until the supervisor exits. */
struct tracer *tracer_new(const struct notices *notices);
int tracer_start(struct tracer *tracer, const struct tracer_deps *deps);

/* For each trapped call, before it is served. Seizes the thread if nothing traces it, and then
 * returns true. */
bool tracer_note_call(struct tracer *tracer, pid_t thread);

/* Before a call is answered with RESTART_IF_ASKED on purpose. A handler for one of these signals
 * may then fail it with EINTR. */
void tracer_allow_interruption(struct tracer *tracer, pid_t thread, uint64_t signals);

bool tracer_traces(struct tracer *tracer, pid_t thread);

/* For a thread that is about to exec: whether after_exec will be called. */
bool tracer_follow_exec(struct tracer *tracer, pid_t thread);

/* Makes the thread look for signals as it leaves its call, so that the call can be answered with a
 * restart. False if it is not traced. */
bool tracer_interrupt(struct tracer *tracer, pid_t thread);

/* Interrupts the thread, to release it at its next stop. False if it is not traced. It is not
 * seized again until tracer_take_back or the debugger's end; with a NULL debugger, until its next
 * call. */
bool tracer_release(struct tracer *tracer, pid_t thread, struct process *debugger);
bool tracer_is_releasing(struct tracer *tracer, pid_t thread);
void tracer_take_back(struct tracer *tracer, pid_t thread);

/* Whether SIGSTOP or the like has stopped the thread, or any thread of the process. /proc shows
 * such a thread as 't', like one in a brief stop for the tracer. */
bool tracer_thread_is_stopped(struct tracer *tracer, pid_t thread);
bool tracer_process_is_stopping(struct tracer *tracer, pid_t process);
