/* path_trie.h - path patterns as a tree of names, walked along all branches at once. A walk's time
 * follows the path's length and not the number of patterns. */
#pragma once

#include "policies/match/clause.h"
#include "share/base/arena.h"

struct node {
    struct glob_index children;
    struct node *parent;
    struct node *any_depth; /* the child for two stars */
    bool stays;             /* this is such a child: it matches further names too */
    struct clause *clauses; /* that end here */

    /* What the patterns that go on below hold. */
    const struct rule *guard;     /* the strongest `ask` or `deny` */
    const struct rule *own;       /* the denial of one of gatehouse's own folders */
    const struct rule *exception; /* an `ask read` that a person's `allow` lifts here or below */
    const struct rule *leads_to;  /* a rule about something that needs this folder */
};

struct tree {
    struct node root;
    struct list nodes;
    struct arena *memory;
};

/* The nodes are taken from that memory. */
void tree_init(struct tree *tree, struct arena *memory);
void tree_release(struct tree *tree);

/* The clause must outlive the tree. Returns the node at which it ends. */
struct node *tree_add(struct tree *tree, struct clause *clause);

/* Adds to here the nodes that match the whole path, and to passed (unless NULL) those with clauses
 * that match it or a folder above, outermost first. */
void tree_walk(const struct tree *tree, struct glob path, struct list *here, struct list *passed);

/* Adds the clauses that cover the path. */
void tree_match(const struct tree *tree, struct glob path, struct list *here, struct list *clauses);

/* Notes in each `allow` and `decline` which `ask` rules match its text. Call it after adding. */
void tree_find_lifts(struct tree *tree);
lifts_function tree_lifts;
