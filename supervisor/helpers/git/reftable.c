#include "supervisor/helpers/git/reftable.h"

#include "share/base/memory.h"

#include <string.h>
#include <zlib.h>

enum { HEADER_V1 = 24, HEADER_V2 = 28, FOOTER_REST = 44, BLOCK_HEADER = 4, RESTART_SIZE = 3 };
enum { REF_DELETED, REF_ID, REF_ID_AND_PEELED, REF_SYMBOLIC };
enum { REF_INDEX, OBJECTS_START, OBJECT_INDEX, LOGS_START, LOG_INDEX };

struct byte_reader {
    const unsigned char *at;
    const unsigned char *end;
    bool failed;
};

struct seen_block {
    size_t offset;
    struct buffer last_key;
};

struct table_scan {
    struct reftable_stack *stack;
    const unsigned char *bytes;
    size_t header_size, block_size, end; /* `end` is where the footer starts */
    size_t offset;                       /* of the next block */
    struct buffer key;
    struct buffer blocks; /* the section's, as struct seen_block */
    size_t indexed;       /* how many of those an index record has named */
};

void reftable_stack_release(struct reftable_stack *stack)
{
    hash_table_release(&stack->refs, free);
    hash_table_release(&stack->logs, free);
}

static uint64_t number_at(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | *bytes++;
    return value;
}

/* After a failure it gives nothing, with *size as 0. */
static const unsigned char *take(struct byte_reader *reader, uint64_t *size)
{
    reader->failed |= *size > (uint64_t)(reader->end - reader->at);
    if (reader->failed)
        *size = 0;
    reader->at += *size;
    return reader->at - *size;
}

static uint64_t take_number(struct byte_reader *reader)
{
    for (uint64_t value = 0, one = 1; value < UINT64_MAX >> 7; value++) {
        const unsigned char *byte = take(reader, &one);
        if (!one)
            break;
        value = value << 7 | (*byte & 0x7f);
        if (!(*byte & 0x80))
            return value;
    }
    reader->failed = true;
    return 0;
}

static void take_into(struct byte_reader *reader, uint64_t size, struct buffer *text)
{
    const unsigned char *bytes = take(reader, &size);
    buffer_add(text, bytes, size);
}

static void take_id(struct byte_reader *reader, uint64_t size, struct buffer *text)
{
    const unsigned char *bytes = take(reader, &size);
    buffer_add_text(text, digest_hex(bytes, size).text);
}

static void set_record(struct hash_table *table, const struct buffer *key, struct buffer *value)
{
    free(value->length ? hash_table_put(table, key->data, key->length, buffer_take(value))
                       : hash_table_remove(table, key->data, key->length));
}

static void take_ref(struct table_scan *scan, struct byte_reader *reader, uint64_t type)
{
    AUTO_BUFFER struct buffer value = { 0 };
    take_number(reader); /* the update index */
    if (type == REF_ID || type == REF_ID_AND_PEELED)
        take_id(reader, scan->stack->id_size, &value);
    if (type == REF_ID_AND_PEELED) {
        buffer_add_byte(&value, ' ');
        take_id(reader, scan->stack->id_size, &value);
    } else if (type == REF_SYMBOLIC) {
        buffer_add_text(&value, "ref: ");
        take_into(reader, take_number(reader), &value);
    }
    reader->failed |= type > REF_SYMBOLIC || strlen(scan->key.data) != scan->key.length;
    set_record(&scan->stack->refs, &scan->key, &value);
}

static void take_log(struct table_scan *scan, struct byte_reader *reader, uint64_t type)
{
    AUTO_BUFFER struct buffer value = { 0 }, old = { 0 }, who = { 0 }, message = { 0 };
    if (type) {
        take_id(reader, scan->stack->id_size, &old);
        take_id(reader, scan->stack->id_size, &value);
        take_into(reader, take_number(reader), &who); /* the name, and then the address */
        take_into(reader, take_number(reader), &who);
        buffer_add_format(&who, " %ju", (uintmax_t)take_number(reader));
        take_into(reader, sizeof(int16_t), &who); /* the time zone */
        take_into(reader, take_number(reader), &message);
        buffer_add_format(&value, " %.*s\n%s", (int)strcspn(buffer_text(&message), "\n"),
                          buffer_text(&message), sha256_hex(who.data, who.length).text);
    }
    reader->failed |= type > 1 || strlen(scan->key.data) + 1 + sizeof(uint64_t) != scan->key.length;
    set_record(&scan->stack->logs, &scan->key, &value);
}

