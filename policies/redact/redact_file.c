#include "policies/redact/redact_file.h"

#include "policies/redact/placeholder.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

enum { MAX_NAME = 128, MAX_LEAD = 200, MIN_DEFAULT = 8 };

static bool is_any_of(const char *text, size_t length, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == length && strncasecmp(text, *words, length) == 0)
            return true;
    return false;
}

bool scan_file_is_variable(const char *at)
{
    if (!text_starts(at, "${"))
        return false;
    const char *rest = at + 2 + strspn(at + 2, LETTERS DIGITS "_");
    if (text_starts(rest, ":-") && strspn(rest + 2, KEY_BYTES) >= MIN_DEFAULT)
        return false;
    const char *end = memchr(rest, '}', strnlen(rest, MAX_NAME));
    return end && !strspn(end + 1, KEY_BYTES);
}

bool scan_file_is_plain(const char *from, const char *to)
{
    static const char *const words[] = { "true", "false", "yes", "no", "on", "off",
                                         "none", "null",  "nil", "0",  "1",  NULL };
    static const char *const starts[] = { "~/",    "./",    "../",   "/home/", "/root/",
                                          "/etc/", "/usr/", "/run/", "/var/",  "/opt/",
                                          "/tmp/", "$(",    "<%",    "{",      "[" };
    size_t length = (size_t)(to - from);
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts(from, starts[i]))
            return true;
    return (length == 2 && *from == '$') || scan_file_is_variable(from) ||
           placeholder_length(from) || is_any_of(from, length, words);
}

/* The name may go on after the secret word, as in SECRET_KEY_BASE, unless the rest shows that the
 * value only refers to a secret, as in TOKEN_FILE. */
static bool names_secret(const char *name, size_t length)
{
    static const char *const about[] = {
        "file",   "path",    "dir",     "url",  "uri",  "endpoint", "name",   "id",     "type",
        "length", "command", "cmd",     "ttl",  "env",  "expiry",   "store",  "helper", "process",
        "source", "header",  "timeout", "mode", "size", "lifetime", "prompt", NULL,
    };
    if (secret_name_classify(name, length, false) || secret_name_ends(name, length, ".key") ||
        secret_name_ends(name, length, ".pass") || secret_name_ends(name, length, "authident") ||
        secret_name_ends(name, length, "key-data"))
        return true;
    const char *last = length <= MAX_NAME ? memrchr(name, '_', length) : NULL;
    if (!last || is_any_of(last + 1, length - (size_t)(last + 1 - name), about))
        return false;
    for (; last; last = memrchr(name, '_', (size_t)(last - name)))
        if (secret_name_classify(name, (size_t)(last - name), false) == SECRET_NAME_STRONG)
            return true;
    return false;
}

/* What stands before the name on its line, without the indentation; NULL if that is long. */
static const char *find_lead(const struct redact_scan *scan, const char *name, size_t *indent)
{
    const char *line = name;
    while (line > scan->text && line[-1] != '\n')
        if (name - --line > MAX_LEAD)
            return NULL;
    line += text_starts(line, "\xef\xbb\xbf") ? 3 : 0;
    *indent = strspn(line, " \t");
    return line + *indent;
}

static const char *hide_rest_of_line(struct redact_scan *scan, const char *value)
{
    if (scan_skip_quote(value) > value || strchr("$`", *value))
        return scan_hide_written(scan, value, EXPECT_SECRET);
    if (strchr("[{", *value) || text_starts(value, "# "))
        return value;
    const char *end = value;
    while (!strchr("\r\n", *end) && !(isblank((unsigned char)*end) && end[1] == '#'))
        end++;
    while (end > value && strchr(" \t;", end[-1]))
        end--;
    return scan_hide(scan, value, end);
}

/* YAML's | and >: the lines below that are indented further. */
static const char *hide_block(struct redact_scan *scan, const char *value, size_t indent)
{
    const char *end = strchrnul(value, '\n');
    const char *first = *end ? end + 1 + strspn(end + 1, " ") : end;
    while (*end && strspn(end + 1, " ") > indent)
        end = strchrnul(end + 1, '\n');
    return end > first ? scan_hide(scan, first, end) : end;
}

static const char *hide_word(struct redact_scan *scan, const char *value)
{
    if (scan_skip_quote(value) > value || strchr("$`(", *value))
        return scan_hide_written(scan, value, EXPECT_SECRET);
    const char *end = value + strcspn(value, BLANKS);
    while (end > value && end[-1] == ';')
        end--;
    return scan_hide(scan, value, end);
}

static const char *scan_assignment(struct redact_scan *scan, const char *end, size_t indent)
{
    const char *sign = end + strspn(end, " \t");
    if ((*sign != '=' && *sign != ':') || sign[1] == '=' || sign[1] == ':' || sign[1] == '/')
        return NULL;
    const char *value = sign + 1 + strspn(sign + 1, " \t");
    if (*sign == ':' && *value && strchr("|>", *value) && strchr("-+\r\n", value[1]))
        return hide_block(scan, value, indent);
    /* In a shell a command may follow NAME=VALUE. */
    return *end == '=' ? hide_word(scan, sign + 1) : hide_rest_of_line(scan, value);
}

const char *scan_file_setting(struct redact_scan *scan, const char *name, size_t length)
{
    static const char *const leads[] = { "", "export ", "- ", "# ", "#", "# export ", ":", NULL };
    const char *end = name + length;
    size_t indent;
    const char *lead = names_secret(name, length) ? find_lead(scan, name, &indent) : NULL;
    if (!lead)
        return NULL;
    if (name > scan->text && name[-1] == '<' && *end == '>')
        return scan_hide(scan, end + 1, end + 1 + strcspn(end + 1, "<\r\n"));
    size_t lead_length = (size_t)(name - lead);
    bool for_registry = text_starts(lead, "//") && name[-1] == ':'; /* as in an .npmrc */
    const char *next = for_registry || is_any_of(lead, lead_length, leads)
                           ? scan_assignment(scan, end, indent)
                           : NULL;
    bool in_netrc = scan_is_word(name, length, "password") &&
                    (!lead_length || text_starts(lead, "machine ") || text_starts(lead, "login ") ||
                     text_starts(lead, "default "));
    bool is_set = text_starts(lead, "set -") || text_starts(lead, "setenv ");
    if (!next && (in_netrc || is_set) && isblank((unsigned char)*end))
        return hide_word(scan, end + strspn(end, " \t"));
    return next;
}
