/* dns_message.h - answers a run's DNS queries from the name table alone. Any thread. */
#pragma once

#include "policies/settings.h"
#include "supervisor/net/dns/synthetic_ip.h"

/* Room for a question and one answer, each with the longest name. */
enum { DNS_MOST_REPLY = 600 };

/* Returns the reply's size, or 0 where the bytes deserve none. The settings say which local names
 * have a `host` line. */
size_t dns_answer(struct names *names, const struct settings *settings, const uint8_t *query,
                  size_t size, uint8_t reply[DNS_MOST_REPLY]);

/* The address that a `host` line gives a clean name. */
bool dns_fixed_address(const struct settings *settings, const char *name, struct address *address);
