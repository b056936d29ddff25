/* The trial run keeps its record in a throwaway folder, so that its probes never show as an agent's
 * in the history or in suggested rules. It is handed the rules in force line by line, without the
 * settings that would do something, such as `notify` and `publish`. */
#include "tui/doctor/reach.h"

#include "policies/parse/tokens.h"
#include "policies/settings.h"
#include "share/base/columns.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/rulebook.h"
#include "tui/doctor/reach_targets.h"
#include "tui/doctor/temp_home.h"

static int load_policy(const struct reach_options *options, const struct project *project,
                       struct policy **policy, struct error *error)
{
    const struct rule_sources sources = { .project = project,
                                          .profiles = options->profiles,
                                          .lines = options->lines };
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_STRINGS struct string_list warnings = { 0 };
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = audit_open(&audit, error);
    if (result == 0)
        result = rulebook_open(&sources, audit, &rulebook, &warnings, error);
    if (result < 0)
        return result;
    for (size_t i = 0; i < warnings.count; i++)
        notice_print("%s", warnings.items[i]);
    return rulebook_policy(rulebook, audit, 0, policy, NULL, error);
}

static void add_path_rule(struct string_list *argv, const char *start, const char *path,
                          const char *end)
{
    AUTO_BUFFER struct buffer rule = { 0 };
    buffer_add_format(&rule, "--rule=%s ", start);
    token_quote(&rule, path);
    buffer_add_text(&rule, end);
    string_list_add(argv, rule.data);
}

/* Only lines about files and variables matter to the trial run. A rule about commands could stop it
 * from starting. */
static bool affects_reach(const char *line)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(line, NULL, &tokens, &ignored);
    size_t at = tokens_have(&tokens, 0, "optional");
    if (tokens_have(&tokens, at, "allow") || tokens_have(&tokens, at, "ask") ||
        tokens_have(&tokens, at, "deny") || tokens_have(&tokens, at, "mask") ||
        tokens_have(&tokens, at, "decline"))
        return tokens_have(&tokens, at + 1, "read") || tokens_have(&tokens, at + 1, "write");
    return tokens_have(&tokens, at, "packages") || tokens_have(&tokens, at, "env") ||
           tokens_have(&tokens, at, "private");
}

static void add_rules(struct string_list *argv, const struct policy *policy)
{
    AUTO_FREE char *lines = policy_describe(policy);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        if (affects_reach(line))
            string_list_give(argv, string_format("--rule=%s", line));
    for (enum kind kind = KIND_READ; kind <= KIND_WRITE; kind++)
        string_list_give(argv, string_format("--rule=default %s %s", kind_name(kind),
                                             verdict_name(policy_default(policy, kind))));
    const struct settings *settings = policy_settings(policy);
    for (size_t i = 0; i < settings->secret_count; i++)
        if (settings->secrets[i].file)
            add_path_rule(argv, "deny read", settings->secrets[i].file, "");
    AUTO_STRINGS struct string_list forbidden = { 0 };
    xdg_dir_add_forbidden(&forbidden);
    for (size_t i = 0; i < forbidden.count; i++)
        add_path_rule(argv, "deny read", forbidden.items[i], "");
}

static void build_command(struct string_list *argv, const char *isolation,
                          const struct policy *policy, const struct reach_targets *targets)
{
    AUTO_FREE char *program = temp_home_own_program();
    const char *const start[] = {
        program,           "run",           "--isolation",          isolation,
        "--rule=undo off", "--on-ask=deny", "--rule=refusals quiet"
    };
    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(argv, start[i]);
    add_rules(argv, policy);
    add_path_rule(argv, "allow read", program, "");
    add_path_rule(argv, "allow exec", program, " probe ...");
    const char *const command[] = { "--", program, "probe", "--" };
    for (size_t i = 0; i < COUNT_OF(command); i++)
        string_list_add(argv, command[i]);
    for (size_t i = 0; i < targets->count; i++) {
        if (reach_target_is_tried(&targets->items[i])) {
            string_list_add(argv, targets->items[i].kind);
            string_list_add(argv, targets->items[i].name);
        }
    }
}

static int use_temp_state(const char *folder, const struct settings *settings, struct error *error)
{
    static const char *const variables[] = { "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME",
                                             "XDG_RUNTIME_DIR" };
    /* A run sees only a placeholder for these. */
    for (size_t i = 0; i < settings->secret_count; i++)
        unsetenv(settings->secrets[i].name);
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(variables) && result == 0; i++)
        result = temp_home_set_variable(folder, variables[i], variables[i], error);
    return result;
}

/* A run creates the mount points of its `private` folders, so those that were missing are removed
 * afterwards. */
