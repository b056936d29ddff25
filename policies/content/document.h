/* document.h - a JSON or TOML file as a tree. json-c will not do here: it drops duplicate keys,
 * cuts keys at \u0000 and rounds numbers. Any thread. */
#pragma once

#include "share/base/arena.h"
#include "share/base/buffer.h"

#include <stdbool.h>

enum node_type { NODE_NULL, NODE_BOOLEAN, NODE_NUMBER, NODE_STRING, NODE_ARRAY, NODE_TABLE };

struct node {
    enum node_type type; /* a TOML date counts as a number */
    const char *key;     /* NULL unless it is in a table */

    /* A string's text, where NUL is the bytes C0 80; another scalar as written; else NULL. */
    const char *text;

    struct node *first; /* of an array or table, in the file's order */
    struct node *last;
    struct node *next;
};

struct document {
    struct node root;
    struct arena memory;
};

#define AUTO_DOCUMENT AUTO(document_release)

enum document_syntax {
    SYNTAX_JSON,
    SYNTAX_LOOSE_JSON, /* with comments, trailing commas and any bytes in strings */
    SYNTAX_TOML,
};

/* Fills a zeroed struct. On a syntax error it returns false, with what was read so far. Duplicate
 * keys are kept. */
bool document_parse(const struct buffer *text, enum document_syntax syntax,
                    struct document *document);
void document_release(struct document *document);

/* The last member with that key, or NULL. The table may be NULL, or a node of another type. */
const struct node *node_member(const struct node *table, const char *key);

/* NULL unless the node is a string. */
const char *node_string(const struct node *node);

/* Whether a table in the tree has a key twice, or one that JavaScript takes for a prototype. */
bool node_has_ambiguous_key(const struct node *node);

/* Either may be NULL. The order of a table's members does not count. */
bool node_equal(const struct node *a, const struct node *b);

/* Calls allow for each key whose values differ, with NULL for a missing one, until it returns
 * false. A NULL table counts as empty; a node of another type gives false. */
typedef bool member_change_function(const char *key, const struct node *old, const struct node *new,
                                    const void *data);
bool node_changes_allowed(const struct node *old, const struct node *new,
                          member_change_function *allow, const void *data);
