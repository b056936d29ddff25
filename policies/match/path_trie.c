#include "policies/match/path_trie.h"

#include "policies/match/actor.h"
#include "policies/match/case_fold.h"
#include "share/base/memory.h"
#include "share/base/text.h"

void path_trie_init(struct path_trie *trie, struct arena *memory)
{
    trie->memory = memory;
    trie->has_folded = false;
    trie->root = (struct path_trie_node){ 0 };
    pointer_list_init(&trie->nodes);
    pointer_list_add(&trie->nodes, &trie->root);
}

void path_trie_release(struct path_trie *trie)
{
    for (size_t i = 0; i < trie->nodes.count; i++) {
        struct path_trie_node *node = trie->nodes.items[i];
        for (struct clause *clause = node->clauses; clause; clause = clause->next)
            free(clause->overrides);
        glob_index_release(&node->children);
        glob_index_release(&node->folded_children);
    }
    pointer_list_release(&trie->nodes);
}

static struct path_trie_node *make_child(struct path_trie *trie, struct path_trie_node *parent,
                                         struct glob name, bool folded)
{
    struct glob_index *children = folded ? &parent->folded_children : &parent->children;
    bool is_any_depth = name.size == 2 && !name.bytes[0] && !name.bytes[1];
    if (is_any_depth && parent->is_any_depth)
        return parent;
    struct path_trie_node *child =
        is_any_depth ? parent->any_depth : glob_index_get(children, name);
    if (child)
        return child;
    child = arena_new(trie->memory, sizeof *child);
    pointer_list_add(&trie->nodes, child);
    child->parent = parent;
    child->is_any_depth = is_any_depth;
    if (is_any_depth)
        parent->any_depth = child;
    else
        glob_index_put(children, name, child);
    return child;
}

/* An `ask --except-packages` outranks a plain one because find_guard must see that flag. */
static int guard_strength(const struct rule *rule)
{
    if (!rule || rule->verdict == VERDICT_ALLOW || rule->declines)
        return 0;
    return rule->verdict == VERDICT_DENY ? 3 : rule->except_packages ? 2 : 1;
}

static void add_to_summary(struct path_trie *trie, struct path_trie_node *node,
                           const struct rule *rule, bool needs_node)
{
    if (rule->by && (needs_node || guard_strength(rule))) {
        struct actor_rule *entry = arena_new(trie->memory, sizeof *entry);
        *entry = (struct actor_rule){ rule, !needs_node, node->actor_rules };
        node->actor_rules = entry;
    } else if (rule->own) {
        node->own = rule;
    } else if (needs_node) {
        node->needed_by = rule;
    } else if (guard_strength(rule) > guard_strength(node->guard)) {
        node->guard = rule;
    }
}

const struct rule *path_trie_guard(const struct path_trie_node *node, const struct policy *policy,
                                   const struct actor *actor)
{
    const struct rule *guard = node->guard;
    for (const struct actor_rule *at = node->actor_rules; at; at = at->next)
        if (at->is_guard && guard_strength(at->rule) > guard_strength(guard) &&
            actor_matches(policy, actor, at->rule))
            guard = at->rule;
    return guard;
}

const struct rule *path_trie_needed_by(const struct path_trie_node *node,
                                       const struct policy *policy, const struct actor *actor)
{
    for (const struct actor_rule *at = node->actor_rules; at; at = at->next)
        if (!at->is_guard && actor_matches(policy, actor, at->rule))
            return at->rule;
    return node->needed_by;
}

static struct path_trie_node *add_clause(struct path_trie *trie, struct clause *clause, bool folded)
{
    const struct rule *rule = clause->rule;
    bool needs_parents =
        rule->declines ? rule->shipped : rule->kind == KIND_WRITE && rule->verdict == VERDICT_ALLOW;
    struct path_trie_node *node = &trie->root;
    for (struct glob rest = clause->pattern, name; glob_next_name(&rest, &name);) {
        add_to_summary(trie, node, rule, needs_parents);
        needs_parents = needs_parents && !glob_is_wild(name);
        node = make_child(trie, node, name, folded);
    }
    clause->next = node->clauses;
    node->clauses = clause;
    return node;
}

struct path_trie_node *path_trie_add(struct path_trie *trie, struct clause *clause)
{
    return add_clause(trie, clause, false);
}

