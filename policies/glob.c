#include "policies/glob.h"

#include "share/base/memory.h"

#include <string.h>

/* A glob with wildcards is indexed by its affix: its longest literal part, cut to this size. A
 * lookup tries the text's prefixes, suffixes and substrings of each size in use, and runs
 * glob_matches only on the globs that those find. */
enum { MAX_AFFIX = 63 };

enum affix_position { AT_START, AT_END, INSIDE, POSITION_COUNT };

struct affix_entry {
    struct glob glob;
    void *value;
    struct affix_entry *next;
};

struct affixes {
    struct hash_table tables[POSITION_COUNT];
    uint64_t sizes[POSITION_COUNT]; /* a bit for each size of key in the table */
    uint64_t ends;                  /* prefilter: a bit for each hash of the last two bytes */
};

struct glob glob_of(const char *literal)
{
    return (struct glob){ literal, strlen(literal) };
}

bool glob_is_wild(struct glob glob)
{
    return memchr(glob.bytes, 0, glob.size) != NULL;
}

/* Taking each middle part at its first occurrence never loses a match, so nothing backtracks. */
bool glob_matches(struct glob glob, const char *text, size_t size)
{
    const char *end = glob.bytes + glob.size;
    size_t part = strnlen(glob.bytes, glob.size);
    if (part > size || memcmp(glob.bytes, text, part) != 0)
        return false;
    if (part == glob.size)
        return part == size;
    size_t used = part;
    for (const char *at = glob.bytes + part + 1;; at += part + 1) {
        part = strnlen(at, (size_t)(end - at));
        if (at + part == end)
            return part <= size - used && memcmp(at, text + size - part, part) == 0;
        const char *found = memmem(text + used, size - used, at, part);
        if (!found)
            return false;
        used = (size_t)(found - text) + part;
    }
}

char *glob_text(struct glob glob)
{
    char *text = memory_copy(glob.bytes, glob.size);
    for (size_t i = 0; i < glob.size; i++)
        if (!text[i])
            text[i] = '*';
    return text;
}

bool glob_next_name(struct glob *rest, struct glob *name)
{
    const char *start = rest->bytes, *end = start + rest->size;
    while (start < end && *start == '/')
        start++;
    const char *slash = memchr(start, '/', (size_t)(end - start)) ?: end;
    *name = (struct glob){ start, (size_t)(slash - start) };
    *rest = (struct glob){ slash, (size_t)(end - slash) };
    return name->size > 0;
}

bool glob_index_is_empty(const struct glob_index *index)
{
    return !index->first_value;
}

void *glob_index_get(const struct glob_index *index, struct glob glob)
{
    if (index->first_value && index->first.size == glob.size &&
        memcmp(index->first.bytes, glob.bytes, glob.size) == 0)
        return index->first_value;
    return hash_table_get(&index->exact, glob.bytes, glob.size);
}

static enum affix_position choose_affix(struct glob glob, struct glob *affix)
{
    enum affix_position position = AT_START;
    *affix = (struct glob){ glob.bytes, 0 };
    for (size_t at = 0; at < glob.size;) {
        size_t part = strnlen(glob.bytes + at, glob.size - at);
        if (part > affix->size) {
            *affix = (struct glob){ glob.bytes + at, part };
            position = at == 0 ? AT_START : at + part == glob.size ? AT_END : INSIDE;
        }
        at += part + 1;
    }
    if (affix->size > MAX_AFFIX) {
        if (position == AT_END)
            affix->bytes += affix->size - MAX_AFFIX;
        affix->size = MAX_AFFIX;
    }
    return position;
}

static uint64_t bit_of(char byte)
{
    return 1ULL << ((unsigned char)byte % 64);
}

/* Many names end in the same letter, and few in the same two. */
static uint64_t end_bit_of(const char *text, size_t size)
{
    return bit_of((char)(text[size - 2] * 5 + text[size - 1]));
}

void glob_index_put(struct glob_index *index, struct glob glob, void *value)
{
    index->starts |= glob.size ? bit_of(glob.bytes[0]) : 0;
    if (index->first_value) {
        hash_table_put(&index->exact, glob.bytes, glob.size, value);
    } else {
        index->first = glob;
        index->first_value = value;
    }
    if (!glob_is_wild(glob))
        return;
    if (!index->affixes)
        index->affixes = memory_new(sizeof *index->affixes);
    struct glob affix;
    enum affix_position position = choose_affix(glob, &affix);
    struct affix_entry *entry = memory_new(sizeof *entry);
    *entry = (struct affix_entry){ .glob = glob, .value = value };
    entry->next = hash_table_put(&index->affixes->tables[position], affix.bytes, affix.size, entry);
    index->affixes->sizes[position] |= 1ULL << affix.size;
    if (position == AT_END)
        index->affixes->ends |= affix.size > 1 ? end_bit_of(affix.bytes, affix.size) : UINT64_MAX;
    if (!affix.size)
        index->starts = UINT64_MAX;
}

static void match_affixes(const struct affixes *affixes, enum affix_position position,
                          const char *text, size_t size, struct pointer_list *values)
{
    for (uint64_t sizes = affixes->sizes[position]; sizes; sizes &= sizes - 1) {
        size_t key = (size_t)__builtin_ctzll(sizes);
        if (key > size)
            return;
        size_t last = position == AT_START ? 0 : size - key;
        for (size_t at = position == AT_END ? last : 0; at <= last; at++)
            for (const struct affix_entry *entry =
                     hash_table_get(&affixes->tables[position], text + at, key);
                 entry; entry = entry->next)
                if (glob_matches(entry->glob, text, size))
                    pointer_list_add_once(values, entry->value);
    }
}

void glob_index_match(const struct glob_index *index, const char *text, size_t size,
                      struct pointer_list *values)
{
    const struct affixes *affixes = index->affixes;
    bool starts = !size || (index->starts & bit_of(text[0]));
    void *value = starts ? glob_index_get(index, (struct glob){ text, size }) : NULL;
    if (value)
        pointer_list_add(values, value);
    if (!affixes)
        return;
    if (starts)
        match_affixes(affixes, AT_START, text, size, values);
    if (size < 2 || (affixes->ends & end_bit_of(text, size)))
        match_affixes(affixes, AT_END, text, size, values);
    match_affixes(affixes, INSIDE, text, size, values);
}

static void free_entries(void *first)
{
    for (struct affix_entry *entry = first, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
}

void glob_index_release(struct glob_index *index)
{
    hash_table_release(&index->exact, NULL);
    for (enum affix_position position = 0; index->affixes && position < POSITION_COUNT; position++)
        hash_table_release(&index->affixes->tables[position], free_entries);
    free(index->affixes);
    *index = (struct glob_index){ 0 };
}
