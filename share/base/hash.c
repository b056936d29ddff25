#include "share/base/hash.h"

#include <string.h>
#include <sys/auxv.h>

/* Up to eight bytes as a little-endian number. */
static uint64_t load_tail(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    while (size--)
        word = word << 8 | bytes[size];
    return word;
}

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t siphash13(const void *key, const void *bytes, size_t size)
{
    uint64_t k[2];
    memcpy(k, key, sizeof k);
    uint64_t v[4] = { k[0] ^ 0x736f6d6570736575, k[1] ^ 0x646f72616e646f6d,
                      k[0] ^ 0x6c7967656e657261, k[1] ^ 0x7465646279746573 };
    const unsigned char *at = bytes;
    size_t left = size;
    for (uint64_t word; left >= sizeof word; at += sizeof word, left -= sizeof word) {
        memcpy(&word, at, sizeof word);
        sip_absorb(v, word);
    }
    sip_absorb(v, (uint64_t)size << 56 | load_tail(at, left));
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* The kernel gives each program 16 random bytes at exec. */
uint64_t keyed_hash(const void *bytes, size_t size)
{
    return siphash13((const void *)getauxval(AT_RANDOM), bytes, size);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

uint64_t stable_hash(const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t hash = mix(0, size);
    for (uint64_t word; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    return mix(mix(hash, load_tail(at, size)), 0);
}
