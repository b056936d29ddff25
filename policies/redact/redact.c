#include "policies/redact/redact.h"

#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define KEY_BYTES LETTERS "0123456789_-"
#define NAME_BYTES KEY_BYTES "."
#define BLANKS " \t\r\n"
#define VALUE_ENDS BLANKS "'\"`;&|<>()"

/* Known key prefixes, with the minimum length and the alphabet of what follows. */
static const struct {
    const char *start;
    size_t min_count;
    const char *bytes;
} key_formats[] = {
    { "ghp_", 20, KEY_BYTES },     { "gho_", 20, KEY_BYTES },
    { "ghu_", 20, KEY_BYTES },     { "ghs_", 20, KEY_BYTES },
    { "ghr_", 20, KEY_BYTES },     { "github_pat_", 20, KEY_BYTES },
    { "glpat-", 16, NAME_BYTES },  { "sk-", 20, KEY_BYTES },
    { "sk_live_", 16, KEY_BYTES }, { "sk_test_", 16, KEY_BYTES },
    { "rk_live_", 16, KEY_BYTES }, { "xoxb-", 10, KEY_BYTES },
    { "xoxp-", 10, KEY_BYTES },    { "xoxa-", 10, KEY_BYTES },
    { "xapp-", 10, KEY_BYTES },    { "AKIA", 16, KEY_BYTES },
    { "ASIA", 16, KEY_BYTES },     { "AIza", 30, KEY_BYTES },
    { "ya29.", 20, NAME_BYTES },   { "npm_", 36, LETTERS "0123456789" },
    { "pypi-", 50, KEY_BYTES },    { "hf_", 30, LETTERS "0123456789" },
    { "dop_v1_", 30, KEY_BYTES },  { "SG.", 40, NAME_BYTES },
    { "eyJ", 30, NAME_BYTES },     { "AGE-SECRET-KEY-", 20, KEY_BYTES },
};

/* Options that carry a secret only for some programs. */
static const struct program_option {
    const char *program;
    const char *option;
    bool attached;  /* the next word is never its value */
    bool with_user; /* USER:PASSWORD */
} program_options[] = {
    { "curl", "-u", false, true },
    { "curl", "--user", false, true },
    { "curl", "-U", false, true },
    { "curl", "--proxy-user", false, true },
    { "mysql", "-p", true, false },
    { "mysqldump", "-p", true, false },
    { "mysqladmin", "-p", true, false },
    { "mariadb", "-p", true, false },
    { "sshpass", "-p", false, false },
    { "login", "-p", false, false },
    { "mongosh", "-p", false, false },
    { "redis-cli", "-a", false, false },
    { "zip", "-P", false, false },
    { "unzip", "-P", false, false },
    { "7z", "-p", true, false },
    { "openssl", "-passin", false, false },
    { "openssl", "-passout", false, false },
};

enum expected_value { EXPECT_NOTHING, EXPECT_SECRET, EXPECT_USER };

/* The scanner's state, which carries over from one word of an argv to the next. */
struct redact_scan {
    struct buffer out;
    const char *text;
    const char *copied; /* the text before this is already in out */
    bool one_value;     /* not a script: a leading NAME=VALUE takes all the text */
    const char *program;
    enum expected_value expected;
};

/* Replaces the range by REDACTED. This and the other hide and scan functions return where
 * scanning resumes; a scan function returns NULL if it does not apply. */
static const char *hide(struct redact_scan *scan, const char *from, const char *to)
{
    if (from >= to || text_starts(from, REDACTED))
        return to;
    buffer_add(&scan->out, scan->copied, (size_t)(from - scan->copied));
    buffer_add_text(&scan->out, REDACTED);
    scan->copied = to;
    return to;
}

/* The first three are how a quote looks inside a quoted script. */
static const char *skip_quote(const char *at)
{
    static const char *const quotes[] = { "'\\''", "'\"'\"'", "\\\"", "\"", "'" };
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (*at == *quotes[i] && text_starts(at, quotes[i]))
            return at + strlen(quotes[i]);
    return at;
}

static const char *hide_value(struct redact_scan *scan, const char *from, const char *to,
                              enum expected_value what)
{
    if (what == EXPECT_USER) {
        const char *colon = memchr(from, ':', (size_t)(to - from));
        from = colon ? colon + 1 : to;
    }
    return hide(scan, from, to);
}

