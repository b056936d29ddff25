/* tokens.h - splits a policy line into words as a shell would, and writes words that read back. */
#pragma once

#include <stdint.h>

#include "policies/glob.h"
#include "share/base/arena.h"
#include "share/base/buffer.h"
#include "share/base/error.h"

/* A byte is ESCAPED after a backslash, within $'...' and in a variable's value. */
enum quoting { QUOTING_BARE, QUOTING_QUOTED, QUOTING_ESCAPED };

struct policy_token {
    const char *text;    /* with quotes removed and variables put in */
    struct glob glob;    /* the same, where each bare * is a wildcard */
    struct glob loose;   /* and where a quoted one is too, though not \* */
    bool quoted;         /* it has a quote or a backslash */
    const char *quoting; /* an enum quoting for each byte of the text */
};

struct tokens {
    struct policy_token *items;
    size_t count;
    size_t start; /* of the line's text without its comment and outer spaces */
    size_t end;
    bool unset; /* splitting failed because a variable is not set */
    struct arena memory;
};

#define AUTO_TOKENS AUTO(tokens_release)

/* value returns a variable's value, or NULL if it has none; ~ is HOME. */
struct variables {
    const char *(*value)(const char *name, const void *data);
    const void *data;
};

/* Without variables, each stays as it is written. On failure the words so far are there. */
int tokens_split(const char *line, const struct variables *variables, struct tokens *tokens,
                 struct error *error);
void tokens_release(struct tokens *tokens);

/* Whether there is such a word and it is that keyword, in any letter case. */
bool tokens_have(const struct tokens *tokens, size_t index, const char *keyword);

/* The name of a character that is easily pasted for an ASCII one or cannot be seen, or NULL. */
const char *token_look_alike(uint32_t character);
bool token_is_dash(uint32_t character);

/* Appends text as one word that has no wildcard or variable, and is safe on a terminal. */
void token_quote(struct buffer *out, const char *text);

/* The same for a path, with ~ for home. */
void token_quote_path(struct buffer *out, const char *path, const char *home);
