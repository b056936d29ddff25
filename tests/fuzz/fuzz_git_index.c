/* Stripping a git index reads within it, and never makes it longer. */
#include "audit/undo/git_files.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer content = { 0 };
    buffer_add(&content, data, size);
    git_strip_index(&content);
    assert(content.length <= size);
    return 0;
}
