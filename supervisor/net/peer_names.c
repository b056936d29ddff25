#include "supervisor/net/peer_names.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { MAX_ENDED = 4096 };

struct peer {
    TAILQ_ENTRY(peer) link;
    bool ended;
    uint64_t cookie;
    uint64_t serial;
    struct address asked;
    int result;
};

struct peers {
    pthread_mutex_t lock;
    struct hash_table by_cookie;
    TAILQ_HEAD(, peer) ended;
    size_t ended_count;
    uint64_t last_serial;
};

struct peers *peers_new(void)
{
    struct peers *peers = memory_new(sizeof(*peers));
    pthread_mutex_init(&peers->lock, NULL);
    TAILQ_INIT(&peers->ended);
    return peers;
}

static struct peer *lock_and_find(struct peers *peers, uint64_t cookie)
{
    pthread_mutex_lock(&peers->lock);
    return hash_table_get(&peers->by_cookie, &cookie, sizeof(cookie));
}

static void remove_peer(struct peers *peers, struct peer *peer)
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

uint64_t peers_add(struct peers *peers, uint64_t cookie, const struct address *asked)
{
    remove_peer(peers, lock_and_find(peers, cookie));
    uint64_t serial = ++peers->last_serial;
    struct peer *peer = memory_new(sizeof(*peer));
    *peer = (struct peer){ .cookie = cookie, .serial = serial, .asked = *asked };
    hash_table_put(&peers->by_cookie, &cookie, sizeof(cookie), peer);
    pthread_mutex_unlock(&peers->lock);
    return serial;
}

void peers_forget(struct peers *peers, uint64_t cookie)
{
    remove_peer(peers, lock_and_find(peers, cookie));
    pthread_mutex_unlock(&peers->lock);
}

bool peers_is_current(struct peers *peers, uint64_t cookie, uint64_t serial)
{
    struct peer *peer = lock_and_find(peers, cookie);
    bool current = peer && peer->serial == serial;
    pthread_mutex_unlock(&peers->lock);
    return current;
}

void peers_end(struct peers *peers, uint64_t cookie, uint64_t serial, int result)
{
    struct peer *peer = lock_and_find(peers, cookie);
    if (peer && peer->serial == serial && !peer->ended) {
        peer->ended = true;
        peer->result = result;
        TAILQ_INSERT_TAIL(&peers->ended, peer, link);
        if (++peers->ended_count > MAX_ENDED)
            remove_peer(peers, TAILQ_FIRST(&peers->ended));
    }
    pthread_mutex_unlock(&peers->lock);
}

bool peers_find(struct peers *peers, uint64_t cookie, struct address *asked)
{
    struct peer *peer = lock_and_find(peers, cookie);
    if (peer)
        *asked = peer->asked;
    pthread_mutex_unlock(&peers->lock);
    return peer != NULL;
}

int peers_take_failure(struct peers *peers, uint64_t cookie)
{
    struct peer *peer = lock_and_find(peers, cookie);
    int result = peer ? peer->result : 0;
    if (result < 0)
        remove_peer(peers, peer);
    pthread_mutex_unlock(&peers->lock);
    return result;
}
