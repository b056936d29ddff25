#include "tui/cli/dry_run.h"

#include "share/base/text.h"
#include "supervisor/limit/limits.h"
#include "supervisor/rules/environment.h"

static void print_safe(const char *before, const char *text, const char *after)
{
    AUTO_FREE char *safe = text_safe(text);
    printf("%s%s%s", before, safe, after);
}

static void print_lines(const struct policy *policy)
{
    AUTO_FREE char *text = policy_describe(policy);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
        print_safe("", line, "\n");
}

static void print_names(const char *title, const struct words *entries)
{
    printf("# %s:", title);
    for (size_t i = 0; i < entries->count; i++) {
        entries->items[i][strcspn(entries->items[i], "=")] = 0;
        print_safe(" ", entries->items[i], "");
    }
    puts(entries->count ? "" : " none");
}

static void print_summary(const struct run_options *options, const struct settings *settings)
{
    AUTO_WORDS struct words argv = { 0 };
    for (size_t i = 0; i < options->argv.count; i++) {
        words_add(&argv, options->argv.items[i]);
        if (i == 0)
            words_add_all(&argv, &settings->arguments);
        if (i == 0 && options->automatic)
            words_add_all(&argv, &settings->auto_arguments);
    }
    AUTO_FREE char *command = words_quote(&argv);
    print_safe("\n# Command: ", command, "\n");
    print_safe("# Workspace: ", options->sources.project->workspace, "\n");

    AUTO_WORDS struct words kept = { 0 };
    AUTO_WORDS struct words dropped = { 0 };
    environment_build(settings, options->automatic, environ, &kept, &dropped);
    print_names("Variables passed or set", &kept);
    print_names("Variables dropped", &dropped);

    AUTO_WORDS struct words limits = { 0 };
    limits_describe(settings, &limits);
    for (size_t i = 0; i < limits.count; i++)
        print_safe("# ", limits.items[i], "\n");
}

int dry_run_print(const struct run_options *options, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_RULEBOOK struct rulebook *book = NULL;
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_WORDS struct words warnings = { 0 };
    int result = audit_open(&audit, error);
    if (result == 0)
        result = rulebook_open(&options->sources, audit, &book, &warnings, error);
    if (result == 0)
        result = rulebook_policy(book, audit, 0, &policy, NULL, error);
    if (result < 0)
        return result;
    print_lines(policy);
    print_summary(options, policy_settings(policy));
    fflush(stdout);
    for (size_t i = 0; i < warnings.count; i++)
        notice_print("%s", warnings.items[i]);
    return 0;
}
