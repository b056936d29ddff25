#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <stdarg.h>

void *builder_new(struct policy_builder *builder, size_t size)
{
    return arena_new(&builder->policy->memory, size);
}

const char *builder_copy(struct policy_builder *builder, const char *text)
{
    return arena_text(&builder->policy->memory, text);
}

struct glob builder_glob(struct policy_builder *builder, struct glob glob)
{
    glob.bytes = arena_copy(&builder->policy->memory, glob.bytes, glob.size);
    return glob;
}

struct clause *builder_clause(struct policy_builder *builder, const struct rule *rule,
                              struct glob pattern)
{
    struct clause *clause = builder_new(builder, sizeof *clause);
    clause->rule = rule;
    clause->pattern = pattern.size ? builder_glob(builder, pattern) : pattern;
    return clause;
}

struct rule *builder_rule(struct policy_builder *builder, enum verdict verdict, enum kind kind)
{
    const struct line *line = builder->line;
    struct rule *rule = builder_new(builder, sizeof *rule);
    *rule = (struct rule){ .verdict = verdict,
                           .kind = kind,
                           .text = line->text,
                           .origin = line->origin,
                           .reason = line->reason,
                           .id = line->id,
                           .created_ms = line->created_ms,
                           .shipped = line->shipped,
                           .guards_policy = line->guards_policy,
                           .untrusted = line->untrusted,
                           .yields = line->yields,
                           .proposed = line->proposed };
    return rule;
}

struct clause_bucket *builder_bucket(struct policy_builder *builder, struct glob_index *index,
                                     struct glob pattern)
{
    struct clause_bucket *bucket = glob_index_get(index, pattern);
    if (!bucket) {
        bucket = builder_new(builder, sizeof *bucket);
        bucket->pattern = pattern;
        glob_index_put(index, pattern, bucket);
    }
    return bucket;
}

void builder_index(struct policy_builder *builder, struct glob_index *index, struct clause *clause)
{
    struct clause_bucket *bucket = builder_bucket(builder, index, clause->pattern);
    clause->next = bucket->first;
    bucket->first = clause;
}

void builder_warn(struct policy_builder *builder, const struct rule *rule, const char *format, ...)
{
    if (!builder->warnings || rule->shipped)
        return;
    char what[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    string_list_give(builder->warnings,
                     string_format("%s: `%.300s` %s", rule->origin, rule->text, what));
}

static const char *environment_value(const struct policy_env *env, const char *name)
{
    for (char *const *at = env->environment; at && *at; at++)
        if (text_starts(*at, name) && (*at)[strlen(name)] == '=')
            return *at + strlen(name) + 1;
    return NULL;
}

char *policy_agent_folder(const struct policy_env *env, const char *name)
{
    static const struct {
        const char *name;
        const char *moved_by;
        const char *in_moved;
        const char *in_home;
    } folders[] = { { "CLAUDE_DIR", "CLAUDE_CONFIG_DIR", ".", ".claude" },
                    { "CODEX_DIR", "CODEX_HOME", ".", ".codex" },
                    { "GEMINI_DIR", "GEMINI_CLI_HOME", ".gemini", ".gemini" },
                    { "COPILOT_DIR", "COPILOT_HOME", ".", ".copilot" },
                    { "QWEN_DIR", "QWEN_HOME", ".", ".qwen" },
                    { "OPENCODE_DIR", "XDG_CONFIG_HOME", "opencode", ".config/opencode" },
                    { "OPENCODE_DATA", "XDG_DATA_HOME", "opencode", ".local/share/opencode" },
                    { "OPENCODE_STATE", "XDG_STATE_HOME", "opencode", ".local/state/opencode" },
                    { "AMP_DIR", "XDG_CONFIG_HOME", "amp", ".config/amp" },
                    { "AMP_DATA", "XDG_DATA_HOME", "amp", ".local/share/amp" } };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!text_equal(name, folders[i].name))
            continue;
        const char *value = environment_value(env, folders[i].moved_by);
        AUTO_FREE char *moved = value && *value ? path_clean(env->workspace, value) : NULL;
        return path_clean(moved ?: env->home, moved ? folders[i].in_moved : folders[i].in_home);
    }
    return NULL;
}

