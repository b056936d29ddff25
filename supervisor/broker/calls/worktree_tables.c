/* A repository in the reftable format keeps its refs and reflogs in tables that never change. Git
 * writes a new table and then a new list of them, so only that list needs judging. */
#include "supervisor/broker/calls/worktree_state.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/reftable_changes.h"

#define TABLE_LIST "reftable/tables.list"

/* It borrows its strings from `output`. */
struct table_facts {
    struct buffer output;
    struct hash_table refs;
    struct buffer moves;   /* struct ref_change */
    struct buffer reflogs; /* the same, with no new value */
    struct string_list stashed, dropped, pushed;
};

static void facts_release(struct table_facts *facts)
{
    buffer_release(&facts->output);
    hash_table_release(&facts->refs, NULL);
    buffer_release(&facts->moves);
    buffer_release(&facts->reflogs);
    string_list_release(&facts->stashed);
    string_list_release(&facts->dropped);
    string_list_release(&facts->pushed);
}

static bool find_facts(struct call *call, const char *new_list, struct table_facts *facts)
{
    if (!worktree_examine(call, SHARING_COMPARE_TABLES, new_list, NULL, &facts->output))
        return false;
    for (size_t offset = 0; offset < facts->output.length;) {
        struct buffer parts[4];
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (!job_next_part(&facts->output, &offset, &parts[i]))
                return false;
        struct ref_change change = { parts[1].data, parts[2].length ? parts[2].data : NULL,
                                     parts[3].length ? parts[3].data : NULL };
        char fact = parts[0].data[0];
        if (fact == TABLE_REF)
            hash_table_put(&facts->refs, change.name, strlen(change.name), facts);
        else if (fact == TABLE_MOVE || fact == TABLE_REFLOG)
            buffer_add(fact == TABLE_MOVE ? &facts->moves : &facts->reflogs, &change,
                       sizeof change);
        else
            string_list_add(fact == TABLE_STASHED ? &facts->stashed
                            : fact == TABLE_DROP  ? &facts->dropped
                                                  : &facts->pushed,
                            change.name);
    }
    return true;
}

static void list_tables(const struct call *call, const char *list, struct string_list *names)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_FREE char *folder = path_parent(list);
    worktree_read(call, list, &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            string_list_give(names, path_join(folder, line));
}

bool worktree_lists_table(const struct call *call, const char *name)
{
    AUTO_STRINGS struct string_list listed = { 0 };
    AUTO_FREE char *folder = path_parent(name);
    AUTO_FREE char *list = path_join(folder, "tables.list");
    list_tables(call, list, &listed);
    for (size_t i = 0; i < listed.count; i++)
        if (strcasecmp(listed.items[i], name) == 0)
            return true;
    return false;
}

static int judge(struct call *call, const struct table_facts *facts)
{
    int result = worktree_drop_stash_entries(call, &facts->dropped)
                     ?: worktree_change_refs(call, &facts->moves, &facts->refs);
    const struct ref_change *reflogs = (const void *)facts->reflogs.data;
    for (size_t i = 0; result == 0 && i < facts->reflogs.length / sizeof *reflogs; i++)
        if (!worktree_owns_ref(call, reflogs[i].name, reflogs[i].old))
            result = worktree_ask_about_reflog(call, reflogs[i].name);
    for (size_t i = 0; result == 0 && i < facts->pushed.count; i++)
        if (!string_list_contains(&facts->stashed, facts->pushed.items[i]))
            worktree_note_stashed(call, facts->pushed.items[i]);
    return result;
}

int worktree_replace_table_list(struct call *call, const char *source)
{
    AUTO_STRINGS struct string_list old = { 0 }, new = { 0 };
    list_tables(call, TABLE_LIST, &old);
    list_tables(call, source, &new);
    int result = text_equal(source, TABLE_LIST ".lock") ? 0 : -EACCES;
    for (size_t i = 0; i < new.count &&result == 0; i++)
        if (!string_list_contains(&old, new.items[i]))
            result = worktree_seal(call, new.items[i]);
    if (result == CALL_AGAIN)
        return result;
    AUTO(facts_release) struct table_facts facts = { 0 };
    result = result == 0 && find_facts(call, source, &facts)
                 ? judge(call, &facts)
                 : worktree_ask_by_name(call, TABLE_LIST, false);
    /* Once they are off the list, the run may remove them like its own temporary files. */
    for (size_t i = 0; i < old.count && result == 0; i++)
        if (!string_list_contains(&new, old.items[i]))
            worktree_note_made(call, old.items[i]);
    return result;
}

void worktree_list_table_stash(struct call *call, struct string_list *ids)
{
    AUTO(facts_release) struct table_facts facts = { 0 };
    if (worktree_stat(call, TABLE_LIST).mode && find_facts(call, TABLE_LIST, &facts))
        string_list_add_all(ids, &facts.stashed);
}
