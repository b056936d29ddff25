/* A masked file that is written back unchanged is either the real one again, or refused. */
#include "policies/content/masked.h"
#include "share/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer real = { memory_copy(data, size), size, size + 1 };
    AUTO_BUFFER struct buffer masked = { 0 }, restored = { 0 }, names = { 0 };
    masked_make("/f", &real, &masked);
    masked_list_names(&masked, &names);
    struct masked_credential *list;
    size_t count = masked_list("/f", &real, &list);
    masked_list_free(list, count);
    if (masked_restore("/f", &(struct masked_version){ .content = real }, 1, &masked, &restored))
        assert(restored.length == size && memcmp(buffer_text(&restored), data, size) == 0);
    return 0;
}
