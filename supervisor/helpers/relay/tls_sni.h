/* tls_sni.h - finds the server name in the first bytes of a TLS client. Pure; any thread. */
#pragma once

#include "share/base/host_name.h"

#include <stddef.h>
#include <stdint.h>

enum tls_sni_result {
    HELLO_INCOMPLETE,
    HELLO_NOT_TLS,
    HELLO_MALFORMED, /* a server might find a name in it that we do not */
    HELLO_FOUND,
};

/* The hello may be spread over any number of records. name is empty where it has none. */
enum tls_sni_result tls_sni_read(const uint8_t *bytes, size_t size, struct host_name *name);
