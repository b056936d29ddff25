#include "tui/client/rule_history.h"

#include "audit/query/query.h"
#include "policies/parse/tokens.h"
#include "policies/suggest/suggest.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/policy_files.h"
#include "supervisor/rules/setup_credentials.h"
#include "tui/client/request_warnings.h"

#include <inttypes.h>

enum { MAX_EXAMPLES = 8, MAX_EVIDENCE = 5 };

/* What a past run's policy would be if the run were started today. */
struct run_policies {
    struct policy *now;
    struct policy *proposed; /* with the extra lines, whose origin is PROPOSED; NULL without any */
    struct string_list credential_files;
};

struct decision_walk {
    struct rule_manager *manager;
    const struct string_list *lines;
    struct hash_table by_run;
    struct hash_table by_options; /* owns the policies, which runs that were started alike share */
    void (*visit)(const struct audit_row *row, const struct run_policies *policies, void *data);
    void *data;
    struct error *error;
};

static bool row_was_asked(const struct audit_row *row)
{
    return row->by != BY_RULE && row->by != BY_DEFAULT;
}

static bool affects_verdicts(const struct tokens *tokens, size_t first)
{
    static const char *const keywords[] = { "allow",   "ask",   "deny",      "decline",  "mask",
                                            "default", "model", "network",   "packages", "host",
                                            "outside", "agent", "agent-only" };
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (tokens_have(tokens, first, keywords[i]))
            return true;
    return false;
}

/* A run's recorded policy has each line with its origin in a trailing comment. Lines from --rule or
 * from a profile given as a file are copied, and named profiles are loaded again. The rest come
 * from the usual files, which are read afresh. */
static void recover_option(const char *recorded, const char *config, struct rule_sources *sources)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    if (tokens_split(recorded, NULL, &tokens, &ignored) < 0)
        return;
    const char *origin = recorded + tokens.end + strspn(recorded + tokens.end, " #");
    size_t first = tokens_have(&tokens, 0, "optional");
    bool users_own = path_within(origin, config) && !strstr(origin, "/profiles/");
    bool from_file = strchr(origin, ':') && !strstr(origin, PROJECT_POLICY ":") && !users_own;
    if (text_equal(origin, "command line") || from_file) {
        if (affects_verdicts(&tokens, first))
            string_list_give(&sources->lines, string_format("%s%.*s", first ? "" : "optional ",
                                                            (int)tokens.end, recorded));
    } else if (!text_equal(origin, "base") && !string_list_contains(&sources->profiles, origin) &&
               policy_files_have_profile(origin)) {
        string_list_add(&sources->profiles, origin);
    }
}

void rule_history_add_run_options(const struct audit_run *run, struct rule_sources *sources)
{
    AUTO_FREE char *config = xdg_dir_path(XDG_DIR_CONFIG);
    AUTO_FREE char *recorded = string_copy(run->policy);
    for (char *rest = recorded, *line; (line = strsep(&rest, "\n"));)
        recover_option(line, config, sources);
}

static int make_policies(struct decision_walk *walk, const struct audit_run *run,
                         struct rule_sources sources, struct run_policies *policies)
{
    AUTO(project_release) struct project project = { 0 };
    if (project_find(run->workspace, &project, walk->error) < 0)
        project = (struct project){ .workspace = string_copy(run->workspace), .home = xdg_home() };
    free(project.root);
    project.root = string_copy(run->project);
    sources.project = &project;
    struct audit *audit = walk->manager->audit;
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = rulebook_open(&sources, audit, &rulebook, NULL, walk->error);
    if (result == 0)
        result = rulebook_policy(rulebook, audit, 0, &policies->now, NULL, walk->error);
    if (result == 0)
        setup_list_credential_files(rulebook_setup(rulebook), policies->now,
                                    &policies->credential_files);
    if (result == 0 && walk->lines)
        result =
            rulebook_policy_with(rulebook, audit, 0, walk->lines, &policies->proposed, walk->error);
    return result;
}

static int find_for_run(struct decision_walk *walk, const struct audit_run *run,
                        struct run_policies **policies)
{
    struct rule_sources sources = { 0 };
    rule_history_add_run_options(run, &sources);
    AUTO_FREE char *profiles = shell_join(&sources.profiles);
    AUTO_FREE char *lines = shell_join(&sources.lines);
    AUTO_FREE char *key = string_format("%s\n%s\n%s", run->workspace, profiles, lines);
    int result = 0;
    *policies = hash_table_get(&walk->by_options, key, strlen(key));
    if (!*policies) {
        *policies = memory_new(sizeof **policies);
        hash_table_put(&walk->by_options, key, strlen(key), *policies);
        result = make_policies(walk, run, sources, *policies);
    }
    string_list_release(&sources.profiles);
    string_list_release(&sources.lines);
    return result;
}

