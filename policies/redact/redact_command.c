/* The EVP interface would initialise OpenSSL, which takes milliseconds of every start. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "policies/redact/redact_command.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>
#include <openssl/sha.h>

#define QUOTING "'\"\\"
#define DOCUMENT_MARK REDACTED ": "

/* curl's one-letter options that take no value, and so may come before another in one word. */
#define CURL_FLAGS "012346BGIJLMNORSVZafgijklnpqsv"

/* Options that carry a secret only for some programs or subcommands. */
static const struct program_option {
    const char *program;
    const char *option;
    enum expected_value what;
    bool attached; /* the next word is never its value */
} program_options[] = {
    { "curl", "-u", EXPECT_PAIR, false },
    { "curl", "--user", EXPECT_PAIR, false },
    { "curl", "-U", EXPECT_PAIR, false },
    { "curl", "--proxy-user", EXPECT_PAIR, false },
    { "curl", "-E", EXPECT_PAIR, false },
    { "curl", "--cert", EXPECT_PAIR, false },
    { "curl", "-b", EXPECT_SECRET, false },
    { "mysql", "-p", EXPECT_SECRET, true },
    { "mysqldump", "-p", EXPECT_SECRET, true },
    { "mysqladmin", "-p", EXPECT_SECRET, true },
    { "mariadb", "-p", EXPECT_SECRET, true },
    { "sqlcmd", "-P", EXPECT_SECRET, false },
    { "sshpass", "-p", EXPECT_SECRET, false },
    { "login", "-p", EXPECT_SECRET, false },
    { "mongosh", "-p", EXPECT_SECRET, false },
    { "redis-cli", "-a", EXPECT_SECRET, false },
    { "ldapsearch", "-w", EXPECT_SECRET, false },
    { "zip", "-P", EXPECT_SECRET, false },
    { "unzip", "-P", EXPECT_SECRET, false },
    { "7z", "-p", EXPECT_SECRET, true },
    { "openssl", "-passin", EXPECT_SECRET, false },
    { "openssl", "-passout", EXPECT_SECRET, false },
    { "openssl", "-pass", EXPECT_SECRET, false },
    { "openssl", "-k", EXPECT_SECRET, false },
    { "keytool", "-storepass", EXPECT_SECRET, false },
    { "keytool", "-keypass", EXPECT_SECRET, false },
    { "secret", "--body", EXPECT_SECRET, false },
    { "secret", "-b", EXPECT_SECRET, false },
    { "secret", "--value", EXPECT_SECRET, false },
    { "secretsmanager", "--secret-string", EXPECT_SECRET, false },
    { "put-parameter", "--value", EXPECT_SECRET, false },
};

_Static_assert(COUNT_OF(program_options) <= 64, "each has a bit in redact_scan.options");

/* Whether the word is in the list, whose words each end with a space. */
static bool is_among(const char *word, size_t length, const char *list, bool any_case)
{
    for (const char *end; *list; list = end + 1) {
        end = strchr(list, ' ');
        if ((size_t)(end - list) == length &&
            (any_case ? strncasecmp : strncmp)(word, list, length) == 0)
            return true;
    }
    return false;
}

/* Where the option ends within the word, or NULL if the word is another option. */
static const char *match_option(const struct program_option *known, const char *word, size_t length)
{
    if (known->option[2])
        return scan_is_word(word, length, known->option) ? word + length : NULL;
    const char *letter = word + 1;
    if (text_equal(known->program, "curl"))
        letter += strspn(letter, CURL_FLAGS);
    return *letter == known->option[1] ? letter + 1 : NULL;
}

static const char *hide_option_value(struct redact_scan *scan, const char *word, const char *end,
                                     enum expected_value what)
{
    if (strchr(BLANKS, *end))
        return scan_hide_next(scan, end, what);
    return scan_hide_attached(scan, word, end + (*end == '='), what);
}

static const char *scan_option(struct redact_scan *scan, const char *word, size_t length)
{
    if (scan_is_word(word, length, "--from-literal"))
        return hide_option_value(scan, word, word + length, EXPECT_ASSIGNMENT);
    const char *resume = NULL;
    for (size_t i = 0; i < COUNT_OF(program_options) && !resume; i++) {
        const struct program_option *known = &program_options[i];
        const char *end = scan->options >> i & 1 ? match_option(known, word, length) : NULL;
        if (!end || (known->attached && strchr(BLANKS, *end)))
            continue;
        /* What follows is another program's command line. */
        if (text_equal(known->program, "sshpass"))
            scan->options = 0;
        resume = hide_option_value(scan, word, end, known->what);
    }
    return resume;
}

