#include "policies/parse/tokens.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

#define SPACES " \t\r"

struct tokenizer {
    const char *at;
    const struct variables *variables;
    struct buffer text;
    struct buffer quoting; /* of each byte of the text */
    bool quoted;
    bool unset;
};

static void put(struct tokenizer *tokenizer, const char *bytes, size_t size, enum quoting quoting)
{
    buffer_add(&tokenizer->text, bytes, size);
    memset(buffer_room(&tokenizer->quoting, size), quoting, size);
    buffer_resize(&tokenizer->quoting, tokenizer->text.length);
}

static void take(struct tokenizer *tokenizer, size_t size, enum quoting quoting)
{
    put(tokenizer, tokenizer->at, size, quoting);
    tokenizer->at += size;
}

/* Replaces the next size bytes by the variable's value, or by the fallback unless that is NULL. */
static int expand(struct tokenizer *tokenizer, const char *name, const char *fallback, size_t size,
                  struct error *error)
{
    if (!tokenizer->variables) {
        take(tokenizer, size, QUOTING_ESCAPED);
        return 0;
    }
    const char *value = tokenizer->variables->value(name, tokenizer->variables->data);
    if (!value || !*value)
        value = fallback;
    if (!value) {
        tokenizer->unset = true;
        return error_message(
            error, EINVAL, "$%s is not set; begin the line with `optional` to skip it then", name);
    }
    put(tokenizer, value, strlen(value), QUOTING_ESCAPED);
    tokenizer->at += size;
    return 0;
}

static size_t name_size(const char *text)
{
    size_t size = 0;
    while (isascii(text[size]) && (isalnum(text[size]) || text[size] == '_'))
        size++;
    return isdigit((unsigned char)*text) ? 0 : size;
}

static int read_dollar(struct tokenizer *tokenizer, struct error *error)
{
    bool braces = tokenizer->at[1] == '{';
    const char *start = tokenizer->at + 1 + braces;
    size_t length = name_size(start);
    const char *end = start + length;
    AUTO_FREE char *fallback = NULL;
    if (braces && text_starts(end, ":-")) {
        fallback = memory_copy(end + 2, strcspn(end + 2, "}'\"\\$\n"));
        end += 2 + strlen(fallback);
    }
    bool malformed = braces && (!length || *end != '}');
    /* Where nothing is expanded, it may be the shell code of a `setup` line. */
    if (malformed && tokenizer->variables)
        return error_message(error, EINVAL,
                             "write ${NAME}, or ${NAME:-TEXT} with no quote, \\ or $ in the text");
    if (!length || malformed) {
        take(tokenizer, 1, QUOTING_QUOTED);
        return 0;
    }
    AUTO_FREE char *name = memory_copy(start, length);
    return expand(tokenizer, name, fallback, (size_t)(end + braces - tokenizer->at), error);
}

static int read_single_quotes(struct tokenizer *tokenizer, struct error *error)
{
    const char *end = strchr(++tokenizer->at, '\'');
    if (!end)
        return error_message(error, EINVAL, "a ' is never closed");
    take(tokenizer, (size_t)(end - tokenizer->at), QUOTING_QUOTED);
    tokenizer->at++;
    return 0;
}

static int read_double_quotes(struct tokenizer *tokenizer, struct error *error)
{
    for (tokenizer->at++; *tokenizer->at != '"';) {
        if (!*tokenizer->at)
            return error_message(error, EINVAL, "a \" is never closed");
        if (*tokenizer->at == '$') {
            if (read_dollar(tokenizer, error) < 0)
                return -EINVAL;
            continue;
        }
        bool escape =
            *tokenizer->at == '\\' && tokenizer->at[1] && strchr("\"\\$`", tokenizer->at[1]);
        tokenizer->at += escape;
        take(tokenizer, 1, QUOTING_QUOTED);
    }
    tokenizer->at++;
    return 0;
}

static char read_escape(struct tokenizer *tokenizer)
{
    static const char letters[] = "ntr\\'";
    static const char meanings[] = "\n\t\r\\'";
    const char *at = tokenizer->at + 1;
    if (at[0] == 'x' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
        tokenizer->at += 4;
        return (char)strtol((const char[]){ at[1], at[2], 0 }, NULL, 16);
    }
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (!letter)
        return 0;
    tokenizer->at += 2;
    return meanings[letter - letters];
}