/* What a file held, or a command would have destroyed, is not recorded; only what came of it. */
static void describe_content(const struct audit_row *row, struct request *request)
{
    request->harmless = !row->sensitive;
    request->no_credential = !row->secret && !row->sensitive;
    request->maskable = request->op == OP_READ;
}

struct request *rule_history_request(const struct audit_row *row)
{
    struct error ignored;
    AUTO_TOKENS struct tokens words;
    tokens_split(row->command ?: "", NULL, &words, &ignored);
    struct request *request = request_copy(&row->request);
    describe_content(row, request);
    request->actor.kind = row->by_agent ? ACTOR_AGENT : ACTOR_COMMAND;
    request->this_run = row->rule && strstr(row->rule, " --this-run");
    request->actor.cwd = string_copy(row->workspace);
    for (size_t i = 0; i < words.count; i++)
        string_list_add(&request->actor.argv, words.items[i].text);
    return request;
}

struct decision rule_history_decide(const struct policy *policy, const struct audit_row *row)
{
    struct request *request = policy_names_actors(policy) ? rule_history_request(row) : NULL;
    struct request decided = request ? *request : row->request;
    describe_content(row, &decided);
    struct decision decision = policy_decide(policy, &decided);
    request_free(request);
    return decision;
}

static int visit_row(const struct audit_row *row, void *data)
{
    struct decision_walk *walk = data;
    struct run_policies *policies = hash_table_get(&walk->by_run, &row->run, sizeof row->run);
    if (!policies) {
        AUTO_FREE char *id = string_format("%" PRId64, row->run);
        struct audit_run *run = NULL;
        int result = audit_run_find(walk->manager->audit, id, &run, walk->error);
        if (result < 0)
            return result;
        result = find_for_run(walk, run, &policies);
        audit_run_free(run);
        if (result < 0)
            return result;
        hash_table_put(&walk->by_run, &row->run, sizeof row->run, policies);
    }
    walk->visit(row, policies, walk->data);
    return 0;
}

static void free_policies(void *value)
{
    struct run_policies *policies = value;
    policy_unref(policies->now);
    policy_unref(policies->proposed);
    string_list_release(&policies->credential_files);
    free(policies);
}

/* Visits the recorded decisions in the scope that pass the filter, each with the policies of its
 * run. lines may be NULL. */
static int walk_decisions(struct rule_manager *manager, const struct history_scope *scope,
                          struct audit_filter filter, const struct string_list *lines,
                          void (*visit)(const struct audit_row *row,
                                        const struct run_policies *policies, void *data),
                          void *data, struct error *error)
{
    struct decision_walk walk = {
        .manager = manager, .lines = lines, .visit = visit, .data = data, .error = error
    };
    bool everywhere = scope->run || scope->every_project || !manager->has_project;
    filter.decisions = true;
    filter.run = scope->run;
    filter.since_ms = scope->since_ms;
    filter.project = everywhere ? NULL : manager->project.root;
    int result = audit_query(manager->audit, &filter, visit_row, &walk, error);
    hash_table_release(&walk.by_run, NULL);
    hash_table_release(&walk.by_options, free_policies);
    return result;
}

enum replay_change { QUESTION_SAVED, NOW_ALLOWED, NOW_BLOCKED, NOW_ASKED, CHANGE_COUNT };

static const char *const change_names[CHANGE_COUNT] = { "questions_saved", "now_allowed",
                                                        "now_blocked", "now_asked" };

struct replay_totals {
    int64_t requests;
    int64_t counts[CHANGE_COUNT];
    int shown[CHANGE_COUNT];
    struct hash_table seen;
    struct json_object *examples;
};

static bool is_first(struct replay_totals *totals, enum replay_change change, int64_t run,
                     const struct audit_row *row)
{
    AUTO_FREE char *key =
        string_format("%d %" PRId64 " %s %s", change, run, row->kind, row->target);
    return !hash_table_put(&totals->seen, key, strlen(key), totals);
}

