#include "policies/content/document.h"

#include "share/base/memory.h"
#include "share/base/text.h"

void document_release(struct document *document)
{
    arena_release(&document->memory);
    *document = (struct document){ 0 };
}

const struct node *node_member(const struct node *table, const char *key)
{
    const struct node *found = NULL;
    for (const struct node *member = table ? table->first : NULL; member; member = member->next)
        if (text_equal(member->key, key))
            found = member;
    return found;
}

const char *node_string(const struct node *node)
{
    return node && node->type == NODE_STRING ? node->text : NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(const struct node *const *)a)->key, (*(const struct node *const *)b)->key);
}

/* Ends with NULL. The caller frees it. */
static const struct node **sorted_members(const struct node *table)
{
    const struct node *first = table ? table->first : NULL;
    size_t count = 0;
    for (const struct node *member = first; member; member = member->next)
        count++;
    const struct node **members = memory_new((count + 1) * sizeof(struct node *));
    for (size_t i = 0; first; first = first->next)
        members[i++] = first;
    qsort(members, count, sizeof(struct node *), compare_keys);
    return members;
}

bool node_has_ambiguous_key(const struct node *node)
{
    for (const struct node *child = node->first; child; child = child->next)
        if (text_equal(child->key, "__proto__") || node_has_ambiguous_key(child))
            return true;
    AUTO_FREE const struct node **members = node->type == NODE_TABLE ? sorted_members(node) : NULL;
    for (size_t i = 0; members && members[i] && members[i + 1]; i++)
        if (text_equal(members[i]->key, members[i + 1]->key))
            return true;
    return false;
}

static bool allow_nothing(const char *key, const struct node *old, const struct node *new,
                          const void *data)
{
    return false;
}

bool node_equal(const struct node *a, const struct node *b)
{
    if (!a || !b)
        return a == b;
    if (a->type != b->type || !text_equal(a->text, b->text))
        return false;
    if (a->type == NODE_TABLE)
        return node_changes_allowed(a, b, allow_nothing, NULL);
    for (a = a->first, b = b->first; a && b; a = a->next, b = b->next)
        if (!node_equal(a, b))
            return false;
    return !a && !b;
}

bool node_changes_allowed(const struct node *old, const struct node *new,
                          member_change_function *allow, const void *data)
{
    if ((old && old->type != NODE_TABLE) || (new &&new->type != NODE_TABLE))
        return false;
    AUTO_FREE const struct node **olds = sorted_members(old);
    AUTO_FREE const struct node **news = sorted_members(new);
    for (size_t i = 0, j = 0; olds[i] || news[j];) {
        int order = !olds[i] ? 1 : !news[j] ? -1 : strcmp(olds[i]->key, news[j]->key);
        const char *key = order <= 0 ? olds[i]->key : news[j]->key;
        const struct node *before = order <= 0 ? olds[i++] : NULL;
        const struct node *after = order >= 0 ? news[j++] : NULL;
        if (!node_equal(before, after) && !allow(key, before, after, data))
            return false;
    }
    return true;
}
