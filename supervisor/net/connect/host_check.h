/* host_check.h - reads what a client sends on an allowed connection, and stops it from naming
 * another host in a TLS hello or in any plain HTTP/1 request. It holds bytes back only within a
 * hello or after a whole request line, so other protocols never wait for it. Pure; one thread at a
 * time. */
#pragma once

#include "share/base/buffer.h"
#include "supervisor/net/socket_address.h"

enum guard_result {
    GUARD_WATCHING,
    GUARD_FINISHED, /* nothing is held back, and what follows need not be shown */
    GUARD_REFUSED,
};

struct guard;

/* host is the approved name or address, and asked the address that the client connected to. Where
 * host is an address, every name is that address's own affair. */
struct guard *guard_new(const char *host, const struct address *asked);
void guard_free(struct guard *guard);

/* The other end is a proxy that takes whole URLs. Only plain requests for the host pass then, each
 * rewritten so, and with these further header lines. */
void guard_use_proxy(struct guard *guard, const char *headers);

/* Appends to out what may be sent on, also when the result is a refusal of what came after. */
enum guard_result guard_feed(struct guard *guard, const char *bytes, size_t size,
                             struct buffer *out);

/* After a refusal: why, and the other host that was named, or NULL. */
const char *guard_reason(const struct guard *guard);
const char *guard_other_host(const struct guard *guard);
