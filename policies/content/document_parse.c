/* document_parse.c - the readers of JSON and of TOML 1.0. The TOML reader takes some files that are
 * not valid, such as one that opens a table twice; their own program refuses those. */
#include "policies/content/document.h"

#include "share/base/text.h"

enum {
    MAX_NESTING = 64,
    MAX_TOML_KEYS = 10000, /* each part of a dotted key is looked up in a list */
};

struct document_reader {
    const char *at; /* the text ends with NUL */
    const char *end;
    enum document_syntax syntax;
    struct arena *memory;
    struct buffer string;
    size_t toml_keys;
};

static bool take(struct document_reader *reader, const char *text)
{
    bool found = *reader->at == *text && text_starts(reader->at, text);
    reader->at += found ? strlen(text) : 0;
    return found;
}

static struct node *add_child(struct document_reader *reader, struct node *parent, const char *key)
{
    struct node *child = arena_new(reader->memory, sizeof *child);
    child->key = key;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    return parent->last = child;
}

/* Skips white space, line ends and comments. */
static void skip_space(struct document_reader *reader)
{
    bool loose = reader->syntax == SYNTAX_LOOSE_JSON;
    for (;;) {
        while (*reader->at == ' ' || *reader->at == '\n' || *reader->at == '\t' ||
               *reader->at == '\r')
            reader->at++;
        if (reader->syntax == SYNTAX_TOML ? take(reader, "#") : loose && take(reader, "//")) {
            reader->at += strcspn(reader->at, "\r\n");
        } else if (loose && take(reader, "/*")) {
            const char *end = strstr(reader->at, "*/");
            reader->at = end ? end + 2 : reader->end;
        } else {
            return;
        }
    }
}

