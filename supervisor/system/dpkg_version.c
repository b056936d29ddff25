#include "supervisor/system/dpkg_version.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"

#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"

/* A tilde comes before the end of the text, and letters before all other characters. */
static int weight(const char *text, size_t length, size_t at)
{
    if (at >= length)
        return 0;
    unsigned char byte = (unsigned char)text[at];
    bool letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
    return byte == '~' ? -1 : letter ? byte : byte + 256;
}

/* Both move on past what they have compared. */
static int compare_letters(const char **one, const char **other)
{
    size_t ones = strcspn(*one, DIGITS), others = strcspn(*other, DIGITS);
    int order = 0;
    for (size_t at = 0; !order && (at < ones || at < others); at++)
        order = weight(*one, ones, at) - weight(*other, others, at);
    *one += ones;
    *other += others;
    return order;
}

static int compare_numbers(const char **one, const char **other)
{
    *one += strspn(*one, "0");
    *other += strspn(*other, "0");
    size_t ones = strspn(*one, DIGITS), others = strspn(*other, DIGITS);
    int order = ones == others ? memcmp(*one, *other, ones) : ones < others ? -1 : 1;
    *one += ones;
    *other += others;
    return order;
}

static int compare_part(const char *one, const char *other)
{
    int order = 0;
    while (!order && (*one || *other))
        order = compare_letters(&one, &other) ?: compare_numbers(&one, &other);
    return order;
}

struct version_parts {
    const char *epoch, *upstream, *revision;
};

static struct version_parts split(char *text)
{
    char *colon = strchr(text, ':');
    char *upstream = colon ? colon + 1 : text;
    char *hyphen = strrchr(upstream, '-');
    if (colon)
        *colon = '\0';
    if (hyphen)
        *hyphen = '\0';
    return (struct version_parts){ colon ? text : "", upstream, hyphen ? hyphen + 1 : "" };
}

int dpkg_version_compare(const char *one, const char *other)
{
    AUTO_FREE char *ones = string_copy(one), *others = string_copy(other);
    struct version_parts left = split(ones), right = split(others);
    return compare_part(left.epoch, right.epoch)
               ?: compare_part(left.upstream, right.upstream)
               ?: compare_part(left.revision, right.revision);
}
