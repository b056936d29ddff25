/* privileges.h - steps by which a process gives up what it has inherited. */
#pragma once

/* Drops the calling thread's capabilities, but not those of threads that exist already. Threads
 * that it starts later have none. Returns 0 or -errno. */
int privileges_drop_capabilities(void);

/* Closes every descriptor above standard error except these two, which may be the same. */
void privileges_close_all_but(int one, int other);

/* Points the standard streams at /dev/null. Were they only closed, a later descriptor would get the
 * number of standard error, and with it libc's messages. */
void privileges_close_streams(void);

/* Overwrites the environment, which /proc/PID/environ shows whatever clearenv does. */
void privileges_wipe_environment(void);
