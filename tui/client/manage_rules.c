#include "tui/client/manage_rules.h"

#include "audit/query/query.h"
#include "policies/ip_network.h"
#include "policies/match/git_discard.h"
#include "policies/parse/tokens.h"
#include "policies/redact/redact.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/toolchains.h"
#include "tui/client/request_warnings.h"

#include <ctype.h>

int manage_rules_open(struct audit *audit, const char *workspace, struct rule_manager *manager,
                      struct error *error)
{
    *manager = (struct rule_manager){ .audit = audit, .sources.project = &manager->project };
    int result = project_find(workspace, &manager->project, error);
    manager->has_project = result == 0;
    if (result == 0 || workspace)
        return result;
    manager->project = (struct project){ .workspace = string_copy("/nonexistent"),
                                         .root = string_copy("/nonexistent"),
                                         .home = xdg_home() };
    return 0;
}

void manage_rules_release(struct rule_manager *manager)
{
    project_release(&manager->project);
    string_list_release(&manager->sources.profiles);
    string_list_release(&manager->sources.lines);
}

struct rule_listing {
    struct audit *audit;
    struct json_object *array;
    struct error *error;
};

static void set_time(struct json_object *object, const char *key, int64_t wall_ms)
{
    json_set_text(object, key, wall_ms ? time_label(wall_ms).text : NULL);
}

static int list_rule(const struct saved_rule *rule, void *data)
{
    static const char *const lifetimes[] = { "once", "run", "project", "always", "a while" };
    struct rule_listing *listing = data;
    struct audit_use use;
    int result = audit_rule_use(listing->audit, rule->id, rule->line, &use, listing->error);
    if (result < 0)
        return result;
    struct json_object *object = json_object_new_object();
    AUTO_FREE char *line = string_copy(rule->line);
    redact_hash_strip(line);
    json_object_object_add(object, "id", rule->id ? json_object_new_int64(rule->id) : NULL);
    json_set_text(object, "line", line);
    json_set_text(object, "origin", rule->origin);
    json_set_text(object, "for", rule->id ? lifetimes[rule->lifetime] : NULL);
    json_set_text(object, "project", rule->project);
    json_object_object_add(object, "run", rule->run ? json_object_new_int64(rule->run) : NULL);
    json_set_text(object, "reason", rule->reason);
    set_time(object, "expires", rule->expires_ms);
    json_set_int(object, "hits", use.hits);
    set_time(object, "last_used", use.last_ms);
    json_set_int(object, "last_used_ms", use.last_ms);
    json_object_array_add(listing->array, object);
    return 0;
}

static int policy_now(struct rule_manager *manager, struct rulebook **rulebook,
                      struct policy **policy, struct error *error)
{
    int result = rulebook_open(&manager->sources, manager->audit, rulebook, NULL, error);
    return result < 0 ? result : rulebook_policy(*rulebook, manager->audit, 0, policy, NULL, error);
}

int manage_rules_list(struct rule_manager *manager, unsigned flags, struct json_object *array,
                      struct error *error)
{
    struct rule_listing listing = { manager->audit, array, error };
    const char *project = flags & LIST_EVERY_PROJECT ? NULL : manager->project.root;
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = saved_each(manager->audit, project, -1, list_rule, &listing, error);
    if (result == 0)
        result = policy_now(manager, &rulebook, &policy, error);
    const struct line *line;
    for (size_t i = 0; result == 0 && (line = policy_line_at(policy, i)); i++)
        if (!line->id && (!line->shipped || flags & LIST_SHIPPED))
            result = list_rule(&(struct saved_rule){ .line = line->text, .origin = line->origin },
                               &listing);
    return result;
}

