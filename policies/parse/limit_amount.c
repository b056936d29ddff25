#include "policies/parse/limit_amount.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <ctype.h>
#include <math.h>

static const char *const limit_names[LIMIT_COUNT] = { "memory", "processes", "cpu",    "time",
                                                      "disk",   "bandwidth", "journal" };

const char *limit_name(enum limit limit)
{
    return limit_names[limit];
}

static bool read_cores(const char *text, int64_t *thousandths)
{
    char *end;
    double cores = strtod(text, &end);
    if (text_equal(end, "%"))
        cores /= 100;
    else if (*end)
        return false;
    if (!isdigit((unsigned char)*text) || !(cores >= 0.01 && cores <= 65536))
        return false;
    *thousandths = llround(cores * 1000);
    return true;
}

bool limit_amount_parse(enum limit limit, const char *text, int64_t *amount)
{
    AUTO_FREE char *size = memory_copy(
        text, strlen(text) - (limit == LIMIT_BANDWIDTH && text_ends(text, "/s") ? 2 : 0));
    switch (limit) {
    case LIMIT_PROCESSES:
        return number_parse(text, 1, INT32_MAX, amount);
    case LIMIT_CPU:
        return read_cores(text, amount);
    case LIMIT_TIME:
        return duration_parse(text, amount) && *amount > 0;
    default:
        return size_parse(size, amount) && *amount > 0;
    }
}
