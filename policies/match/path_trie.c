#include "policies/match/path_trie.h"

#include "share/base/memory.h"
#include "share/base/text.h"

void tree_init(struct tree *tree, struct arena *memory)
{
    tree->memory = memory;
    tree->root = (struct node){ 0 };
    list_init(&tree->nodes);
    list_add(&tree->nodes, &tree->root);
}

void tree_release(struct tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct node *node = tree->nodes.items[i];
        for (struct clause *clause = node->clauses; clause; clause = clause->next)
            free(clause->lifts);
        glob_index_release(&node->children);
    }
    list_release(&tree->nodes);
}

static struct node *make_child(struct tree *tree, struct node *parent, struct glob name)
{
    bool stays = name.size == 2 && !name.bytes[0] && !name.bytes[1];
    if (stays && parent->stays)
        return parent;
    struct node *child = stays ? parent->any_depth : glob_index_get(&parent->children, name);
    if (child)
        return child;
    child = arena_new(tree->memory, sizeof *child);
    list_add(&tree->nodes, child);
    child->parent = parent;
    child->stays = stays;
    if (stays)
        parent->any_depth = child;
    else
        glob_index_put(&parent->children, name, child);
    return child;
}

static int guard_strength(const struct rule *rule)
{
    if (!rule || rule->verdict == VERDICT_ALLOW || rule->declines)
        return 0;
    return rule->verdict == VERDICT_DENY ? 3 : rule->except_packages ? 2 : 1;
}

struct node *tree_add(struct tree *tree, struct clause *clause)
{
    const struct rule *rule = clause->rule;
    bool leads =
        rule->declines ? rule->shipped : rule->kind == KIND_WRITE && rule->verdict == VERDICT_ALLOW;
    struct node *node = &tree->root;
    for (struct glob rest = clause->pattern, name; glob_next_name(&rest, &name);) {
        if (rule->own)
            node->own = rule;
        else if (guard_strength(rule) > guard_strength(node->guard))
            node->guard = rule;
        if (leads)
            node->leads_to = rule;
        leads = leads && !glob_is_wild(name);
        node = make_child(tree, node, name);
    }
    clause->next = node->clauses;
    node->clauses = clause;
    return node;
}

/* Completes a step: two stars also match no name at all. */
static void arrive(struct list *here, struct list *passed)
{
    for (size_t i = 0; i < here->count; i++) {
        const struct node *node = here->items[i];
        if (node->any_depth)
            list_add_once(here, node->any_depth);
        if (passed && node->clauses)
            list_add_once(passed, node);
    }
}

void tree_walk(const struct tree *tree, struct glob path, struct list *here, struct list *passed)
{
    AUTO_LIST(next);
    list_add(here, &tree->root);
    arrive(here, passed);
    for (struct glob name; here->count && glob_next_name(&path, &name);) {
        next.count = 0;
        for (size_t i = 0; i < here->count; i++) {
            const struct node *node = here->items[i];
            if (node->stays)
                list_add(&next, node);
            glob_index_match(&node->children, name.bytes, name.size, &next);
        }
        here->count = 0;
        for (size_t i = 0; i < next.count; i++)
            list_add(here, next.items[i]);
        arrive(here, passed);
    }
}

void tree_match(const struct tree *tree, struct glob path, struct list *here, struct list *clauses)
{
    AUTO_LIST(passed);
    tree_walk(tree, path, here, &passed);
    for (size_t i = 0; i < passed.count; i++) {
        const struct node *node = passed.items[i];
        for (const struct clause *clause = node->clauses; clause; clause = clause->next)
            if (!clause->itself || list_has(here, node))
                list_add(clauses, clause);
    }
}

static void find_lifts(struct tree *tree, struct node *node, struct clause *allow)
{
    AUTO_FREE char *literal = glob_text(allow->pattern);
    AUTO_LIST(here);
    AUTO_LIST(matching);
    tree_match(tree, glob_of(literal), &here, &matching);
    allow->lift_count = 0;
    for (size_t i = 0; i < matching.count; i++) {
        const struct clause *ask = matching.items[i];
        if (ask->rule->verdict != VERDICT_ASK || (ask->port && ask->port != allow->port) ||
            (ask->method && !text_equal(ask->method, allow->method)))
            continue;
        allow->lifts = memory_resize(allow->lifts, allow->lift_count + 1, sizeof *allow->lifts);
        allow->lifts[allow->lift_count++] = ask->rule;
        if (ask->rule->kind != KIND_READ || allow->rule->shipped || allow->rule->declines ||
            allow->itself)
            continue;
        for (struct node *above = node; above; above = above->parent)
            above->exception = ask->rule;
    }
}

void tree_find_lifts(struct tree *tree)
{
    for (size_t i = 0; i < tree->nodes.count; i++) {
        struct node *node = tree->nodes.items[i];
        for (struct clause *clause = node->clauses; clause; clause = clause->next)
            if (clause->rule->verdict == VERDICT_ALLOW || clause->rule->declines)
                find_lifts(tree, node, clause);
    }
}

bool tree_lifts(const struct clause *allow, const struct clause *ask, const void *data)
{
    for (size_t i = 0; i < allow->lift_count; i++)
        if (allow->lifts[i] == ask->rule)
            return true;
    return false;
}
