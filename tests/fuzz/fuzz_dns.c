#include "supervisor/helpers/dns/dns_message.h"

#include <arpa/nameser.h>
#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct synthetic_ips *names = synthetic_ips_new();
    struct settings settings = { 0 };
    uint8_t reply[DNS_MAX_REPLY];
    size_t reply_size = dns_answer(names, &settings, data, size, reply);
    if (reply_size > 0) {
        ns_msg message;
        uint8_t echo[DNS_MAX_REPLY];
        assert(ns_initparse(reply, reply_size, &message) == 0);
        assert(memcmp(reply, data, NS_INT16SZ) == 0);
        assert(dns_answer(names, &settings, reply, reply_size, echo) == 0);
    }
    synthetic_ips_free(names);
    return 0;
}
