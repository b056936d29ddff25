/* dns_message.h - parses a run's DNS query, and writes the reply. Pure logic. */
#pragma once

#include "share/base/host_name.h"
#include "share/base/ip_address.h"

/* Room for a question and one answer, each with the longest name. */
enum { DNS_MAX_REPLY = 600 };

/* Where the answers come from. */
struct dns_source {
    struct ip_address (*address_of)(const char *clean_name, int family, void *data);
    bool (*name_of)(const struct ip_address *address, struct host_name *name, void *data);
    void *data;
};

/* Returns the reply's size, or 0 if no reply is to be sent. The reply to an SRV or TXT query is
 * marked as truncated, so that the client asks again over TCP, where its process is known. */
size_t dns_answer(const struct dns_source *source, const uint8_t *query, size_t size,
                  uint8_t reply[DNS_MAX_REPLY]);

/* An SRV or TXT query, which only a real name server can answer. */
struct record_query {
    uint16_t type;
    struct host_name name;
};

enum { DNS_MAX_RECORDS_SIZE = 8192 };

bool dns_wants_records(const uint8_t *query, size_t size, struct record_query *wanted);

/* For a query that wants records: the reply, with those in a name server's own reply. With a NULL
 * `found` it has none, and where that is not a valid reply it reports a failure. */
size_t dns_answer_with(const uint8_t *query, size_t size, const uint8_t *found, size_t found_size,
                       uint8_t reply[DNS_MAX_RECORDS_SIZE]);
