/* request_check.h - the supervisor's view of one inspected connection: it takes each request that
 * the helper reports through the gate and the queue. Loop thread only. */
#pragma once

#include "supervisor/decide/parts.h"
#include "supervisor/helpers/http/channel.h"

struct judge;

/* The host is the supervisor's own knowledge, and never the helper's word. */
struct judge *judge_new(struct parts *parts, struct channel *channel, uint64_t id,
                        struct process *process, const char *host, uint16_t port, bool local);
void judge_free(struct judge *judge);

/* False if no honest helper could have sent the packet. */
bool judge_hear(struct judge *judge, const struct packet *packet);

/* Records that gatehouse refuses the connection, and tells its process. */
void judge_refuse_connection(struct judge *judge, const char *reason);
