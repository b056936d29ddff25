/* process_count.h - admits new processes and threads up to a number, where there is no cgroup. Any
 * thread.  */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_count;

/* It counts the descendants of ancestor. */
struct process_count *process_count_new(pid_t ancestor, int64_t max);

/* Whether that thread, which is held in its fork or clone, may go on with it. */
bool process_count_admit(struct process_count *process_count, pid_t thread);