static int compare_keys(const struct buffer *a, const struct buffer *b)
{
    size_t shorter = a->length < b->length ? a->length : b->length;
    return memcmp(buffer_text(a), buffer_text(b), shorter)
               ?: (a->length > b->length) - (a->length < b->length);
}

/* The index names the section's blocks in order, and then the lower levels of its own. */
static void take_index(struct table_scan *scan, struct byte_reader *reader)
{
    const struct seen_block *blocks = (const void *)scan->blocks.data;
    uint64_t offset = take_number(reader);
    size_t next = scan->indexed++;
    reader->failed |= next >= scan->blocks.length / sizeof *blocks ||
                      blocks[next].offset != offset ||
                      compare_keys(&blocks[next].last_key, &scan->key) != 0;
}

/* Returns how much of its key is that of the record before. */
static uint64_t take_record(struct table_scan *scan, struct byte_reader *reader, char block_type)
{
    AUTO_BUFFER struct buffer before = scan->key;
    uint64_t shared = take_number(reader), length_and_type = take_number(reader);
    uint64_t type = length_and_type & 7;
    reader->failed |= shared > before.length;
    scan->key = (struct buffer){ 0 };
    buffer_add(&scan->key, buffer_text(&before), reader->failed ? 0 : shared);
    take_into(reader, length_and_type >> 3, &scan->key);
    reader->failed |= compare_keys(&before, &scan->key) >= 0;
    if (reader->failed)
        return shared;
    if (block_type == 'r')
        take_ref(scan, reader, type);
    else if (block_type == 'g')
        take_log(scan, reader, type);
    else if (block_type == 'i')
        take_index(scan, reader);
    else
        for (uint64_t left = type ?: take_number(reader); left && !reader->failed; left--)
            take_number(reader);
    return shared;
}

/* `start` is where the records begin. */
static bool read_records(struct table_scan *scan, const unsigned char *block, size_t start,
                         size_t size)
{
    size_t count = size >= start + 2 ? number_at(block + size - 2, 2) : 0, next = 0;
    if (!count || start + count * RESTART_SIZE + 2 > size)
        return false;
    const unsigned char *restarts = block + size - 2 - count * RESTART_SIZE;
    struct byte_reader reader = { block + start, restarts, false };
    while (reader.at < reader.end && !reader.failed) {
        bool restarts_here = next < count && number_at(restarts + next * RESTART_SIZE,
                                                       RESTART_SIZE) == (size_t)(reader.at - block);
        uint64_t shared = take_record(scan, &reader, (char)block[start - BLOCK_HEADER]);
        next += restarts_here;
        reader.failed |= restarts_here ? shared != 0 : !next;
    }
    return !reader.failed && next == count;
}

/* The first block starts with the table's header. */
static size_t records_start(const struct table_scan *scan)
{
    return (scan->offset ? 0 : scan->header_size) + BLOCK_HEADER;
}

static char next_type(const struct table_scan *scan)
{
    size_t start = scan->offset + records_start(scan);
    return start <= scan->end ? (char)scan->bytes[start - BLOCK_HEADER] : '\0';
}

static bool read_block(struct table_scan *scan)
{
    const unsigned char *block = scan->bytes + scan->offset;
    size_t start = records_start(scan), left = scan->end - scan->offset;
    size_t size = number_at(block + start - 3, 3), stored = size;
    AUTO_FREE unsigned char *inflated = NULL;
    if (size < start)
        return false;
    if (next_type(scan) == 'g') {
        uLong wanted = size - start, given = left - start;
        inflated = memcpy(memory_new(size), block, start);
        if (uncompress2(inflated + start, &wanted, block + start, &given) != Z_OK ||
            wanted != size - start)
            return false;
        stored = start + given;
    } else if (size > left || (scan->block_size && size > scan->block_size)) {
        return false;
    } else if (scan->block_size && size < left && !block[size]) {
        stored = scan->block_size; /* it is padded */
    }
    if (!read_records(scan, inflated ?: block, start, size))
        return false;
    struct seen_block seen = { .offset = scan->offset };
    buffer_add(&seen.last_key, scan->key.data, scan->key.length);
    buffer_add(&scan->blocks, &seen, sizeof seen);
    scan->offset += stored;
    return true;
}

