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

/* Returns the reply's size, or 0 if no reply is to be sent. */
size_t dns_answer(const struct dns_source *source, const uint8_t *query, size_t size,
                  uint8_t reply[DNS_MAX_REPLY]);
