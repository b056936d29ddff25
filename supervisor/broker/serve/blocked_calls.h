/* blocked_calls.h - watches the callers of blocked calls. The kernel lets only SIGKILL end a traced
 * thread's call that has been received, and tells the broker of no signal. */
#pragma once

enum { MAX_BLOCKED_CALLS = 1200 };

struct blocked_calls;

struct blocked_calls *blocked_calls_new(void);

/* Returns once no call is blocked for a caller that has died: the broker's open of a FIFO on behalf
 * of one would pass for a live reader or writer. */
void blocked_calls_clear_gone(struct blocked_calls *blocked_calls);

/* Lets the calling thread's blocking calls be interrupted. */
void blocked_calls_accept_interruptions(void);
