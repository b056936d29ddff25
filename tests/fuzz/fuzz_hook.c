/* A hook's message, as the hook job flattens it. */
#include "supervisor/core/job.h"
#include "supervisor/helpers/hook/hook_message.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON struct json_object *message = json_parse_line((const char *)data, size);
    AUTO_BUFFER struct buffer parts = { 0 };
    if (message)
        hook_message_flatten(message, &parts);
    struct buffer part;
    size_t count = 0;
    for (size_t offset = 0; job_next_part(&parts, &offset, &part); count++)
        assert(part.length <= MAX_HOOK_TEXT && (count < HOOK_PART_COUNT || *part.data == '/'));
    assert(!count || (count >= HOOK_PART_COUNT && count <= HOOK_PART_COUNT + MAX_HOOK_PATHS));
    return 0;
}