static const char *variable_value(const char *name, const void *data)
{
    struct policy_builder *builder = (struct policy_builder *)data;
    const struct policy_env *env = builder->env;
    const struct {
        const char *name;
        const char *value;
    } own[] = { { "HOME", env->home },
                { "WORKSPACE", env->workspace },
                { "GIT_DIR", env->git_dir },
                { "GIT_COMMON_DIR", env->git_common_dir },
                { "PARENTS", builder->parent } };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (text_equal(name, own[i].name))
            return own[i].value;
    AUTO_FREE char *folder = policy_agent_folder(env, name);
    return folder ? builder_copy(builder, folder) : environment_value(env, name);
}

static int unknown_word(struct policy_builder *builder, const char *word)
{
    return builder_error(builder,
                         "unknown word `%.200s`; a line starts with allow, ask, deny or a "
                         "setting such as env (see `gatehouse rules --help`)",
                         word);
}

static int add_pattern(struct policy_builder *builder, struct rule *rule,
                       const struct policy_token *words, size_t count)
{
    static rule_parser *const parsers[KIND_COUNT] = { parse_path_rule, parse_path_rule,
                                                      parse_command_rule, parse_host_rule,
                                                      parse_http_rule };
    if (stray_syntax_check(builder, rule, words, count) < 0)
        return -EINVAL;
    return parse_with_patterns(builder, rule, parsers[rule->kind], words, count);
}

/* Takes the words after the rule's kind. */
static int add_rule(struct policy_builder *builder, struct rule *rule,
                    const struct policy_token *words, size_t count)
{
    size_t by = parse_find_actor(rule, words, count);
    if (by == count)
        return add_pattern(builder, rule, words, count);
    struct rule *for_actor = builder_new(builder, sizeof *for_actor);
    *for_actor = *rule;
    int result = parse_actor(builder, for_actor, words + by + 1, count - by - 1);
    if (result == 0)
        result = add_pattern(builder, for_actor, words, by);
    /* A command may have an option named --by. So a guard is also read with --by as one of the
     * command's words. So is a saved rule that is valid only in that reading, or it would make
     * later runs fail. */
    bool as_written = result == 0 ? rule->verdict != VERDICT_ALLOW : rule->id > 0;
    return rule->kind == KIND_EXEC && as_written ? add_pattern(builder, rule, words, count)
                                                 : result;
}

static int add_words(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    bool declines = strcasecmp(words->text, "decline") == 0;
    bool masks = strcasecmp(words->text, "mask") == 0;
    int verdict = declines ? VERDICT_DENY : masks ? VERDICT_ASK : verdict_parse(words->text);
    if (verdict < 0) {
        int result = parse_setting(builder, words, count);
        return result <= 0 ? result : unknown_word(builder, words->text);
    }
    int kind = count > 1 ? kind_parse(words[1].text) : -1;
    if (masks && kind != KIND_READ)
        return builder_error(builder, "after `mask` comes read");
    if (kind < 0)
        return builder_error(builder, "after `%s` comes read, write, exec, connect or http%s%.200s",
                             words->text, count > 1 ? ", not " : "",
                             count > 1 ? words[1].text : "");
    if (declines && kind == KIND_EXEC)
        return builder_error(builder, "a command cannot be declined; deny it");
    struct rule *rule = builder_rule(builder, verdict, kind);
    rule->declines = declines;
    /* It also allows, so in a file that is not trusted it only asks. */
    rule->masks = masks && !rule->untrusted;
    rule->if_credential = masks;
    return add_rule(builder, rule, words + 2, count - 2);
}

/* Makes the line, without its comment, the current one. */
static const struct line *keep_line(struct policy_builder *builder, const struct line *line,
                                    size_t start, size_t end)
{
    struct line *kept = builder_new(builder, sizeof *kept);
    *kept = *line;
    kept->text = builder_glob(builder, (struct glob){ line->text + start, end - start }).bytes;
    kept->origin = builder_copy(builder, line->origin);
    kept->reason = builder_copy(builder, line->reason);
    return builder->line = kept;
}

