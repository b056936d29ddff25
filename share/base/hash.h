/* hash.h - 64-bit hashes of bytes. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For whatever stays in memory. The key is random and differs in each started program, so nobody
 * can prepare inputs that collide. */
uint64_t keyed_hash(const void *bytes, size_t size);

/* SipHash-1-3, on which keyed_hash is built. The key is 16 bytes. */
uint64_t siphash13(const void *key, const void *bytes, size_t size);

/* For digests and names that are stored: the same on every machine and in every release. Collisions
 * are easy to make. */
uint64_t stable_hash(const void *bytes, size_t size);
