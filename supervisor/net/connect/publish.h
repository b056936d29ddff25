/* publish.h - puts a run's servers on the host's loopback. Loop thread only. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"

struct net;
struct publisher;

struct publisher *publisher_new(struct net *net);

/* A socket that is bound to that port of the host's loopback, or -errno. */
int publisher_bind(uint16_t host_port);

/* Takes over bound, which is from publisher_bind or negative; the supervisor itself cannot bind a
 * privileged port. A host_port of 0 means the run's own number if that is free, and else any.
 * Publishing what is published already changes nothing. */
int publisher_add(struct publisher *publisher, const struct publish_setting *wanted, int bound,
                  struct error *error);
const struct publish_setting *publisher_ports(const struct publisher *publisher, size_t *count);

bool publisher_has(const struct publisher *publisher, uint16_t run_port);
bool publisher_run_listens(const struct publisher *publisher, uint16_t port);

/* Publishes a port that the run has begun to listen on, under `publish auto`. */
void publisher_add_if_automatic(struct publisher *publisher, uint16_t port);

/* Publishes a port under its own number, on both addresses of localhost, until the second call.
 * That leaves alone a port which has been published for good. */
int publisher_forward(struct publisher *publisher, uint16_t port);
void publisher_end_forwarding(struct publisher *publisher, uint16_t port);

void publisher_stop(struct publisher *publisher);
