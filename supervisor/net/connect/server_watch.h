/* server_watch.h - follows the ports that a run listens on. It offers a lasting server for
 * publishing, and forwards a login's callback port for as long as the run listens there. An offer
 * is a notice: nothing waits for it. Loop thread unless it says otherwise. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct net;
struct server_watch;

struct server_watch *server_watch_new(struct net *net);

/* The run has chosen that port for a socket, or has begun to listen on it. Any thread. */
void server_watch_note_bind(struct server_watch *watch, uint16_t port);
void server_watch_note_listen(struct server_watch *watch, uint16_t port);

/* Forwards the port now, or once the run listens there if it soon does. Returns -errno if the run
 * listens and the host's port cannot be had. */
int server_watch_forward(struct server_watch *watch, uint16_t port);

/* Takes that back. */
void server_watch_cancel(struct server_watch *watch, uint16_t port);

/* The ports that are on offer, oldest first; 0 after the last. */
uint16_t server_watch_offered(const struct server_watch *watch, size_t index);

void server_watch_stop(struct server_watch *watch);
