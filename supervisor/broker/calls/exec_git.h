/* exec_git.h - looks at what a git command would discard or push, before its exec is decided. */
#pragma once

#include "supervisor/broker/calls/file_call.h"
#include "supervisor/undo/lost_work.h"

/* Whether the command is git, and may discard something or is a push that will be asked about.
 * It sets request->harmless. */
bool exec_git_needs_a_look(struct call *call, struct request *request);

/* Fills a zeroed loss, and gives the request its result. program is the file that is to run. */
void exec_git_look(struct call *call, const struct call_file *program,
                   const struct string_list *environment, struct request *request,
                   struct work_loss *loss);
