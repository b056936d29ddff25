#include "supervisor/process/agent_layout.h"

#include "supervisor/process/call_registers.h"
#include "supervisor/process/process_table.h"

#include <sys/resource.h>

bool agent_layout_is_possible(void)
{
#ifdef __x86_64__
    struct rlimit limit;
    return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_max == RLIM_INFINITY;
#else
    return false;
#endif
}

void agent_layout_lift_limit(struct process *process)
{
    const struct rlimit none = { RLIM_INFINITY, RLIM_INFINITY };
    struct rlimit before;
    if (prlimit(process->pid, RLIMIT_STACK, &none, &before) == 0 &&
        before.rlim_cur != RLIM_INFINITY)
        process->lifted_stack_limit = before.rlim_cur;
}

void agent_layout_restore_limit(struct process *process)
{
    rlim_t soft = atomic_exchange(&process->lifted_stack_limit, 0);
    if (soft)
        prlimit(process->pid, RLIMIT_STACK, &(struct rlimit){ soft, RLIM_INFINITY }, NULL);
}

/* The first instruction is the loader's, and the kernel maps each library below the loader. */
bool agent_layout_holds(pid_t process)
{
    struct call_registers registers;
    return call_registers_get(process, &registers) &&
           registers.next_instruction < COMMAND_CODE_START;
}