static int run_trial(const struct string_list *argv, const struct settings *settings,
                     struct buffer *output, struct error *error)
{
    AUTO_STRINGS struct string_list missing = { 0 };
    for (size_t i = 0; i < settings->private_count; i++) {
        AUTO_FREE char *path = string_copy(settings->privates[i].path);
        while (access(path, F_OK) < 0 && errno == ENOENT) {
            string_list_give(&missing, path);
            path = path_parent(path);
        }
    }
    int status = temp_home_run((const char *const *)argv->items, output, error);
    for (size_t i = 0; i < missing.count; i++)
        rmdir(missing.items[i]);
    return status;
}

static bool next_code(char **rest, int *code)
{
    int64_t number;
    for (char *line; (line = strsep(rest, "\n"));) {
        if (text_starts(line, "probe ") &&
            number_parse(line + strlen("probe "), 0, INT32_MAX, &number)) {
            *code = (int)number;
            return true;
        }
    }
    return false;
}

static int try_targets(const char *isolation, const struct policy *policy,
                       struct reach_targets *targets, struct error *error)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    AUTO_TEMP_HOME char *folder = NULL;
    build_command(&argv, isolation, policy, targets);
    int result = temp_home_make("reach", &folder, error);
    if (result == 0)
        result = use_temp_state(folder, policy_settings(policy), error);
    if (result == 0)
        result = run_trial(&argv, policy_settings(policy), &output, error);
    if (result > 0) {
        fputs(buffer_text(&output), stderr);
        return error_message(error, ECANCELED,
                             "the trial run failed; 'gatehouse doctor' may say why");
    }
    char *rest = output.data;
    for (size_t i = 0; i < targets->count && result == 0; i++)
        if (reach_target_is_tried(&targets->items[i]) && !next_code(&rest, &targets->items[i].code))
            return error_message(error, EPROTO, "the trial run left out %s",
                                 targets->items[i].name);
    return result;
}

/* Allowing a request cannot open what the user has no permission for. */
static bool user_can(const struct reach_target *target)
{
    return access(target->name, text_equal(target->kind, "read") ? R_OK : W_OK) == 0;
}

static const char *reach_of(const struct reach_target *target)
{
    if (!reach_target_is_tried(target))
        return target->verdict == VERDICT_ALLOW ? "yes"
               : target->verdict == VERDICT_ASK ? "asks"
                                                : "no";
    if (!target->code)
        return "yes";
    /* The filesystem lacks O_TMPFILE. It can report that only after the call was allowed. */
    if (target->code == EOPNOTSUPP)
        return "yes";
    return target->code == EACCES && target->verdict == VERDICT_ASK && user_can(target) ? "asks"
                                                                                        : "no";
}

static const char *reason_of(const struct reach_target *target)
{
    bool rules_decide = !text_equal(target->kind, "env") && !text_equal(target->kind, "signal");
    if (!rules_decide)
        return !target->code ? "" : *target->kind == 'e' ? "not passed in" : "outside the run";
    if (target->code == ENOENT)
        return "not there for the run";
    if (reach_target_is_tried(target) && !user_can(target))
        return "you have no access yourself";
    if (reach_target_is_tried(target) && !target->code && target->verdict != VERDICT_ALLOW)
        return "it gets a masked or private copy";
    return target->rule ?: target->verdict == VERDICT_DENY ? "" : "default";
}

static void print_json(const struct reach_targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        const struct reach_target *target = &targets->items[i];
        AUTO_JSON struct json_object *row = json_object_new_object();
        json_set_text(row, "kind", target->kind);
        json_set_text(row, "target", target->name);
        json_set_text(row, "reach", reach_of(target));
        json_set_text(row, "why", reason_of(target));
        json_set_bool(row, "tried", reach_target_is_tried(target));
        json_print_line(row);
    }
}

static void print_table(const struct reach_targets *targets, const char *home)
{
    static const char *const headings[] = { "CAN", "KIND", "TARGET", "WHY", NULL };
    AUTO_COLUMNS struct columns table = { 0 };
    columns_start(&table, headings);
    for (size_t i = 0; i < targets->count; i++) {
        const struct reach_target *target = &targets->items[i];
        AUTO_FREE char *name = path_abbreviate(target->name, home);
        columns_add(&table, "%s", reach_of(target));
        columns_add(&table, "%s", target->kind);
        columns_add(&table, "%s",
                    text_equal(target->kind, "signal") ? "your other processes" : name);
        columns_add(&table, "%s", reason_of(target));
    }
    columns_print(&table);
    puts("\nconnect and exec are as the rules have them. The rest was tried in a real sandbox.");
}

int reach_show(const struct reach_options *options, struct error *error)
{
    AUTO(project_release) struct project project = { 0 };
    AUTO(reach_targets_release) struct reach_targets targets = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    int result = project_find(NULL, &project, error);
    if (result == 0)
        result = load_policy(options, &project, &policy, error);
    if (result < 0)
        return result;
    reach_targets_gather(&targets, &project, policy);
    result = try_targets(options->isolation, policy, &targets, error);
    if (result < 0)
        return result;
    if (options->json)
        print_json(&targets);
    else
        print_table(&targets, project.home);
    return 0;
}