/* Hides a value in shell or JSON quoting. An unexpanded $VARIABLE or substitution is kept: it
 * holds no secret, and shows where the secret came from. */
static const char *hide_written(struct redact_scan *scan, const char *at, enum expected_value what)
{
    const char *from = skip_quote(at);
    bool literal = from > at && from[-1] == '\'';
    if (!literal && (*from == '`' || (*from == '$' && strchr(LETTERS "_{(", from[1]))))
        return from;
    if (from == at)
        return hide_value(scan, from, from + strcspn(from, VALUE_ENDS), what);
    const char *to = from;
    while (*to && strncmp(to, at, (size_t)(from - at)) != 0)
        to += *to == '\\' && to[1] && !literal ? 2 : 1;
    return hide_value(scan, from, to, what);
}

/* The value of an option that ends at `at`: the next word here, or of the argv. */
static const char *hide_next(struct redact_scan *scan, const char *at, enum expected_value what)
{
    if (!*at)
        scan->expected = what;
    const char *value = at + strspn(at, " \t");
    return value == at || text_starts(value, "--") ? at : hide_written(scan, value, what);
}

static const char *hide_attached(struct redact_scan *scan, const char *name, const char *value,
                                 enum expected_value what)
{
    /* A lower-case name suggests form data, where & starts the next field. */
    if (scan->one_value && name == scan->text)
        return hide_value(scan, value, value + strcspn(value, islower(*name) ? "&" : ""), what);
    return hide_written(scan, value, what);
}

static const char *hide_header(struct redact_scan *scan, const char *name, size_t length,
                               const char *value)
{
    if (secret_name_ends(name, length, "cookie") && skip_quote(value) == value && *value != '$')
        return hide(scan, value, value + strcspn(value, "'\"\r\n"));
    size_t scheme = strspn(value, LETTERS);
    if (secret_name_ends(name, length, "authorization") && scheme && value[scheme] == ' ')
        value += scheme + 1;
    return hide_written(scan, value, EXPECT_SECRET);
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
    const char *after = skip_quote(end);
    const char *sign = after + strspn(after, " ");
    if (*end && *end != ' ' && *sign != '=' && *sign != ':')
        return NULL;
    enum secret_name_class name_class =
        secret_name_classify(name, length, name > scan->text && strchr("?&", name[-1]));
    if (name_class == SECRET_NAME_NONE)
        return NULL;
    if (*end == '=' && end[1] != '=')
        return hide_attached(scan, name, end + 1, EXPECT_SECRET);
    const char *value = *sign ? sign + 1 + strspn(sign + 1, " ") : sign;
    if (*sign == '=' && skip_quote(value) > value)
        return hide_written(scan, value, EXPECT_SECRET);
    if (*sign == ':' && sign[1] != ':' && !text_starts(sign, "://") &&
        (after > end || (name_class == SECRET_NAME_STRONG && is_label(scan, name, length))))
        return hide_header(scan, name, length, value);
    bool bearer = length == strlen("Bearer") && text_starts(name, "Bearer") && *end;
    bool setting = name_class == SECRET_NAME_STRONG && memchr(name, '_', length) &&
                   text_equal(scan->program, "set");
    if (text_starts(name, "--") || (*name == '-' && name_class == SECRET_NAME_STRONG) || bearer ||
        setting)
        return hide_next(scan, end, EXPECT_SECRET);
    return NULL;
}

static bool is_word(const char *name, size_t length, const char *word)
{
    return *name == *word && strlen(word) == length && memcmp(name, word, length) == 0;
}

