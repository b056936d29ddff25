#include "supervisor/helpers/dns/dns_message.h"

#include "share/base/text.h"

#include <arpa/nameser.h>
#include <resolv.h>

enum {
    TTL_S = 60,
    FLAG_RESPONSE = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    FLAGS_AT = 2,
    QUESTIONS_AT = 4,
    ANSWERS_AT = 6,
};

struct dns_record {
    uint8_t data[NS_MAXCDNAME];
    size_t size; /* 0: the name has none of that type */
};

static ns_rcode find_pointer(const struct dns_source *source, const char *text,
                             struct dns_record *record)
{
    struct ip_address reversed;
    AUTO_FREE char *digits = strndup(text, strlen(text) - strlen(".in-addr.arpa"));
    if (!digits || !ip_address_parse(digits, &reversed))
        return ns_r_nxdomain;
    struct ip_address address = ip_address_v4(__builtin_bswap32(ip_address_tail(&reversed)), 0);
    struct host_name name;
    if (!source->name_of(&address, &name, source->data))
        return ns_r_nxdomain;
    int size = dn_comp(name.text, record->data, sizeof(record->data), NULL, NULL);
    record->size = size > 0 ? size : 0;
    return ns_r_noerror;
}

static ns_rcode find(const struct dns_source *source, const ns_rr *question,
                     struct dns_record *record)
{
    struct host_name name;
    ns_type type = ns_rr_type(*question);
    if (ns_rr_class(*question) != ns_c_in)
        return ns_r_refused;
    if (!host_name_clean(ns_rr_name(*question), &name) || text_ends(name.text, ".invalid"))
        return ns_r_nxdomain;
    if (type == ns_t_ptr && text_ends(name.text, ".in-addr.arpa"))
        return find_pointer(source, name.text, record);
    if (type != ns_t_a && type != ns_t_aaaa)
        return ns_r_noerror;

    int family = type == ns_t_a ? AF_INET : AF_INET6;
    struct ip_address address = source->address_of(name.text, family, source->data);
    record->size = type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
    memcpy(record->data, address.ip.s6_addr + NS_IN6ADDRSZ - record->size, record->size);
    return ns_r_noerror;
}

static uint8_t *put_16(uint8_t *at, unsigned value)
{
    ns_put16(value, at);
    return at + NS_INT16SZ;
}

static void put_header(const uint8_t *query, ns_rcode code, uint8_t *reply)
{
    unsigned kept = ns_get16(query + FLAGS_AT) & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED);
    memset(reply, 0, NS_HFIXEDSZ);
    memcpy(reply, query, NS_INT16SZ);
    put_16(reply + FLAGS_AT,
           kept | FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | code);
}

static size_t put_body(const ns_rr *question, const struct dns_record *record, uint8_t *reply)
{
    uint8_t *at = reply + NS_HFIXEDSZ;
    int size = dn_comp(ns_rr_name(*question), at, NS_MAXCDNAME, NULL, NULL);
    if (size < 0)
        return NS_HFIXEDSZ;
    put_16(reply + QUESTIONS_AT, 1);
    at = put_16(put_16(at + size, ns_rr_type(*question)), ns_rr_class(*question));
    if (record->size == 0)
        return at - reply;

    put_16(reply + ANSWERS_AT, 1);
    at = put_16(put_16(put_16(at, POINTER_TO_QUESTION), ns_rr_type(*question)), ns_c_in);
    ns_put32(TTL_S, at);
    at = put_16(at + NS_INT32SZ, record->size);
    memcpy(at, record->data, record->size);
    return at + record->size - reply;
}

size_t dns_answer(const struct dns_source *source, const uint8_t *query, size_t size,
                  uint8_t reply[DNS_MAX_REPLY])
{
    if (size < NS_HFIXEDSZ || size > NS_MAXMSG || ns_get16(query + FLAGS_AT) & FLAG_RESPONSE)
        return 0;
    if (ns_get16(query + FLAGS_AT) & FLAGS_OPCODE) {
        put_header(query, ns_r_notimpl, reply);
        return NS_HFIXEDSZ;
    }
    ns_msg message;
    ns_rr question;
    if (ns_initparse(query, size, &message) < 0 || ns_msg_count(message, ns_s_qd) != 1 ||
        ns_parserr(&message, ns_s_qd, 0, &question) < 0) {
        put_header(query, ns_r_formerr, reply);
        return NS_HFIXEDSZ;
    }
    struct dns_record record = { .size = 0 };
    put_header(query, find(source, &question, &record), reply);
    return put_body(&question, &record, reply);
}
