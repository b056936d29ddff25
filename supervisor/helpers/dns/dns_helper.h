/* dns_helper.h - the helper that parses a run's DNS queries. It asks the supervisor for each
 * answer, whose side is net/dns/dns_server.h. */
#pragma once

#include "supervisor/core/helper.h"

enum dns_message_type {
    /* To the helper. */
    DNS_DATAGRAMS, /* with the UDP socket */
    DNS_STREAM,    /* with a TCP connection */
    DNS_ANSWER,    /* a struct ip_address, or a name that is empty if there is none */

    /* To the supervisor. The helper waits for the answer. */
    DNS_ADDRESS_OF, /* a clean name; the id is the address family */
    DNS_NAME_OF,    /* a struct ip_address */
};

extern const struct helper_spec dns_helper;
