#include "audit/query/query.h"
#include "policies/import/import.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/rules/policy_files.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/cli/print/rules_print.h"
#include "tui/client/control_client.h"
#include "tui/client/last_run.h"
#include "tui/client/rule_history.h"

#include <inttypes.h>

struct rules_task {
    const struct arguments *arguments;
    struct string_list operands; /* borrowed: those after the action */
    struct rule_manager *manager;
    const char *who;
    struct error *error;
};

static void show(const struct rules_task *task, struct json_object *result,
                 void (*print)(struct json_object *result))
{
    if (!arguments_flag(task->arguments, "json"))
        print(result);
    else if (!json_object_is_type(result, json_type_array))
        json_print_line(result);
    else
        print_json_array(result);
}

static void warn(const struct string_list *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        notice_print("warning: %s", warnings->items[i]);
}

static int list(const struct rules_task *task)
{
    unsigned flags = (arguments_flag(task->arguments, "all") ? LIST_SHIPPED : 0) |
                     (arguments_flag(task->arguments, "everywhere") ? LIST_EVERY_PROJECT : 0);
    AUTO_JSON struct json_object *rules = json_object_new_array();
    int result = manage_rules_list(task->manager, flags, rules, task->error);
    /* With a broken file, the saved rules are still worth seeing. */
    if (result == 0 || json_object_array_length(rules))
        show(task, rules, rules_print_list);
    return result;
}

/* Quotes a word for a policy line. A * stays a wildcard for `ask` and `deny`, as it does inside
 * quotes in a policy file. */
static void add_quoted(struct buffer *line, const char *word)
{
    AUTO_FREE char *safe = text_safe(word);
    if (text_equal(safe, word)) {
        shell_quote(line, word);
        return;
    }
    AUTO_FREE char *copy = string_copy(word);
    for (char *rest = copy; rest;) {
        token_quote(line, strsep(&rest, "*"));
        buffer_add_text(line, rest ? "'*'" : "");
    }
}

/* A line may come as one operand, perhaps with --by after it, or as the shell has split it. */
static char *join_line(const struct string_list *words)
{
    if (words->count == 1)
        return string_copy(words->items[0]);
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        buffer_add_text(&line, i ? " " : "");
        bool is_line = i == 0 && manage_rules_find_by(words) == 1;
        if (is_line || (*word && !strpbrk(word, " \t\r\n'\"\\#")))
            buffer_add_text(&line, word);
        else
            add_quoted(&line, word);
    }
    return buffer_take(&line);
}

static void print_saved(struct json_object *saved)
{
    AUTO_FREE char *line = json_get_text(saved, "line");
    AUTO_FREE char *safe = text_safe(line);
    printf("%s rule %" PRId64 ": %s\n", json_get_bool(saved, "new") ? "Saved" : "Already saved as",
           json_get_int(saved, "id"), safe);
}

static int add(const struct rules_task *task)
{
    AUTO_FREE char *line = join_line(&task->operands);
    struct saved_rule rule = { .line = line,
                               .lifetime = FOR_PROJECT,
                               .origin = "added",
                               .reason = arguments_value(task->arguments, "reason"),
                               .who = task->who };
    const char *lifetime = arguments_value(task->arguments, "for");
    int64_t duration_ms = 0;
    if (lifetime && (!lifetime_parse(lifetime, &rule.lifetime, &duration_ms) ||
                     rule.lifetime == FOR_ONCE || rule.lifetime == FOR_RUN))
        return arguments_refuse(task->arguments, "--for takes project, always or a duration");
    rule.expires_ms = duration_ms ? clock_wall_ms() + duration_ms : 0;
    AUTO_STRINGS struct string_list warnings = { 0 };
    int result = manage_rules_add(task->manager, &rule, &warnings, task->error);
    if (result < 0)
        return result;
    control_client_reload_all();
    warn(&warnings);
    AUTO_JSON struct json_object *saved = json_object_new_object();
    json_set_int(saved, "id", rule.id);
    json_set_text(saved, "line", line);
    json_set_bool(saved, "new", result == 0);
    show(task, saved, print_saved);
    return 0;
}

/* Calls act on each operand from first up to end. A failure is reported, and the rest are still
 * tried. */
