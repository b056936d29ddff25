/* blocked_calls.h - watches the callers of parked calls. The kernel lets only a fatal signal end a
 * call that has been received, and tells the broker of neither kind. */
#pragma once

enum { MAX_PARKED = 1200 };

struct parking;

struct parking *parking_new(void);

/* Returns once no call is parked for a caller that has died: the broker's open of a FIFO on behalf
 * of one would pass for a live reader or writer. */
void parking_clear_gone(struct parking *parking);

/* Lets the calling thread's blocking calls be interrupted. */
void parking_accept_interruptions(void);
