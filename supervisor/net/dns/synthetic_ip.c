#include "supervisor/net/dns/synthetic_ip.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

enum {
    FIRST_V4 = 0x1d400000,  /* 29.64.0.0 */
    PREFIX_V6 = 0x2d676174, /* 2d67:6174::, which ends with the IPv4 address */
    RANGE_SIZE = 1 << (32 - SYNTHETIC_PREFIX_BITS),
    OWN_V4 = FIRST_V4 + 1,

};

struct synthetic_name {
    TAILQ_ENTRY(synthetic_name) link;
    uint32_t ip;
    char name[];
};

struct synthetic_ips {
    pthread_mutex_t lock;
    struct hash_table by_name;
    struct hash_table by_ip;
    TAILQ_HEAD(, synthetic_name) by_use; /* least recent first */
};

struct synthetic_ips *synthetic_ips_new(void)
{
    struct synthetic_ips *names = memory_new(sizeof(*names));
    pthread_mutex_init(&names->lock, NULL);
    TAILQ_INIT(&names->by_use);
    return names;
}

void synthetic_ips_free(struct synthetic_ips *names)
{
    hash_table_release(&names->by_name, NULL);
    hash_table_release(&names->by_ip, free);
    pthread_mutex_destroy(&names->lock);
    free(names);
}

static struct ip_address synthetic(uint32_t ip, int family)
{
    struct ip_address address = ip_address_v4(ip, 0);
    if (family == AF_INET6) {
        address.ip.s6_addr32[0] = htonl(PREFIX_V6);
        address.ip.s6_addr32[2] = 0;
    }
    return address;
}

bool is_synthetic_ip(const struct ip_address *address)
{
    uint32_t ip = ip_address_tail(address);
    struct ip_address expected = synthetic(ip, ip_address_family(address));
    return ip - FIRST_V4 < RANGE_SIZE && ip_address_same_ip(address, &expected);
}

struct ip_address synthetic_ip_of_run(int family)
{
    return synthetic(OWN_V4, family);
}

static uint32_t free_ip(const struct synthetic_ips *names, const char *name)
{
    for (uint64_t hash = stable_hash(name, strlen(name));; hash++) {
        uint32_t ip = FIRST_V4 + hash % RANGE_SIZE;
        bool like_a_network = (ip & 0xff) == 0 || (ip & 0xff) == 0xff;
        if (ip != OWN_V4 && !like_a_network && !hash_table_get(&names->by_ip, &ip, sizeof(ip)))
            return ip;
    }
}

static void forget_oldest(struct synthetic_ips *names)
{
    struct synthetic_name *entry = TAILQ_FIRST(&names->by_use);
    TAILQ_REMOVE(&names->by_use, entry, link);
    hash_table_remove(&names->by_name, entry->name, strlen(entry->name));
    hash_table_remove(&names->by_ip, &entry->ip, sizeof(entry->ip));
    free(entry);
}

static void touch(struct synthetic_ips *names, struct synthetic_name *entry)
{
    TAILQ_REMOVE(&names->by_use, entry, link);
    TAILQ_INSERT_TAIL(&names->by_use, entry, link);
}

struct ip_address synthetic_ip_assign(struct synthetic_ips *names, const char *name, int family)
{
    size_t length = strlen(name);
    pthread_mutex_lock(&names->lock);
    struct synthetic_name *entry = hash_table_get(&names->by_name, name, length);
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
    struct ip_address address = synthetic(entry->ip, family);
    pthread_mutex_unlock(&names->lock);
    return address;
}

bool synthetic_ip_find(struct synthetic_ips *names, const struct ip_address *address,
                       struct host_name *name)
{
    if (!is_synthetic_ip(address))
        return false;
    uint32_t ip = ip_address_tail(address);
    pthread_mutex_lock(&names->lock);
    struct synthetic_name *entry = hash_table_get(&names->by_ip, &ip, sizeof(ip));
    if (entry) {
        touch(names, entry);
        snprintf(name->text, sizeof(name->text), "%s", entry->name);
    }
    pthread_mutex_unlock(&names->lock);
    return entry != NULL;
}