static int for_each(const struct rules_task *task, size_t first, size_t end,
                    int (*act)(const struct rules_task *task, const char *operand))
{
    int status = 0;
    for (size_t i = first; i < end; i++) {
        if (act(task, task->operands.items[i]) == 0)
            continue;
        fflush(stdout);
        error_print(task->error);
        status = EXIT_FAILURE;
    }
    return status;
}

static int remove_rule(const struct rules_task *task, const char *number)
{
    int64_t id = strtoll(number, NULL, 10);
    int result = saved_remove(task->manager->audit, id, task->who, task->error);
    if (result == 0)
        printf("Removed rule %" PRId64 "\n", id);
    return result;
}

static int remove_rules(const struct rules_task *task)
{
    int64_t id;
    for (size_t i = 0; i < task->operands.count; i++)
        if (!number_parse(task->operands.items[i], 1, INT64_MAX, &id))
            return arguments_refuse(task->arguments,
                                    "`%s` is not a rule id; `rules list` shows them",
                                    task->operands.items[i]);
    int status = for_each(task, 0, task->operands.count, remove_rule);
    control_client_reload_all();
    return status;
}

static int check_file(const struct rules_task *task, const char *path)
{
    AUTO_STRINGS struct string_list warnings = { 0 };
    int result = rulebook_check_file(&task->manager->project, path, &warnings, task->error);
    if (result < 0)
        return result;
    warn(&warnings);
    AUTO_FREE char *safe = text_safe(path);
    printf("%s: ok\n", safe);
    return 0;
}

static int check(const struct rules_task *task)
{
    return for_each(task, 0, task->operands.count, check_file);
}

static int explain_words(const struct rules_task *task, struct string_list target)
{
    AUTO_JSON struct json_object *explanation = NULL;
    int result = manage_rules_explain(task->manager, kind_parse(task->operands.items[0]), &target,
                                      &explanation, task->error);
    if (result == 0)
        show(task, explanation, rules_print_explanation);
    return result;
}

static int explain_target(const struct rules_task *task, const char *target)
{
    AUTO_STRINGS struct string_list words = { 0 };
    string_list_add(&words, target);
    for (size_t i = manage_rules_find_by(&task->operands); i < task->operands.count; i++)
        string_list_add(&words, task->operands.items[i]);
    return explain_words(task, words);
}

static int explain(const struct rules_task *task)
{
    int kind = kind_parse(task->operands.items[0]);
    if (kind < 0)
        return arguments_refuse(task->arguments, "KIND is read, write, exec, connect or http");
    if (manage_rules_find_by(&task->operands) == 1)
        return arguments_refuse(task->arguments, "name what to explain before --by");
    if (kind == KIND_EXEC || kind == KIND_HTTP)
        return explain_words(
            task, (struct string_list){ task->operands.items + 1, task->operands.count - 1 });
    return for_each(task, 1, manage_rules_find_by(&task->operands), explain_target);
}

static int read_scope(const struct rules_task *task, struct history_scope *scope)
{
    static const char *const names[] = { "run", "since" };
    struct audit_filter filter = { 0 };
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(names); i++) {
        const char *value = arguments_value(task->arguments, names[i]);
        if (value)
            result =
                last_run_filter_set(task->manager->audit, &filter, names[i], value, task->error);
    }
    *scope = (struct history_scope){ filter.run, filter.since_ms,
                                     arguments_flag(task->arguments, "everywhere") };
    return result;
}

static int apply(const struct rules_task *task, struct json_object *suggestions)
{
    int result = 0;
    for (size_t i = 0; result >= 0 && i < json_object_array_length(suggestions); i++) {
        struct json_object *suggestion = json_object_array_get_idx(suggestions, i);
        AUTO_FREE char *line = json_get_text(suggestion, "line");
        AUTO_FREE char *project = json_get_text(suggestion, "project");
        struct saved_rule rule = { .line = line,
                                   .lifetime = FOR_PROJECT,
                                   .project = project,
                                   .origin = "suggested",
                                   .who = task->who,
                                   .created_ms = clock_wall_ms() };
        result = saved_add(task->manager->audit, &rule, task->error);
        json_set_int(suggestion, "id", rule.id);
    }
    control_client_reload_all();
    return result < 0 ? result : 0;
}

