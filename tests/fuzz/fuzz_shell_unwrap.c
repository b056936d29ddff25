#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

static size_t count_of(const char *text, char byte)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == byte;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *script = memory_copy(data, size);
    AUTO_FREE char *command =
        shell_unwrap(&(struct string_list){ (char *[]){ "bash", "-c", script }, 3 });
    /* No wrapper has a backquote of its own, so each must still be in sight. */
    assert(!command || count_of(command, '`') == count_of(script, '`'));
    return 0;
}
