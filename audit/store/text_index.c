#include "audit/store/text_index.h"

#include "audit/store/schema.h"
#include "share/base/memory.h"

#include <string.h>

/* A shelf has a slice for each three classes of bytes in a row, and then as many for hashes of four
 * bytes. All of this is a stored format. */
enum {
    CLASSES = 32,
    TRIPLES = CLASSES * CLASSES * CLASSES,
    SLICES = 2 * TRIPLES,
    ROW_SLICES = 250, /* so that the row fits a page */
    ROW_SIZE = ROW_SLICES * sizeof(struct slice),
    ROWS = (SLICES + ROW_SLICES - 1) / ROW_SLICES,
    MIN_ENTRIES = 4096,
};

/* The last bytes of a text, in either case. No byte of `bytes` is 0 once there have been four. */
struct window {
    uint32_t triple;
    uint32_t bytes;
};

static uint32_t class_of(unsigned char byte)
{
    if ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z')
        return byte & 0x1f;
    if (byte >= '0' && byte <= '9')
        return 27;
    return byte == '.' ? 28 : byte == '/' ? 29 : byte == ' ' ? 30 : byte >= 0x80 ? 31 : 0;
}

static void slide(struct window *window, char byte)
{
    window->triple = (window->triple * CLASSES + class_of((unsigned char)byte)) % TRIPLES;
    window->bytes = window->bytes << 8 | (unsigned char)byte | 0x20;
}

static uint32_t hashed_slice(const struct window *window)
{
    return TRIPLES + (uint32_t)(window->bytes * UINT64_C(0x9e3779b97f4a7c15) >> 49);
}

static void add_text(struct shelf *shelf, int64_t id, const char *text)
{
    if (!shelf->slices)
        shelf->slices = memory_new((size_t)ROWS * ROW_SIZE);
    shelf->id = id >> SHELF_SHIFT;
    size_t block = (uint64_t)id >> BLOCK_SHIFT & (SHELF_BLOCKS - 1);
    unsigned char bit = 1 << block % 8;
    struct slice *slices = shelf->slices;
    struct window window = { 0 };
    /* With the NUL, the last two bytes begin a triple too. */
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        slide(&window, *at);
        slices[window.triple].bits[block / 8] |= bit;
        slices[hashed_slice(&window)].bits[block / 8] |= bit;
    }
}

void shelf_add(struct shelf *shelf, const struct entry *entry)
{
    add_text(shelf, entry->id, entry->target);
}

void shelf_release(struct shelf *shelf)
{
    free(shelf->slices);
    *shelf = (struct shelf){ 0 };
}

/* NULL if it is not stored. It lasts until the next call. */
static const struct slice *load_row(struct audit *audit, int64_t shelf, size_t index)
{
    if (audit->version < SCHEMA_COPIES)
        return NULL;
    sqlite3_stmt *row = db_query(audit, "SELECT slices FROM shelf WHERE id = ?", "i",
                                 shelf * ROWS + (int64_t)index);
    const void *slices = db_step(audit, row) ? sqlite3_column_blob(row, 0) : NULL;
    return slices && sqlite3_column_bytes(row, 0) == ROW_SIZE ? slices : NULL;
}

static bool has_block(const struct slice *slice, size_t block)
{
    return slice->bits[block / 8] >> block % 8 & 1;
}

int64_t shelf_compare(struct audit *audit, const struct shelf *shelf)
{
    struct slice lacking = { 0 };
    for (size_t row = 0; shelf->slices && row < ROWS; row++) {
        const struct slice *stored = load_row(audit, shelf->id, row);
        const struct slice *made = shelf->slices + row * ROW_SLICES;
        for (size_t at = 0; stored && at < ROW_SLICES; at++)
            for (size_t i = 0; i < sizeof lacking.bits; i++)
                lacking.bits[i] |= made[at].bits[i] & ~stored[at].bits[i];
    }
    for (size_t block = 0; block < SHELF_BLOCKS; block++)
        if (has_block(&lacking, block))
            return shelf->id * SHELF_BLOCKS + (int64_t)block;
    return -1;
}

