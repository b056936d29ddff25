/* control_client.h - finds the control sockets of live runs, and makes blocking calls on them. */
#pragma once

#include "share/base/error.h"
#include "share/base/json.h"
#include "supervisor/control/control_socket.h"

/* The ids of the runs that have a socket, in rising order. The caller frees the array. */
size_t control_client_list(int64_t **runs);

/* A non-blocking descriptor that is readable once that list may have changed, or -errno. Drain it
 * before listing again. */
int control_client_watch_list(struct error *error);

/* A blocking, close-on-exec socket to that run's supervisor, checked to be this user's; or -errno,
 * which is -ENOENT where the run is not live. It never waits for a stopped supervisor, and removes
 * a dead one's socket. */
int control_client_connect(int64_t run, struct error *error);

/* A new message with its version and op. */
struct json_object *control_client_message(const char *op);

/* If the message publishes on a privileged port, binds that port and passes the socket, since the
 * supervisor has no capabilities. Call it between messages. control_client_send does. */
void control_client_pass_port(int socket, struct json_object *message);

/* Sends one message without waiting for its reply. */
int control_client_send(int socket, struct json_object *message, struct error *error);

/* Sends one message and waits a few seconds for its reply, reading nothing past that and skipping
 * events. A reply that is not ok is -EREMOTEIO with its text; -ENOENT: the run has ended.
 * reply may be NULL. */
int control_client_call(int socket, struct json_object *message, struct json_object **reply,
                        struct error *error);

/* control_client_call on a connection of its own. */
int control_client_ask(int64_t run, struct json_object *message, struct json_object **reply,
                       struct error *error);

/* Has every live run read the saved rules again, and waits until those that respond have. */
void control_client_reload_all(void);

/* This user's login name, to record who did something. The caller frees it. */
char *control_client_who(void);