static int suggest(const struct rules_task *task)
{
    struct history_scope scope;
    AUTO_JSON struct json_object *suggestions = json_object_new_array();
    int result = read_scope(task, &scope);
    if (result == 0)
        result = rule_history_suggest(task->manager, &scope, suggestions, task->error);
    if (result == 0 && arguments_flag(task->arguments, "apply"))
        result = apply(task, suggestions);
    if (result == 0)
        show(task, suggestions, rules_print_suggestions);
    return result;
}

static int replay(const struct rules_task *task)
{
    struct history_scope scope;
    AUTO_JSON struct json_object *changes = NULL;
    AUTO_STRINGS struct string_list lines = { 0 };
    if (strpbrk(task->operands.items[0], " \t") && !string_list_contains(&task->operands, "--by"))
        string_list_add_all(&lines, &task->operands);
    else
        string_list_give(&lines, join_line(&task->operands));
    int result = read_scope(task, &scope);
    if (result == 0)
        result = rule_history_replay(task->manager, &scope, &lines, &changes, task->error);
    if (result == 0)
        show(task, changes, rules_print_replay);
    return result;
}

static void print_import(struct json_object *item)
{
    AUTO_FREE char *line = json_get_text(item, "line");
    AUTO_FREE char *note = json_get_text(item, "note");
    AUTO_FREE char *safe = text_safe(line ? line : note);
    printf("%s%s\n", line ? "" : "# ", safe);
}

static void show_import(const struct rules_task *task, const char *key,
                        const struct string_list *texts)
{
    for (size_t i = 0; i < texts->count; i++) {
        AUTO_JSON struct json_object *item = json_object_new_object();
        json_set_text(item, key, texts->items[i]);
        show(task, item, print_import);
    }
}

static int import(const struct rules_task *task)
{
    const struct project *project = &task->manager->project;
    const char *path = task->operands.items[0];
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_RULEBOOK struct rulebook *book = NULL;
    /* That profile names the model, which an imported `deny` must not block. */
    string_list_add(&task->manager->sources.profiles, "claude");
    int result = policy_files_read(path, &text, task->error);
    if (result == 0)
        result =
            rulebook_open(&task->manager->sources, task->manager->audit, &book, NULL, task->error);
    if (result < 0)
        return result;
    AUTO_FREE char *written = path_join(project->home, ".claude/settings.json");
    AUTO_FREE char *users = realpath(written, NULL);
    AUTO_FREE char *real = realpath(path, NULL);
    struct import_source source = { .name = path,
                                    .text = buffer_text(&text),
                                    .size = text.length,
                                    .env = rulebook_env(book),
                                    .in_force = rulebook_lines(book),
                                    .users_own = users && text_equal(users, real) };
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_STRINGS struct string_list notes = { 0 };
    result = import_settings(&source, &lines, &notes, task->error);
    if (result < 0)
        return result;
    show_import(task, "line", &lines);
    show_import(task, "note", &notes);
    return 0;
}

static const struct rules_action {
    const char *name;
    const char *operands;
    size_t min_operands;
    size_t max_operands;
    int (*run)(const struct rules_task *task);
    const char *options[4]; /* those it keeps for itself when its operands are a command line */
} actions[] = {
    { "list", "", 0, 0, list, { 0 } },
    { "add", " LINE", 1, ANY_NUMBER, add, { "--for", "--reason" } },
    { "remove", " ID...", 1, ANY_NUMBER, remove_rules, { 0 } },
    { "check", " FILE...", 1, ANY_NUMBER, check, { 0 } },
    { "explain", " KIND TARGET...", 2, ANY_NUMBER, explain, { "--profile", "--rule" } },
    { "suggest", "", 0, 0, suggest, { 0 } },
    { "replay", " LINE...", 1, ANY_NUMBER, replay, { "--run", "--since", "--everywhere" } },
    { "import", " FILE", 1, 1, import, { 0 } },
};

static const struct rules_action *find_action(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (text_equal(actions[i].name, name))
            return &actions[i];
    return NULL;
}

/* Whether rest[0] belongs to a command line among the operands. After `exec PROGRAM` or --by, only
 * the options that the action uses are ours: in `explain exec git push --all`, --all is git's. A --
 * is the command's too, unless an option follows it; then it ends our options as usual. */
