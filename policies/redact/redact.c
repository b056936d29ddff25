#include "policies/redact/redact.h"

#include "policies/redact/redact_command.h"
#include "policies/redact/redact_file.h"
#include "policies/redact/redact_url.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

/* Known key prefixes, with the minimum length and the alphabet of what follows. */
static const struct {
    const char *start;
    size_t min_count;
    const char *bytes;
} key_formats[] = {
    { "ghp_", 20, KEY_BYTES },      { "gho_", 20, KEY_BYTES },
    { "ghu_", 20, KEY_BYTES },      { "ghs_", 20, KEY_BYTES },
    { "ghr_", 20, KEY_BYTES },      { "github_pat_", 20, KEY_BYTES },
    { "glpat-", 16, NAME_BYTES },   { "sk-", 20, KEY_BYTES },
    { "sk_live_", 16, KEY_BYTES },  { "sk_test_", 16, KEY_BYTES },
    { "rk_live_", 16, KEY_BYTES },  { "xoxb-", 10, KEY_BYTES },
    { "xoxp-", 10, KEY_BYTES },     { "xoxa-", 10, KEY_BYTES },
    { "xapp-", 10, KEY_BYTES },     { "AKIA", 16, KEY_BYTES },
    { "ASIA", 16, KEY_BYTES },      { "AIza", 30, KEY_BYTES },
    { "ya29.", 20, NAME_BYTES },    { "npm_", 36, LETTERS "0123456789" },
    { "pypi-", 50, KEY_BYTES },     { "hf_", 30, LETTERS "0123456789" },
    { "dop_v1_", 30, KEY_BYTES },   { "SG.", 40, NAME_BYTES },
    { "eyJ", 30, NAME_BYTES },      { "AGE-SECRET-KEY-", 20, KEY_BYTES },
    { "hvs.", 24, KEY_BYTES },      { "whsec_", 24, KEY_BYTES "+/=" },
    { "glrt-", 16, NAME_BYTES },    { "GOCSPX-", 20, KEY_BYTES },
    { "dckr_pat_", 20, KEY_BYTES }, { "shpat_", 30, KEY_BYTES },
    { "gsk_", 40, LETTERS DIGITS }, { "xai-", 60, LETTERS DIGITS },
};

static const char *hide_header(struct redact_scan *scan, const char *name, size_t length,
                               const char *value)
{
    if (secret_name_ends(name, length, "cookie") && scan_skip_quote(value) == value &&
        *value != '$')
        return scan_hide(scan, value, value + strcspn(value, "'\"\r\n"));
    size_t scheme = strspn(value, LETTERS);
    if (secret_name_ends(name, length, "authorization") && scheme && value[scheme] == ' ')
        value += scheme + 1;
    return scan_hide_written(scan, value, EXPECT_SECRET);
}

/* Whether the name stands as a header or a key of JSON or YAML does, and not as a word of prose. */
static bool is_label(const struct redact_scan *scan, const char *name, size_t length)
{
    const char *before = name;
    while (before > scan->text && before[-1] == ' ')
        before--;
    return before == scan->text || strchr("\n'\"={,", before[-1]) || memchr(name, '-', length) ||
           memchr(name, '_', length) || secret_name_ends(name, length, "authorization");
}

/* Hides the value after a secret's name: NAME=VALUE, NAME = "VALUE", NAME: VALUE or --NAME
 * VALUE. */