static bool is_sparse(struct audit *audit, int64_t id)
{
    return !db_number(audit, "SELECT 1 FROM entry WHERE id >= ? AND id < ? LIMIT 1 OFFSET ?", "iii",
                      id << SHELF_SHIFT, (id + 1) << SHELF_SHIFT, (int64_t)MIN_ENTRIES);
}

void shelf_seal(struct audit *audit, int64_t id)
{
    if (audit->version < SCHEMA_COPIES || is_sparse(audit, id))
        return;
    AUTO(shelf_release) struct shelf shelf = { 0 };
    sqlite3_stmt *entry = db_query(audit, "SELECT id, target FROM entry WHERE id >= ? AND id < ?",
                                   "ii", id << SHELF_SHIFT, (id + 1) << SHELF_SHIFT);
    while (db_step(audit, entry))
        add_text(&shelf, sqlite3_column_int64(entry, 0), db_text(entry, 1));
    for (size_t row = 0; shelf.slices && row < ROWS; row++) {
        sqlite3_stmt *store =
            db_query(audit, "REPLACE INTO shelf VALUES(?, ?)", "i", id * ROWS + (int64_t)row);
        if (store)
            sqlite3_bind_blob(store, 2, shelf.slices + row * ROW_SLICES, ROW_SIZE, SQLITE_STATIC);
        db_step(audit, store);
    }
}

void shelf_drop_sparse(struct audit *audit, int64_t first, int64_t last)
{
    for (int64_t id = first; id <= last; id++)
        if (load_row(audit, id, 0) && is_sparse(audit, id))
            db_run(audit, "DELETE FROM shelf WHERE id >= ? AND id < ?", "ii", id * ROWS,
                   (id + 1) * ROWS);
}

struct shelf_search shelf_search_for(const char *text)
{
    struct shelf_search search = { .width = 1, .shelf = -1 };
    struct window window = { 0 };
    size_t length = strlen(text);
    /* Paths differ most at their ends. */
    text += length > MAX_PROBES / 2 ? length - MAX_PROBES / 2 : 0;
    for (size_t at = 0; text[at]; at++) {
        slide(&window, text[at]);
        if (at >= 2)
            search.probes[search.count++] = window.triple;
        if (at >= 3)
            search.probes[search.count++] = hashed_slice(&window);
    }
    if (length == 2) {
        search.probes[search.count++] = window.triple * CLASSES;
        search.width = CLASSES;
    }
    return search;
}

/* Returns whether that ruled a block out. */
static bool narrow(struct audit *audit, struct shelf_search *search, uint32_t probe)
{
    struct slice any = { 0 };
    for (size_t at = probe; at < probe + search->width; at++) {
        const struct slice *row = load_row(audit, search->shelf, at / ROW_SLICES);
        for (size_t i = 0; i < sizeof any.bits; i++)
            any.bits[i] |= row ? row[at % ROW_SLICES].bits[i] : 0xff;
    }
    struct slice before = search->found;
    for (size_t i = 0; i < sizeof any.bits; i++)
        search->found.bits[i] &= any.bits[i];
    return memcmp(&before, &search->found, sizeof before) != 0;
}

/* What rules blocks out on one shelf is likely to on the next, so it is tried first there. */
static void search_shelf(struct audit *audit, struct shelf_search *search, int64_t shelf)
{
    static const struct slice none;
    search->shelf = shelf;
    memset(&search->found, 0xff, sizeof search->found);
    size_t telling = 0;
    for (size_t i = 0; i < search->count && memcmp(&search->found, &none, sizeof none) != 0; i++) {
        uint32_t probe = search->probes[i];
        if (narrow(audit, search, probe)) {
            search->probes[i] = search->probes[telling];
            search->probes[telling++] = probe;
        }
    }
}

bool shelf_may_hold(struct audit *audit, struct shelf_search *search, int64_t block)
{
    if (block / SHELF_BLOCKS != search->shelf)
        search_shelf(audit, search, block / SHELF_BLOCKS);
    return has_block(&search->found, (uint64_t)block % SHELF_BLOCKS);
}
