/* host_check.h - reads what a client sends on an allowed connection, and stops it from naming
 * another host in a TLS hello or in any plain HTTP/1 request. It holds bytes back only within a
 * hello or after a whole request line, so other protocols never wait for it. Pure; one thread at a
 * time. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/ip_address.h"

enum host_check_result {
    HOST_CHECK_WATCHING,
    HOST_CHECK_FINISHED, /* nothing is held back, and what follows need not be shown */
    HOST_CHECK_REFUSED,
};

struct host_check;

/* host is the approved name or address, and asked the address that the client connected to. If host
 * is an address, any name passes. */
struct host_check *host_check_new(const char *host, const struct ip_address *asked);
void host_check_free(struct host_check *check);

/* The other end is a proxy that takes whole URLs. Only plain requests for the host pass then, each
 * rewritten so, and with these further header lines. */
void host_check_use_proxy(struct host_check *check, const char *headers);

/* Appends to out what may be sent on, also when the result is a refusal of what came after. */
enum host_check_result host_check_feed(struct host_check *check, const char *bytes, size_t size,
                                       struct buffer *out);

/* After a refusal: why, and the other host that was named, or NULL. */
const char *host_check_reason(const struct host_check *check);
const char *host_check_other_host(const struct host_check *check);
