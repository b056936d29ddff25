#include "audit/query/parse_time.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <ctype.h>
#include <time.h>

/* Moves past the format if the text has it; otherwise changes nothing. */
static bool take(const char **text, const char *format, struct tm *parts)
{
    struct tm parsed = *parts;
    const char *rest = strptime(*text, format, &parsed);
    if (rest) {
        *parts = parsed;
        *text = rest;
    }
    return rest;
}

static bool is_real_day(struct tm parts)
{
    int day = parts.tm_mday;
    timegm(&parts);
    return parts.tm_mday == day;
}

static int take_fraction_ms(const char **text)
{
    int ms = 0;
    if (**text == '.')
        for (int scale = 100; isdigit((unsigned char)*++*text); scale /= 10)
            ms += (**text - '0') * scale;
    return ms;
}

static bool parse_calendar(const char *text, int64_t now_ms, int64_t *wall_ms)
{
    struct tm parts = { 0 };
    time_t now = now_ms / 1000;
    localtime_r(&now, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    bool day = true;
    if (take(&text, "YESTERDAY", &parts))
        parts.tm_mday--;
    else if (!take(&text, "%Y-%m-%d", &parts))
        day = take(&text, "TODAY", &parts);
    else if (!is_real_day(parts))
        return false;
    text += day && *text == 'T';
    bool clock = take(&text, " %H:%M:%S", &parts) || take(&text, " %H:%M", &parts);
    int ms = clock ? take_fraction_ms(&text) : 0;
    parts.tm_gmtoff = 0;
    bool zoned = clock && (take(&text, " %z", &parts) || take(&text, " UTC", &parts));
    long offset = parts.tm_gmtoff;
    parts.tm_isdst = -1;
    *wall_ms = (int64_t)(zoned ? timegm(&parts) - offset : mktime(&parts)) * 1000 + ms;
    return (day || clock) && !*text;
}

static bool parse(const char *text, int64_t now_ms, int64_t *wall_ms)
{
    int64_t amount = 0;
    if (text_equal(text, "NOW") || duration_parse(text, &amount)) {
        *wall_ms = now_ms - amount;
        return true;
    }
    if (*text == '@' && number_parse(text + 1, 0, INT64_MAX / 1000, &amount)) {
        *wall_ms = amount * 1000;
        return true;
    }
    return parse_calendar(text, now_ms, wall_ms);
}

int parse_time(const char *text, int64_t now_ms, int64_t *wall_ms, struct error *error)
{
    AUTO_FREE char *upper = string_copy(text + strspn(text, " "));
    size_t length = strlen(upper);
    while (length && upper[length - 1] == ' ')
        upper[--length] = '\0';
    for (char *at = upper; *at; at++)
        *at = *at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at;
    if (text_ends(upper, " AGO"))
        upper[length - strlen(" AGO")] = '\0';
    if (!parse(upper, now_ms, wall_ms))
        return error_message(error, EINVAL,
                             "'%s' is not a time; try 2h, yesterday, 14:00 or '2026-12-01 14:00'",
                             text);
    *wall_ms = *wall_ms > 0 ? *wall_ms : 1;
    return 0;
}
