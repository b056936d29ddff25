/* dns_helper.h - the helper that parses a run's DNS queries. It asks the supervisor for each
 * answer, whose side is net/dns/dns_server.h. */
#pragma once

#include "supervisor/core/helper.h"

enum dns_message_type {
    /* To the helper. */
    DNS_DATAGRAMS,  /* with the UDP socket */
    DNS_STREAM,     /* with a TCP connection, and an id for it */
    DNS_ANSWER,     /* a struct ip_address, or a name that is empty if there is none */
    DNS_RECORDS,    /* for that stream: a name server's reply, which is empty if none came */
    DNS_NO_RECORDS, /* for that stream: the look-up is not allowed */

    /* To the supervisor, about a stream. */
    DNS_RECORDS_OF, /* a struct record_query; one at a time */
    DNS_STREAM_CLOSED,

    /* To the supervisor. The helper waits for the answer. */
    DNS_ADDRESS_OF, /* a clean name; the id is the address family */
    DNS_NAME_OF,    /* a struct ip_address */
};

extern const struct helper_spec dns_helper;
