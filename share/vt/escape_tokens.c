#include "share/vt/escape_tokens.h"

#include "share/base/text.h"

#include <sys/param.h>

enum { BELL = 0x07, CANCEL = 0x18, SUBSTITUTE = 0x1a, ESCAPE = 0x1b, MAX_HELD = 1 << 20 };

static bool is_intermediate(unsigned char byte)
{
    return byte >= 0x20 && byte <= 0x2f;
}

static bool add_value(struct token *token, bool attached)
{
    if (token->count == MAX_VALUES)
        return false;
    token->attached[token->count] = attached;
    token->values[token->count++] = NO_VALUE;
    return true;
}

static bool parse_csi(struct token *token)
{
    const char *at = token->bytes + 2;
    const char *end = token->bytes + token->size - 1;
    if (*at >= '<' && *at <= '?')
        token->leader = *at++;
    add_value(token, false);
    for (; at < end && *at >= '0' && *at <= ';'; at++) {
        int *value = &token->values[token->count - 1];
        if (*at <= '9')
            *value = MIN(MAX(*value, 0) * 10 + (*at - '0'), LARGEST_VALUE);
        else if (!add_value(token, *at == ':'))
            return false;
    }
    if (at < end && is_intermediate(*at))
        token->intermediate = *at++;
    token->final = *end;
    return at == end;
}

static bool parse_escape(struct token *token)
{
    token->intermediate = token->size == 3 ? token->bytes[1] : 0;
    token->final = token->bytes[token->size - 1];
    return token->size == 2 || (token->size == 3 && is_intermediate(token->intermediate));
}

/* The length of bytes without a UTF-8 character at the end that more bytes could complete. */
static size_t whole_characters(const char *bytes, size_t size)
{
    for (size_t back = 1; back <= 3 && back <= size; back++) {
        unsigned char byte = bytes[size - back];
        if (byte >= 0x80 && byte < 0xc0)
            continue;
        size_t needed = byte > 0xf4    ? 1
                        : byte >= 0xf0 ? 4
                        : byte >= 0xe0 ? 3
                        : byte >= 0xc2 ? 2
                                       : 1;
        return needed > back ? size - back : size;
    }
    return size;
}

/* The scan_ functions move scanner->scanned on, and return whether the token ends there. */

static bool scan_text(struct escape_scanner *scanner, size_t start, enum token_type *type)
{
    const char *bytes = scanner->held.data + start;
    size_t size = scanner->held.length - start;
    const char *escape = memchr(bytes, ESCAPE, size);
    scanner->scanned = start + (escape ? (size_t)(escape - bytes) : whole_characters(bytes, size));
    *type = TOKEN_TEXT;
    return scanner->scanned > start;
}

static bool scan_string(struct escape_scanner *scanner, enum token_type *type)
{
    const struct buffer *held = &scanner->held;
    for (; scanner->scanned < held->length; scanner->scanned++) {
        const char *at = held->data + scanner->scanned;
        if (*at == ESCAPE && scanner->scanned + 1 == held->length)
            return false;
        bool ends = *at == ESCAPE ? at[1] == '\\' : *at == BELL && scanner->ends_at_bell;
        if (!ends && *at != ESCAPE && *at != CANCEL && *at != SUBSTITUTE)
            continue;
        if (ends)
            scanner->scanned += *at == ESCAPE ? 2 : 1;
        *type = ends ? TOKEN_STRING : TOKEN_OTHER;
        return true;
    }
    return false;
}

