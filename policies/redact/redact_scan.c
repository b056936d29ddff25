#include "policies/redact/redact_scan.h"

#include "policies/redact/redact_file.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

bool scan_is_word(const char *name, size_t length, const char *word)
{
    return *name == *word && strlen(word) == length && memcmp(name, word, length) == 0;
}

/* The first three are how a quote looks inside a quoted script. */
const char *scan_skip_quote(const char *at)
{
    static const char *const quotes[] = { "'\\''", "'\"'\"'", "\\\"", "\"", "'" };
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (*at == *quotes[i] && text_starts(at, quotes[i]))
            return at + strlen(quotes[i]);
    return at;
}

const char *scan_hide(struct redact_scan *scan, const char *from, const char *to)
{
    struct found_secret secret = { from, to, false };
    if (from < to && !text_starts(from, REDACTED) && !(scan->file && scan_file_is_plain(from, to)))
        buffer_add(&scan->found, &secret, sizeof secret);
    return to;
}

/* A URL in a secret's place keeps its scheme and host, which say where data went. The option
 * before it may take no value at all, as wget's --ask-password does. */
static const char *hide_all_but_host(struct redact_scan *scan, const char *from, const char *to)
{
    const char *authority = strchr(from, ':') + strlen("://");
    const char *end = authority;
    while (end < to && !strchr("/?#" BLANKS, *end))
        end++;
    const char *sign = end > authority ? memrchr(authority, '@', (size_t)(end - authority)) : NULL;
    if (sign)
        scan_hide(scan, authority, sign);
    return scan_hide(scan, end < to ? end + 1 : to, to);
}

const char *scan_hide_value(struct redact_scan *scan, const char *from, const char *to,
                            enum expected_value what)
{
    if (!scan->file && (text_starts(from, "http://") || text_starts(from, "https://")))
        return hide_all_but_host(scan, from, to);
    if (what != EXPECT_SECRET) {
        const char *sign = memchr(from, what == EXPECT_PAIR ? ':' : '=', (size_t)(to - from));
        from = sign ? sign + 1 : to;
    }
    return scan_hide(scan, from, to);
}

static bool is_expansion(const struct redact_scan *scan, const char *at)
{
    if (scan->file && text_starts(at, "${") && at[2] != '{')
        return scan_file_is_variable(at);
    return *at == '`' || (*at == '$' && strchr(LETTERS "_{(", at[1]));
}

const char *scan_hide_written(struct redact_scan *scan, const char *at, enum expected_value what)
{
    const char *from = scan_skip_quote(at);
    bool literal = from > at && from[-1] == '\'';
    if (!literal && is_expansion(scan, from))
        return from;
    if (from == at) {
        const char *end = from + strcspn(from, VALUE_ENDS);
        /* The quotes may start after the name, as in NAME='SECRET'. */
        const char *sign = what == EXPECT_SECRET ? NULL
                                                 : memchr(from, what == EXPECT_PAIR ? ':' : '=',
                                                          (size_t)(end - from));
        if (sign && (sign + 1 == end || is_expansion(scan, sign + 1)))
            return scan_hide_written(scan, sign + 1, EXPECT_SECRET);
        return scan_hide_value(scan, from, end, what);
    }
    const char *to = from;
    while (*to && strncmp(to, at, (size_t)(from - at)) != 0)
        to += *to == '\\' && to[1] && !literal ? 2 : 1;
    return scan_hide_value(scan, from, to, what);
}

const char *scan_hide_next(struct redact_scan *scan, const char *at, enum expected_value what)
{
    if (!*at)
        scan->expected = what;
    const char *value = at + strspn(at, " \t");
    return value == at || text_starts(value, "--") ? at : scan_hide_written(scan, value, what);
}

const char *scan_hide_attached(struct redact_scan *scan, const char *name, const char *value,
                               enum expected_value what)
{
    /* A lower-case name suggests form data, where & starts the next field. */
    if (scan->one_value && name == scan->text)
        return scan_hide_value(scan, value, value + strcspn(value, islower(*name) ? "&" : ""),
                               what);
    return scan_hide_written(scan, value, what);
}
