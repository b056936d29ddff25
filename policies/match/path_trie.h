/* path_trie.h - path patterns as a trie of path components. A walk follows all matching branches
 * at once, so its time depends on the path's length and not on the number of patterns. */
#pragma once

#include "policies/match/clause.h"
#include "share/base/arena.h"

/* A rule with --by whose pattern continues below a node. */
struct actor_rule {
    const struct rule *rule;
    bool is_guard; /* or else it permits mkdir of the node */
    struct actor_rule *next;
};

struct path_trie_node {
    struct glob_index children;
    struct glob_index folded_children; /* these are matched against the name with its case folded */
    struct path_trie_node *parent;
    struct path_trie_node *any_depth; /* the child for two stars */
    bool is_any_depth;                /* this is such a child: it matches any number of names */
    struct clause *clauses;           /* that end here */

    /* A summary of the patterns that continue below this node. */
    const struct rule *guard;     /* the strongest `ask` or `deny` */
    const struct rule *own;       /* the denial of one of gatehouse's own folders */
    const struct rule *exception; /* an `ask read` that a user's `allow` overrides here or below */
    const struct rule *needed_by; /* a rule for a path below, which permits mkdir of this one */
    struct actor_rule
        *actor_rules; /* what guard and needed_by leave out, as it depends on who asks */
};

struct path_trie {
    struct path_trie_node root;
    struct pointer_list nodes;
    struct arena *memory;
    bool has_folded;
};

/* The nodes are taken from that memory. */
void path_trie_init(struct path_trie *trie, struct arena *memory);
void path_trie_release(struct path_trie *trie);

/* The clause must outlive the tree. Returns the node at which it ends. */
struct path_trie_node *path_trie_add(struct path_trie *trie, struct clause *clause);

/* Adds a copy of the clause that matches in any letter case. The clause itself is still needed,
 * since a folded [!a-z] matches less. */
void path_trie_add_folded(struct path_trie *trie, const struct clause *clause);

/* Adds to here the nodes that match the whole path, and to passed (unless NULL) those with clauses
 * that match it or a folder above, outermost first. */
void path_trie_walk(const struct path_trie *trie, struct glob path, struct pointer_list *here,
                    struct pointer_list *passed);

/* Adds the clauses that cover the path. */
void path_trie_match(const struct path_trie *trie, struct glob path, struct pointer_list *here,
                     struct pointer_list *clauses);

/* The node's guard and needed_by, with the rules that hold for that actor. */
const struct rule *path_trie_guard(const struct path_trie_node *node, const struct policy *policy,
                                   const struct actor *actor);
const struct rule *path_trie_needed_by(const struct path_trie_node *node,
                                       const struct policy *policy, const struct actor *actor);

/* Records in each `allow` and `decline` which `ask` rules it overrides. Call it once, after the
 * last path_trie_add. */
void path_trie_find_overrides(struct path_trie *trie);
overrides_function path_trie_overrides;
