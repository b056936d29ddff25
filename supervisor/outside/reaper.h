/* reaper.h - the process between the supervisor and a command that runs outside the sandbox. It
 * sees to it that nothing of the command outlives its caller, the supervisor or the command itself.
 */
#pragma once

#define REAPER_SUBCOMMAND "outside-reaper"

/* What it inherits besides the standard streams: the caller's status pipe, and where to run. */
enum { REAPER_CALLER_FD = 3, REAPER_CWD_FD, REAPER_FDS };

/* Returns the command's exit status, 128+N for a signal. The process must have no other thread. */
int reaper_run(const char *program, char *const *argv);
