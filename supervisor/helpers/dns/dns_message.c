#include "supervisor/helpers/dns/dns_message.h"

#include "share/base/text.h"

#include <arpa/nameser.h>
#include <resolv.h>

enum {
    TTL_S = 60,
    FLAG_RESPONSE = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    FLAGS_AT = 2,
    QUESTIONS_AT = 4,
    ANSWERS_AT = 6,
    SRV_TARGET_AT = 6,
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

/* Clients ask for these along with an address, and a synthetic address truly has none. SRV and TXT
 * records are fetched when the client retries over TCP. For any other type, an empty answer would
 * be a false statement about the real name. */
static bool may_answer_empty(ns_type type)
{
    enum { TYPE_SVCB = 64, TYPE_HTTPS = 65 };
    return type == ns_t_ptr || type == ns_t_srv || type == ns_t_txt || (int)type == TYPE_SVCB ||
           (int)type == TYPE_HTTPS;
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
        return may_answer_empty(type) ? ns_r_noerror : ns_r_refused;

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

static uint8_t *put_record(uint8_t *at, ns_type type, const uint8_t *data, size_t size)
{
    at = put_16(put_16(put_16(at, POINTER_TO_QUESTION), type), ns_c_in);
    ns_put32(TTL_S, at);
    return mempcpy(put_16(at + NS_INT32SZ, size), data, size);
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
    return put_record(at, ns_rr_type(*question), record->data, record->size) - reply;
}

static bool parse_question(const uint8_t *query, size_t size, ns_rr *question)
{
    ns_msg message;
    return ns_initparse(query, size, &message) == 0 && ns_msg_count(message, ns_s_qd) == 1 &&
           ns_parserr(&message, ns_s_qd, 0, question) == 0;
}

bool dns_wants_records(const uint8_t *query, size_t size, struct record_query *wanted)
{
    ns_rr question;
    if (size > NS_MAXMSG || !parse_question(query, size, &question) ||
        ns_get16(query + FLAGS_AT) & (FLAG_RESPONSE | FLAGS_OPCODE))
        return false;
    *wanted = (struct record_query){ .type = ns_rr_type(question) };
    return (wanted->type == ns_t_srv || wanted->type == ns_t_txt) &&
           ns_rr_class(question) == ns_c_in &&
           host_name_clean(ns_rr_name(question), &wanted->name) &&
           !text_ends(wanted->name.text, ".invalid");
}

/* An SRV record's target may be compressed, with a pointer into the message that it came in. */
static bool expand_service(const ns_msg *message, const ns_rr *found, uint8_t *data, size_t *size)
{
    char target[NS_MAXDNAME];
    if (ns_rr_rdlen(*found) <= SRV_TARGET_AT ||
        dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(*found) + SRV_TARGET_AT,
                  target, sizeof target) < 0)
        return false;
    memcpy(data, ns_rr_rdata(*found), SRV_TARGET_AT);
    int length = dn_comp(target, data + SRV_TARGET_AT, NS_MAXCDNAME, NULL, NULL);
    *size = SRV_TARGET_AT + length;
    return length > 0;
}

/* Copies only the answers of that type. Aliases are left out, as are real addresses, which the run
 * could not connect to by name. */
static ns_rcode copy_records(ns_msg *message, ns_type type, uint8_t *reply, size_t *size)
{
    for (int i = 0; i < ns_msg_count(*message, ns_s_an); i++) {
        ns_rr found;
        if (ns_parserr(message, ns_s_an, i, &found) < 0)
            return ns_r_servfail;
        if (ns_rr_type(found) != type)
            continue;
        uint8_t service[SRV_TARGET_AT + NS_MAXCDNAME];
        size_t length = ns_rr_rdlen(found);
        if ((type == ns_t_srv && !expand_service(message, &found, service, &length)) ||
            *size + NS_INT16SZ + NS_RRFIXEDSZ + length > DNS_MAX_RECORDS_SIZE)
            return ns_r_servfail;
        const uint8_t *data = type == ns_t_srv ? service : ns_rr_rdata(found);
        *size = put_record(reply + *size, type, data, length) - reply;
        put_16(reply + ANSWERS_AT, ns_get16(reply + ANSWERS_AT) + 1);
    }
    return ns_msg_getflag(*message, ns_f_rcode);
}

size_t dns_answer_with(const uint8_t *query, size_t size, const uint8_t *found, size_t found_size,
                       uint8_t reply[DNS_MAX_RECORDS_SIZE])
{
    const struct dns_record none = { .size = 0 };
    ns_rr question;
    ns_msg message;
    if (!parse_question(query, size, &question))
        return 0;
    put_header(query, ns_r_noerror, reply);
    size_t reply_size = put_body(&question, &none, reply);
    if (!found)
        return reply_size;
    ns_rcode code = ns_initparse(found, found_size, &message) < 0
                        ? ns_r_servfail
                        : copy_records(&message, ns_rr_type(question), reply, &reply_size);
    if (code == ns_r_noerror)
        return reply_size;
    put_header(query, code, reply);
    return put_body(&question, &none, reply);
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
    ns_rr question;
    if (!parse_question(query, size, &question)) {
        put_header(query, ns_r_formerr, reply);
        return NS_HFIXEDSZ;
    }
    struct dns_record record = { .size = 0 };
    put_header(query, find(source, &question, &record), reply);
    struct record_query wanted;
    if (dns_wants_records(query, size, &wanted))
        put_16(reply + FLAGS_AT, ns_get16(reply + FLAGS_AT) | FLAG_TRUNCATED);
    return put_body(&question, &record, reply);
}