static int read_escaped_quotes(struct tokenizer *tokenizer, struct error *error)
{
    for (tokenizer->at += 2; *tokenizer->at != '\'';) {
        if (!*tokenizer->at)
            return error_message(error, EINVAL, "a $' is never closed");
        if (*tokenizer->at != '\\') {
            take(tokenizer, 1, QUOTING_ESCAPED);
            continue;
        }
        char byte = read_escape(tokenizer);
        if (!byte)
            return error_message(error, EINVAL,
                                 "within $'...' write \\n, \\t, \\r, \\\\, \\' or \\xNN");
        put(tokenizer, &byte, 1, QUOTING_ESCAPED);
    }
    tokenizer->at++;
    return 0;
}

static bool is_at_home(const struct tokenizer *tokenizer)
{
    const struct buffer *text = &tokenizer->text;
    bool starts = !text->length || text->data[text->length - 1] == '=';
    return *tokenizer->at == '~' && starts && !tokenizer->quoted &&
           strchr("/" SPACES, tokenizer->at[1]);
}

static int read_piece(struct tokenizer *tokenizer, struct error *error)
{
    if (is_at_home(tokenizer))
        return expand(tokenizer, "HOME", NULL, 1, error);
    bool escaped_quotes = text_starts(tokenizer->at, "$'");
    tokenizer->quoted |= escaped_quotes || strchr("'\"\\", *tokenizer->at);
    switch (*tokenizer->at) {
    case '\n':
        return error_message(error, EINVAL, "give one line at a time");
    case '\'':
        return read_single_quotes(tokenizer, error);
    case '"':
        return read_double_quotes(tokenizer, error);
    case '$':
        return escaped_quotes ? read_escaped_quotes(tokenizer, error)
                              : read_dollar(tokenizer, error);
    case '\\':
        if (!*++tokenizer->at)
            return error_message(error, EINVAL, "a line cannot go on after a backslash");
        take(tokenizer, 1, QUOTING_ESCAPED);
        return 0;
    default:
        take(tokenizer, 1 + strcspn(tokenizer->at + 1, SPACES "\n'\"$\\~"), QUOTING_BARE);
        return 0;
    }
}

static struct policy_token make_token(const struct tokenizer *tokenizer, struct arena *memory)
{
    size_t size = tokenizer->text.length;
    char *text = arena_copy(memory, tokenizer->text.data, size);
    char *quoting = arena_copy(memory, tokenizer->quoting.data, size);
    char *glob = strchr(text, '*') ? arena_copy(memory, text, size) : text;
    char *loose = strchr(text, '*') ? arena_copy(memory, text, size) : text;
    for (size_t i = strcspn(text, "*"); i < size; i += 1 + strcspn(text + i + 1, "*")) {
        glob[i] = quoting[i] == QUOTING_BARE ? 0 : '*';
        loose[i] = quoting[i] != QUOTING_ESCAPED ? 0 : '*';
    }
    return (
        struct policy_token){ text, { glob, size }, { loose, size }, tokenizer->quoted, quoting };
}

static struct policy_token *add_token(struct tokens *tokens)
{
    enum { FIRST_CAPACITY = 4 };
    size_t count = tokens->count++;
    if (!count || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0)) {
        struct policy_token *items =
            arena_new(&tokens->memory, (count ? count * 2 : FIRST_CAPACITY) * sizeof *items);
        tokens->items = count ? memcpy(items, tokens->items, count * sizeof *items) : items;
    }
    return &tokens->items[count];
}

static bool ends_word(char byte)
{
    return !byte || byte == ' ' || byte == '\t' || byte == '\r';
}

static int read_token(struct tokenizer *tokenizer, struct tokens *tokens, struct error *error)
{
    size_t plain = strcspn(tokenizer->at, SPACES "\n'\"$\\~*");
    if (ends_word(tokenizer->at[plain])) {
        struct glob word = { arena_copy(&tokens->memory, tokenizer->at, plain), plain };
        *add_token(tokens) = (struct policy_token){ word.bytes, word, word, false,
                                                    arena_new(&tokens->memory, plain + 1) };
        tokenizer->at += plain;
        return 0;
    }
    buffer_resize(&tokenizer->text, 0);
    buffer_resize(&tokenizer->quoting, 0);
    tokenizer->quoted = false;
    while (!ends_word(*tokenizer->at))
        if (read_piece(tokenizer, error) < 0)
            return -EINVAL;
    *add_token(tokens) = make_token(tokenizer, &tokens->memory);
    return 0;
}