/* `start` and `index` are where the footer says that it and the top of its index are, or 0. */
static bool read_section(struct table_scan *scan, char type, uint64_t start, uint64_t index)
{
    bool valid = start == (next_type(scan) == type ? scan->offset : 0), has_top = !index;
    buffer_release(&scan->key);
    scan->indexed = 0;
    while (valid && next_type(scan) == type)
        valid = read_block(scan);
    size_t below_top = 0;
    while (valid && index && scan->blocks.length && next_type(scan) == 'i') {
        /* Each level starts again from the lowest key. */
        if (!has_top) {
            buffer_release(&scan->key);
            below_top = scan->blocks.length / sizeof(struct seen_block);
        }
        has_top |= scan->offset == index;
        valid = read_block(scan);
    }
    struct seen_block *blocks = (void *)scan->blocks.data;
    for (size_t i = 0; i < scan->blocks.length / sizeof *blocks; i++)
        buffer_release(&blocks[i].last_key);
    buffer_release(&scan->blocks);
    buffer_release(&scan->key);
    return valid && has_top && scan->indexed == below_top;
}

bool reftable_stack_add(struct reftable_stack *stack, const struct buffer *table)
{
    const unsigned char *bytes = (const void *)table->data;
    if (table->length < 2 * HEADER_V1 + FOOTER_REST || memcmp(bytes, "REFT", 4) != 0 ||
        (bytes[4] != 1 && bytes[4] != 2))
        return false;
    size_t header = bytes[4] == 1 ? HEADER_V1 : HEADER_V2, footer = header + FOOTER_REST;
    const char *hash = stack->id_size == GIT_SHA256_SIZE ? "s256" : "sha1";
    if (table->length < header + footer ||
        memcmp(bytes[4] == 1 ? (const void *)"sha1" : bytes + HEADER_V1, hash, 4) != 0)
        return false;
    struct table_scan scan = { stack, bytes, header, number_at(bytes + 5, 3),
                               .end = table->length - footer };
    const unsigned char *tail = bytes + scan.end;
    uint64_t first_update = number_at(bytes + 8, 8), last_update = number_at(bytes + 16, 8);
    if (memcmp(tail, bytes, header) != 0 ||
        crc32(0, tail, (uInt)footer - 4) != number_at(tail + footer - 4, 4) ||
        first_update > last_update || last_update < stack->last_update)
        return false;
    stack->last_update = last_update;
    uint64_t places[LOG_INDEX + 1];
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = number_at(tail + header + 8 * i, 8);
    /* The low bits of where the objects start are the length of their keys. */
    return read_section(&scan, 'r', 0, places[REF_INDEX]) &&
           read_section(&scan, 'o', places[OBJECTS_START] >> 5, places[OBJECT_INDEX]) &&
           read_section(&scan, 'g', places[LOGS_START], places[LOG_INDEX]) &&
           (scan.offset ?: header) >= scan.end;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct hash_cursor *)a)->key, ((const struct hash_cursor *)b)->key);
}

bool reftable_list_ids(const struct buffer *table, size_t id_size, struct buffer *ids)
{
    AUTO_REFTABLE_STACK struct reftable_stack stack = { .id_size = id_size };
    if (!reftable_stack_add(&stack, table))
        return false;
    AUTO_FREE struct hash_cursor *refs = memory_new((stack.refs.count + 1) * sizeof *refs);
    size_t count = 0;
    for (struct hash_cursor at = { 0 }; hash_table_next(&stack.refs, &at);)
        refs[count++] = at;
    qsort(refs, count, sizeof *refs, compare_names);
    struct git_id id;
    for (size_t i = 0; i < count; i++)
        if (git_id_parse(refs[i].value, &id))
            git_ids_add(ids, &id);
    return true;
}
