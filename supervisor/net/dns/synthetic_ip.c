#include "supervisor/net/dns/synthetic_ip.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/queue.h>

enum {
    FIRST_V4 = 0x1d400000,  /* 29.64.0.0 */
    PREFIX_V6 = 0x2d676174, /* 2d67:6174::, which ends with the IPv4 address */
    RANGE_SIZE = 1 << (32 - SYNTHETIC_PREFIX_BITS),
    OWN_V4 = FIRST_V4 + 1,
    MAX_LABEL = 63,
};

struct entry {
    TAILQ_ENTRY(entry) link;
    uint32_t ip;
    char name[];
};

struct names {
    pthread_mutex_t lock;
    struct hash_table by_name;
    struct hash_table by_ip;
    TAILQ_HEAD(, entry) by_use; /* least recent first */
};

struct names *names_new(void)
{
    struct names *names = memory_new(sizeof(*names));
    pthread_mutex_init(&names->lock, NULL);
    TAILQ_INIT(&names->by_use);
    return names;
}

void names_free(struct names *names)
{
    hash_table_release(&names->by_name, NULL);
    hash_table_release(&names->by_ip, free);
    pthread_mutex_destroy(&names->lock);
    free(names);
}

bool name_clean(const char *text, struct host_name *name)
{
    size_t length = strlen(text) - text_ends(text, ".");
    if (length > MAX_NAME)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        char c = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        bool plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
        if (plain ? label == MAX_LABEL : c != '.' || label == 0)
            return false;
        label = plain ? label + 1 : 0;
        name->text[i] = c;
    }
    name->text[length] = '\0';
    struct in_addr number;
    return label > 0 && !inet_aton(name->text, &number);
}

bool name_is_local(const char *name)
{
    return text_equal(name, "localhost") || text_ends(name, ".localhost");
}

bool name_is_loopback(const char *host)
{
    struct address address;
    return text_equal(host, "localhost") ||
           (address_parse(host, &address) && address_is_loopback(&address));
}

void name_add_spellings(const char *host, struct string_list *spellings)
{
    static const char *const loopback[] = { "localhost", "127.0.0.1", "::1" };
    string_list_add(spellings, host);
    for (size_t i = 0; i < COUNT_OF(loopback) && name_is_loopback(host); i++)
        if (!text_equal(loopback[i], host))
            string_list_add(spellings, loopback[i]);
}

void name_add_policy_spellings(const char *host, struct string_list *spellings)
{
    AUTO_STRINGS struct string_list bare = { 0 };
    name_add_spellings(host, &bare);
    for (size_t i = 0; i < bare.count; i++)
        string_list_give(spellings,
                         string_format(strchr(bare.items[i], ':') ? "[%s]" : "%s", bare.items[i]));
}

static struct address synthetic(uint32_t ip, int family)
{
    struct address address = address_v4(ip, 0);
    if (family == AF_INET6) {
        address.ip.s6_addr32[0] = htonl(PREFIX_V6);
        address.ip.s6_addr32[2] = 0;
    }
    return address;
}

bool names_is_synthetic(const struct address *address)
{
    uint32_t ip = address_tail(address);
    struct address expected = synthetic(ip, address_family(address));
    return ip - FIRST_V4 < RANGE_SIZE && address_same_ip(address, &expected);
}

struct address names_own_address(int family)
{
    return synthetic(OWN_V4, family);
}

static uint32_t free_ip(const struct names *names, const char *name)
{
    for (uint64_t hash = stable_hash(name, strlen(name));; hash++) {
        uint32_t ip = FIRST_V4 + hash % RANGE_SIZE;
        bool like_a_network = (ip & 0xff) == 0 || (ip & 0xff) == 0xff;
        if (ip != OWN_V4 && !like_a_network && !hash_table_get(&names->by_ip, &ip, sizeof(ip)))
            return ip;
    }
}

static void forget_oldest(struct names *names)
{
    struct entry *entry = TAILQ_FIRST(&names->by_use);
    TAILQ_REMOVE(&names->by_use, entry, link);
    hash_table_remove(&names->by_name, entry->name, strlen(entry->name));
    hash_table_remove(&names->by_ip, &entry->ip, sizeof(entry->ip));
    free(entry);
}

static void touch(struct names *names, struct entry *entry)
{
    TAILQ_REMOVE(&names->by_use, entry, link);
    TAILQ_INSERT_TAIL(&names->by_use, entry, link);
}

struct address names_assign(struct names *names, const char *name, int family)
{
    size_t length = strlen(name);
    pthread_mutex_lock(&names->lock);
    struct entry *entry = hash_table_get(&names->by_name, name, length);
    if (entry) {
        touch(names, entry);
    } else {
        if (names->by_name.count == MAX_NAMES)
            forget_oldest(names);
        entry = memory_new(sizeof(*entry) + length + 1);
        memcpy(entry->name, name, length + 1);
        entry->ip = free_ip(names, name);
        hash_table_put(&names->by_name, name, length, entry);
        hash_table_put(&names->by_ip, &entry->ip, sizeof(entry->ip), entry);
        TAILQ_INSERT_TAIL(&names->by_use, entry, link);
    }
    struct address address = synthetic(entry->ip, family);
    pthread_mutex_unlock(&names->lock);
    return address;
}

bool names_find(struct names *names, const struct address *address, struct host_name *name)
{
    if (!names_is_synthetic(address))
        return false;
    uint32_t ip = address_tail(address);
    pthread_mutex_lock(&names->lock);
    struct entry *entry = hash_table_get(&names->by_ip, &ip, sizeof(ip));
    if (entry) {
        touch(names, entry);
        snprintf(name->text, sizeof(name->text), "%s", entry->name);
    }
    pthread_mutex_unlock(&names->lock);
    return entry != NULL;
}
