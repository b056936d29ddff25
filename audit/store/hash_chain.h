/* hash_chain.h - SHA-256 chains over entries. Each entry's hash covers the previous hash and all
 * of its own fields. A chain's last hash, its head, is stored whole. Each entry stores the first
 * eight bytes of its hash as its link, so that `verify` can name the first wrong entry. Internal
 * to audit/. Any thread. */
#pragma once

#include "audit/store/entry.h"

enum { HASH_SIZE = 32 };

struct hash_chain {
    int64_t seq;
    unsigned char head[HASH_SIZE];
};

struct hash_label {
    char text[2 * HASH_SIZE + 1];
};

/* Appends the entry to the chain and returns its link. */
int64_t chain_extend(struct hash_chain *chain, const struct audit_entry *entry);

/* Reads seq from `column` and the head from the next column. */
void chain_read(sqlite3_stmt *statement, int column, struct hash_chain *chain);

void hash_digest(const void *bytes, size_t size, unsigned char digest[HASH_SIZE]);

struct hash_label chain_label(const struct hash_chain *chain);
struct hash_label hash_label(const void *bytes, size_t size);
