#include "policies/tokens.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>

#define SPACES " \t\r"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

enum quoting { BARE, QUOTED, ESCAPED };

struct reader {
    const char *at;
    const struct variables *variables;
    struct buffer text;
    struct buffer quotings; /* one for each byte of text */
    bool quoted;
    bool unset;
};

static void put(struct reader *reader, const char *bytes, size_t size, enum quoting quoting)
{
    buffer_add(&reader->text, bytes, size);
    memset(buffer_room(&reader->quotings, size), (int)quoting, size);
    buffer_resize(&reader->quotings, reader->text.length);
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
        return error_say(error, EINVAL,
                         "$%s is not set; begin the line with `optional` to skip it then", name);
    }
    put(reader, value, strlen(value), ESCAPED);
    reader->at += size;
    return 0;
}

static int read_dollar(struct reader *reader, struct error *error)
{
    bool braces = reader->at[1] == '{';
    const char *start = reader->at + 1 + braces;
    size_t length = isdigit((unsigned char)*start) ? 0 : strspn(start, NAME_LETTERS);
    if (braces && (!length || start[length] != '}'))
        return error_say(error, EINVAL, "${ needs a variable's name and a closing }");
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
        return error_say(error, EINVAL, "a ' is never closed");
    take(reader, (size_t)(end - reader->at), QUOTED);
    reader->at++;
    return 0;
}

static int read_double_quotes(struct reader *reader, struct error *error)
{
    for (reader->at++; *reader->at != '"';) {
        if (!*reader->at)
            return error_say(error, EINVAL, "a \" is never closed");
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
            return error_say(error, EINVAL, "a $' is never closed");
        if (*reader->at != '\\') {
            take(reader, 1, ESCAPED);
            continue;
        }
        char byte = read_escape(reader);
        if (!byte)
            return error_say(error, EINVAL,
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
        return error_say(error, EINVAL, "give one line at a time");
    case '\'':
        return read_single_quotes(reader, error);
    case '"':
        return read_double_quotes(reader, error);
    case '$':
        return escaped_quotes ? read_escaped_quotes(reader, error) : read_dollar(reader, error);
    case '\\':
        if (!*++reader->at)
            return error_say(error, EINVAL, "a line cannot go on after a backslash");
        take(reader, 1, ESCAPED);
        return 0;
    default:
        take(reader, 1 + strcspn(reader->at + 1, SPACES "\n'\"$\\~"), BARE);
        return 0;
    }
}

static struct token make_token(const struct reader *reader)
{
    size_t size = reader->text.length;
    char *text = memory_new(3 * (size + 1));
    char *glob = text + size + 1;
    char *loose = glob + size + 1;
    for (size_t i = 0; i < size; i++) {
        text[i] = reader->text.data[i];
        glob[i] = text[i] == '*' && reader->quotings.data[i] == BARE ? 0 : text[i];
        loose[i] = text[i] == '*' && reader->quotings.data[i] != ESCAPED ? 0 : text[i];
    }
    return (struct token){ text, { glob, size }, { loose, size }, reader->quoted };
}

static int read_token(struct reader *reader, struct tokens *tokens, struct error *error)
{
    buffer_resize(&reader->text, 0);
    buffer_resize(&reader->quotings, 0);
    reader->quoted = false;
    while (!strchr(SPACES, *reader->at))
        if (read_piece(reader, error) < 0)
            return -EINVAL;
    if ((tokens->count & (tokens->count - 1)) == 0)
        tokens->items = memory_resize(tokens->items, tokens->count * 2 + 1, sizeof *tokens->items);
    tokens->items[tokens->count++] = make_token(reader);
    return 0;
}

int tokens_split(const char *line, const struct variables *variables, struct tokens *tokens,
                 struct error *error)
{
    size_t start = strspn(line, SPACES);
    struct reader reader = { .at = line + start, .variables = variables };
    *tokens = (struct tokens){ .start = start, .end = start };
    buffer_room(&reader.text, 1);
    buffer_room(&reader.quotings, 1);
    int result = 0;
    while (result == 0 && *reader.at && *reader.at != '#') {
        result = read_token(&reader, tokens, error);
        tokens->end = (size_t)(reader.at - line);
        reader.at += strspn(reader.at, SPACES);
    }
    if (result == 0 && strchr(reader.at, '\n'))
        result = error_say(error, EINVAL, "give one line at a time");
    tokens->unset = reader.unset;
    buffer_release(&reader.text);
    buffer_release(&reader.quotings);
    return result;
}

void tokens_release(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        free((char *)tokens->items[i].text);
    free(tokens->items);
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
