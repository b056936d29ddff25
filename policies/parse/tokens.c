#include "policies/parse/tokens.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

#define SPACES " \t\r"

enum quoting { BARE, QUOTED, ESCAPED };

struct tokenizer {
    const char *at;
    const struct variables *variables;
    struct buffer text;
    struct buffer stars; /* the quoting of each * in the text */
    bool quoted;
    bool unset;
};

static void put(struct tokenizer *tokenizer, const char *bytes, size_t size, enum quoting quoting)
{
    buffer_add(&tokenizer->text, bytes, size);
    for (const char *at = bytes; (at = memchr(at, '*', (size_t)(bytes + size - at))); at++)
        buffer_add_byte(&tokenizer->stars, (char)quoting);
}

static void take(struct tokenizer *tokenizer, size_t size, enum quoting quoting)
{
    put(tokenizer, tokenizer->at, size, quoting);
    tokenizer->at += size;
}

/* Replaces the next size bytes by the variable's value. */
static int expand(struct tokenizer *tokenizer, const char *name, size_t size, struct error *error)
{
    if (!tokenizer->variables) {
        take(tokenizer, size, ESCAPED);
        return 0;
    }
    const char *value = tokenizer->variables->value(name, tokenizer->variables->data);
    if (!value || !*value) {
        tokenizer->unset = true;
        return error_message(
            error, EINVAL, "$%s is not set; begin the line with `optional` to skip it then", name);
    }
    put(tokenizer, value, strlen(value), ESCAPED);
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
    if (braces && (!length || start[length] != '}'))
        return error_message(error, EINVAL, "${ needs a variable's name and a closing }");
    if (!length) {
        take(tokenizer, 1, QUOTED);
        return 0;
    }
    AUTO_FREE char *name = memory_copy(start, length);
    return expand(tokenizer, name, length + (braces ? 3 : 1), error);
}

static int read_single_quotes(struct tokenizer *tokenizer, struct error *error)
{
    const char *end = strchr(++tokenizer->at, '\'');
    if (!end)
        return error_message(error, EINVAL, "a ' is never closed");
    take(tokenizer, (size_t)(end - tokenizer->at), QUOTED);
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
        take(tokenizer, 1, QUOTED);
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
            take(tokenizer, 1, ESCAPED);
            continue;
        }
        char byte = read_escape(tokenizer);
        if (!byte)
            return error_message(error, EINVAL,
                                 "within $'...' write \\n, \\t, \\r, \\\\, \\' or \\xNN");
        put(tokenizer, &byte, 1, ESCAPED);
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
        return expand(tokenizer, "HOME", 1, error);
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
        take(tokenizer, 1, ESCAPED);
        return 0;
    default:
        take(tokenizer, 1 + strcspn(tokenizer->at + 1, SPACES "\n'\"$\\~"), BARE);
        return 0;
    }
}

static struct policy_token make_token(const struct tokenizer *tokenizer, struct arena *memory)
{
    size_t size = tokenizer->text.length;
    char *text = arena_copy(memory, tokenizer->text.data, size);
    char *glob = tokenizer->stars.length ? arena_copy(memory, text, size) : text;
    char *loose = tokenizer->stars.length ? arena_copy(memory, text, size) : text;
    for (size_t i = 0, star = 0; star < tokenizer->stars.length; i++, star++) {
        i += strcspn(text + i, "*");
        glob[i] = tokenizer->stars.data[star] == BARE ? 0 : '*';
        loose[i] = tokenizer->stars.data[star] != ESCAPED ? 0 : '*';
    }
    return (struct policy_token){ text, { glob, size }, { loose, size }, tokenizer->quoted };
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
        *add_token(tokens) = (struct policy_token){ word.bytes, word, word, false };
        tokenizer->at += plain;
        return 0;
    }
    buffer_resize(&tokenizer->text, 0);
    buffer_resize(&tokenizer->stars, 0);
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
    buffer_release(&tokenizer.stars);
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

void token_quote(struct buffer *out, const char *text)
{
    const char *at = text;
    while (*at && plain_size(at))
        at += plain_size(at);
    if (*at || strpbrk(text, "*'"))
        add_escaped_quotes(out, text);
    else if (!*text || strpbrk(text, " \"\\`$&|;<>(){}?!#~") || text_equal(text, "...") ||
             text_equal(text, "--except-packages"))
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
