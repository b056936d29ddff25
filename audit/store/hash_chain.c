/* The EVP interface would initialise OpenSSL, which takes milliseconds of every start. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "audit/store/hash_chain.h"

#include "share/base/memory.h"

#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

int64_t chain_extend(struct hash_chain *chain, const struct audit_entry *entry)
{
    const char *texts[] = { entry->rule, entry->rule_origin, entry->result, entry->target,
                            entry->extra };
    int64_t numbers[] = { entry->id,  entry->flags, entry->run,   entry->time_ms, entry->seq,
                          entry->pid, entry->ref,   entry->count, entry->rule_id };
    uint32_t sizes[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = (int64_t)htole64((uint64_t)numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        sizes[i] = htole32(texts[i] ? (uint32_t)strlen(texts[i]) + 1 : 0);

    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, chain->head, HASH_SIZE);
    SHA256_Update(&hash, numbers, sizeof numbers);
    SHA256_Update(&hash, sizes, sizeof sizes);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        SHA256_Update(&hash, texts[i], le32toh(sizes[i]));
    /* Only if there is one, so that entries from before format 3 keep their hashes. */
    uint64_t step = htole64((uint64_t)entry->step);
    SHA256_Update(&hash, &step, step ? sizeof step : 0);
    SHA256_Final(chain->head, &hash);
    chain->seq++;

    uint64_t link;
    memcpy(&link, chain->head, sizeof link);
    return (int64_t)be64toh(link);
}

void chain_read(sqlite3_stmt *statement, int column, struct hash_chain *chain)
{
    *chain = (struct hash_chain){ .seq = sqlite3_column_int64(statement, column) };
    const void *head = sqlite3_column_blob(statement, column + 1);
    if (sqlite3_column_bytes(statement, column + 1) == HASH_SIZE)
        memcpy(chain->head, head, HASH_SIZE);
}

struct hash_label chain_label(const struct hash_chain *chain)
{
    struct hash_label label;
    for (size_t i = 0; i < HASH_SIZE; i++)
        snprintf(label.text + 2 * i, 3, "%02x", chain->head[i]);
    return label;
}

void hash_digest(const void *bytes, size_t size, unsigned char digest[HASH_SIZE])
{
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, bytes, size);
    SHA256_Final(digest, &hash);
}

struct hash_label hash_label(const void *bytes, size_t size)
{
    struct hash_chain digest;
    hash_digest(bytes, size, digest.head);
    return chain_label(&digest);
}
