/* exec.h - an exec cannot be done on the caller's behalf. It is judged and let through, and the
 * process's next trapped call checks that what now runs is what was judged. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* Returns 0 if the call may be served; else as a serve function does. */
int exec_check(struct call *call);

/* Running a file counts as reading it. */
int exec_authorise_read(struct call *call, struct call_file *file);

/* Judges starting the program. command has its argv and image; on 0 it has been filled in, listed
 * and recorded. */
int exec_authorise(struct call *call, struct call_file *program, const char *invoked,
                   struct command *command);

bool exec_could_have_written(struct call *call, const struct call_file *program);

struct command *exec_new_command(void);
