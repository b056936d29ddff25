/* call_registers.h - the system call that a thread in a ptrace stop is entering or leaving. Only
 * for the thread that traces it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The kernel's own results for an interrupted call. A program never sees them. */
enum {
    RESTART_IF_ASKED = -512, /* ERESTARTSYS: EINTR after a handler without SA_RESTART */
    RESTART_ALWAYS = -513,   /* ERESTARTNOINTR */
};

/* On arm64 the kernel has forgotten the call by the time of a signal's stop, so the call is
 * inferred from the instructions around the program counter. A thread that has just come back from
 * a handler to the end of a call then seems to be leaving that call, with a wrong first argument.
 */
#ifdef __aarch64__
enum { CALLS_ARE_INFERRED = true };
#else
enum { CALLS_ARE_INFERRED = false };
#endif

struct call_registers {
    long number; /* negative if the thread is in no call */
    long result;
    uint64_t args[6];
    uint64_t next_instruction;
};

bool call_registers_get(pid_t thread, struct call_registers *call);
void call_registers_set(pid_t thread, const struct call_registers *call);

/* Makes a thread that is leaving a call make this one next, by the same instruction. */
void call_registers_repeat(pid_t thread, const struct call_registers *call);

/* At the stop for a signal: makes a call whose result is RESTART_IF_ASKED restart whatever the
 * handler's flags. If this returns true, the thread stops again before it runs any instruction, and
 * call_registers_finish_restart must be given the same call at that stop. */
bool call_registers_restart(pid_t thread, const struct call_registers *call);
void call_registers_finish_restart(pid_t thread, const struct call_registers *call);
