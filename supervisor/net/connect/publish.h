/* publish.h - puts a run's servers on the host's loopback. Loop thread unless it says otherwise. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"

struct net;
struct publisher;

struct publisher *publisher_new(struct net *net);

/* A socket that is bound to that port of the host's loopback, or -errno. */
int publisher_bind(uint16_t host_port);

/* Takes over bound, which is from publisher_bind or negative; the supervisor itself cannot bind a
 * privileged port. Publishing what is published already changes nothing. */
int publisher_add(struct publisher *publisher, const struct publish_setting *wanted, int bound,
                  struct error *error);
const struct publish_setting *publisher_ports(const struct publisher *publisher, size_t *count);

/* The run has begun to listen there. Any thread. */
void publisher_note_listener(struct publisher *publisher, uint16_t port);

void publisher_stop(struct publisher *publisher);