int manage_rules_add(struct rule_manager *manager, struct saved_rule *rule,
                     struct string_list *warnings, struct error *error)
{
    if (!manager->has_project && rule->lifetime != FOR_ALWAYS)
        return error_message(error, EINVAL, "this is no project; go to one, or save --for always");
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = rulebook_open(&manager->sources, manager->audit, &rulebook, NULL, error);
    if (result == 0)
        result = rulebook_check(rulebook, manager->audit, rule->line, warnings, error);
    if (result < 0)
        return result;
    AUTO_TOKENS struct tokens tokens;
    if (tokens_split(rule->line, NULL, &tokens, error) < 0 || !tokens.count)
        return error_message(error, EINVAL, "the line is empty");
    AUTO_FREE char *line = memory_copy(rule->line + tokens.start, tokens.end - tokens.start);
    rule->project = rule->lifetime == FOR_ALWAYS ? NULL : manager->project.root;
    rule->created_ms = clock_wall_ms();
    struct saved_rule trimmed = *rule;
    trimmed.line = line;
    result = saved_add(manager->audit, &trimmed, error);
    rule->id = trimmed.id;
    return result;
}

static char *real_path(const struct policy *policy, const char *path)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (text_equal(path, "~") || text_starts(path, "~/")) {
        AUTO_FREE char *in_home = path_clean(policy_home(policy), path[1] ? path + 2 : ".");
        return io_real_path(in_home);
    }
    AUTO_FREE char *absolute = *path == '/' ? string_copy(path) : path_join(cwd ? cwd : "/", path);
    AUTO_FREE char *real = io_real_path(absolute);
    return path_clean("/", real);
}

static void describe_file(const struct policy *policy, const char *path, struct request *request)
{
    request->target = real_path(policy, path);
    request->scratch = policy_is_scratch(policy, request->target);
    bool exists = access(request->target, F_OK) == 0;
    request->op = request->kind == KIND_READ ? OP_READ : exists ? OP_MODIFY : OP_CREATE;
    request->maskable = request->kind == KIND_READ;
}

static int describe_command(const struct policy *policy, const struct string_list *words,
                            struct request *request, struct error *error)
{
    if (words->count == 1 && access(words->items[0], F_OK) < 0) {
        AUTO_TOKENS struct tokens tokens;
        if (tokens_split(words->items[0], NULL, &tokens, error) < 0)
            return -EINVAL;
        for (size_t i = 0; i < tokens.count; i++)
            string_list_add(&request->argv, tokens.items[i].text);
    } else {
        string_list_add_all(&request->argv, words);
    }
    if (!request->argv.count)
        return error_message(error, EINVAL, "name a command");
    request->op = OP_EXEC;
    request->harmless = git_discards_nothing(&request->argv);
    request->target = shell_join(&request->argv);
    request->cwd = getcwd(NULL, 0);
    const char *name = request->argv.items[0];
    request->invoked = toolchains_find(name);
    if (!request->invoked && !strchr(name, '/'))
        return 0;
    request->program = real_path(policy, request->invoked ? request->invoked : name);
    request->writable = policy_anyone_can_write(policy, request->program) ||
                        policy_is_scratch(policy, request->program);
    return 0;
}

static char *lower_host(const char *text)
{
    const char *scheme_end = strstr(text, "://");
    char *lowered = string_copy(scheme_end ? scheme_end + 3 : text);
    for (char *at = lowered; *at && *at != '/'; at++)
        *at = (char)tolower((unsigned char)*at);
    return lowered;
}

static int describe_connection(const struct policy *policy, const char *target,
                               struct request *request, struct error *error)
{
    request->op = OP_CONNECT;
    if (*target && strchr("/~.@", *target)) {
        request->target = *target == '@' ? string_copy(target) : real_path(policy, target);
        return 0;
    }
    struct glob host;
    uint16_t port;
    if (strchr(target, '/') || !ip_endpoint_split(glob_of(target), &host, &port) || !host.size)
        return error_message(error, EINVAL, "write HOST:PORT or a socket's path, not `%s`", target);
    AUTO_FREE char *lowered = lower_host(target);
    bool bare = memchr(host.bytes, ':', host.size) && *target != '[';
    request->target =
        port ? TAKE(lowered)
             : string_format(bare ? "[%.*s]:443" : "%.*s:443", (int)host.size, lowered);
    return 0;
}