static void note_program(struct redact_scan *scan, const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(program_options); i++)
        if (scan_is_word(word, length, program_options[i].program))
            scan->options |= UINT64_C(1) << i;
    scan->setting |= scan_is_word(word, length, "set");
    scan->searching |= is_among(word, length, "grep egrep fgrep rg ag ack ", false);
    scan->in_sql |= is_among(word, length, "create alter grant set with ", true);
    scan->in_eval |= scan_is_word(word, length, "eval") && text_starts(word + length, " '");
    if (is_among(word, length, "echo printf ", false))
        scan->echoed = word + length;
}

/* Whether the word makes its command read a secret from standard input. */
static bool reads_secret(const char *word, size_t length)
{
    static const char *const phrases[] = {
        "sudo -S",        "sudo -kS",           "secret set",           "secret create",
        "secret put",     "secrets create",     "secrets versions add", "env add",
        "passwd --stdin", "--with-token",       "--with-api-key",       "--passphrase-fd",
        "chpasswd",       "credential approve",
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (*word == *phrases[i] && text_starts(word, phrases[i]))
            return true;
    return text_starts(word, "--") && length > strlen("---stdin") &&
           text_starts(word + length - strlen("-stdin"), "-stdin");
}

/* The end of the shell word that starts at `at`, looking no further than `limit`. */
static const char *skip_word(const char *at, const char *limit)
{
    while (at < limit && !strchr(BLANKS "|", *at)) {
        const char *inside = scan_skip_quote(at);
        size_t size = (size_t)(inside - at);
        const char *end =
            size && inside < limit ? memmem(inside, (size_t)(limit - inside), at, size) : NULL;
        at = end ? end + size : size ? limit : at + 1;
    }
    return at;
}

/* Hides the arguments of the echo that feeds the command at `reader`, and returns where they end.
 * With `hides` false it only looks. */
static const char *walk_echoed(struct redact_scan *scan, const char *reader, bool hides)
{
    const char *at = scan->echoed;
    while ((at += strspn(at, " \t")) < reader && !strchr("|\r\n", *at)) {
        const char *end = skip_word(at, reader);
        const char *inside = scan_skip_quote(at);
        bool quoted = inside > at && end - inside >= inside - at &&
                      memcmp(end - (inside - at), at, (size_t)(inside - at)) == 0;
        bool expands = (*inside == '$' || *inside == '`') && (!quoted || inside[-1] != '\'');
        bool option = is_among(at, (size_t)(end - at), "-n -e -ne -en ", false);
        if (hides && !expands && !option)
            scan_hide(scan, quoted ? inside : at, quoted ? end - (inside - at) : end);
        if (!quoted && strchr(";&", end[-1]))
            return end - 1;
        at = end;
    }
    return at;
}

static void hide_piped(struct redact_scan *scan, const char *reader)
{
    const char *pipe = walk_echoed(scan, reader, false);
    bool same_pipeline = pipe < reader && *pipe == '|' &&
                         !memchr(pipe, ';', (size_t)(reader - pipe)) &&
                         !memmem(pipe, (size_t)(reader - pipe), "&&", 2);
    if (same_pipeline)
        walk_echoed(scan, reader, true);
    scan->echoed = NULL;
}

/* An SQL string. Each level of shell quoting lengthens its quotes, so whatever opens it is taken
 * to close it. Within it a quote is doubled. */
static const char *hide_sql_string(struct redact_scan *scan, const char *at)
{
    at += strspn(at, " (");
    at += *at && strchr("EN", *at);
    size_t size = strspn(at, QUOTING);
    const char *from = at + size;
    if (!size || size > 32 || !memchr(at, '\'', size) || strchr(BLANKS, *from))
        return NULL;
    const char *to = from;
    for (; *to && *to != '\n'; to++) {
        if (strncmp(to, at, size) != 0)
            continue;
        if (strncmp(to + size, at, size) != 0)
            break;
        to += 2 * size - 1;
    }
    return scan_hide(scan, from, to);
}

static const char *scan_sql(struct redact_scan *scan, const char *word, size_t length)
{
    const char *end = word + length;
    if (is_among(word, length, "identified ", true)) {
        /* IDENTIFIED BY, or IDENTIFIED WITH PLUGIN BY. */
        AUTO_FREE char *next = memory_copy(end, strnlen(end, 64));
        const char *by = strcasestr(next, " by ");
        return by ? hide_sql_string(scan, end + (by - next) + strlen(" by ")) : NULL;
    }
    bool keyword = scan->in_sql ? is_among(word, length, "password ", true)
                                : scan_is_word(word, length, "PASSWORD");
    return keyword && !scan->searching && *end && strchr(" (", *end) ? hide_sql_string(scan, end)
                                                                     : NULL;
}

const char *scan_command_word(struct redact_scan *scan, const char *word, size_t length)
{
    if (scan->echoed && reads_secret(word, length))
        hide_piped(scan, word);
    if (*word == '-')
        return scan_option(scan, word, length);
    const char *resume = scan_sql(scan, word, length);
    if (!resume && strchr(BLANKS, word[length]))
        note_program(scan, word, length);
    return resume;
}

/* at follows "<<". */
static const char *note_document(struct redact_scan *scan, const char *at)
{
    struct here_document document = { .strips_tabs = *at == '-' };
    document.delimiter = at + document.strips_tabs;
    document.delimiter += strspn(document.delimiter, " \t");
    document.delimiter += strspn(document.delimiter, QUOTING);
    document.length = strspn(document.delimiter, NAME_BYTES "!");
    if (document.length && !isdigit((unsigned char)*document.delimiter) &&
        scan->waiting_count < MAX_WAITING_DOCUMENTS)
        scan->waiting[scan->waiting_count++] = document;
    return at;
}

/* The start of the line that ends the document, or NULL. The quote that ends a wrapped script may
 * follow the delimiter. */
static const char *find_terminator(const struct here_document *document, const char *line)
{
    for (; line; line = (line = strchr(line, '\n')) ? line + 1 : NULL) {
        const char *word = line + (document->strips_tabs ? strspn(line, "\t") : 0);
        if (strncmp(word, document->delimiter, document->length) == 0 &&
            strchr("\r\n'\")", word[document->length]))
            return line;
    }
    return NULL;
}

static bool is_described(const char *from, const char *to)
{
    return text_starts(from, DOCUMENT_MARK) && memchr(from, '\n', (size_t)(to - from)) == to - 1;
}

/* Hides the bodies that start at `at`. Without a terminator, << is taken for a shift; but each such
 * search reads all of the text, so after many of them the rest counts as a body. */
static const char *hide_documents(struct redact_scan *scan, const char *at)
{
    enum { MAX_UNTERMINATED = 64 };
    for (size_t i = 0; i < scan->waiting_count && *at; i++) {
        struct found_secret body = { at, find_terminator(&scan->waiting[i], at), true };
        if (!body.to && ++scan->unterminated <= MAX_UNTERMINATED)
            continue;
        body.to = body.to ?: at + strlen(at);
        if (body.from < body.to && !is_described(body.from, body.to))
            buffer_add(&scan->found, &body, sizeof body);
        const char *next_line = i + 1 < scan->waiting_count ? strchr(body.to, '\n') : NULL;
        at = next_line ? next_line + 1 : body.to;
    }
    scan->waiting_count = 0;
    return at;
}

const char *scan_command_punctuation(struct redact_scan *scan, const char *at)
{
    bool continued = *at == '\n' && at > scan->text && at[-1] == '\\';
    if (!scan->one_value && !continued && (strchr(";|\n", *at) || text_starts(at, "&&"))) {
        scan->options = 0;
        scan->setting = scan->searching = false;
    }
    scan->in_sql &= *at != ';';
    if (scan->file)
        return at + 1;
    if (text_starts(at, "<<<")) {
        const char *word = at + strspn(at, "<");
        return word - at > 3 ? word
                             : scan_hide_written(scan, word + strspn(word, " \t"), EXPECT_SECRET);
    }
    if (text_starts(at, "<<"))
        return note_document(scan, at + 2);
    return *at == '\n' && !continued ? hide_documents(scan, at + 1) : at + 1;
}

void scan_describe_document(const struct redact_scan *scan, const struct found_secret *body,
                            struct buffer *out)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    for (const char *at = body->from; at < body->to;) {
        buffer_add_byte(&bytes, *at);
        at = scan->in_eval && *at == '\'' ? scan_skip_quote(at) : at + 1;
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, bytes.data, bytes.length);
    SHA256_Final(digest, &hash);
    buffer_add_format(out, DOCUMENT_MARK "%zu bytes, sha256 ", bytes.length);
    for (size_t i = 0; i < sizeof digest; i++)
        buffer_add_format(out, "%02x", digest[i]);
    buffer_add_byte(out, '\n');
}
