#include "share/base/memory.h"
#include "supervisor/system/dpkg_merge.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

/* The input is the former, the host's and the system's list, with a form feed between them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memory_copy(data, size);
    char *rest = text;
    const struct string_list unpacked = { 0 };
    struct dpkg_lists lists = { .former = strsep(&rest, "\f"), .unpacked = &unpacked };
    lists.host = strsep(&rest, "\f") ?: "";
    lists.system = rest ?: "";
    AUTO_DPKG_MERGE struct dpkg_merge merge = { 0 }, unchanged = { 0 };
    dpkg_merge(&lists, &merge);
    assert(merge.reinstall.count <= merge.problems.count);

    lists.host = lists.former;
    dpkg_merge(&lists, &unchanged);
    assert(!unchanged.taken && !unchanged.problems.count);
    return 0;
}
