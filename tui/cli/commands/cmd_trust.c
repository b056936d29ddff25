#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/policy_files.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/confirm.h"
#include "tui/client/control_client.h"
#include "tui/client/manage_rules.h"

/* Parses the text already read, not the file, which could change before it is trusted. */
static int read_lines(const struct rule_manager *manager, const char *path,
                      const struct buffer *text, struct lines *lines, struct error *error)
{
    const struct project *project = &manager->project;
    struct policy_env env = { .home = project->home,
                              .workspace = project->workspace,
                              .git_dir = project->git_dir,
                              .git_common_dir = project->git_common_dir,
                              .environment = environ };
    struct policy_reading reading = { &env, lines, .error = error };
    struct line like = { .origin = path, .layer = LAYER_PROJECT };
    AUTO_POLICY struct policy *policy = NULL;
    int result = policy_files_add_text(&reading, text, &like);
    string_list_release(&reading.seen);
    return result < 0 ? result : policy_build(&env, lines, &policy, NULL, error);
}

static void print_loosening(const struct lines *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        if (lines->items[i].depth || line_tightens(lines->items[i].text))
            continue;
        AUTO_FREE char *safe = text_safe(lines->items[i].text);
        printf("  %s\n", safe);
    }
}

static int review(const struct arguments *arguments, struct rule_manager *manager, const char *who,
                  struct error *error)
{
    AUTO_FREE char *path = path_join(manager->project.workspace, PROJECT_POLICY);
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_LINES struct lines lines = { 0 };
    bool trusted = false;
    int result = policy_files_read(path, &text, error);
    if (result == 0)
        result = read_lines(manager, path, &text, &lines, error);
    if (result == 0)
        result = saved_is_trusted(manager->audit, manager->project.root, buffer_text(&text),
                                  &trusted, error);
    if (result < 0)
        return result;
    AUTO_FREE char *safe = text_safe(path);
    printf("These lines of %s %s:\n", safe, trusted ? "are trusted" : "need trust");
    print_loosening(&lines);
    if (trusted || arguments_flag(arguments, "show"))
        return 0;
    if (isatty(STDIN_FILENO) && !arguments_flag(arguments, "yes") && !confirm("Trust them?"))
        return error_message(error, ECANCELED, "not trusted");
    result = saved_trust(manager->audit, manager->project.root, buffer_text(&text), who, error);
    if (result == 0)
        puts("Trusted for new runs, until the file changes.");
    return result;
}

static int run(const struct arguments *arguments, struct error *error)
{
    if (arguments_flag(arguments, "show") && arguments_flag(arguments, "revoke"))
        return arguments_refuse(arguments, "--show changes nothing, so it cannot --revoke");
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_FREE char *who = control_client_who();
    int result = audit_open(&audit, error);
    if (result == 0)
        result = manage_rules_open(audit, arguments_value(arguments, "workspace"), &manager, error);
    if (result < 0)
        return result;
    if (!manager.has_project)
        return error_message(
            error, EINVAL,
            "the current folder is not in a project; go to one, or give --workspace");
    if (!arguments_flag(arguments, "revoke"))
        return review(arguments, &manager, who, error);
    result = saved_trust(audit, manager.project.root, NULL, who, error);
    if (result == 0)
        puts("New runs take only the file's deny, ask and network lines.");
    return result;
}

static const struct option_spec options[] = {
    { "show", NULL, "show the lines that need trust, and change nothing", 0 },
    { "yes", NULL, "do not ask, even on a terminal", 'y' },
    { "revoke", NULL, "withdraw the trust", 0 },
    { "workspace", "DIR", "the project, if not the current one", 0 },
    { 0 },
};

const struct subcommand cmd_trust = {
    .name = "trust",
    .summary = "Accept a project's own " PROJECT_POLICY,
    .details = "The file's deny, ask and network lines always apply. The rest apply once you\n"
               "trust the file, and only while its content stays the same.",
    .group = GROUP_ANSWERS,
    .options = options,
    .run = run,
};
