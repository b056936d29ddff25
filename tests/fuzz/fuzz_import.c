#include "policies/import/import.h"
#include "share/base/text.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct import_source source = { "f", (const char *)data, size, "/home/u", "/home/u/p", false };
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_STRINGS struct string_list notes = { 0 };
    struct error error;
    if (import_settings(&source, &lines, &notes, &error) < 0)
        assert(text_starts(error.message, "f:"));
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_FREE char *safe = text_safe(lines.items[i]);
        assert(text_equal(safe, lines.items[i]));
    }
    return 0;
}
