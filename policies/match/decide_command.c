/* decide_command.c - rules and decisions about commands. */
#include "policies/match/decide_command.h"

#include "policies/match/argv.h"
#include "policies/policy_internal.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct word_key {
    const struct bucket *program;
    uint64_t hash;
};

/* A clause is filed under its last plain word, which a command must have in order to match. */
void commands_file(struct builder *builder, struct clause *clause)
{
    struct policy *policy = builder->policy;
    for (size_t i = clause->word_count; i-- > 0;) {
        struct glob word = clause->words[i];
        if (glob_is_wild(word) || *word.bytes == '-' || redact_is_sealed(word.bytes))
            continue;
        struct word_key key = { builder_bucket(builder, &policy->programs, clause->pattern),
                                stable_hash(word.bytes, word.size) };
        clause->next = hash_table_put(&policy->commands, &key, sizeof key, clause);
        return;
    }
    builder_file(builder, &policy->programs, clause);
}

int commands_add(struct builder *builder, struct rule *rule, const struct token *words,
                 size_t count)
{
    bool open_ended = count && !words[count - 1].quoted && text_equal(words[count - 1].text, "...");
    count -= open_ended;
    if (!count || !*words->text)
        return builder_refuse(builder, "name a program, or * for any");
    if (count == 1 && strchr(words->text, ' ') && !strchr(words->text, '/'))
        builder_warn(builder, rule, "names one program with a space; leave out the quotes");

    struct clause *clause = builder_clause(builder, rule, words->glob);
    clause->open_ended = open_ended;
    clause->word_count = count - 1;
    clause->words = builder_new(builder, count * sizeof *clause->words);
    for (size_t i = 1; i < count; i++)
        clause->words[i - 1] =
            builder_glob(builder, rule->verdict == VERDICT_ALLOW ? words[i].glob : words[i].loose);
    if (!strchr(words->text, '/'))
        commands_file(builder, clause);
    else if (pattern_read_path(builder, words, clause) == 0)
        paths_file(builder, clause);
    else
        return -EINVAL;
    list_add(&builder->probes, clause);
    return 0;
}

/* Such a path means the same file whatever the run has done. */
static bool is_fixed(const struct policy *policy, const char *path)
{
    if (*path != '/' || strstr(path, "/../") || strstr(path, "/./") || strstr(path, "//") ||
        path_within(path, "/proc") || path_within(path, "/dev"))
        return false;
    struct request write = { .kind = KIND_WRITE, .op = OP_MODIFY, .target = path };
    return files_decide(policy, &write).verdict != VERDICT_ALLOW &&
           !policy_is_scratch(policy, path);
}

static char *absolute(const struct request *request, const char *path)
{
    return path_clean(request->cwd ? request->cwd : "/", path);
}

struct search {
    const struct policy *policy;
    const struct request *request;
    bool guards_only;
    struct list *clauses;
};

static size_t count_slashes(struct glob text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.bytes[i] == '/';
    return count;
}

/* One star stays within a name. */
static bool has_depth_of(struct glob pattern, const char *program)
{
    return memmem(pattern.bytes, pattern.size, "\0", 2) ||
           count_slashes(pattern) == count_slashes(glob_of(program));
}

static bool has_words_at(const struct request *request, size_t first, const struct clause *allow)
{
    return argv_begins(&request->argv, first, allow) &&
           (allow->open_ended || request->argv.count <= first + allow->word_count);
}

/* Adds the first clause of each chain that could match. */
static void find_chains(const struct search *search, const char *program, size_t first,
                        struct list *chains)
{
    const struct string_list *argv = &search->request->argv;
    AUTO_LIST(buckets);
    glob_index_match(&search->policy->programs, program, strlen(program), &buckets);
    for (size_t i = 0; i < buckets.count; i++) {
        const struct bucket *bucket = buckets.items[i];
        if (!has_depth_of(bucket->pattern, program))
            continue;
        list_add(chains, bucket->first);
        for (size_t k = first; k < argv->count; k++) {
            struct word_key key = { bucket, stable_hash(argv->items[k], strlen(argv->items[k])) };
            list_add_once(chains, hash_table_get(&search->policy->commands, &key, sizeof key));
        }
    }
}

/* Tries the rules for a program's name or path against the arguments from first on. */
static void search_program(const struct search *search, const char *program, size_t first,
                           bool may_allow)
{
    AUTO_LIST(chains);
    find_chains(search, program, first, &chains);
    may_allow &= !search->guards_only;
    for (size_t i = 0; i < chains.count; i++)
        for (const struct clause *clause = chains.items[i]; clause; clause = clause->next)
            if (clause->rule->verdict == VERDICT_ALLOW
                    ? may_allow && has_words_at(search->request, first, clause)
                    : argv_resembles(&search->request->argv, first, clause))
                list_add_once(search->clauses, clause);
}