static const char *scan_named(struct redact_scan *scan, const char *name, size_t length)
{
    const char *end = name + length;
    const char *after = scan_skip_quote(end);
    const char *sign = after + strspn(after, " ");
    if (*end && *end != ' ' && *sign != '=' && *sign != ':')
        return NULL;
    enum secret_name_class name_class =
        secret_name_classify(name, length, name > scan->text && strchr("?&", name[-1]));
    if (name_class == SECRET_NAME_NONE)
        return NULL;
    if (*end == '=' && end[1] != '=')
        return scan_hide_attached(scan, name, end + 1, EXPECT_SECRET);
    const char *value = *sign ? sign + 1 + strspn(sign + 1, " ") : sign;
    if (*sign == '=' && scan_skip_quote(value) > value)
        return scan_hide_written(scan, value, EXPECT_SECRET);
    if (*sign == ':' && sign[1] != ':' && !text_starts(sign, "://") &&
        (after > end || (name_class == SECRET_NAME_STRONG && is_label(scan, name, length))))
        return hide_header(scan, name, length, value);
    bool bearer = length == strlen("Bearer") && text_starts(name, "Bearer") && *end;
    /* As in `aws configure set aws_secret_access_key VALUE`. */
    bool setting = scan->setting && name_class == SECRET_NAME_STRONG && memchr(name, '_', length);
    if (text_starts(name, "--") || (*name == '-' && name_class == SECRET_NAME_STRONG) || bearer ||
        setting)
        return scan_hide_next(scan, end, EXPECT_SECRET);
    return NULL;
}

static const char *scan_key_format(struct redact_scan *scan, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(key_formats); i++) {
        if (*name != *key_formats[i].start || !text_starts(name, key_formats[i].start))
            continue;
        const char *rest = name + strlen(key_formats[i].start);
        size_t length = strspn(rest, key_formats[i].bytes);
        if (length >= key_formats[i].min_count)
            return scan_hide(scan, rest, rest + length);
    }
    return NULL;
}

static const char *scan_pem(struct redact_scan *scan, const char *at)
{

    if (!text_starts(at, "-----BEGIN "))
        return NULL;
    const char *label = memmem(at, strnlen(at, 64), "PRIVATE KEY", strlen("PRIVATE KEY"));
    const char *body = label ? memmem(label, strnlen(label, 32), "-----", strlen("-----")) : NULL;
    if (!body)
        return NULL;
    body += strlen("-----");
    const char *end = strstr(body, "-----END ");
    return scan_hide(scan, body, end ? end : body + strlen(body));
}

/* Agents pass a dump of their shell's environment as an argument. */
static const char *scan_declaration(struct redact_scan *scan, const char *at)
{
    if (!text_starts(at, "declare -x "))
        return NULL;
    const char *name = at + strlen("declare -x ");
    const char *end = name + strspn(name, KEY_BYTES);
    return *end == '=' ? scan_hide_written(scan, end + 1 + text_starts(end, "=$'"), EXPECT_SECRET)
                       : NULL;
}

static const char *scan_word(struct redact_scan *scan, const char *at, size_t length)
{
    const char *next = scan_pem(scan, at);
    next = next         ? next
           : scan->file ? scan_file_setting(scan, at, length)
                        : scan_declaration(scan, at);
    next = next ? next : scan_key_format(scan, at);
    next = next ? next : scan_url_webhook(scan, at, length);
    next = next ? next : scan_command_word(scan, at, length);
    next = next ? next : scan_named(scan, at, length);
    return next ? next : at + length;
}

static bool is_name_byte(char byte)
{
    return (isascii(byte) && isalnum(byte)) || byte == '_' || byte == '-' || byte == '.';
}

static int compare_secrets(const void *one, const void *other)
{
    const struct found_secret *a = one, *b = other;
    return (a->from > b->from) - (a->from < b->from);
}

/* Sorts what was found, joins what overlaps, and returns how many are left. */
static size_t sort_found(struct buffer *found)
{
    struct found_secret *secrets = (struct found_secret *)found->data;
    size_t count = found->length / sizeof *secrets, kept = 0;
    if (count)
        qsort(secrets, count, sizeof *secrets, compare_secrets);
    for (size_t i = 0; i < count; i++)
        if (!kept || secrets[i].from >= secrets[kept - 1].to)
            secrets[kept++] = secrets[i];
        else if (secrets[i].to > secrets[kept - 1].to)
            secrets[kept - 1].to = secrets[i].to;
    return kept;
}