static int describe_http(const struct string_list *words, struct request *request,
                         struct error *error)
{
    AUTO_FREE char *method = string_copy(words->items[0]);
    char *rest = method;
    strsep(&rest, " ");
    if (words->count != (rest ? 1 : 2))
        return error_message(error, EINVAL, "write METHOD HOST/PATH");
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    AUTO_FREE char *place = lower_host(rest ? rest : words->items[1]);
    request->op = OP_REQUEST;
    request->target = string_format("%s %s", method, place);
    return 0;
}

static int describe_target(const struct policy *policy, const struct string_list *words,
                           struct request *request, struct error *error)
{
    if (!words->count)
        return error_message(error, EINVAL, "name what to explain");
    if (request->kind == KIND_EXEC)
        return describe_command(policy, words, request, error);
    if (request->kind == KIND_HTTP)
        return describe_http(words, request, error);
    if (request->kind == KIND_CONNECT)
        return describe_connection(policy, words->items[0], request, error);
    describe_file(policy, words->items[0], request);
    return 0;
}

static int describe_actor(const struct policy *policy, const struct string_list *words,
                          struct actor *actor, struct error *error)
{
    if (!words->count)
        return error_message(error, EINVAL, "after --by comes `agent`, or a command");
    if (words->count == 1 && strcasecmp(words->items[0], "agent") == 0) {
        actor->kind = ACTOR_AGENT;
        return 0;
    }
    struct request command = { 0 };
    int result = describe_command(policy, words, &command, error);
    free((char *)command.target);
    *actor = (struct actor){ ACTOR_COMMAND,   command.argv, command.invoked,
                             command.program, command.cwd,  command.writable };
    return result;
}

size_t manage_rules_find_by(const struct string_list *words)
{
    size_t at = 0;
    while (at < words->count && !text_equal(words->items[at], "--by"))
        at++;
    return at;
}

static int describe(const struct policy *policy, const struct string_list *words,
                    struct request *request, struct error *error)
{
    size_t by = manage_rules_find_by(words);
    request->actor.kind = ACTOR_COMMAND;
    int result = describe_target(policy, &(struct string_list){ words->items, by }, request, error);
    if (result < 0 || by == words->count)
        return result;
    struct string_list actor = { words->items + by + 1, words->count - by - 1 };
    return describe_actor(policy, &actor, &request->actor, error);
}

static struct json_object *explanation(const struct rulebook *rulebook, const struct policy *policy,
                                       const struct request *request)
{
    struct decision decision = policy_decide(policy, request);
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t suggested = policy_patterns(policy, request, decision.sensitive, &patterns);
    AUTO_FREE char *suggestion = policy_line(VERDICT_ALLOW, request, patterns.items[suggested]);
    struct json_object *object = json_object_new_object();
    json_set_text(object, "kind", kind_name(request->kind));
    json_set_text(object, "target", request->target);
    json_set_text(object, "verdict", verdict_name(decision.verdict));
    json_set_bool(object, "masked", decision.masked);
    json_set_text(object, "by", decided_by_name(decision.rule ? BY_RULE : BY_DEFAULT));
    json_set_text(object, "rule", decision.rule ? decision.rule->text : NULL);
    json_set_text(object, "origin", decision.rule ? decision.rule->origin : NULL);
    json_set_bool(object, "sensitive", decision.sensitive);
    json_set_bool(object, "scratch", request->scratch);
    json_set_text(object, "suggestion", decision.verdict == VERDICT_ASK ? suggestion : NULL);
    AUTO_REQUEST_WARNINGS struct request_warnings warnings = { 0 };
    request_warnings_open(&warnings, rulebook, policy);
    request_warnings_set(&warnings, request, object);
    return object;
}

int manage_rules_explain(struct rule_manager *manager, enum kind kind,
                         const struct string_list *target, struct json_object **result,
                         struct error *error)
{
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int outcome = policy_now(manager, &rulebook, &policy, error);
    if (outcome < 0)
        return outcome;
    struct request *request = memory_new(sizeof *request);
    request->kind = kind;
    outcome = describe(policy, target, request, error);
    if (outcome == 0)
        *result = explanation(rulebook, policy, request);
    request_free(request);
    return outcome;
}