static int add_startup_line(struct policy_builder *builder, const struct line *line)
{
    size_t start, end;
    if (parse_startup_bounds(line->text, &start, &end, builder->error) < 0)
        return -EINVAL;
    pointer_list_add(&builder->policy->lines, keep_line(builder, line, start, end));
    return parse_startup(builder);
}

static int add_line(struct policy_builder *builder, const struct line *line, bool listed)
{
    AUTO_TOKENS struct tokens tokens;
    struct variables variables = { variable_value, builder };
    int result = tokens_split(line->text, &variables, &tokens, builder->error);
    size_t optional = tokens_have(&tokens, 0, "optional");
    if (optional && tokens.unset)
        return 0;
    if (result < 0 || !tokens.count)
        return result;
    if (tokens.count == optional)
        return builder_error(builder, "`optional` comes before another line");

    const struct line *kept = keep_line(builder, line, tokens.start, tokens.end);
    result = add_words(builder, tokens.items + optional, tokens.count - optional);
    /* A built-in line can fail only because of an odd value in the environment; skip it. */
    if (result < 0 && optional && line->shipped)
        return 0;
    if (listed)
        pointer_list_add(&builder->policy->lines, kept);
    return result;
}

static int add_for_each_parent(struct policy_builder *builder, const struct line *line)
{
    AUTO_FREE char *folder = string_copy(builder->env->workspace);
    int result = 0;
    for (bool first = true; result == 0 && (first || strlen(folder) > 1); first = false) {
        char *slash = strrchr(folder, '/');
        slash[slash == folder] = 0;
        builder->parent = folder;
        result = add_line(builder, line, first);
    }
    builder->parent = NULL;
    return result;
}

/* An unknown first word may be a mistyped `deny`, so it is an error even in an untrusted file. */
static int skip_untrusted(struct policy_builder *builder, const struct line *line)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(line->text, NULL, &tokens, &ignored);
    size_t first = tokens_have(&tokens, 0, "optional");
    if (first >= tokens.count || tokens_have(&tokens, first, "allow") ||
        tokens_have(&tokens, first, "decline") || parse_is_setting(tokens.items[first].text))
        return 0;
    return unknown_word(builder, tokens.items[first].text);
}

static int take_line(struct policy_builder *builder, const struct line *line)
{
    if (parse_is_startup(line->text))
        return line->untrusted ? 0 : add_startup_line(builder, line);
    if (line->untrusted && !line_tightens(line->text))
        return skip_untrusted(builder, line);
    bool repeated = strstr(line->text, "$PARENTS/") || strstr(line->text, "${PARENTS}/");
    return repeated ? add_for_each_parent(builder, line) : add_line(builder, line, true);
}

static int add_lines(struct policy_builder *builder, const struct lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        const struct line *line = &lines->items[i];
        if (take_line(builder, line) == 0)
            continue;
        if (line->layer == LAYER_COMMAND_LINE || line->id)
            return error_prefix(builder->error, EINVAL, "%s: `%.300s`", line->origin, line->text);
        return error_prefix(builder->error, EINVAL, "%s", line->origin);
    }
    return 0;
}

static void add_own_folders(struct policy_builder *builder)
{
    static const struct rule own = { .verdict = VERDICT_DENY,
                                     .kind = KIND_READ,
                                     .text = "gatehouse's own folders are closed to every run",
                                     .origin = "built in",
                                     .shipped = true,
                                     .own = true };
    for (size_t i = 0; i < builder->env->forbidden.count; i++) {
        struct glob folder = glob_of(builder->env->forbidden.items[i]);
        path_trie_add(&builder->policy->files, builder_clause(builder, &own, folder));
    }
}

static struct policy *policy_new(void)
{
    struct policy *policy = memory_new(sizeof *policy);
    atomic_init(&policy->references, 1);
    pointer_list_init(&policy->lines);
    path_trie_init(&policy->files, &policy->memory);
    path_trie_init(&policy->packages, &policy->memory);
    path_trie_init(&policy->sockets, &policy->memory);
    path_trie_init(&policy->requests, &policy->memory);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        policy->defaults[kind] =
            kind == KIND_EXEC || kind == KIND_HTTP ? VERDICT_ALLOW : VERDICT_ASK;
    return policy;
}

