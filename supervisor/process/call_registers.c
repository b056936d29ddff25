#include "supervisor/process/call_registers.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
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

bool call_registers_restart(pid_t thread, const struct call_registers *call)
{
    struct call_registers restarting = *call;
    restarting.result = RESTART_ALWAYS;
    call_registers_set(thread, &restarting);
    return false;
}

void call_registers_finish_restart(pid_t thread, const struct call_registers *call)
{
}

#elif defined(__aarch64__)

#define SYSCALL_INSTRUCTION UINT32_C(0xd4000001) /* svc #0 */

enum { INSTRUCTION_BYTES = 4, NUMBER_REGISTER = 8 };

static bool read_all(pid_t thread, struct user_regs_struct *all)
{
    return ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &(struct iovec){ all, sizeof *all }) == 0;
}

/* Only the aligned word is read, since the next page may be unmapped. */
static bool is_syscall_instruction(pid_t thread, uint64_t address)
{
    uint64_t offset = address % sizeof(uint64_t);
    uint64_t word = (uint64_t)ptrace(PTRACE_PEEKTEXT, thread, address - offset, 0);
    return (uint32_t)(word >> (offset * 8)) == SYSCALL_INSTRUCTION;
}

/* The result has overwritten the first argument. The kernel keeps a copy, which only
 * PTRACE_GET_SYSCALL_INFO reports, and only if the stop's siginfo is that of a call's start. */
static bool read_first_argument(pid_t thread, uint64_t *argument)
{
    siginfo_t real;
    siginfo_t at_start = { .si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8 };
    struct __ptrace_syscall_info info = { 0 };
    if (ptrace(PTRACE_GETSIGINFO, thread, 0, &real) < 0 ||
        ptrace(PTRACE_SETSIGINFO, thread, 0, &at_start) < 0)
        return false;
    ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info);
    ptrace(PTRACE_SETSIGINFO, thread, 0, &real);
    *argument = info.seccomp.args[0];
    return info.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

/* The kernel has already moved a call that may restart back to its instruction. One that has yet to
 * begin looks the same, and can be treated the same. */
bool call_registers_get(pid_t thread, struct call_registers *call)
{
    struct user_regs_struct all;
    if (!read_all(thread, &all))
        return false;
    *call = (struct call_registers){ .number = (int)all.regs[NUMBER_REGISTER],
                                     .result = (long)all.regs[0],
                                     .next_instruction = all.pc };
    memcpy(call->args, all.regs, sizeof call->args);
    if (is_syscall_instruction(thread, all.pc - INSTRUCTION_BYTES))
        return read_first_argument(thread, &call->args[0]);
    if (is_syscall_instruction(thread, all.pc)) {
        call->result = RESTART_IF_ASKED;
        call->next_instruction += INSTRUCTION_BYTES;
    } else {
        call->number = -1;
    }
    return true;
}

void call_registers_set(pid_t thread, const struct call_registers *call)
{
    struct user_regs_struct all;
    if (!read_all(thread, &all))
        return;
    memcpy(all.regs, call->args, sizeof call->args);
    all.regs[0] = (uint64_t)call->result;
    all.regs[NUMBER_REGISTER] = (uint64_t)call->number;
    all.pc = call->next_instruction;
    ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &(struct iovec){ &all, sizeof all });
}

void call_registers_repeat(pid_t thread, const struct call_registers *call)
{
    struct call_registers before = *call;
    int no_call = -1;
    before.result = (long)call->args[0]; /* one register holds both */
    before.next_instruction -= INSTRUCTION_BYTES;
    call_registers_set(thread, &before);
    ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL,
           &(struct iovec){ &no_call, sizeof no_call });
}

/* The kernel chooses EINTR after this stop, from a result that it read before. So the choice is
 * undone afterwards, in the registers that it has saved for the handler's return. */
bool call_registers_restart(pid_t thread, const struct call_registers *call)
{
    return ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
}

void call_registers_finish_restart(pid_t thread, const struct call_registers *call)
{
    struct signal_frame {
        siginfo_t info;
        ucontext_t context;
    };
    struct user_regs_struct all;
    uint64_t instruction = call->next_instruction - INSTRUCTION_BYTES;
    /* With no handler there is no frame, and the call restarts. */
    if (!read_all(thread, &all) || all.pc == instruction)
        return;
    uint64_t saved_pc = all.sp + offsetof(struct signal_frame, context.uc_mcontext.pc);
    uint64_t saved_result = all.sp + offsetof(struct signal_frame, context.uc_mcontext.regs);
    if ((uint64_t)ptrace(PTRACE_PEEKDATA, thread, saved_pc, 0) == call->next_instruction &&
        ptrace(PTRACE_PEEKDATA, thread, saved_result, 0) == -EINTR &&
        ptrace(PTRACE_POKEDATA, thread, saved_result, call->args[0]) == 0)
        ptrace(PTRACE_POKEDATA, thread, saved_pc, instruction);
}

#else
#error "gatehouse runs on x86-64 and arm64"
#endif
