#include "audit/store/text_index.h"

#include "audit/store/schema.h"
#include "share/base/memory.h"

#include <string.h>

/* Bytes are mapped to 32 classes. A segment has a slice for each sequence of three classes,
 * followed by as many slices for hashes of four bytes. All of this is a stored format. */
enum {
    CLASSES = 32,
    TRIPLES = CLASSES * CLASSES * CLASSES,
    SLICES = 2 * TRIPLES,
    ROW_SLICES = 250, /* so that the row fits a page */
    ROW_SIZE = ROW_SLICES * sizeof(struct bit_slice),
    ROWS = (SLICES + ROW_SLICES - 1) / ROW_SLICES,
    MIN_ENTRIES = 4096,
};

/* The last bytes of a text, ignoring case. No byte of `bytes` is 0 once four have been seen. */
struct gram_window {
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

static void slide(struct gram_window *window, char byte)
{
    window->triple = (window->triple * CLASSES + class_of((unsigned char)byte)) % TRIPLES;
    window->bytes = window->bytes << 8 | (unsigned char)byte | 0x20;
}

static uint32_t hashed_slice(const struct gram_window *window)
{
    return TRIPLES + (uint32_t)(window->bytes * UINT64_C(0x9e3779b97f4a7c15) >> 49);
}

static void add_text(struct text_segment *segment, int64_t id, const char *text)
{
    if (!segment->slices)
        segment->slices = memory_new((size_t)ROWS * ROW_SIZE);
    segment->id = id >> SEGMENT_SHIFT;
    size_t block = (uint64_t)id >> BLOCK_SHIFT & (SEGMENT_BLOCKS - 1);
    unsigned char bit = 1 << block % 8;
    struct bit_slice *slices = segment->slices;
    struct gram_window window = { 0 };
    /* With the NUL, the last two bytes begin a triple too. */
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        slide(&window, *at);
        slices[window.triple].bits[block / 8] |= bit;
        slices[hashed_slice(&window)].bits[block / 8] |= bit;
    }
}

void text_index_add(struct text_segment *segment, const struct audit_entry *entry)
{
    add_text(segment, entry->id, entry->target);
}

void text_index_release(struct text_segment *segment)
{
    free(segment->slices);
    *segment = (struct text_segment){ 0 };
}

/* NULL if it is not stored. It lasts until the next call. */
static const struct bit_slice *load_row(struct audit *audit, int64_t segment, size_t index)
{
    if (audit->version < SCHEMA_COVERING)
        return NULL;
    sqlite3_stmt *row = db_query(audit, "SELECT slices FROM shelf WHERE id = ?", "i",
                                 segment * ROWS + (int64_t)index);
    const void *slices = db_step(audit, row) ? sqlite3_column_blob(row, 0) : NULL;
    return slices && sqlite3_column_bytes(row, 0) == ROW_SIZE ? slices : NULL;
}

static bool has_block(const struct bit_slice *slice, size_t block)
{
    return slice->bits[block / 8] >> block % 8 & 1;
}

int64_t text_index_compare(struct audit *audit, const struct text_segment *segment)
{
    struct bit_slice lacking = { 0 };
    for (size_t row = 0; segment->slices && row < ROWS; row++) {
        const struct bit_slice *stored = load_row(audit, segment->id, row);
        const struct bit_slice *made = segment->slices + row * ROW_SLICES;
        for (size_t at = 0; stored && at < ROW_SLICES; at++)
            for (size_t i = 0; i < sizeof lacking.bits; i++)
                lacking.bits[i] |= made[at].bits[i] & ~stored[at].bits[i];
    }
    for (size_t block = 0; block < SEGMENT_BLOCKS; block++)
        if (has_block(&lacking, block))
            return segment->id * SEGMENT_BLOCKS + (int64_t)block;
    return -1;
}

static bool is_sparse(struct audit *audit, int64_t id)
{
    return !db_number(audit, "SELECT 1 FROM entry WHERE id >= ? AND id < ? LIMIT 1 OFFSET ?", "iii",
                      id << SEGMENT_SHIFT, (id + 1) << SEGMENT_SHIFT, (int64_t)MIN_ENTRIES);
}

void text_index_build(struct audit *audit, int64_t id)
{
    if (audit->version < SCHEMA_COVERING || is_sparse(audit, id))
        return;
    AUTO(text_index_release) struct text_segment segment = { 0 };
    sqlite3_stmt *entry = db_query(audit, "SELECT id, target FROM entry WHERE id >= ? AND id < ?",
                                   "ii", id << SEGMENT_SHIFT, (id + 1) << SEGMENT_SHIFT);
    while (db_step(audit, entry))
        add_text(&segment, sqlite3_column_int64(entry, 0), db_text(entry, 1));
    for (size_t row = 0; segment.slices && row < ROWS; row++) {
        sqlite3_stmt *store =
            db_query(audit, "REPLACE INTO shelf VALUES(?, ?)", "i", id * ROWS + (int64_t)row);
        if (store)
            sqlite3_bind_blob(store, 2, segment.slices + row * ROW_SLICES, ROW_SIZE, SQLITE_STATIC);
        db_step(audit, store);
    }
}

void text_index_drop_sparse(struct audit *audit, int64_t first, int64_t last)
{
    for (int64_t id = first; id <= last; id++)
        if (load_row(audit, id, 0) && is_sparse(audit, id))
            db_run(audit, "DELETE FROM shelf WHERE id >= ? AND id < ?", "ii", id * ROWS,
                   (id + 1) * ROWS);
}

struct text_search text_index_search(const char *text)
{
    struct text_search search = { .width = 1, .segment = -1 };
    struct gram_window window = { 0 };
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
static bool narrow(struct audit *audit, struct text_search *search, uint32_t probe)
{
    struct bit_slice any = { 0 };
    for (size_t at = probe; at < probe + search->width; at++) {
        const struct bit_slice *row = load_row(audit, search->segment, at / ROW_SLICES);
        for (size_t i = 0; i < sizeof any.bits; i++)
            any.bits[i] |= row ? row[at % ROW_SLICES].bits[i] : 0xff;
    }
    struct bit_slice before = search->found;
    for (size_t i = 0; i < sizeof any.bits; i++)
        search->found.bits[i] &= any.bits[i];
    return memcmp(&before, &search->found, sizeof before) != 0;
}

/* A probe that rules out blocks in one segment is likely to in the next, so it moves to the
 * front. */
static void search_segment(struct audit *audit, struct text_search *search, int64_t segment)
{
    static const struct bit_slice none;
    search->segment = segment;
    memset(&search->found, 0xff, sizeof search->found);
    size_t selective = 0;
    for (size_t i = 0; i < search->count && memcmp(&search->found, &none, sizeof none) != 0; i++) {
        uint32_t probe = search->probes[i];
        if (narrow(audit, search, probe)) {
            search->probes[i] = search->probes[selective];
            search->probes[selective++] = probe;
        }
    }
}

bool text_index_may_match(struct audit *audit, struct text_search *search, int64_t block)
{
    if (block / SEGMENT_BLOCKS != search->segment)
        search_segment(audit, search, block / SEGMENT_BLOCKS);
    return has_block(&search->found, (uint64_t)block % SEGMENT_BLOCKS);
}