static const char *scan_program(struct redact_scan *scan, const char *name, size_t length)
{
    /* As in `aws configure set aws_secret_access_key VALUE`. */
    if (is_word(name, length, "set") && !scan->program)
        scan->program = "set";
    for (size_t i = 0; i < COUNT_OF(program_options); i++) {
        const struct program_option *known = &program_options[i];
        if (is_word(name, length, known->program) && strchr(BLANKS, name[length]))
            scan->program = known->program;
        if (*name != '-' || !text_equal(scan->program, known->program))
            continue;
        enum expected_value what = known->with_user ? EXPECT_USER : EXPECT_SECRET;
        bool ends_cluster = name[1] != '-' && name[length - 1] == known->option[1];
        if (known->with_user && ends_cluster && strchr(BLANKS, name[length]))
            return hide_next(scan, name + length, what);
        if (!text_starts(name, known->option))
            continue;
        const char *end = name + strlen(known->option);
        /* What follows is another program's command line. */
        if (text_equal(known->program, "sshpass"))
            scan->program = NULL;
        if (strchr(BLANKS, *end))
            return known->attached ? NULL : hide_next(scan, end, what);
        if (*end == '=' || name[1] != '-')
            return hide_attached(scan, name, end + (*end == '='), what);
    }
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
            return hide(scan, rest, rest + length);
    }
    return NULL;
}

static const char *scan_pem(struct redact_scan *scan, const char *at)
{
    static const char label_end[] = "PRIVATE KEY-----";
    if (!text_starts(at, "-----BEGIN "))
        return NULL;
    const char *body = memmem(at, strnlen(at, 64), label_end, strlen(label_end));
    if (!body)
        return NULL;
    body += strlen(label_end);
    const char *end = strstr(body, "-----END ");
    return hide(scan, body, end ? end : body + strlen(body));
}

/* at follows "://". A long user name with no password is a token. */
static const char *scan_url(struct redact_scan *scan, const char *at)
{
    enum { MIN_TOKEN = 16 };
    const char *sign = memrchr(at, '@', strcspn(at, BLANKS "/'\""));
    if (!sign)
        return at;
    const char *colon = memchr(at, ':', (size_t)(sign - at));
    if ((colon ? colon : sign) - at >= MIN_TOKEN && *at != '$')
        return hide(scan, at, sign);
    return colon && !text_starts(colon, ":${") ? hide(scan, colon + 1, sign) : at;
}

/* Agents pass a dump of their shell's environment as an argument. */
static const char *scan_declaration(struct redact_scan *scan, const char *at)
{
    if (!text_starts(at, "declare -x "))
        return NULL;
    const char *name = at + strlen("declare -x ");
    const char *end = name + strspn(name, KEY_BYTES);
    return *end == '=' ? hide_written(scan, end + 1 + text_starts(end, "=$'"), EXPECT_SECRET)
                       : NULL;
}

static const char *scan_word(struct redact_scan *scan, const char *at, size_t length)
{
    const char *next = scan_pem(scan, at);
    next = next ? next : scan_declaration(scan, at);
    next = next ? next : scan_key_format(scan, at);
    next = next ? next : scan_program(scan, at, length);
    next = next ? next : scan_named(scan, at, length);
    return next ? next : at + length;
}

static bool is_name_byte(char byte)
{
    return (isascii(byte) && isalnum(byte)) || byte == '_' || byte == '-' || byte == '.';
}

static char *scan_text(struct redact_scan *scan, const char *text)
{
    scan->text = scan->copied = text;
    const char *at = text;
    enum expected_value expected = scan->expected;
    scan->expected = EXPECT_NOTHING;
    if (expected && !text_starts(text, "--"))
        at = hide_value(scan, text, text + strlen(text), expected);
    while (*at) {
        size_t length = 0;
        while (is_name_byte(at[length]))
            length++;
        if (length)
            at = scan_word(scan, at, length);
        else if (text_starts(at, "://"))
            at = scan_url(scan, at + 3);
        else if (strchr(";|\n", *at++) && !scan->one_value)
            scan->program = NULL;
    }
    buffer_add_text(&scan->out, scan->copied);
    return buffer_take(&scan->out);
}

char *redact_text(const char *text)
{
    struct redact_scan scan = { 0 };
    return scan_text(&scan, text);
}

bool redact_words(const struct string_list *argv, struct string_list *out)
{
    struct redact_scan scan = { 0 };
    bool changed = false;
    for (size_t i = 0; i < argv->count; i++) {
        const char *before = i ? argv->items[i - 1] : "";
        /* After -c or -lc, `TOKEN=x make deploy` is a script. */
        scan.one_value = *before != '-' || !text_ends(before, "c");
        char *word = scan_text(&scan, argv->items[i]);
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