static void note(struct replay_totals *totals, enum replay_change change,
                 const struct audit_row *row)
{
    if (!is_first(totals, change, row->run, row))
        return;
    totals->counts[change]++;
    if (totals->shown[change] == MAX_EXAMPLES || !is_first(totals, change, 0, row))
        return;
    totals->shown[change]++;
    struct json_object *example = json_object_new_object();
    json_set_text(example, "change", change_names[change]);
    json_set_text(example, "kind", row->kind);
    json_set_text(example, "target", row->target);
    json_object_array_add(totals->examples, example);
}

static void try_row(const struct audit_row *row, const struct run_policies *policies, void *data)
{
    struct replay_totals *totals = data;
    totals->requests++;
    /* A built-in refusal, which no rule can override. */
    if (row->verdict == VERDICT_DENY && row->by == BY_DEFAULT && row->reason)
        return;
    struct decision after = rule_history_decide(policies->proposed, row);
    bool by_new_line = after.rule && text_equal(after.rule->origin, PROPOSED);
    if (!by_new_line && after.verdict == rule_history_decide(policies->now, row).verdict)
        return;
    if (row_was_asked(row) && after.verdict != VERDICT_ASK)
        note(totals, QUESTION_SAVED, row);
    if (!row_was_asked(row) && after.verdict == VERDICT_ASK)
        note(totals, NOW_ASKED, row);
    if (row->verdict == VERDICT_DENY && after.verdict == VERDICT_ALLOW)
        note(totals, NOW_ALLOWED, row);
    if (row->verdict == VERDICT_ALLOW && after.verdict == VERDICT_DENY)
        note(totals, NOW_BLOCKED, row);
}

/* A malformed line is an error even where there is no history. */
static int check_lines(struct rule_manager *manager, const struct string_list *lines,
                       struct error *error)
{
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    AUTO_POLICY struct policy *policy = NULL;
    int result = rulebook_open(&manager->sources, manager->audit, &rulebook, NULL, error);
    return result < 0 ? result
                      : rulebook_policy_with(rulebook, manager->audit, 0, lines, &policy, error);
}

int rule_history_replay(struct rule_manager *manager, const struct history_scope *scope,
                        const struct string_list *lines, struct json_object **result,
                        struct error *error)
{
    AUTO_JSON struct json_object *examples = json_object_new_array();
    struct replay_totals totals = { .examples = examples };
    int outcome = check_lines(manager, lines, error);
    if (outcome == 0)
        outcome = walk_decisions(manager, scope, (struct audit_filter){ 0 }, lines, try_row,
                                 &totals, error);
    hash_table_release(&totals.seen, NULL);
    if (outcome < 0)
        return outcome;
    *result = json_object_new_object();
    json_set_int(*result, "requests", totals.requests);
    for (enum replay_change change = 0; change < CHANGE_COUNT; change++)
        json_set_int(*result, change_names[change], totals.counts[change]);
    json_object_object_add(*result, "examples", TAKE(examples));
    return 0;
}

struct project_evidence {
    struct policy *policy;
    struct pointer_list evidence;
    struct hash_table by_target;
    struct request_warnings warnings;
};

struct suggest_state {
    const struct history_scope *scope;
    struct hash_table by_project; /* by project */
    struct hash_table counted;
};

static struct evidence *evidence_for(struct suggest_state *state, const struct audit_row *row,
                                     const struct run_policies *policies, const char *key)
{
    struct project_evidence *collected =
        hash_table_get(&state->by_project, row->project, strlen(row->project));
    if (!collected) {
        collected = memory_new(sizeof *collected);
        collected->policy = policy_ref(policies->now);
        string_list_add_all(&collected->warnings.credentials.files, &policies->credential_files);
        pointer_list_init(&collected->evidence);
        hash_table_put(&state->by_project, row->project, strlen(row->project), collected);
    }
    struct evidence *piece = hash_table_get(&collected->by_target, key, strlen(key));
    if (!piece) {
        piece = pointer_list_keep(&collected->evidence, memory_new(sizeof *piece));
        piece->request = request_copy(&row->request);
        hash_table_put(&collected->by_target, key, strlen(key), piece);
    }
    return piece;
}

static bool is_in_scope(const struct history_scope *scope, const struct audit_row *row)
{
    return (!scope->run || row->run == scope->run) && row->time_ms >= scope->since_ms;
}

/* Counts each question that would still be asked today, once per run, and notes each refusal by a
 * user. */
