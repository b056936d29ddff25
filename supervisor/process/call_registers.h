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

/* arm64 has chosen EINTR or a restart before a tracer sees the signal, and hides from it the
 * first argument of a call that has returned. */
#ifdef __x86_64__
enum { CAN_RESTART_CALLS = true };
#else
enum { CAN_RESTART_CALLS = false };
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