/* npm-cli.js and yarn.js are npm and yarn. */
static void search_script_name(const struct search *search, const char *name, size_t first,
                               bool may_allow)
{
    search_program(search, name, first, may_allow);
    AUTO_FREE char *stem = memory_copy(name, strcspn(name, "."));
    if (text_ends(stem, "-cli"))
        stem[strlen(stem) - strlen("-cli")] = 0;
    if (*stem && !text_equal(stem, name))
        search_program(search, stem, first, false);
}

static void search_scripts(const struct search *search)
{
    const struct request *request = search->request;
    const struct string_list *argv = &request->argv;
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (*word == '-')
            continue;
        /* After -c or -e comes code, whose commands are judged as they start. */
        if (strpbrk(word, " \n") && argv_may_be_value(argv, i))
            continue;
        if (text_equal(argv->items[i - 1], "-c"))
            return;
        AUTO_FREE char *path = absolute(request, word);
        bool direct = i == 1 && !request->writable && !strstr(word, "..");
        search_program(search, path, i + 1, direct);
        search_script_name(search, path_name(word), i + 1,
                           direct && is_fixed(search->policy, word));
        if (!argv_may_be_value(argv, i) || text_equal(argv->items[i - 1], "-m"))
            return;
    }
}

static const char *invoked_of(const struct request *request)
{
    if (request->invoked)
        return request->invoked;
    return request->argv.count ? request->argv.items[0] : "";
}

/* A name is only as good as the place where it was found: the run can call a link anything. */
static bool has_honest_name(const struct policy *policy, const struct request *request)
{
    const char *invoked = invoked_of(request);
    return !request->writable && (!request->program || is_fixed(policy, invoked));
}

static void search_command(const struct search *search)
{
    const struct request *request = search->request;
    const char *invoked = invoked_of(request);
    search_program(search, path_name(invoked), 1, has_honest_name(search->policy, request));
    if (request->program || strchr(invoked, '/')) {
        AUTO_FREE char *path = absolute(request, invoked);
        search_program(search, path, 1, !strstr(invoked, ".."));
    }
    if (request->program) {
        search_program(search, request->program, 1, true);
        search_program(search, path_name(request->program), 1, !request->writable);
    }
    if (request->argv.count)
        search_program(search, path_name(request->argv.items[0]), 1, false);
    if (argv_is_interpreter(path_name(invoked)) ||
        (request->program && argv_is_interpreter(path_name(request->program))))
        search_scripts(search);
}

/* The allow's own words are given to the request's program, under all the names that it has. */
static bool command_lifts(const struct clause *allow, const struct clause *ask, const void *data)
{
    const struct search *search = data;
    const struct request *request = search->request;
    if (glob_is_wild(allow->pattern) && !memchr(allow->pattern.bytes, '/', allow->pattern.size)) {
        AUTO_FREE char *program = glob_text(allow->pattern);
        if (!glob_matches(ask->pattern, program, strlen(program)))
            return false;
    }
    struct request literal = *request;
    AUTO_STRINGS struct string_list argv = { 0 };
    size_t first = has_words_at(request, 1, allow) ? 1 : 2;
    if (first == 1 && request->argv.count > 1 && !allow->word_count &&
        text_equal(path_name(request->argv.items[1]), path_name(allow->pattern.bytes)))
        first = 2;
    for (size_t i = 0; i < first; i++)
        string_list_add(&argv, i < request->argv.count ? request->argv.items[i] : "");
    for (size_t i = 0; i < allow->word_count; i++) {
        bool sealed = redact_is_sealed(allow->words[i].bytes) && first + i < request->argv.count;
        string_list_give(
            &argv, glob_text(sealed ? glob_of(request->argv.items[first + i]) : allow->words[i]));
    }
    literal.argv = argv;
    AUTO_LIST(guards);
    search_command(&(struct search){ search->policy, &literal, true, &guards });
    return list_has(&guards, ask);
}

struct decision commands_decide(const struct policy *policy, const struct request *request)
{
    AUTO_LIST(clauses);
    struct search search = { policy, request, false, &clauses };
    search_command(&search);
    struct decision decision =
        clauses_settle(&clauses, policy->defaults[KIND_EXEC], command_lifts, &search);
    if (request->op != OP_OUTSIDE || (decision.verdict == VERDICT_DENY && decision.rule))
        return decision;
    if (!policy->settings.outside)
        return (struct decision){ .verdict = VERDICT_DENY };
    return (struct decision){ VERDICT_ASK, policy->outside, true, false };
}

char *command_program(const struct policy *policy, const struct request *request)
{
    const char *invoked = invoked_of(request);
    if (has_honest_name(policy, request) && *path_name(invoked))
        return string_copy(path_name(invoked));
    if (request->program && (strstr(invoked, "..") || path_within(invoked, "/proc") ||
                             path_within(invoked, "/dev") || !*invoked))
        return string_copy(request->program);
    return absolute(request, invoked);
}
