#include "audit/query/parse_time.h"
#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <assert.h>

#define YEAR_9999_MS 253370764800000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memory_copy(data, size);
    struct error error;
    int64_t ms;
    int64_t again;
    if (parse_time(text, 1774868400000, &ms, &error) < 0)
        return 0;
    assert(ms > 0);
    if (ms < YEAR_9999_MS)
        assert(parse_time(time_label(ms).text, 0, &again, &error) == 0 && again == ms);
    return 0;
}