static bool scan_sequence(struct escape_scanner *scanner, size_t start, enum token_type *type)
{
    while (scanner->state != SCAN_STRING && scanner->scanned < scanner->held.length) {
        unsigned char byte = scanner->held.data[scanner->scanned];
        if (byte == ESCAPE || byte == CANCEL || byte == SUBSTITUTE || byte >= 0x7f) {
            *type = TOKEN_OTHER;
            return true;
        }
        bool second = scanner->scanned++ == start + 1 && !scanner->overlong;
        if (second && byte == '[') {
            scanner->state = SCAN_CSI;
        } else if (second && byte && strchr("]PX^_", byte)) {
            scanner->state = SCAN_STRING;
            scanner->ends_at_bell = byte == ']';
        } else if (byte >= (scanner->state == SCAN_CSI ? '@' : '0')) {
            *type = scanner->state == SCAN_CSI ? TOKEN_CSI : TOKEN_ESCAPE;
            return true;
        }
    }
    return scanner->state == SCAN_STRING && scan_string(scanner, type);
}

static bool next_token(struct escape_scanner *scanner, size_t start, struct token *token)
{
    if (scanner->state == SCAN_TEXT && scanner->held.data[start] == ESCAPE) {
        scanner->state = SCAN_ESCAPE;
        scanner->scanned = start + 1;
    }
    bool ended = scanner->state == SCAN_TEXT ? scan_text(scanner, start, &token->type)
                                             : scan_sequence(scanner, start, &token->type);
    token->bytes = scanner->held.data + start;
    token->size = scanner->scanned - start;
    if (!ended && token->size < MAX_HELD)
        return false;
    if (!ended || scanner->overlong || (token->type == TOKEN_CSI && !parse_csi(token)) ||
        (token->type == TOKEN_ESCAPE && !parse_escape(token)))
        token->type = TOKEN_OTHER;
    token->open = scanner->overlong = !ended;
    if (ended)
        scanner->state = SCAN_TEXT;
    return true;
}

void escape_scanner_feed(struct escape_scanner *scanner, const char *bytes, size_t size,
                         token_visitor *visit, void *data)
{
    buffer_add(&scanner->held, bytes, size);
    size_t start = 0;
    while (start < scanner->held.length) {
        struct token token = { 0 };
        if (!next_token(scanner, start, &token))
            break;
        visit(&token, data);
        start += token.size;
    }
    if (start)
        buffer_drop(&scanner->held, start);
    scanner->scanned -= start;
}

void escape_scanner_flush(struct escape_scanner *scanner, token_visitor *visit, void *data)
{
    struct token token = { .type = TOKEN_OTHER,
                           .bytes = scanner->held.data,
                           .size = scanner->held.length };
    if (token.size)
        visit(&token, data);
    escape_scanner_release(scanner);
}

void escape_scanner_release(struct escape_scanner *scanner)
{
    buffer_release(&scanner->held);
    *scanner = (struct escape_scanner){ 0 };
}

int token_value(const struct token *token, int index, int fallback)
{
    bool given = index < token->count && token->values[index] != NO_VALUE;
    return given ? token->values[index] : fallback;
}

bool token_is_csi(const struct token *token, char leader, char intermediate, char final)
{
    return token->type == TOKEN_CSI && token->leader == leader &&
           token->intermediate == intermediate && token->final == final;
}

static bool is_string(const struct token *token, const char *start)
{
    return token->type == TOKEN_STRING && token->size > strlen(start) &&
           text_starts(token->bytes + 1, start);
}

bool token_is_query(const struct token *token)
{
    if (is_string(token, "]")) {
        size_t terminator = token->bytes[token->size - 1] == BELL ? 1 : 2;
        return !token_sets_title(token) &&
               memcmp(token->bytes + token->size - terminator - 2, ";?", 2) == 0;
    }
    if (token->type != TOKEN_CSI)
        return is_string(token, "P$q") || is_string(token, "P+q");
    if (token_is_csi(token, 0, 0, 't'))
        return token->values[0] >= 11 && token->values[0] <= 21;
    return token->final == 'c' || (token->final == 'n' && token->leader != '>') ||
           (token->final == 'p' && token->intermediate == '$') ||
           token_is_csi(token, '?', 0, 'u') || token_is_csi(token, '?', 0, 'm') ||
           token_is_csi(token, '>', 0, 'q');
}

bool token_sets_title(const struct token *token)
{
    return is_string(token, "]0;") || is_string(token, "]2;");
}