void path_trie_add_folded(struct path_trie *trie, const struct clause *clause)
{
    AUTO_BUFFER struct buffer folded = { 0 };
    case_fold(clause->pattern, &folded);
    struct clause *copy = arena_new(trie->memory, sizeof *copy);
    *copy = *clause;
    copy->pattern =
        (struct glob){ arena_copy(trie->memory, folded.data, folded.length), folded.length };
    add_clause(trie, copy, true);
    trie->has_folded = true;
}

static void match_folded(const struct pointer_list *here, struct glob name,
                         struct pointer_list *next)
{
    AUTO_BUFFER struct buffer folded = { 0 };
    case_fold(name, &folded);
    for (size_t i = 0; i < here->count; i++) {
        const struct path_trie_node *node = here->items[i];
        glob_index_match(&node->folded_children, buffer_text(&folded), folded.length, next);
    }
}

/* Completes a step: two stars also match no name at all. */
static void finish_step(struct pointer_list *here, struct pointer_list *passed)
{
    for (size_t i = 0; i < here->count; i++) {
        const struct path_trie_node *node = here->items[i];
        if (node->any_depth)
            pointer_list_add_once(here, node->any_depth);
        if (passed && node->clauses)
            pointer_list_add_once(passed, node);
    }
}

void path_trie_walk(const struct path_trie *trie, struct glob path, struct pointer_list *here,
                    struct pointer_list *passed)
{
    AUTO_POINTER_LIST(next);
    pointer_list_add(here, &trie->root);
    finish_step(here, passed);
    for (struct glob name; here->count && glob_next_name(&path, &name);) {
        next.count = 0;
        for (size_t i = 0; i < here->count; i++) {
            const struct path_trie_node *node = here->items[i];
            if (node->is_any_depth)
                pointer_list_add(&next, node);
            glob_index_match(&node->children, name.bytes, name.size, &next);
        }
        if (trie->has_folded)
            match_folded(here, name, &next);
        here->count = 0;
        for (size_t i = 0; i < next.count; i++)
            pointer_list_add(here, next.items[i]);
        finish_step(here, passed);
    }
}

void path_trie_match(const struct path_trie *trie, struct glob path, struct pointer_list *here,
                     struct pointer_list *clauses)
{
    AUTO_POINTER_LIST(passed);
    path_trie_walk(trie, path, here, &passed);
    for (size_t i = 0; i < passed.count; i++) {
        const struct path_trie_node *node = passed.items[i];
        for (const struct clause *clause = node->clauses; clause; clause = clause->next)
            if (!clause->exact || pointer_list_has(here, node))
                pointer_list_add(clauses, clause);
    }
}

static void find_overrides(struct path_trie *trie, struct path_trie_node *node,
                           struct clause *allow)
{
    AUTO_FREE char *literal = glob_text(allow->pattern);
    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(matching);
    path_trie_match(trie, glob_of(literal), &here, &matching);
    allow->override_count = 0;
    for (size_t i = 0; i < matching.count; i++) {
        const struct clause *ask = matching.items[i];
        if (ask->rule->verdict != VERDICT_ASK || ask->rule == allow->rule ||
            (ask->port && ask->port != allow->port) ||
            (ask->method && !text_equal(ask->method, allow->method)))
            continue;
        /* A rule from a settings file may override a built-in guard on a name such as *.pem, which
         * is only a guess. It may not override a guard on a fixed path, such as ~/.aws. */
        if (allow->rule->yields && !(ask->rule->shipped && strstr(ask->rule->text, " **/")))
            continue;
        allow->overrides =
            memory_resize(allow->overrides, allow->override_count + 1, sizeof *allow->overrides);
        allow->overrides[allow->override_count++] = ask->rule;
        if (ask->rule->kind != KIND_READ || allow->rule->shipped || allow->rule->declines ||
            allow->exact)
            continue;
        for (struct path_trie_node *above = node; above; above = above->parent)
            above->exception = ask->rule;
    }
}

void path_trie_find_overrides(struct path_trie *trie)
{
    for (size_t i = 0; i < trie->nodes.count; i++) {
        struct path_trie_node *node = trie->nodes.items[i];
        for (struct clause *clause = node->clauses; clause; clause = clause->next)
            if (clause->rule->masks ||
                ((clause->rule->verdict == VERDICT_ALLOW || clause->rule->declines) &&
                 !clause->rule->yields))
                find_overrides(trie, node, clause);
    }
}

bool path_trie_overrides(const struct clause *allow, const struct clause *ask, const void *data)
{
    for (size_t i = 0; i < allow->override_count; i++)
        if (allow->overrides[i] == ask->rule)
            return true;
    return false;
}
