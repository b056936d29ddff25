/* demo_server.h - the web server on the loopback that the demo's agents fetch from. */
#pragma once

#include "share/base/error.h"

#include <stdint.h>

/* A listening socket on a free port, or -errno. */
int demo_server_listen(uint16_t *port, struct error *error);

/* Serves in a child for as long as the runs that are live now. Returns its pidfd, or -errno. */
int demo_server_start(int listener, struct error *error);
void demo_server_stop(int server);
