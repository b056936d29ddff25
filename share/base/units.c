#include "share/base/units.h"

#include "share/base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Far beyond any use, and small enough that sums cannot overflow. */
#define MAX_AMOUNT 1e15

static int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return clock_ms(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

bool number_parse(const char *text, int64_t least, int64_t most, int64_t *value)
{
    char *end;
    if (!isdigit((unsigned char)text[text[0] == '-']))
        return false;
    errno = 0;
    int64_t parsed = strtoll(text, &end, 10);
    if (errno || *end || parsed < least || parsed > most)
        return false;
    *value = parsed;
    return true;
}

/* Unlike strtod, this takes no exponent, hex or infinity, and no locale's decimal comma. */
static bool read_amount(const char **text, double *amount)
{
    const char *at = *text;
    if (!isdigit((unsigned char)*at))
        return false;
    for (*amount = 0; isdigit((unsigned char)*at); at++)
        *amount = *amount * 10 + (*at - '0');
    double scale = 1;
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++) {
            scale /= 10;
            *amount += (*at - '0') * scale;
        }
    *text = at;
    return true;
}

static double unit_ms(const char *name, size_t length)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = { { "ms", 1 },   { "s", 1e3 },   { "m", 6e4 },   { "min", 6e4 },
                  { "h", 36e5 }, { "d", 864e5 }, { "w", 6048e5 } };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(name, units[i].name, length) == 0)
            return units[i].ms;
    return 0;
}

bool duration_parse(const char *text, int64_t *ms)
{
    double total = 0;
    bool first = true;
    do {
        double amount;
        if (!read_amount(&text, &amount))
            return false;
        size_t length = strcspn(text, "0123456789");
        double unit = !length && first ? 1e3 : unit_ms(text, length);
        total += amount * unit;
        if (unit == 0 || total > MAX_AMOUNT)
            return false;
        text += length;
        first = false;
    } while (*text);
    *ms = (int64_t)(total + 0.5);
    return true;
}

bool size_parse(const char *text, int64_t *bytes)
{
    static const char units[] = "kmgt";
    double amount;
    if (!read_amount(&text, &amount))
        return false;
    const char *unit = *text ? strchr(units, tolower((unsigned char)*text)) : NULL;
    if (unit) {
        amount *= (double)(1LL << 10 * (unit - units + 1));
        text += strcasecmp(text + 1, "ib") == 0 ? 2 : 1;
    }
    if ((*text && strcasecmp(text, "b") != 0) || amount > MAX_AMOUNT)
        return false;
    *bytes = (int64_t)(amount + 0.5);
    return true;
}

struct label duration_label(int64_t ms)
{
    struct label label;
    long s = ms / 1000;
    if (ms < 1000)
        snprintf(label.text, sizeof label.text, "%ldms", ms < 0 ? 0 : (long)ms);
    else if (s < 60)
        snprintf(label.text, sizeof label.text, "%lds", s);
    else if (s < 3600)
        snprintf(label.text, sizeof label.text, s % 60 ? "%ldm%02lds" : "%ldm", s / 60, s % 60);
    else if (s < 86400)
        snprintf(label.text, sizeof label.text, "%ldh%02ldm", s / 3600, s / 60 % 60);
    else
        snprintf(label.text, sizeof label.text, "%ldd%02ldh", s / 86400, s / 3600 % 24);
    return label;
}

struct label size_label(int64_t bytes)
{
    struct label label;
    const char *unit = "BKMGTPE";
    int64_t tenths = 0;
    for (; bytes >= 1024; bytes /= 1024, unit++)
        tenths = bytes % 1024 * 10 / 1024;
    if (bytes < 10 && tenths)
        snprintf(label.text, sizeof label.text, "%d.%d%c", (int)bytes, (int)tenths, *unit);
    else
        snprintf(label.text, sizeof label.text, "%d%c", (int)bytes, *unit);
    return label;
}

struct label time_label(int64_t wall_ms)
{
    struct label label;
    struct tm parts = { 0 };
    time_t seconds = wall_ms / 1000;
    gmtime_r(&seconds, &parts);
    size_t length = strftime(label.text, sizeof label.text, "%FT%T", &parts);
    snprintf(label.text + length, sizeof label.text - length, ".%03dZ", (int)(wall_ms % 1000));
    return label;
}
