/* step_files.h - notes the files that a step makes, deletes and overwrites, so that its hook can
 * tell the model of a loss. It also notes the secret files that are read, so that the text of later
 * steps and commands is stored without their credentials. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For a call that has succeeded. */
void step_files_note(struct call *call, const struct call_file *file);
