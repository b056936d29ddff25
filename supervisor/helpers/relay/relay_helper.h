/* relay_helper.h - the helper that carries every connection between a run and the outside. It reads
 * TLS hellos, plain HTTP requests and a proxy's replies. net/connect/relay_link.h is the
 * supervisor's side. A message's id names one relay or tunnel. */
#pragma once

#include "share/base/host_name.h"
#include "supervisor/core/helper.h"
#include "supervisor/helpers/relay/relay.h"

enum relay_message {
    /* To the helper. */
    RELAY_START, /* struct relay_setup, then the proxy's header lines; the inner and outer socket */
    RELAY_ABORT,
    RELAY_FINISH, /* the run is over */
    RELAY_TUNNEL, /* a CONNECT request; the socket to the proxy */

    /* To the supervisor. */
    RELAY_ENDED,     /* struct relay_end */
    RELAY_THROTTLED, /* the bandwidth limit has been reached */
    RELAY_TUNNELLED, /* struct tunnel_end */
};

struct relay_setup {
    int64_t bytes_per_second; /* for the whole run, or 0 */
    struct host_name host;    /* for host_check_new; empty where nothing is to be checked */
    struct ip_address asked;
    bool wants_urls; /* as for host_check_use_proxy */
};

struct relay_end {
    struct relay_report report;
    char refusal[1024]; /* host_check_reason, or empty */
    struct host_name other_host;
};

struct tunnel_end {
    int result; /* 0 or -errno */
    int status; /* the proxy's, or 0 */
};

extern const struct helper_spec relay_helper;
