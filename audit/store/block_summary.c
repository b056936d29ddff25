#include "audit/store/block_summary.h"

#include <string.h>

/* Short n-grams serve short searches. Long ones are needed too, because a block with names made
 * of hex digits contains every short one. */
enum { SHORT_GRAM = 3, LONG_GRAM = 6 };

void block_read(sqlite3_stmt *statement, struct block_summary *block)
{
    block->id = sqlite3_column_int64(statement, 0);
    block->first_ms = sqlite3_column_int64(statement, 1);
    block->last_ms = sqlite3_column_int64(statement, 2);
    block->flags = sqlite3_column_int64(statement, 3);
    block->runs = sqlite3_column_int64(statement, 4);
}

static void read_grams(sqlite3_stmt *statement, int column, struct block_summary *block)
{
    const void *grams = sqlite3_column_blob(statement, column);
    if (sqlite3_column_bytes(statement, column) == GRAMS_SIZE)
        memcpy(block->grams, grams, GRAMS_SIZE);
    else
        memset(block->grams, 0xff, GRAMS_SIZE);
}

void block_load(struct audit *audit, int64_t id, struct block_summary *block)
{
    sqlite3_stmt *row =
        db_query(audit, "SELECT " BLOCK_COLUMNS ", grams FROM block WHERE id = ?", "i", id);
    if (db_step(audit, row)) {
        block_read(row, block);
        read_grams(row, 5, block);
    } else {
        *block = (struct block_summary){ .id = id, .first_ms = INT64_MAX };
    }
    sqlite3_reset(row);
}

void block_store(struct audit *audit, const struct block_summary *block)
{
    sqlite3_stmt *store =
        db_query(audit, "REPLACE INTO block VALUES(?, ?, ?, ?, ?, ?)", "iiiii", block->id,
                 block->first_ms, block->last_ms, block->flags, block->runs);
    if (store)
        sqlite3_bind_blob(store, 6, block->grams, GRAMS_SIZE, SQLITE_STATIC);
    db_step(audit, store);
}

/* Shifts a byte into the window with bit 0x20 set. That folds ASCII case, and means that only
 * the unfilled part of the window is 0. */
static uint64_t slide(uint64_t window, char byte)
{
    return window << 8 | (unsigned char)byte | 0x20;
}

/* The filter's bit for the window's last `bytes` bytes; bit 0 while the window has fewer. */
static uint32_t gram_bit(uint64_t window, int bytes)
{
    uint64_t gram = window & ((UINT64_C(1) << 8 * bytes) - 1);
    uint64_t hash = gram * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return gram >> 8 * (bytes - 1) ? (uint32_t)(hash * GRAMS_SIZE * 8 >> 32) : 0;
}

static bool has_bit(const struct block_summary *block, uint32_t bit)
{
    return block->grams[bit / 8] >> bit % 8 & 1;
}

/* Returns whether it was clear. */
static bool set_bit(struct block_summary *block, uint32_t bit)
{
    if (has_bit(block, bit))
        return false;
    block->grams[bit / 8] |= 1 << bit % 8;
    return true;
}

static int64_t run_bit(int64_t run)
{
    return (int64_t)(UINT64_C(1) << (run & 63));
}

bool block_add(struct block_summary *block, const struct audit_entry *entry)
{
    bool lacked = entry->time_ms < block->first_ms || entry->time_ms > block->last_ms ||
                  (entry->flags & ~block->flags) || !block_has_run(block, entry->run);
    block->first_ms = entry->time_ms < block->first_ms ? entry->time_ms : block->first_ms;
    block->last_ms = entry->time_ms > block->last_ms ? entry->time_ms : block->last_ms;
    block->flags |= entry->flags;
    block->runs |= run_bit(entry->run);
    uint64_t window = 0;
    for (const char *at = entry->target; at && *at; at++) {
        window = slide(window, *at);
        lacked |= set_bit(block, gram_bit(window, SHORT_GRAM));
        lacked |= set_bit(block, gram_bit(window, LONG_GRAM));
    }
    return lacked;
}

bool block_has_run(const struct block_summary *block, int64_t run)
{
    return block->runs & run_bit(run);
}

bool block_has_text(const struct block_summary *block, const char *text)
{
    for (uint64_t window = 0; *text; text++) {
        window = slide(window, *text);
        if (!has_bit(block, gram_bit(window, SHORT_GRAM)) ||
            !has_bit(block, gram_bit(window, LONG_GRAM)))
            return false;
    }
    return true;
}