static void gather(const struct audit_row *row, const struct run_policies *policies, void *data)
{
    struct suggest_state *state = data;
    bool refused = row->by == BY_PERSON && row->verdict == VERDICT_DENY;
    struct decision now = rule_history_decide(policies->now, row);
    bool needs_user = row->sensitive || row->redacted || now.sensitive;
    bool could_suggest =
        now.verdict == VERDICT_ASK && !needs_user && is_in_scope(state->scope, row);
    if (!refused && !could_suggest)
        return;
    AUTO_FREE char *key =
        string_format("%s %d %s %s", row->kind, row->request.directory,
                      row->request.address ? row->request.address : "", row->target);
    struct evidence *piece = evidence_for(state, row, policies, key);
    piece->refused |= refused;
    AUTO_FREE char *in_run = string_format("%" PRId64 " %s", row->run, key);
    if (hash_table_put(&state->counted, in_run, strlen(in_run), piece))
        return;
    ++*(row->by == BY_PERSON            ? &piece->answered
        : row->verdict == VERDICT_ALLOW ? &piece->learned
                                        : &piece->missed);
}

static void add_count(struct json_object *suggestion, const char *key, unsigned count)
{
    json_set_int(suggestion, key, json_get_int(suggestion, key) + count);
}

static void add_evidence(struct json_object *suggestion, const struct evidence *piece)
{
    add_count(suggestion, "questions", piece->answered + piece->missed + piece->learned);
    add_count(suggestion, "answered", piece->answered);
    add_count(suggestion, "missed", piece->missed);
    add_count(suggestion, "learned", piece->learned);
    struct json_object *targets = json_get(suggestion, "evidence", json_type_array);
    if (json_object_array_length(targets) < MAX_EVIDENCE)
        json_object_array_add(targets, json_from_text(piece->request->target));
}

static void add_suggestions(struct project_evidence *collected, const char *project,
                            struct json_object *array)
{
    struct hash_table by_line = { 0 };
    suggest_rules(collected->policy, &collected->evidence);
    for (size_t i = 0; i < collected->evidence.count; i++) {
        const struct evidence *piece = collected->evidence.items[i];
        if (!piece->line)
            continue;
        struct json_object *suggestion = hash_table_get(&by_line, piece->line, strlen(piece->line));
        if (!suggestion) {
            suggestion = json_object_new_object();
            json_set_text(suggestion, "line", piece->line);
            json_set_text(suggestion, "project", project);
            request_warnings_set(&collected->warnings, piece->request, suggestion);
            json_object_object_add(suggestion, "evidence", json_object_new_array());
            json_object_array_add(array, suggestion);
            hash_table_put(&by_line, piece->line, strlen(piece->line), suggestion);
        }
        add_evidence(suggestion, piece);
    }
    hash_table_release(&by_line, NULL);
}

static void free_project_evidence(void *value)
{
    struct project_evidence *collected = value;
    for (size_t i = 0; i < collected->evidence.count; i++) {
        struct evidence *piece = collected->evidence.items[i];
        request_free(piece->request);
        free(piece->line);
    }
    pointer_list_free(&collected->evidence);
    hash_table_release(&collected->by_target, NULL);
    policy_unref(collected->policy);
    request_warnings_release(&collected->warnings);
    free(collected);
}

static int best_first(const void *one, const void *other)
{
    struct json_object *a = *(struct json_object *const *)one;
    struct json_object *b = *(struct json_object *const *)other;
    int64_t lead = json_get_int(b, "questions") - json_get_int(a, "questions");
    return lead ? (lead > 0) - (lead < 0)
                : strcmp(json_get_name(a, "line"), json_get_name(b, "line"));
}

int rule_history_suggest(struct rule_manager *manager, const struct history_scope *scope,
                         struct json_object *array, struct error *error)
{
    /* A user's refusal blocks a suggestion even if it lies outside the scope, so walk all runs. */
    struct history_scope all = { .every_project = scope->every_project || scope->run };
    struct suggest_state state = { .scope = scope };
    int result = walk_decisions(manager, &all, (struct audit_filter){ .asked = true }, NULL, gather,
                                &state, error);
    for (struct hash_cursor at = { 0 }; result == 0 && hash_table_next(&state.by_project, &at);)
        add_suggestions(at.value, at.key, array);
    json_object_array_sort(array, best_first);
    hash_table_release(&state.by_project, free_project_evidence);
    hash_table_release(&state.counted, NULL);
    return result;
}
