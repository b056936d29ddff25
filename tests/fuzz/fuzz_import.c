#include "policies/import/import.h"
#include "share/base/text.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct policy_env env = { .home = "/home/u", .workspace = "/home/u/p" };
    struct line in_force[] = { { .text = "ask read ~/.ssh", .origin = "base" },
                               { .text = "allow write $WORKSPACE", .origin = "base" },
                               { .text = "model a.test:443", .origin = "base" } };
    struct import_source source = { "f",  (const char *)data,
                                    size, size % 2,
                                    &env, &(struct lines){ .items = in_force, .count = 3 } };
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
