#include "policies/match/actor.h"

#include "policies/match/argv.h"
#include "policies/match/command_names.h"
#include "policies/match/shell_unwrap.h"
#include "policies/redact/redact.h"
#include "policies/settings.h"

#include <string.h>

struct program_match {
    const struct clause *clause; /* NULL if none has matched */
    size_t first;                /* where its words start in argv */
};

struct actor_search {
    const struct rule *rule;
    const struct string_list *argv;
    struct program_match *match;
};

struct request actor_command(const struct actor *actor)
{
    return (struct request){ .kind = KIND_EXEC,
                             .op = OP_EXEC,
                             .argv = actor->argv,
                             .invoked = actor->invoked,
                             .program = actor->program,
                             .cwd = actor->cwd,
                             .writable = actor->writable };
}

static void try_name(const char *name, size_t first, bool may_allow, const void *data)
{
    const struct actor_search *search = data;
    bool allows = search->rule->verdict == VERDICT_ALLOW;
    for (const struct clause *clause = search->rule->by->programs; clause && !search->match->clause;
         clause = clause->next) {
        if (!glob_matches(clause->pattern, name, strlen(name)) ||
            !command_name_has_depth(clause->pattern, name))
            continue;
        if (allows ? may_allow && argv_begins(search->argv, first, clause)
                   : argv_resembles(search->argv, first, clause))
            *search->match = (struct program_match){ clause, first };
    }
}

static struct program_match match_program(const struct policy *policy, const struct actor *actor,
                                          const struct rule *rule)
{
    struct program_match match = { 0 };
    struct request command = actor_command(actor);
    if (actor->argv.count)
        command_names_each(policy, &command, try_name,
                           &(struct actor_search){ rule, &actor->argv, &match });
    return match;
}

bool actor_matches(const struct policy *policy, const struct actor *actor, const struct rule *rule)
{
    if (!rule->by || (rule->by->agent && policy_settings(policy)->all_are_agent))
        return true;
    /* With no `agent` line, any process may be the one that talks to the model. */
    if (rule->model && !policy_settings(policy)->agent_count)
        return true;
    if (actor->kind == ACTOR_EVERYONE || actor->kind == ACTOR_ANYONE)
        return (rule->verdict == VERDICT_ALLOW) == (actor->kind == ACTOR_ANYONE);
    if (rule->by->agent)
        return actor->kind == ACTOR_AGENT;
    if (match_program(policy, actor, rule).clause)
        return true;
    /* An agent's wrapper around a shell command has new names in it each time. */
    AUTO_STRINGS struct string_list words = { 0 };
    if (!shell_unwrap_words(&actor->argv, &words))
        return false;
    struct actor unwrapped = *actor;
    unwrapped.argv = words;
    return match_program(policy, &unwrapped, rule).clause != NULL;
}

static bool names_program(const struct rule *rule, struct glob program)
{
    AUTO_FREE char *text = glob_text(program);
    for (const struct clause *clause = rule->by->programs; clause; clause = clause->next)
        if (glob_matches(clause->pattern, text, strlen(text)))
            return true;
    return false;
}

/* Builds the command that the inner rule spells out, and tries the `ask` against that. */
bool actor_within(const struct policy *policy, const struct actor *actor, const struct rule *inner,
                  const struct rule *ask)
{
    if (!ask->by || !inner->by || ask->by->agent || inner->by->agent)
        return !ask->by || (inner->by && inner->by->agent && ask->by->agent);
    struct program_match match = match_program(policy, actor, inner);
    const struct clause *clause = match.clause;
    if (!clause || (glob_is_wild(clause->pattern) && !names_program(ask, clause->pattern)))
        return false;
    AUTO_STRINGS struct string_list argv = { 0 };
    for (size_t i = 0; i < match.first + clause->word_count && i < actor->argv.count; i++) {
        const struct glob *word = i < match.first ? NULL : &clause->words[i - match.first];
        bool as_given = !word || redact_hash_present(word->bytes);
        string_list_give(&argv, glob_text(as_given ? glob_of(actor->argv.items[i]) : *word));
    }
    struct actor spelled = *actor;
    spelled.argv = argv;
    return match_program(policy, &spelled, ask).clause != NULL;
}
