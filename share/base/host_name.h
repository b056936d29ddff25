/* host_name.h - host names as text: which are valid, and which mean this machine. Any thread. */
#pragma once

#include "share/base/string_list.h"

enum { MAX_HOST_NAME = 253 };

struct host_name {
    char text[MAX_HOST_NAME + 1];
};

/* Puts the name in lower case, without a final dot. False unless it is a host name; text that a
 * resolver would read as an address, such as 0x7f.1, is not one. */
bool host_name_clean(const char *text, struct host_name *name);

/* localhost, and the names below it. */
bool host_name_is_local(const char *name);

/* localhost itself, or a loopback address. */
bool host_name_is_loopback(const char *host);

/* Adds the host; and for the loopback, the other ways in which a client may name it. */
void host_name_add_spellings(const char *host, struct string_list *spellings);

/* The same, but written as in a policy line, with an IPv6 address in brackets. */
void host_name_add_policy_spellings(const char *host, struct string_list *spellings);
