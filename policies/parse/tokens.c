#include "policies/parse/tokens.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

#define SPACES " \t\r"

enum quoting { BARE, QUOTED, ESCAPED };

struct reader {
    const char *at;
    const struct variables *variables;
    struct buffer text;
    struct buffer stars; /* the quoting of each * in the text */
    bool quoted;
    bool unset;
};

static void put(struct reader *reader, const char *bytes, size_t size, enum quoting quoting)
{
    buffer_add(&reader->text, bytes, size);
    for (const char *at = bytes; (at = memchr(at, '*', (size_t)(bytes + size - at))); at++)
        buffer_add_byte(&reader->stars, (char)quoting);
}

static void take(struct reader *reader, size_t size, enum quoting quoting)
{
    put(reader, reader->at, size, quoting);
    reader->at += size;
}

/* Replaces the next size bytes by the variable's value. */
static int expand(struct reader *reader, const char *name, size_t size, struct error *error)
{
    if (!reader->variables) {
        take(reader, size, ESCAPED);
        return 0;
    }
    const char *value = reader->variables->value(name, reader->variables->data);
    if (!value || !*value) {
        reader->unset = true;
        return error_message(
            error, EINVAL, "$%s is not set; begin the line with `optional` to skip it then", name);
    }
    put(reader, value, strlen(value), ESCAPED);
    reader->at += size;
    return 0;
}

static size_t name_size(const char *text)
{
    size_t size = 0;
    while (isascii(text[size]) && (isalnum(text[size]) || text[size] == '_'))
        size++;
    return isdigit((unsigned char)*text) ? 0 : size;
}

static int read_dollar(struct reader *reader, struct error *error)
{
    bool braces = reader->at[1] == '{';
    const char *start = reader->at + 1 + braces;
    size_t length = name_size(start);
    if (braces && (!length || start[length] != '}'))
        return error_message(error, EINVAL, "${ needs a variable's name and a closing }");
    if (!length) {
        take(reader, 1, QUOTED);
        return 0;
    }
    AUTO_FREE char *name = memory_copy(start, length);
    return expand(reader, name, length + (braces ? 3 : 1), error);
}

static int read_single_quotes(struct reader *reader, struct error *error)
{
    const char *end = strchr(++reader->at, '\'');
    if (!end)
        return error_message(error, EINVAL, "a ' is never closed");
    take(reader, (size_t)(end - reader->at), QUOTED);
    reader->at++;
    return 0;
}

static int read_double_quotes(struct reader *reader, struct error *error)
{
    for (reader->at++; *reader->at != '"';) {
        if (!*reader->at)
            return error_message(error, EINVAL, "a \" is never closed");
        if (*reader->at == '$') {
            if (read_dollar(reader, error) < 0)
                return -EINVAL;
            continue;
        }
        bool escape = *reader->at == '\\' && reader->at[1] && strchr("\"\\$`", reader->at[1]);
        reader->at += escape;
        take(reader, 1, QUOTED);
    }
    reader->at++;
    return 0;
}

static char read_escape(struct reader *reader)
{
    static const char letters[] = "ntr\\'";
    static const char meanings[] = "\n\t\r\\'";
    const char *at = reader->at + 1;
    if (at[0] == 'x' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
        reader->at += 4;
        return (char)strtol((const char[]){ at[1], at[2], 0 }, NULL, 16);
    }
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (!letter)
        return 0;
    reader->at += 2;
    return meanings[letter - letters];
}

static int read_escaped_quotes(struct reader *reader, struct error *error)
{
    for (reader->at += 2; *reader->at != '\'';) {
        if (!*reader->at)
            return error_message(error, EINVAL, "a $' is never closed");
        if (*reader->at != '\\') {
            take(reader, 1, ESCAPED);
            continue;
        }
        char byte = read_escape(reader);
        if (!byte)
            return error_message(error, EINVAL,
                                 "within $'...' write \\n, \\t, \\r, \\\\, \\' or \\xNN");
        put(reader, &byte, 1, ESCAPED);
    }
    reader->at++;
    return 0;
}

