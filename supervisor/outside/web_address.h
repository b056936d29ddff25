/* web_address.h - the URLs that a run may ask to have opened. Pure logic. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_CALLBACK_PORTS = 4 };

struct callback_ports {
    uint16_t items[MAX_CALLBACK_PORTS];
    size_t count;
};

/* With escapes for the bytes that a URL cannot hold, such as spaces. The caller frees it. */
char *web_address_escape(const char *text);

/* Whether it is an escaped http or https URL whose host comes first, with no user name that could
 * be taken for it. */
bool web_address_is_plain(const char *url);

/* The ports of localhost that it names, as its own host or within a parameter. */
struct callback_ports web_address_ports(const char *url);
