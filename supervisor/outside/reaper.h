/* reaper.h - the process between the supervisor and a command that runs outside the sandbox. It
 * sees to it that nothing of the command outlives its caller, the supervisor or the command itself.
 */
#pragma once

#define KEEPER_SUBCOMMAND "outside-keeper"

/* What it inherits besides the standard streams: the caller's status pipe, and where to run. */
enum { KEEPER_CALLER_FD = 3, KEEPER_CWD_FD, KEEPER_FDS };

/* Returns the command's exit status, 128+N for a signal. The process must have no other thread. */
int keeper_run(const char *program, char *const *argv);