/* Leaves the secrets in scan->found, in order, and returns their number. */
static size_t scan_text(struct redact_scan *scan, const char *text)
{
    const char *at = text;
    enum expected_value expected = scan->expected;
    *scan = (struct redact_scan){ .file = scan->file,
                                  .options = scan->options,
                                  .setting = scan->setting,
                                  .searching = scan->searching,
                                  .text = text,
                                  .one_value = scan->one_value };
    if (expected && !text_starts(text, "--"))
        at = scan_hide_value(scan, text, text + strlen(text), expected);
    while (*at) {
        size_t length = 0;
        while (is_name_byte(at[length]))
            length++;
        if (length)
            at = scan_word(scan, at, length);
        else if (text_starts(at, "://"))
            at = scan_url_user(scan, at + 3);
        else
            at = scan_command_punctuation(scan, at);
    }
    return sort_found(&scan->found);
}

static char *replace_secrets(struct redact_scan *scan, const char *text)
{
    size_t count = scan_text(scan, text);
    const struct found_secret *secrets = (const struct found_secret *)scan->found.data;
    struct buffer out = { 0 };
    for (size_t i = 0; i < count; i++) {
        buffer_add(&out, text, (size_t)(secrets[i].from - text));
        if (secrets[i].document)
            scan_describe_document(scan, &secrets[i], &out);
        else
            buffer_add_text(&out, REDACTED);
        text = secrets[i].to;
    }
    buffer_add_text(&out, text);
    buffer_release(&scan->found);
    return buffer_take(&out);
}

char *redact_text(const char *text)
{
    return replace_secrets(&(struct redact_scan){ 0 }, text);
}

size_t redact_find(const char *content, struct redact_span **spans)
{
    struct redact_scan scan = { .file = true };
    size_t count = scan_text(&scan, content);
    const struct found_secret *secrets = (const struct found_secret *)scan.found.data;
    *spans = memory_resize(NULL, count, sizeof **spans);
    for (size_t i = 0; i < count; i++)
        (*spans)[i] = (struct redact_span){ (size_t)(secrets[i].from - content),
                                            (size_t)(secrets[i].to - secrets[i].from) };
    buffer_release(&scan.found);
    return count;
}

bool redact_words(const struct string_list *argv, struct string_list *out)
{
    struct redact_scan scan = { 0 };
    bool changed = false;
    for (size_t i = 0; i < argv->count; i++) {
        const char *before = i ? argv->items[i - 1] : "";
        /* After -c or -lc, `TOKEN=x make deploy` is a script. */
        scan.one_value = *before != '-' || !text_ends(before, "c");
        char *word = replace_secrets(&scan, argv->items[i]);
        if (strchr(word, ' '))
            scan.expected = EXPECT_NOTHING;
        changed |= !text_equal(word, argv->items[i]);
        string_list_give(out, word);
    }
    return changed;
}

/* The size of that first word with the blanks after it; 0 if the text starts otherwise. */
static size_t skip_keyword(const char *text, const char *keyword)
{
    size_t size = strcspn(text, " \t");
    bool same = size == strlen(keyword) && strncasecmp(text, keyword, size) == 0;
    return same ? size + strspn(text + size, " \t") : 0;
}

/* Where the value of an `env NAME=VALUE` line starts, or NULL. */
static const char *find_env_value(const char *line)
{
    const char *keyword = line + strspn(line, " \t");
    keyword += skip_keyword(keyword, "optional");
    const char *sign = strchr(keyword, '=');
    return sign && skip_keyword(keyword, "env") ? sign + 1 : NULL;
}

char *redact_policy(const char *lines)
{
    struct buffer out = { 0 };
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        AUTO_FREE char *line = memory_copy(lines, length);
        const char *value = find_env_value(line);
        AUTO_FREE char *clean =
            value ? string_format("%.*s" REDACTED, (int)(value - line), line) : redact_text(line);
        redact_hash_strip(clean);
        buffer_add_text(&out, clean);
        lines += length;
        if (*lines)
            buffer_add_byte(&out, *lines++);
    }
    return buffer_take(&out);
}