static void builder_release(struct policy_builder *builder)
{
    policy_unref(builder->policy);
    pointer_list_release(&builder->paths);
    pointer_list_release(&builder->resolved);
    pointer_list_release(&builder->shadow_checks);
    hash_table_release(&builder->links, NULL);
    hash_table_release(&builder->winners, NULL);
}

static int add_and_follow(struct policy_builder *builder, const struct lines *lines)
{
    pointer_list_init(&builder->paths);
    pointer_list_init(&builder->resolved);
    pointer_list_init(&builder->shadow_checks);
    int result = add_lines(builder, lines);
    if (result == 0)
        parse_path_follow_links(builder);
    return result;
}

/* Fills the builder's policy, but does not yet work out which rules override others. */
static int compile(struct policy_builder *builder, const struct lines *lines)
{
    builder->policy = policy_new();
    builder->policy->home = builder_copy(builder, builder->env->home);
    builder->policy->workspace = builder_copy(builder, builder->env->workspace);
    builder->policy->keeps_secrets = builder->env->keeps_secrets;
    add_own_folders(builder);
    int result = add_and_follow(builder, lines);
    const char *agent = environment_value(builder->env, "SSH_AUTH_SOCK");
    if (agent && *agent == '/')
        builder->policy->ssh_agent = parse_path_real(builder, agent);
    return result;
}

int policy_build(const struct policy_env *env, const struct lines *lines, struct policy **policy,
                 struct string_list *warnings, struct error *error)
{
    AUTO(builder_release)
    struct policy_builder builder = { .env = env, .warnings = warnings, .error = error };
    int result = compile(&builder, lines);
    if (result < 0)
        return result;
    path_trie_find_overrides(&builder.policy->files);
    path_trie_find_overrides(&builder.policy->sockets);
    path_trie_find_overrides(&builder.policy->requests);
    if (warnings)
        shadowed_rules_warn(&builder);
    *policy = TAKE(builder.policy);
    return 0;
}

/* Earlier rules follow a symlink only if no run can change it. An `allow write` could make that
 * untrue, and a guard could make it true. */
static bool leaves_earlier_rules(const struct policy *policy, const struct lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *text = lines->items[i].text;
        if (!text_starts(text, "allow read ") && !text_starts(text, "mask read ") &&
            (!text_starts(text, "ask write ") || policy->met_runs_link))
            return false;
    }
    return true;
}

bool policy_extend(const struct policy_env *env, const struct lines *lines, struct policy *policy)
{
    if (!leaves_earlier_rules(policy, lines))
        return false;
    struct error ignored;
    AUTO(builder_release)
    struct policy_builder builder = { policy_ref(policy), env, .error = &ignored };
    if (add_and_follow(&builder, lines) < 0)
        return false;
    path_trie_find_overrides(&policy->files);
    return true;
}

static void visit_allows(const struct pointer_list *clauses, allow_visitor *visit, void *data)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        if (clause->rule->verdict != VERDICT_ALLOW)
            continue;
        struct request *request = clause_example(clause);
        visit(clause->rule, request, data);
        request_free(request);
    }
}

int policy_each_allow(const struct policy_env *env, const struct lines *lines, allow_visitor *visit,
                      void *data, struct error *error)
{
    AUTO(builder_release) struct policy_builder builder = { .env = env, .error = error };
    int result = compile(&builder, lines);
    if (result < 0)
        return result;
    visit_allows(&builder.shadow_checks, visit, data);
    visit_allows(&builder.resolved, visit, data);
    return 0;
}

char *policy_expand_word(const struct policy_env *env, const char *word)
{
    struct error ignored;
    struct policy_builder builder = { .env = env };
    AUTO_TOKENS struct tokens tokens;
    int result =
        tokens_split(word, &(struct variables){ variable_value, &builder }, &tokens, &ignored);
    return result == 0 && tokens.count == 1 ? string_copy(tokens.items[0].text) : NULL;
}
