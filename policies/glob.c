#include "policies/glob.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdio.h>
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
    uint64_t ends[POSITION_COUNT];  /* prefilter: a bit for each key's last two bytes */
};

struct glob glob_of(const char *literal)
{
    return (struct glob){ literal, strlen(literal) };
}

bool glob_is_wild(struct glob glob)
{
    return memchr(glob.bytes, 0, glob.size) != NULL;
}

/* The stored size of the set that starts at that offset, or 0 if none does. */
static size_t set_size(struct glob glob, size_t at)
{
    if (at + 2 >= glob.size || glob.bytes[at] != GLOB_SET || glob.bytes[at + 1])
        return 0;
    const char *end = memchr(glob.bytes + at + 2, GLOB_SET, glob.size - at - 2);
    return end ? (size_t)(end - glob.bytes) + 1 - at : 0;
}

static struct glob set_text(struct glob glob, size_t at)
{
    return (struct glob){ glob.bytes + at + 2, set_size(glob, at) - 3 };
}

/* Reads the character at *at and moves past it. A byte that is not UTF-8 counts as one. */
static uint32_t next_character(const char *text, size_t size, size_t *at)
{
    uint32_t character;
    size_t length = text_decode(text + *at, size - *at, &character);
    if (!length)
        return (unsigned char)text[(*at)++];
    *at += length;
    return character;
}

static bool set_has(struct glob set, uint32_t character)
{
    bool negated = !set.size || *set.bytes == '!' || *set.bytes == '^';
    for (size_t at = negated; at < set.size;) {
        uint32_t low = next_character(set.bytes, set.size, &at), high = low;
        if (at + 1 < set.size && set.bytes[at] == '-') {
            at++;
            high = next_character(set.bytes, set.size, &at);
        }
        if (character >= low && character <= high)
            return !negated;
    }
    return negated;
}

/* How many bytes at the start of the text, which is not empty, the set matches; 0 for none. */
static size_t match_set(struct glob set, bool spelled_out, const char *text, size_t size)
{
    if (spelled_out && set.size) {
        bool same = size >= set.size + 2 && *text == '[' &&
                    memcmp(text + 1, set.bytes, set.size) == 0 && text[set.size + 1] == ']';
        return same ? set.size + 2 : 0;
    }
    size_t used = 0;
    return set_has(set, next_character(text, size, &used)) ? used : 0;
}

/* After a mismatch only the last star takes more, so the time is at most the sizes' product. */
static bool matches_with_sets(struct glob glob, bool spelled_out, const char *text, size_t size)
{
    size_t at = 0, used = 0, after_star = 0, star_end = 0;
    while (used < size) {
        if (at < glob.size && !glob.bytes[at]) {
            after_star = ++at;
            star_end = used;
            continue;
        }
        size_t set = set_size(glob, at);
        size_t matched = set ? match_set(set_text(glob, at), spelled_out, text + used, size - used)
                             : at < glob.size && glob.bytes[at] == text[used];
        if (matched) {
            at += set ?: 1;
            used += matched;
        } else if (after_star) {
            next_character(text, size, &star_end);
            at = after_star;
            used = star_end;
        } else {
            return false;
        }
    }
    while (at < glob.size && !glob.bytes[at])
        at++;
    return at == glob.size;
}

/* Taking each middle part at its first occurrence never loses a match, so nothing backtracks. */
static bool matches_with_stars(struct glob glob, const char *text, size_t size)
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

bool glob_matches(struct glob glob, const char *text, size_t size)
{
    if (!memchr(glob.bytes, GLOB_SET, glob.size))
        return matches_with_stars(glob, text, size);
    return matches_with_sets(glob, false, text, size) || matches_with_sets(glob, true, text, size);
}

char *glob_text(struct glob glob)
{
    char *text = memory_new(glob.size + 1);
    for (size_t at = 0, size = 0; at < glob.size; at += set_size(glob, at) ?: 1) {
        if (!set_size(glob, at)) {
            text[size++] = glob.bytes[at] ?: '*';
            continue;
        }
        struct glob set = set_text(glob, at);
        size += (size_t)snprintf(text + size, glob.size + 1 - size, set.size ? "[%.*s]" : "?%.*s",
                                 (int)set.size, set.bytes);
    }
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
        size_t set = part ? set_size(glob, at + part - 1) : 0;
        part -= set > 0;
        if (part > affix->size) {
            *affix = (struct glob){ glob.bytes + at, part };
            position = at == 0 ? AT_START : at + part == glob.size ? AT_END : INSIDE;
        }
        at += part + (set ?: 1);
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
    return size < 2 ? UINT64_MAX : bit_of((char)(text[size - 2] * 5 + text[size - 1]));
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
    index->affixes->ends[position] |= end_bit_of(affix.bytes, affix.size);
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
        for (size_t at = position == AT_END ? last : 0; at <= last; at++) {
            if (!(affixes->ends[position] & end_bit_of(text + at, key)))
                continue;
            for (const struct affix_entry *entry =
                     hash_table_get(&affixes->tables[position], text + at, key);
                 entry; entry = entry->next)
                if (glob_matches(entry->glob, text, size))
                    pointer_list_add_once(values, entry->value);
        }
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
