/* Filtering a packed-refs removes the named refs and no others. */
#include "audit/undo/git_refs.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_BUFFER struct buffer filtered = { 0 };
    AUTO_GIT_REFS struct git_refs before = { 0 };
    AUTO_GIT_REFS struct git_refs after = { 0 };
    struct hash_table names = { 0 };
    buffer_add(&text, data, size);
    git_refs_parse_packed(&before.packed, buffer_text(&text));
    for (struct hash_cursor at = { 0 }; hash_table_next(&before.packed, &at);)
        if (at.key_size % 2)
            hash_table_put(&names, at.key, at.key_size, at.value);
    git_refs_filter_packed(&filtered, buffer_text(&text), &names);
    git_refs_parse_packed(&after.packed, buffer_text(&filtered));
    assert(after.packed.count == before.packed.count - names.count);
    for (struct hash_cursor at = { 0 }; hash_table_next(&after.packed, &at);)
        assert(at.key_size % 2 == 0 && strcmp(at.value, git_refs_value(&before, at.key)) == 0);
    hash_table_release(&names, NULL);
    return 0;
}
