/* decide_command.c - decisions about commands. */
#include "policies/match/policy_internal.h"

#include "policies/match/argv.h"
#include "policies/match/command_forms.h"
#include "policies/match/command_names.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct command_search {
    const struct policy *policy;
    const struct request *request;
    bool guards_only;
    struct pointer_list *clauses;
};

static bool has_words_at(const struct request *request, size_t first, const struct clause *allow)
{
    return argv_begins(&request->argv, first, allow) &&
           (allow->open_ended || request->argv.count <= first + allow->word_count);
}

/* Adds the first clause of each chain that could match. */
static void find_chains(const struct command_search *search, const char *program,
                        const struct string_list *argv, size_t first, struct pointer_list *chains)
{
    AUTO_POINTER_LIST(buckets);
    glob_index_match(&search->policy->programs, program, strlen(program), &buckets);
    for (size_t i = 0; i < buckets.count; i++) {
        const struct clause_bucket *bucket = buckets.items[i];
        if (!command_name_has_depth(bucket->pattern, program))
            continue;
        pointer_list_add(chains, bucket->first);
        for (size_t k = first; k < argv->count; k++) {
            struct command_word_key key = { bucket,
                                            stable_hash(argv->items[k], strlen(argv->items[k])) };
            pointer_list_add_once(chains,
                                  hash_table_get(&search->policy->commands, &key, sizeof key));
        }
    }
}

static void search_usual_form(const struct command_search *search, const char *program,
                              size_t first)
{
    struct command_form form = { 0 };
    if (!command_usual_form(program, &search->request->argv, first, &form))
        return;
    AUTO_POINTER_LIST(chains);
    find_chains(search, form.program, &form.argv, 1, &chains);
    for (size_t i = 0; i < chains.count; i++)
        for (const struct clause *clause = chains.items[i]; clause; clause = clause->next)
            if (clause->rule->verdict != VERDICT_ALLOW &&
                (form.takes_tasks ? argv_has_tasks : argv_resembles)(&form.argv, 1, clause))
                pointer_list_add_once(search->clauses, clause);
    string_list_release(&form.argv);
}

/* Tries the rules for a program's name or path against the arguments from first on. */
static void search_program(const char *program, size_t first, bool may_allow, const void *data)
{
    const struct command_search *search = data;
    AUTO_POINTER_LIST(chains);
    find_chains(search, program, &search->request->argv, first, &chains);
    may_allow &= !search->guards_only;
    for (size_t i = 0; i < chains.count; i++)
        for (const struct clause *clause = chains.items[i]; clause; clause = clause->next)
            if (clause->rule->verdict == VERDICT_ALLOW
                    ? may_allow && has_words_at(search->request, first, clause)
                    : argv_resembles(&search->request->argv, first, clause))
                pointer_list_add_once(search->clauses, clause);
    search_usual_form(search, program, first);
}

static void search_command(const struct command_search *search)
{
    command_names_each(search->policy, search->request, search_program, search);
}

/* Tests for an override by building the command that the `allow` spells out (the request's
 * program with the rule's words as arguments) and checking whether the `ask` matches that. */
static bool command_overrides(const struct clause *allow, const struct clause *ask,
                              const void *data)
{
    const struct command_search *search = data;
    const struct request *request = search->request;
    if (glob_is_wild(allow->pattern) && !memchr(allow->pattern.bytes, '/', allow->pattern.size)) {
        AUTO_FREE char *program = glob_text(allow->pattern);
        if (!glob_matches(ask->pattern, program, strlen(program)))
            return false;
    }
    struct request literal = *request;
    AUTO_STRINGS struct string_list argv = { 0 };
    /* The rule's words start at argv[1], or at argv[2] if it names an interpreter's script. */
    size_t first = has_words_at(request, 1, allow) ? 1 : 2;
    if (first == 1 && request->argv.count > 1 && !allow->word_count &&
        text_equal(path_name(request->argv.items[1]), path_name(allow->pattern.bytes)))
        first = 2;
    for (size_t i = 0; i < first; i++)
        string_list_add(&argv, i < request->argv.count ? request->argv.items[i] : "");
    for (size_t i = 0; i < allow->word_count; i++) {
        bool hashed = redact_hash_present(allow->words[i].bytes) && first + i < request->argv.count;
        string_list_give(
            &argv, glob_text(hashed ? glob_of(request->argv.items[first + i]) : allow->words[i]));
    }
    literal.argv = argv;
    AUTO_POINTER_LIST(guards);
    search_command(&(struct command_search){ search->policy, &literal, true, &guards });
    return pointer_list_has(&guards, ask);
}

/* `git stash` saves the work and then runs `git reset --hard` from git's own folder of programs.
 * A `deny` for that subcommand is not meant for it, so there an exact `allow` of a shipped profile
 * decides alone. The same words typed by the run name another path, and are denied. */
static const struct rule *find_gits_own_step(const struct request *request,
                                             const struct pointer_list *clauses)
{
    if (request->writable || !text_ends(command_invoked(request), "/git-core/git"))
        return NULL;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        if (clause->rule->shipped && clause->rule->verdict == VERDICT_ALLOW && clause->word_count &&
            !clause->open_ended)
            return clause->rule;
    }
    return NULL;
}

static void drop_excepted(struct pointer_list *clauses)
{
    size_t kept = 0;
    for (size_t i = 0; i < clauses->count; i++)
        if (!((const struct clause *)clauses->items[i])->rule->except_harmless)
            clauses->items[kept++] = clauses->items[i];
    clauses->count = kept;
}

struct decision policy_decide_command(const struct policy *policy, const struct request *request)
{
    AUTO_POINTER_LIST(clauses);
    struct command_search search = { policy, request, false, &clauses };
    search_command(&search);
    if (request->harmless)
        drop_excepted(&clauses);
    struct decision decision = clause_decide(policy, request, &clauses, policy->defaults[KIND_EXEC],
                                             command_overrides, &search);
    const struct rule *step = find_gits_own_step(request, &clauses);
    if (step && !request_leaves_sandbox(request))
        return (struct decision){ .verdict = VERDICT_ALLOW, .rule = step };
    if (!request_leaves_sandbox(request) || (decision.verdict == VERDICT_DENY && decision.rule))
        return decision;
    if (request->op == OP_BROWSE)
        return (struct decision){ VERDICT_ASK, .sensitive = true };
    if (!policy->settings.outside)
        return (struct decision){ .verdict = VERDICT_DENY };
    return (struct decision){ VERDICT_ASK, policy->outside, .sensitive = true };
}
