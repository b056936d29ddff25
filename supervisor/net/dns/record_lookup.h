/* record_lookup.h - decides a run's SRV or TXT query, and puts it to this machine's name servers.
 * The name leaves the machine, so it must be one that the process may connect to. The reply is not
 * parsed here. Loop thread only. */
#pragma once

#include "supervisor/decide/queue.h"
#include "supervisor/helpers/dns/dns_message.h"

struct record_lookup;

/* Must outlive its look-ups' threads. */
struct record_resolver {
    uv_loop_t *loop;
    struct decider *decider;
    struct queue *queue;
    unsigned threads;
};

/* reply is NULL if the look-up is not allowed, and empty if it has failed. */
typedef void record_lookup_done(const struct buffer *reply, void *data);

/* done is called once, never from within this call; the look-up is then gone. */
struct record_lookup *record_lookup_start(struct record_resolver *resolver, struct process *process,
                                          const struct record_query *query,
                                          record_lookup_done *done, void *data);
void record_lookup_cancel(struct record_lookup *lookup);