/* A lone surrogate and NUL get forms that valid UTF-8 never has, so no two strings become equal. */
static void add_character(struct buffer *out, uint32_t character)
{
    static const unsigned char first_byte[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = character > 0xffff ? 3 : character > 0x7ff ? 2 : character > 0x7f || !character;
    buffer_add_byte(out, (char)(first_byte[more] | character >> (6 * more)));
    while (more--)
        buffer_add_byte(out, (char)(0x80 | (character >> (6 * more) & 0x3f)));
}

static bool read_hex(struct document_reader *reader, size_t digits, uint32_t *value)
{
    char text[9] = { 0 };
    memcpy(text, reader->at, strnlen(reader->at, digits));
    if (strspn(text, "0123456789abcdefABCDEF") != digits)
        return false;
    reader->at += digits;
    *value = (uint32_t)strtoul(text, NULL, 16);
    return *value <= 0x10ffff;
}

static bool read_escape(struct document_reader *reader)
{
    static const char written[] = "btnfr\"\\/", meant[] = "\b\t\n\f\r\"\\/";
    const char *simple = *reader->at ? strchr(written, *reader->at) : NULL;
    if (simple) {
        reader->at++;
        buffer_add_byte(&reader->string, meant[simple - written]);
        return true;
    }
    size_t digits = take(reader, "u")                                    ? 4
                    : reader->syntax == SYNTAX_TOML && take(reader, "U") ? 8
                                                                         : 0;
    uint32_t character, low;
    if (!digits || !read_hex(reader, digits, &character))
        return false;
    const char *after = reader->at;
    if (character >> 10 == 0xd800 >> 10 && take(reader, "\\u") && read_hex(reader, 4, &low) &&
        low >> 10 == 0xdc00 >> 10)
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
    else
        reader->at = after;
    add_character(&reader->string, character);
    return true;
}

static bool read_character(struct document_reader *reader, bool multiline)
{
    uint32_t character = (unsigned char)*reader->at;
    size_t size = 1;
    if (character >= 0x80 && reader->syntax != SYNTAX_LOOSE_JSON)
        size = text_decode(reader->at, (size_t)(reader->end - reader->at), &character);
    bool allowed = character >= ' ' || (character == '\t' && reader->syntax != SYNTAX_JSON) ||
                   (multiline && (character == '\n' || character == '\r'));
    if (!size || !allowed)
        return false;
    buffer_add(&reader->string, reader->at, size);
    reader->at += size;
    return true;
}

/* Up to two quotes before the closing three belong to a multi-line string. */
static bool take_end_of_string(struct document_reader *reader, const char *quotes)
{
    if (!take(reader, quotes))
        return false;
    for (int i = 0; i < 2 && quotes[1] && *reader->at == *quotes; i++)
        buffer_add_byte(&reader->string, *reader->at++);
    return true;
}

/* Starts after the opening quotes. NULL on an error. */
static const char *read_string(struct document_reader *reader, const char *quotes)
{
    bool multiline = quotes[1];
    if (multiline && !take(reader, "\n"))
        take(reader, "\r\n");
    buffer_resize(&reader->string, 0);
    for (;;) {
        const char *start = reader->at;
        while (*reader->at >= ' ' && *reader->at < 0x7f && *reader->at != *quotes &&
               *reader->at != '\\')
            reader->at++;
        buffer_add(&reader->string, start, (size_t)(reader->at - start));
        if (take_end_of_string(reader, quotes))
            return arena_copy(reader->memory, buffer_text(&reader->string), reader->string.length);
        if (*quotes == '\'' || !take(reader, "\\")) {
            if (!read_character(reader, multiline))
                return NULL;
        } else if (multiline && strspn(reader->at + strspn(reader->at, " \t"), "\r\n")) {
            reader->at += strspn(reader->at, " \t\r\n");
        } else if (!read_escape(reader)) {
            return NULL;
        }
    }
}

static bool take_digits(struct document_reader *reader)
{
    const char *start = reader->at;
    while (*reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start;
}

static bool take_json_number(struct document_reader *reader)
{
    take(reader, "-");
    if ((!take(reader, "0") && !take_digits(reader)) || (take(reader, ".") && !take_digits(reader)))
        return false;
    if (!take(reader, "e") && !take(reader, "E"))
        return true;
    if (!take(reader, "+"))
        take(reader, "-");
    return take_digits(reader);
}

/* Also a date, which may have a space in it. */
static bool take_toml_number(struct document_reader *reader)
{
    const char *start = reader->at;
    if (!strspn(start, "0123456789+-in"))
        return false;
    reader->at += strspn(start, "0123456789+-_.: abcdefABCDEFinoxtTzZ");
    while (reader->at[-1] == ' ')
        reader->at--;
    return true;
}

static bool read_scalar(struct document_reader *reader, struct node *node)
{
    static const char *const toml_quotes[] = { "\"\"\"", "'''", "'" };
    bool toml = reader->syntax == SYNTAX_TOML;
    const char *quotes = NULL, *start = reader->at;
    for (size_t i = 0; toml && !quotes && i < 3; i++)
        quotes = take(reader, toml_quotes[i]) ? toml_quotes[i] : NULL;
    if (quotes || take(reader, "\"")) {
        node->type = NODE_STRING;
        node->text = read_string(reader, quotes ?: "\"");
        return node->text;
    }
    if (take(reader, "true") || take(reader, "false"))
        node->type = NODE_BOOLEAN;
    else if (!toml && take(reader, "null"))
        node->type = NODE_NULL;
    else if (toml ? take_toml_number(reader) : take_json_number(reader))
        node->type = NODE_NUMBER;
    else
        return false;
    node->text = arena_copy(reader->memory, start, (size_t)(reader->at - start));
    return true;
}

static void skip_blanks(struct document_reader *reader)
{
    reader->at += strspn(reader->at, " \t");
}

static const char *read_toml_name(struct document_reader *reader)
{
    if (++reader->toml_keys > MAX_TOML_KEYS)
        return NULL;
    if (take(reader, "\""))
        return read_string(reader, "\"");
    if (take(reader, "'"))
        return read_string(reader, "'");
    const char *start = reader->at;
    reader->at += strspn(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return reader->at > start ? arena_copy(reader->memory, start, (size_t)(reader->at - start))
                              : NULL;
}

/* The member with that name, made with the type if there is none. */
static struct node *open_member(struct document_reader *reader, struct node *table,
                                const char *name, enum node_type type)
{
    for (struct node *member = table->first; member; member = member->next)
        if (text_equal(member->key, name))
            return member;
    struct node *member = add_child(reader, table, name);
    member->type = type;
    return member;
}

/* Reads a dotted key. Moves *table to the one that holds the last name, and returns that name. */
static const char *read_toml_key(struct document_reader *reader, struct node **table, int *depth)
{
    for (;;) {
        skip_blanks(reader);
        const char *name = read_toml_name(reader);
        skip_blanks(reader);
        if (!name || !take(reader, "."))
            return name;
        struct node *inner = open_member(reader, *table, name, NODE_TABLE);
        *table = inner->type == NODE_ARRAY ? inner->last : inner;
        if (!*table || (*table)->type != NODE_TABLE || ++*depth > MAX_NESTING)
            return NULL;
    }
}

static bool read_value(struct document_reader *reader, struct node *node, int depth);

static bool read_member(struct document_reader *reader, struct node *table, int depth)
{
    const char *key;
    if (reader->syntax == SYNTAX_TOML) {
        key = read_toml_key(reader, &table, &depth);
        if (!key || !take(reader, "="))
            return false;
        skip_blanks(reader);
    } else {
        key = take(reader, "\"") ? read_string(reader, "\"") : NULL;
        skip_space(reader);
        if (!key || !take(reader, ":"))
            return false;
        skip_space(reader);
    }
    return read_value(reader, add_child(reader, table, key), depth + 1);
}

static bool read_value(struct document_reader *reader, struct node *node, int depth)
{
    const char *end = take(reader, "{") ? "}" : take(reader, "[") ? "]" : NULL;
    if (!end)
        return read_scalar(reader, node);
    node->type = *end == '}' ? NODE_TABLE : NODE_ARRAY;
    while (depth < MAX_NESTING) {
        skip_space(reader);
        if ((!node->first || reader->syntax != SYNTAX_JSON) && take(reader, end))
            return true;
        if (node->type == NODE_TABLE
                ? !read_member(reader, node, depth)
                : !read_value(reader, add_child(reader, node, NULL), depth + 1))
            return false;
        skip_space(reader);
        if (!take(reader, ","))
            return take(reader, end);
    }
    return false;
}

/* Reads what follows the first [ of a header, and returns the table that it opens; or NULL. */
static struct node *read_toml_header(struct document_reader *reader, struct node *table, int *depth)
{
    bool is_array = take(reader, "[");
    const char *name = read_toml_key(reader, &table, depth);
    if (!name || !take(reader, is_array ? "]]" : "]"))
        return NULL;
    enum node_type type = is_array ? NODE_ARRAY : NODE_TABLE;
    table = open_member(reader, table, name, type);
    if (table->type != type)
        return NULL;
    table = is_array ? add_child(reader, table, NULL) : table;
    table->type = NODE_TABLE;
    return table;
}

static bool read_toml(struct document_reader *reader, struct node *root)
{
    struct node *table = root;
    int depth = 0;
    root->type = NODE_TABLE;
    for (skip_space(reader); *reader->at; skip_space(reader)) {
        if (take(reader, "[")) {
            depth = 0;
            table = read_toml_header(reader, root, &depth);
        } else if (!read_member(reader, table, depth)) {
            return false;
        }
        skip_blanks(reader);
        if (!table || !strchr("#\r\n", *reader->at))
            return false;
    }
    return true;
}

bool document_parse(const struct buffer *text, enum document_syntax syntax,
                    struct document *document)
{
    struct document_reader reader = { .at = buffer_text(text),
                                      .end = buffer_text(text) + text->length,
                                      .syntax = syntax,
                                      .memory = &document->memory };
    buffer_room(&reader.string, 1);
    take(&reader, "\xef\xbb\xbf");
    skip_space(&reader);
    bool parsed = syntax == SYNTAX_TOML ? read_toml(&reader, &document->root)
                                        : read_value(&reader, &document->root, 0);
    skip_space(&reader);
    buffer_release(&reader.string);
    return parsed && reader.at == reader.end;
}
