/* The EVP interface would initialise OpenSSL, which takes milliseconds and reads files. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "supervisor/helpers/git/git_id.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <string.h>

static int digit_value(char digit)
{
    return digit <= '9' ? digit - '0' : tolower(digit) - 'a' + 10;
}

bool git_id_parse(const char *text, struct git_id *id)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (digits != 2 * GIT_SHA1_SIZE && digits != 2 * GIT_SHA256_SIZE)
        return false;
    *id = (struct git_id){ .size = digits / 2 };
    for (size_t i = 0; i < id->size; i++)
        id->bytes[i] = digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]);
    return true;
}

struct git_id git_id_from_bytes(const void *bytes, size_t size)
{
    struct git_id id = { .size = size };
    memcpy(id.bytes, bytes, size);
    return id;
}

struct hex_digest git_id_hex(const struct git_id *id)
{
    return digest_hex(id->bytes, id->size);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct git_id));
}

bool git_id_equal(const struct git_id *a, const struct git_id *b)
{
    return compare_ids(a, b) == 0;
}

bool git_id_is_valid(const struct git_id *id)
{
    return id->size == GIT_SHA1_SIZE || id->size == GIT_SHA256_SIZE;
}

struct git_id git_id_of(size_t size, const char *type, const struct buffer *content)
{
    struct git_id id = { .size = size };
    AUTO_BUFFER struct buffer header = { 0 };
    buffer_add_format(&header, "%s %zu", type, content->length);
    if (size == GIT_SHA1_SIZE) {
        SHA_CTX hash;
        SHA1_Init(&hash);
        SHA1_Update(&hash, header.data, header.length + 1);
        SHA1_Update(&hash, content->data, content->length);
        SHA1_Final(id.bytes, &hash);
    } else {
        SHA256_CTX hash;
        SHA256_Init(&hash);
        SHA256_Update(&hash, header.data, header.length + 1);
        SHA256_Update(&hash, content->data, content->length);
        SHA256_Final(id.bytes, &hash);
    }
    return id;
}

size_t git_ids_count(const struct buffer *list)
{
    return list->length / sizeof(struct git_id);
}

void git_ids_add(struct buffer *list, const struct git_id *id)
{
    buffer_add(list, id, sizeof *id);
}

void git_ids_add_all(struct buffer *list, const struct buffer *more)
{
    buffer_add(list, buffer_text(more), more->length);
}

void git_ids_make_set(struct buffer *list)
{
    struct git_id *ids = (void *)list->data;
    size_t count = git_ids_count(list), kept = 1;
    if (!count)
        return;
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 1; i < count; i++)
        if (!git_id_equal(&ids[i], &ids[kept - 1]))
            ids[kept++] = ids[i];
    buffer_resize(list, kept * sizeof *ids);
}

bool git_ids_contain(const struct buffer *set, const struct git_id *id)
{
    return bsearch(id, buffer_text(set), git_ids_count(set), sizeof *id, compare_ids);
}

void git_ids_add_missing(struct buffer *list, const struct buffer *from, const struct buffer *other)
{
    AUTO_BUFFER struct buffer set = { 0 };
    git_ids_add_all(&set, other);
    git_ids_make_set(&set);
    FOR_EACH_GIT_ID (id, from)
        if (!git_ids_contain(&set, id))
            git_ids_add(list, id);
}

bool git_ids_contain_text(const struct buffer *set, const struct buffer *content)
{
    if (!set->length)
        return false;
    size_t size = ((const struct git_id *)set->data)->size;
    struct git_id id = git_id_of(size, "blob", content);
    if (git_ids_contain(set, &id))
        return true;
    AUTO_BUFFER struct buffer converted = { 0 };
    for (size_t i = 0; i < content->length; i++)
        if (content->data[i] != '\r' || content->data[i + 1] != '\n')
            buffer_add_byte(&converted, content->data[i]);
    id = git_id_of(size, "blob", &converted);
    return git_ids_contain(set, &id);
}
