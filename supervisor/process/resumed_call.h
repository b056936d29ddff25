/* resumed_call.h - undoes a side effect of tracing. The kernel drops a signal that a process
 * ignores, such as SIGCHLD or SIGWINCH by default, unless the process is traced. Then the signal
 * wakes it, and most calls restart unnoticed; but epoll_wait and a few others fail with EINTR, and
 * a large write comes back short. Such a call is resumed here. Only for the tracer's thread. */
#pragma once

#include "supervisor/process/call_registers.h"

struct resumed_call;

/* A bit of its own for each system call that can be resumed, and 0 for any other. */
uint64_t resumed_call_kind(long number);

/* At the stop for a signal. Returns NULL if the signal is not ignored or has cut nothing short.
 * Otherwise the thread must be continued with PTRACE_SYSCALL until the call is over. */
struct resumed_call *resumed_call_begin(pid_t thread, const struct call_registers *call,
                                        int signal);

/* At each system call stop. Frees the call and clears the pointer once the program has its result.
 */
void resumed_call_step(struct resumed_call **resumed);

/* Whether the thread's last stop was at the entry to the call. */
bool resumed_call_is_entered(const struct resumed_call *call);

/* At any other stop: the call ends as interrupted. Frees it and clears the pointer. */
void resumed_call_cancel(struct resumed_call **call);
