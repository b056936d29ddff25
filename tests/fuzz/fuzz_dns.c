#include "supervisor/helpers/dns/dns_message.h"

#include <arpa/nameser.h>
#include <assert.h>
#include <string.h>

static struct ip_address address_of(const char *name, int family, void *data)
{
    struct host_name clean;
    assert(host_name_clean(name, &clean) && strcmp(clean.text, name) == 0);
    return ip_address_loopback(family, 0);
}

static bool name_of(const struct ip_address *address, struct host_name *name, void *data)
{
    *name = (struct host_name){ "example.com" };
    return ip_address_tail(address) % 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct dns_source source = { address_of, name_of, NULL };
    uint8_t reply[DNS_MAX_REPLY];
    size_t reply_size = dns_answer(&source, data, size, reply);
    if (reply_size > 0) {
        ns_msg message;
        uint8_t echo[DNS_MAX_REPLY];
        assert(ns_initparse(reply, reply_size, &message) == 0);
        assert(memcmp(reply, data, NS_INT16SZ) == 0);
        assert(dns_answer(&source, reply, reply_size, echo) == 0);
    }

    /* The same bytes as a name server's reply. */
    static const uint8_t query[] = "\0\1\0\0\0\1\0\0\0\0\0\0\1a\0\0\x21\0\1";
    uint8_t records[DNS_MAX_RECORDS_SIZE];
    ns_msg parsed;
    reply_size = dns_answer_with(query, sizeof query - 1, data, size, records);
    assert(ns_initparse(records, reply_size, &parsed) == 0);
    return 0;
}