static bool is_at_home(const struct reader *reader)
{
    const struct buffer *text = &reader->text;
    bool starts = !text->length || text->data[text->length - 1] == '=';
    return *reader->at == '~' && starts && !reader->quoted && strchr("/" SPACES, reader->at[1]);
}

static int read_piece(struct reader *reader, struct error *error)
{
    if (is_at_home(reader))
        return expand(reader, "HOME", 1, error);
    bool escaped_quotes = text_starts(reader->at, "$'");
    reader->quoted |= escaped_quotes || strchr("'\"\\", *reader->at);
    switch (*reader->at) {
    case '\n':
        return error_message(error, EINVAL, "give one line at a time");
    case '\'':
        return read_single_quotes(reader, error);
    case '"':
        return read_double_quotes(reader, error);
    case '$':
        return escaped_quotes ? read_escaped_quotes(reader, error) : read_dollar(reader, error);
    case '\\':
        if (!*++reader->at)
            return error_message(error, EINVAL, "a line cannot go on after a backslash");
        take(reader, 1, ESCAPED);
        return 0;
    default:
        take(reader, 1 + strcspn(reader->at + 1, SPACES "\n'\"$\\~"), BARE);
        return 0;
    }
}

static struct token make_token(const struct reader *reader, struct arena *memory)
{
    size_t size = reader->text.length;
    char *text = arena_copy(memory, reader->text.data, size);
    char *glob = reader->stars.length ? arena_copy(memory, text, size) : text;
    char *loose = reader->stars.length ? arena_copy(memory, text, size) : text;
    for (size_t i = 0, star = 0; star < reader->stars.length; i++, star++) {
        i += strcspn(text + i, "*");
        glob[i] = reader->stars.data[star] == BARE ? 0 : '*';
        loose[i] = reader->stars.data[star] != ESCAPED ? 0 : '*';
    }
    return (struct token){ text, { glob, size }, { loose, size }, reader->quoted };
}

static struct token *add_token(struct tokens *tokens)
{
    enum { FIRST_ROOM = 4 };
    size_t count = tokens->count++;
    if (!count || (count >= FIRST_ROOM && (count & (count - 1)) == 0)) {
        struct token *items =
            arena_new(&tokens->memory, (count ? count * 2 : FIRST_ROOM) * sizeof *items);
        tokens->items = count ? memcpy(items, tokens->items, count * sizeof *items) : items;
    }
    return &tokens->items[count];
}

static bool ends_word(char byte)
{
    return !byte || byte == ' ' || byte == '\t' || byte == '\r';
}

static int read_token(struct reader *reader, struct tokens *tokens, struct error *error)
{
    size_t plain = strcspn(reader->at, SPACES "\n'\"$\\~*");
    if (ends_word(reader->at[plain])) {
        struct glob word = { arena_copy(&tokens->memory, reader->at, plain), plain };
        *add_token(tokens) = (struct token){ word.bytes, word, word, false };
        reader->at += plain;
        return 0;
    }
    buffer_resize(&reader->text, 0);
    buffer_resize(&reader->stars, 0);
    reader->quoted = false;
    while (!ends_word(*reader->at))
        if (read_piece(reader, error) < 0)
            return -EINVAL;
    *add_token(tokens) = make_token(reader, &tokens->memory);
    return 0;
}

int tokens_split(const char *line, const struct variables *variables, struct tokens *tokens,
                 struct error *error)
{
    size_t start = strspn(line, SPACES);
    struct reader reader = { .at = line + start, .variables = variables };
    *tokens = (struct tokens){ .start = start, .end = start };
    int result = 0;
    while (result == 0 && *reader.at && *reader.at != '#') {
        result = read_token(&reader, tokens, error);
        tokens->end = (size_t)(reader.at - line);
        reader.at += strspn(reader.at, SPACES);
    }
    if (result == 0 && strchr(reader.at, '\n'))
        result = error_message(error, EINVAL, "give one line at a time");
    tokens->unset = reader.unset;
    buffer_release(&reader.text);
    buffer_release(&reader.stars);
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
