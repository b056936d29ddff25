/* dns_server.h - the resolver that a run sees. It sends nothing out. Loop thread only. */
#pragma once

#include "supervisor/decide/parts.h"
#include "supervisor/net/dns/synthetic_ip.h"

struct stub;

/* Where the run's resolv.conf points. Any thread. */
struct address stub_address(void);

struct stub *stub_new(struct parts *parts, struct names *names);

/* Answers datagrams in the run's own network. */
int stub_listen(struct stub *stub, struct error *error);

/* Takes over a TCP connection from the run. */
void stub_serve(struct stub *stub, int fd);
