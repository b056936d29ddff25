#include "supervisor/helpers/git/git_formats.h"

#include "share/base/text.h"

#include <sys/stat.h>

/* Reads the line "KEY ID" and moves past it. */
static bool take_id_line(const char **line, const char *key, struct git_id *id)
{
    if (!text_starts(*line, key) || !git_id_parse(*line + strlen(key), id))
        return false;
    const char *end = *line + strlen(key) + 2 * id->size;
    if (*end != '\n')
        return false;
    *line = end + 1;
    return true;
}

bool git_parse_commit(const struct buffer *content, struct git_id *tree, struct buffer *parents,
                      int64_t *date)
{
    const char *line = buffer_text(content);
    if (!take_id_line(&line, "tree ", tree))
        return false;
    for (struct git_id parent; take_id_line(&line, "parent ", &parent);)
        git_ids_add(parents, &parent);
    const char *committer = strstr(line, "\ncommitter ");
    const char *address_end = committer ? strchr(committer, '>') : NULL;
    *date = address_end ? strtoll(address_end + 1, NULL, 10) : 0;
    return !text_starts(line, "parent ");
}

bool git_parse_tag(const struct buffer *content, struct git_id *target)
{
    const char *line = buffer_text(content);
    return take_id_line(&line, "object ", target);
}

static enum git_entry_type type_of_mode(unsigned long mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? GIT_EXECUTABLE : GIT_FILE;
    return S_ISLNK(mode) ? GIT_SYMLINK : S_ISDIR(mode) ? GIT_FOLDER : GIT_ABSENT;
}

/* Each entry is an octal mode, a space, a name, a NUL and a binary id. */
bool git_parse_tree_entry(const struct buffer *content, size_t id_size, const char *name,
                          size_t name_length, struct git_entry *entry)
{
    *entry = (struct git_entry){ .type = GIT_ABSENT };
    const char *end = buffer_text(content) + content->length;
    for (const char *at = buffer_text(content); at < end;) {
        const char *space = strchr(at, ' ');
        size_t length = space ? strlen(space + 1) : 0;
        if (!space || (size_t)(end - space) < length + 2 + id_size)
            return false;
        const char *id = space + length + 2;
        if (length == name_length && memcmp(space + 1, name, length) == 0) {
            entry->type = type_of_mode(strtoul(at, NULL, 8));
            entry->id = git_id_from_bytes(id, id_size);
            return true;
        }
        at = id + id_size;
    }
    return true;
}

/* Reftables. A table is a header, its ref blocks, blocks of other types, and a footer. */

enum { HEADER_V1 = 24, HEADER_V2 = 28, BLOCK_HEADER = 4, RESTART_SIZE = 3, RESTART_COUNT_SIZE = 2 };
enum { REF_DELETED, REF_ID, REF_ID_AND_PEELED, REF_SYMBOLIC };

struct table_reader {
    const unsigned char *at;
    const unsigned char *end;
    bool failed;
};

static const unsigned char *take_bytes(struct table_reader *reader, uint64_t size)
{
    reader->failed |= size > (size_t)(reader->end - reader->at);
    if (reader->failed)
        return NULL;
    reader->at += size;
    return reader->at - size;
}

static uint64_t take_varint(struct table_reader *reader)
{
    uint64_t value = UINT64_MAX;
    for (const unsigned char *byte; (byte = take_bytes(reader, 1));) {
        value = (value + 1) << 7 | (*byte & 0x7f);
        if (!(*byte & 0x80))
            break;
    }
    return value;
}

static size_t big_endian(const unsigned char *bytes, size_t size)
{
    size_t value = 0;
    while (size--)
        value = value << 8 | *bytes++;
    return value;
}

static void take_ref(struct table_reader *reader, size_t id_size, struct buffer *ids)
{
    take_varint(reader); /* how much of the name is that of the ref before */
    uint64_t length_and_type = take_varint(reader);
    take_bytes(reader, length_and_type >> 3);
    take_varint(reader); /* the update index */
    uint64_t type = length_and_type & 7;
    if (type == REF_ID || type == REF_ID_AND_PEELED) {
        const unsigned char *bytes = take_bytes(reader, type * id_size);
        struct git_id id = bytes ? git_id_from_bytes(bytes, id_size) : (struct git_id){ 0 };
        if (bytes)
            git_ids_add(ids, &id);
    } else if (type == REF_SYMBOLIC) {
        take_bytes(reader, take_varint(reader));
    } else if (type != REF_DELETED) {
        reader->failed = true;
    }
}

bool git_parse_reftable(const struct buffer *table, struct buffer *ids)
{
    const unsigned char *bytes = (const void *)table->data;
    size_t size = table->length;
    if (size < HEADER_V2 || memcmp(bytes, "REFT", 4) != 0 || (bytes[4] != 1 && bytes[4] != 2))
        return false;
    size_t at = bytes[4] == 1 ? HEADER_V1 : HEADER_V2;
    bool sha256 = bytes[4] == 2 && memcmp(bytes + HEADER_V1, "s256", 4) == 0;

    /* The first block's length includes the table's header. */
    for (size_t block = 0; at + BLOCK_HEADER <= size && bytes[at] == 'r'; block = at) {
        size_t end = block + big_endian(bytes + at + 1, 3);
        at += BLOCK_HEADER;
        if (end > size || end < at + RESTART_COUNT_SIZE)
            return false;
        size_t restarts = big_endian(bytes + end - RESTART_COUNT_SIZE, RESTART_COUNT_SIZE);
        size_t trailer = restarts * RESTART_SIZE + RESTART_COUNT_SIZE;
        if (trailer > end - at)
            return false;
        struct table_reader reader = { bytes + at, bytes + end - trailer, false };
        while (reader.at < reader.end && !reader.failed)
            take_ref(&reader, sha256 ? GIT_SHA256_SIZE : GIT_SHA1_SIZE, ids);
        if (reader.failed)
            return false;
        for (at = end; at < size && bytes[at] == 0;) /* padding */
            at++;
    }
    return true;
}