int tokens_split(const char *line, const struct variables *variables, struct tokens *tokens,
                 struct error *error)
{
    size_t start = strspn(line, SPACES);
    struct tokenizer tokenizer = { .at = line + start, .variables = variables };
    *tokens = (struct tokens){ .start = start, .end = start };
    int result = 0;
    while (result == 0 && *tokenizer.at && *tokenizer.at != '#') {
        result = read_token(&tokenizer, tokens, error);
        tokens->end = (size_t)(tokenizer.at - line);
        tokenizer.at += strspn(tokenizer.at, SPACES);
    }
    if (result == 0 && strchr(tokenizer.at, '\n'))
        result = error_message(error, EINVAL, "give one line at a time");
    tokens->unset = tokenizer.unset;
    buffer_release(&tokenizer.text);
    buffer_release(&tokenizer.quoting);
    return result;
}

void tokens_release(struct tokens *tokens)
{
    arena_release(&tokens->memory);
    *tokens = (struct tokens){ 0 };
}

bool tokens_have(const struct tokens *tokens, size_t index, const char *keyword)
{
    return index < tokens->count && strcasecmp(tokens->items[index].text, keyword) == 0;
}

/* The size of the character at text if it can be shown as it is, else 0. */
static size_t plain_size(const char *text)
{
    uint32_t character;
    size_t size = text_decode(text, strnlen(text, 4), &character);
    return size && character >= ' ' && !text_is_unsafe(character) ? size : 0;
}

static void add_escaped_quotes(struct buffer *out, const char *text)
{
    buffer_add_text(out, "$'");
    for (size_t size; *text; text += size ? size : 1) {
        size = plain_size(text);
        if (*text == '\\' || *text == '\'')
            buffer_add_byte(out, '\\');
        if (size)
            buffer_add(out, text, size);
        else if (*text == '\n')
            buffer_add_text(out, "\\n");
        else
            buffer_add_format(out, "\\x%02x", (unsigned char)*text);
    }
    buffer_add_byte(out, '\'');
}

bool token_is_dash(uint32_t character)
{
    return (character >= 0x2010 && character <= 0x2015) || character == 0x2212 ||
           character == 0xff0d;
}

const char *token_look_alike(uint32_t character)
{
    if (token_is_dash(character))
        return "a typographic dash, which is no -";
    /* Not U+2019, which is also the apostrophe in many files' names. */
    if (character == 0x2018 || (character >= 0x201a && character <= 0x201f))
        return "a typographic quote, which does not quote";
    if (character == 0x2026)
        return "an ellipsis, which is not three dots";
    if (character == 0xa0 || character == 0x202f)
        return "a no-break space, which does not separate words";
    if ((character >= 0x2000 && character <= 0x200a) || character == 0x3000)
        return "a typographic space, which does not separate words";
    return text_is_unsafe(character) ? "an invisible character" : NULL;
}

/* Whether an `ask` or `deny` could find a wildcard or braces in the text, even within quotes. */
static bool may_be_pattern(const char *text)
{
    const char *bracket = strchr(text, '['), *brace = strchr(text, '{');
    return strpbrk(text, "*?") || (bracket && strchr(bracket, ']')) ||
           (brace && (strpbrk(brace + 1, ",{") || strstr(brace, "..")));
}

void token_quote(struct buffer *out, const char *text)
{
    const char *at = text;
    bool look_alike = false;
    for (uint32_t character; *at && plain_size(at);) {
        at += text_decode(at, strnlen(at, 4), &character);
        look_alike |= token_look_alike(character) != NULL;
    }
    if (*at || strchr(text, '\'') || may_be_pattern(text))
        add_escaped_quotes(out, text);
    else if (!*text || look_alike || strpbrk(text, " \"\\`$&|;<>(){}!#~") ||
             text_equal(text, "...") || !strcasecmp(text, "--except-packages") ||
             !strcasecmp(text, "--by"))
        buffer_add_format(out, "'%s'", text);
    else
        buffer_add_text(out, text);
}

void token_quote_path(struct buffer *out, const char *path, const char *home)
{
    if (home && strlen(home) > 1 && path_within(path, home)) {
        path += strlen(home);
        buffer_add_text(out, *path ? "~/" : "~");
        if (!*path++)
            return;
    }
    token_quote(out, path);
}
