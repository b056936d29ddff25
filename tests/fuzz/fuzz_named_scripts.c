#include "policies/content/named_scripts.h"
#include "share/base/memory.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

static void check(struct script_search *search, const char *pattern, enum script_use use)
{
    assert(pattern[strspn(pattern, "{")] == '/');
    free(script_pattern_path(pattern));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *code = memory_copy(data, size);
    struct script_search search = { .home = "/h", .project = "/p", .cwd = "/p", .found = check };
    scripts_find(&search, code);
    assert(!search.depth && !search.variables.count);
    return 0;
}
