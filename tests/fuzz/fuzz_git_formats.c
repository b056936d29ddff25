/* The parsers of git's objects read within their input, and give only valid ids. */
#include "share/base/memory.h"
#include "supervisor/helpers/git/git_formats.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* No spare capacity, so that an overrun is seen. */
    AUTO_BUFFER struct buffer content = { memory_copy(data, size), size, size + 1 }, ids = { 0 };
    struct git_id id;
    struct git_entry entry;
    int64_t date;
    if (git_parse_commit(&content, &id, &ids, &date) || git_parse_tag(&content, &id))
        git_ids_add(&ids, &id);
    if (git_parse_tree_entry(&content, GIT_SHA1_SIZE, ".envrc", 6, &entry) && entry.type)
        git_ids_add(&ids, &entry.id);
    FOR_EACH_GIT_ID (found, &ids)
        assert(git_id_is_valid(found));
    return 0;
}
