#include "supervisor/net/dns/dns_message.h"

#include <arpa/nameser.h>
#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct names *names = names_new();
    struct settings settings = { 0 };
    uint8_t reply[DNS_MOST_REPLY];
    size_t reply_size = dns_answer(names, &settings, data, size, reply);
    if (reply_size > 0) {
        ns_msg message;
        uint8_t echo[DNS_MOST_REPLY];
        assert(ns_initparse(reply, reply_size, &message) == 0);
        assert(memcmp(reply, data, NS_INT16SZ) == 0);
        assert(dns_answer(names, &settings, reply, reply_size, echo) == 0);
    }
    names_free(names);
    return 0;
}
