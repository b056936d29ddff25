#include "supervisor/net/loopback/peer_names.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { MAX_ENDED = 4096 };

struct peer_name {
    TAILQ_ENTRY(peer_name) link;
    bool ended;
    uint64_t cookie;
    uint64_t serial;
    struct ip_address asked;
    int result;
};

struct peer_names {
    pthread_mutex_t lock;
    struct hash_table by_cookie;
    TAILQ_HEAD(, peer_name) ended;
    size_t ended_count;
    uint64_t last_serial;
};

struct peer_names *peer_names_new(void)
{
    struct peer_names *peers = memory_new(sizeof(*peers));
    pthread_mutex_init(&peers->lock, NULL);
    TAILQ_INIT(&peers->ended);
    return peers;
}

static struct peer_name *lock_and_find(struct peer_names *peers, uint64_t cookie)
{
    pthread_mutex_lock(&peers->lock);
    return hash_table_get(&peers->by_cookie, &cookie, sizeof(cookie));
}

static void remove_peer(struct peer_names *peers, struct peer_name *peer)
{
    if (!peer)
        return;
    hash_table_remove(&peers->by_cookie, &peer->cookie, sizeof(peer->cookie));
    if (peer->ended) {
        TAILQ_REMOVE(&peers->ended, peer, link);
        peers->ended_count--;
    }
    free(peer);
}

uint64_t peer_names_add(struct peer_names *peers, uint64_t cookie, const struct ip_address *asked)
{
    remove_peer(peers, lock_and_find(peers, cookie));
    uint64_t serial = ++peers->last_serial;
    struct peer_name *peer = memory_new(sizeof(*peer));
    *peer = (struct peer_name){ .cookie = cookie, .serial = serial, .asked = *asked };
    hash_table_put(&peers->by_cookie, &cookie, sizeof(cookie), peer);
    pthread_mutex_unlock(&peers->lock);
    return serial;
}

void peer_names_forget(struct peer_names *peers, uint64_t cookie)
{
    remove_peer(peers, lock_and_find(peers, cookie));
    pthread_mutex_unlock(&peers->lock);
}

bool peer_names_is_current(struct peer_names *peers, uint64_t cookie, uint64_t serial)
{
    struct peer_name *peer = lock_and_find(peers, cookie);
    bool current = peer && peer->serial == serial;
    pthread_mutex_unlock(&peers->lock);
    return current;
}

void peer_names_end(struct peer_names *peers, uint64_t cookie, uint64_t serial, int result)
{
    struct peer_name *peer = lock_and_find(peers, cookie);
    if (peer && peer->serial == serial && !peer->ended) {
        peer->ended = true;
        peer->result = result;
        TAILQ_INSERT_TAIL(&peers->ended, peer, link);
        if (++peers->ended_count > MAX_ENDED)
            remove_peer(peers, TAILQ_FIRST(&peers->ended));
    }
    pthread_mutex_unlock(&peers->lock);
}

bool peer_names_find(struct peer_names *peers, uint64_t cookie, struct ip_address *asked)
{
    struct peer_name *peer = lock_and_find(peers, cookie);
    if (peer)
        *asked = peer->asked;
    pthread_mutex_unlock(&peers->lock);
    return peer != NULL;
}

int peer_names_take_failure(struct peer_names *peers, uint64_t cookie)
{
    struct peer_name *peer = lock_and_find(peers, cookie);
    int result = peer ? peer->result : 0;
    if (result < 0)
        remove_peer(peers, peer);
    pthread_mutex_unlock(&peers->lock);
    return result;
}
