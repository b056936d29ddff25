/* escape_tokens.h - cuts a terminal's byte stream into text and whole escape sequences. The tokens'
 * bytes, joined, are the stream. A zeroed struct is a new scanner. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

enum token_type {
    TOKEN_TEXT,   /* characters, single control bytes and bad UTF-8 */
    TOKEN_ESCAPE, /* ESC, perhaps an intermediate, and a final byte */
    TOKEN_CSI,
    TOKEN_STRING, /* OSC, DCS and their like, with the terminator */
    TOKEN_OTHER,  /* malformed, cut short, or a piece of something too long to hold */
};

enum { MAX_VALUES = 32, LARGEST_VALUE = 65535, NO_VALUE = -1 };

struct token {
    enum token_type type;
    const char *bytes;
    size_t size;
    bool open; /* the sequence goes on in the next token */

    char leader; /* one of <=>? */
    char intermediate;
    char final;
    int count;
    int values[MAX_VALUES];
    bool attached[MAX_VALUES]; /* follows a colon */
};

enum scanner_state { SCAN_TEXT, SCAN_ESCAPE, SCAN_CSI, SCAN_STRING };

struct escape_scanner {
    struct buffer held; /* the start of an unfinished token */
    size_t scanned;
    enum scanner_state state;
    bool overlong;
    bool ends_at_bell;
};

typedef void token_visitor(const struct token *token, void *data);

void escape_scanner_feed(struct escape_scanner *scanner, const char *bytes, size_t size,
                         token_visitor *visit, void *data);

/* Visits the unfinished token, when no more input will come. */
void escape_scanner_flush(struct escape_scanner *scanner, token_visitor *visit, void *data);
void escape_scanner_release(struct escape_scanner *scanner);

/* The value at that place, or fallback where it was left out. */
int token_value(const struct token *token, int index, int fallback);

/* Whether it is the CSI with these bytes, each of the first two 0 for none. */
bool token_is_csi(const struct token *token, char leader, char intermediate, char final);

/* Whether a terminal would answer it. */
bool token_is_query(const struct token *token);
bool token_sets_title(const struct token *token);