static bool belongs_to_command(const struct string_list *before, char *const *rest)
{
    const char *word = rest[0];
    for (size_t i = 1; text_equal(word, "--") && rest[i]; i++)
        if (rest[i][0] == '-')
            return false;
    const struct rules_action *action = find_action(before->items[0]);
    bool takes_rule = action && action->options[0];
    bool has_program =
        takes_rule && (text_equal(word, "--by") || string_list_contains(before, "--by"));
    for (size_t i = 1; i + 1 < before->count; i++)
        has_program |= kind_parse(before->items[i]) == KIND_EXEC;
    has_program |=
        takes_rule && before->count > 1 &&
        (!strcasecmp(before->items[1], "setup") || !strcasecmp(before->items[1], "service"));
    if (!action || !has_program)
        return false;
    for (const char *const *own = action->options; *own; own++)
        if (text_equal(word, *own))
            return false;
    return !text_equal(word, "--json") && !text_equal(word, "--workspace");
}

static int run_action(const struct rules_action *action, const struct arguments *arguments,
                      struct string_list operands, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_FREE char *who = control_client_who();
    int result = audit_open(&audit, error);
    if (result == 0)
        result = manage_rules_open(audit, arguments_value(arguments, "workspace"), &manager, error);
    if (result < 0)
        return result;
    arguments_values(arguments, "profile", &manager.sources.profiles);
    arguments_values(arguments, "rule", &manager.sources.lines);
    return action->run(&(struct rules_task){ arguments, operands, &manager, who, error });
}

static int run(const struct arguments *arguments, struct error *error)
{
    const struct string_list *given = &arguments->operands;
    const char *name = given->count ? given->items[0] : "list";
    struct string_list operands =
        given->count ? (struct string_list){ given->items + 1, given->count - 1 } : *given;
    const struct rules_action *action = find_action(name);
    if (!action)
        return arguments_refuse(arguments, "there is no `rules %s`", name);
    if (operands.count < action->min_operands || operands.count > action->max_operands)
        return arguments_refuse(arguments, "write `rules %s%s`", name, action->operands);
    return run_action(action, arguments, operands, error);
}

static const struct option_spec options[] = {
    { "for", "project|always|DURATION", "add: how long the rule holds (default project)", 0 },
    { "reason", "TEXT", "add: the reason, which a refused run is shown", 0 },
    { "all", NULL, "list: also show the built-in lines", 0 },
    { "apply", NULL, "suggest: save the suggestions", 0 },
    { "run", "RUN", "suggest, replay: only this run", 0 },
    { "since", "TIME", "suggest, replay: only since this time", 0 },
    { "everywhere", NULL, "list, suggest, replay: every project", 0 },
    { "profile", "NAME|FILE", "list, explain: as if a run had this profile", 0 },
    { "rule", "LINE", "explain: as if a run had this line", 0 },
    { "workspace", "DIR", "the project, if not the current one", 0 },
    { "json", NULL, "one JSON object a line", 0 },
    { 0 },
};

const struct subcommand cmd_rules = {
    .name = "rules",
    .operands = "list|add|remove|check|explain|suggest|replay|import [OPERAND...]",
    .summary = "List, add, try and learn rules",
    .details = "  list                    your rules, with origin, hits and last use\n"
               "  add LINE                save a rule; live runs take it at once\n"
               "  remove ID...            remove saved rules\n"
               "  check FILE...           find mistakes in policy files\n"
               "  explain KIND TARGET...  the verdict that a run would get, and why\n"
               "  suggest                 rules that would have avoided past questions\n"
               "  replay LINE...          what those lines would have changed in past runs\n"
               "  import FILE             lines from Claude Code, srt or devcontainer settings\n"
               "\n"
               "A rule is allow, ask or deny, then one of:\n"
               "  read PATH, write PATH   ~/data, ./build, **/*.pem; covers all below\n"
               "  connect HOST[:PORT]     *.example.com, 10.0.0.0/8:5432, a socket's path\n"
               "  exec PROGRAM [WORD...]  for allow, exactly that unless it ends in ...\n"
               "  http METHOD HOST/PATH\n"
               "A rule, or what is explained, may end in --by agent or --by PROGRAM [WORD...].\n"
               "Order does not matter: deny wins, then ask, unless an allow lies within it.\n"
               "Other lines: include, default, env, host, model, network, secret, publish,\n"
               "private, packages, mask, decline, limit, notify, outside, undo, refusals,\n"
               "agent, agent-only, copy, setup, service, system.",
    .group = GROUP_ANSWERS,
    .options = options,
    .max_operands = ANY_NUMBER,
    .is_operand = belongs_to_command,
    .run = run,
};
