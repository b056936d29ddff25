#include "supervisor/helpers/git/reftable_changes.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/job.h"
#include "supervisor/helpers/git/git_folder.h"
#include "supervisor/helpers/git/reftable.h"

#include <fcntl.h>

#define STASH "refs/stash"

/* Git could write no more tables once the count of updates had reached its limit. */
enum { MAX_FILE_BYTES = 256 << 20, MAX_UPDATES_AT_ONCE = 1 << 24 };

static bool read_stack(const char *list, struct reftable_stack *stack)
{
    AUTO_BUFFER struct buffer names = { 0 };
    stack->id_size = git_folder_id_size();
    if (io_read_file(AT_FDCWD, list, MAX_FILE_BYTES, &names) < 0)
        return false;
    for (size_t at = 0, length; at < names.length; at += length + 1) {
        length = strcspn(names.data + at, "/\n");
        AUTO_FREE char *path = string_format("reftable/%.*s", (int)length, names.data + at);
        AUTO_BUFFER struct buffer table = { 0 };
        if (names.data[at + length] != '\n' || !text_ends(path, ".ref") ||
            io_read_file(AT_FDCWD, path, MAX_FILE_BYTES, &table) < 0 ||
            !reftable_stack_add(stack, &table))
            return false;
    }
    return true;
}

static void add_fact(struct buffer *facts, enum table_fact fact, const char *first,
                     const char *second, const char *third)
{
    job_add_part(facts, &(char){ (char)fact }, 1);
    job_add_text(facts, first);
    job_add_text(facts, second);
    job_add_text(facts, third);
}

static const char *ref_in(const struct reftable_stack *stack, const char *name)
{
    return hash_table_get(&stack->refs, name, strlen(name));
}

/* The id that a value starts with, or all of a symbolic one. The caller frees it. */
static char *plain_value(const char *value)
{
    return !value || text_starts(value, "ref: ") ? string_copy(value)
                                                 : memory_copy(value, strcspn(value, " "));
}

static void add_move(struct buffer *facts, const char *name, const char *old, const char *new)
{
    AUTO_FREE char *old_id = plain_value(old), *new_id = plain_value(new);
    /* With the same id, what changes is the commit that a tag is said to point to. */
    if (!text_equal(old, new))
        add_fact(facts, TABLE_MOVE, name, old_id, text_equal(old_id, new_id) ? "?" : new_id);
}

static int compare_ages(const void *a, const void *b)
{
    const struct hash_cursor *first = a, *second = b;
    return memcmp(first->key, second->key, first->key_size);
}

/* Gives struct hash_cursor, newest first, and returns their count. An entry with the null id only
 * says that the reflog exists. */
static size_t list_stash(const struct reftable_stack *stack, struct buffer *entries)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&stack->logs, &at);)
        if (text_equal(at.key, STASH) && strspn(at.value, "0") < 2 * stack->id_size)
            buffer_add(entries, &at, sizeof at);
    size_t count = entries->length / sizeof(struct hash_cursor);
    if (count)
        qsort(entries->data, count, sizeof(struct hash_cursor), compare_ages);
    return count;
}

static void compare_stashes(const struct reftable_stack *old, const struct reftable_stack *new,
                            struct buffer *facts)
{
    AUTO_BUFFER struct buffer old_list = { 0 }, new_list = { 0 };
    size_t old_count = list_stash(old, &old_list), new_count = list_stash(new, &new_list);
    const struct hash_cursor *before = (void *)old_list.data, *after = (void *)new_list.data;
    for (size_t i = 0; i < old_count; i++) {
        AUTO_FREE char *id = plain_value(before[i].value);
        AUTO_FREE char *entry = memory_copy(before[i].value, strcspn(before[i].value, "\n"));
        add_fact(facts, TABLE_STASHED, id, NULL, NULL);
        if (!text_equal(before[i].value,
                        hash_table_get(&new->logs, before[i].key, before[i].key_size)))
            add_fact(facts, TABLE_DROP, entry, NULL, NULL);
    }
    for (size_t i = 0; i < new_count; i++) {
        AUTO_FREE char *id = plain_value(after[i].value);
        if (!text_equal(after[i].value,
                        hash_table_get(&old->logs, after[i].key, after[i].key_size)))
            add_fact(facts, TABLE_PUSH, id, NULL, NULL);
    }
    /* The ref only follows the newest entry. */
    AUTO_FREE char *top = new_count ? plain_value(after[0].value) : NULL;
    if (!text_equal(top, ref_in(new, STASH)))
        add_move(facts, STASH, ref_in(old, STASH), ref_in(new, STASH));
}

/* A move adds to the ref's reflog, and a deletion removes it. */
static void compare_logs(const struct reftable_stack *old, const struct reftable_stack *new,
                         bool additions, struct buffer *facts)
{
    const struct hash_table *from = additions ? &new->logs : &old->logs;
    const struct hash_table *other = additions ? &old->logs : &new->logs;
    for (struct hash_cursor at = { 0 }; hash_table_next(from, &at);) {
        const char *before = ref_in(old, at.key), *after = ref_in(new, at.key);
        bool follows_ref = !text_equal(before, after) && (additions || !after);
        /* A symbolic ref's reflog follows the ref that it names. */
        if (additions && after && text_starts(after, "ref: "))
            follows_ref |= !text_equal(ref_in(old, after + strlen("ref: ")),
                                       ref_in(new, after + strlen("ref: ")));
        if (follows_ref || text_equal(at.key, STASH) ||
            text_equal(at.value, hash_table_get(other, at.key, at.key_size)))
            continue;
        AUTO_FREE char *value = plain_value(before);
        add_fact(facts, TABLE_REFLOG, at.key, value, NULL);
    }
}

bool reftable_compare(const char *new_list, struct buffer *facts)
{
    AUTO_REFTABLE_STACK struct reftable_stack old = { 0 }, new = { 0 };
    if (!read_stack("reftable/tables.list", &old) || !read_stack(new_list, &new) ||
        new.last_update > old.last_update + MAX_UPDATES_AT_ONCE)
        return false;
    for (struct hash_cursor at = { 0 }; hash_table_next(&old.refs, &at);) {
        add_fact(facts, TABLE_REF, at.key, NULL, NULL);
        if (!text_equal(at.key, STASH))
            add_move(facts, at.key, at.value, ref_in(&new, at.key));
    }
    for (struct hash_cursor at = { 0 }; hash_table_next(&new.refs, &at);)
        if (!ref_in(&old, at.key) && !text_equal(at.key, STASH))
            add_move(facts, at.key, NULL, at.value);
    compare_stashes(&old, &new, facts);
    compare_logs(&old, &new, false, facts);
    compare_logs(&old, &new, true, facts);
    return true;
}
