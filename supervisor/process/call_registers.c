#include "supervisor/process/call_registers.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#ifdef __x86_64__

enum { SYSCALL_INSTRUCTION_BYTES = 2 };

bool call_registers_get(pid_t thread, struct call_registers *call)
{
    struct user_regs_struct all;
    if (ptrace(PTRACE_GETREGS, thread, 0, &all) < 0)
        return false;
    *call = (struct call_registers){ .number = (long)all.orig_rax,
                                     .result = (long)all.rax,
                                     .args = { all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9 },
                                     .next_instruction = all.rip };
    return true;
}

void call_registers_set(pid_t thread, const struct call_registers *call)
{
    struct user_regs_struct all;
    if (ptrace(PTRACE_GETREGS, thread, 0, &all) < 0)
        return;
    all.orig_rax = (uint64_t)call->number;
    all.rax = (uint64_t)call->result;
    all.rdi = call->args[0];
    all.rsi = call->args[1];
    all.rdx = call->args[2];
    all.r10 = call->args[3];
    all.r8 = call->args[4];
    all.r9 = call->args[5];
    all.rip = call->next_instruction;
    ptrace(PTRACE_SETREGS, thread, 0, &all);
}

void call_registers_repeat(pid_t thread, const struct call_registers *call)
{
    struct call_registers before = *call;
    before.number = -1;
    before.result = call->number; /* one register holds both */
    before.next_instruction -= SYSCALL_INSTRUCTION_BYTES;
    call_registers_set(thread, &before);
}

#else

bool call_registers_get(pid_t thread, struct call_registers *call)
{
    return false;
}

void call_registers_set(pid_t thread, const struct call_registers *call)
{
}

void call_registers_repeat(pid_t thread, const struct call_registers *call)
{
}

#endif
