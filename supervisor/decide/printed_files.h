/* printed_files.h - files that a person has just allowed a command to print.
 *
 * After `cat FILE`, Claude Code opens that file itself to remember its state. The agent has seen
 * the content by then, so a second question would decide nothing. The answer therefore covers one
 * read by the agent, for a short time. Any thread. */
#pragma once

#include "supervisor/decide/decide.h"

struct printed_files;

struct printed_files *printed_files_new(void);

/* Takes any request that has been allowed. A command's read may be kept, and the agent's uses it
 * up. */
void printed_files_note(struct printed_files *files, struct process *process,
                        const struct request *request, const struct ruling *ruling);

/* Turns a ruling of VERDICT_ASK into that answer if it covers the request. */
bool printed_files_apply(struct printed_files *files, const struct process *process,
                         const struct request *request, struct ruling *ruling);
