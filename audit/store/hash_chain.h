/* hash_chain.h - SHA-256 chains. Each entry's hash covers the hash before it and all of its own
 * fields. A chain's last hash, its head, is stored whole; each entry keeps the first eight bytes of
 * its own as its link, which is what lets `verify` name the first one that is wrong. For audit/
 * alone. */
#pragma once

#include "audit/store/entry.h"

enum { HASH_SIZE = 32 };

struct chain {
    int64_t seq;
    unsigned char head[HASH_SIZE];
};

struct hash_label {
    char text[2 * HASH_SIZE + 1];
};

/* Takes the entry in as the chain's next, and returns its link. */
int64_t chain_extend(struct chain *chain, const struct entry *entry);

/* From two columns, seq and head. */
void chain_read(sqlite3_stmt *statement, int column, struct chain *chain);

void hash_digest(const void *bytes, size_t size, unsigned char digest[HASH_SIZE]);

struct hash_label chain_label(const struct chain *chain);
struct hash_label hash_label(const void *bytes, size_t size);
