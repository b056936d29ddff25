/* The strict reader of reftables reads within its input. The footer is made valid here, or few
 * inputs would get past its checksum. */
#include "share/base/memory.h"
#include "supervisor/helpers/git/reftable.h"

#include <endian.h>
#include <string.h>
#include <zlib.h>

enum { HEADER = 24, FOOTER = 68 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer table = { memory_copy(data, size), size, size + 1 };
    if (size >= HEADER + FOOTER) {
        unsigned char *footer = memcpy(table.data + size - FOOTER, data, HEADER);
        uint32_t sum = htobe32((uint32_t)crc32(0, footer, FOOTER - sizeof sum));
        memcpy(footer + FOOTER - sizeof sum, &sum, sizeof sum);
    }
    AUTO_REFTABLE_STACK struct reftable_stack stack = { .id_size = GIT_SHA1_SIZE };
    reftable_stack_add(&stack, &table);
    return 0;
}
