#include "tui/cli/commands/dry_run.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/limit/limits.h"
#include "supervisor/limit/systemd_scope.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/run_command.h"
#include "tui/terminal/exit_status.h"

#include <sys/stat.h>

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

static void print_names(const char *title, const struct string_list *entries)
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
    AUTO_RUN_COMMAND struct run_command built = { 0 };
    run_command_build(settings, &options->argv, options->sources.automatic, &built);
    AUTO_FREE char *command = shell_join(&built.argv);
    print_safe("\n# Command: ", command, "\n");
    print_safe("# Workspace: ", options->sources.project->workspace, "\n");

    AUTO_STRINGS struct string_list kept = { 0 };
    AUTO_STRINGS struct string_list dropped = { 0 };
    environment_build(settings, &built.variables, environ, &kept, &dropped);
    print_names("Variables passed or set", &kept);
    print_names("Variables dropped", &dropped);

    AUTO_STRINGS struct string_list limits = { 0 };
    systemd_scope_enter(settings->limits, options->sources.project->workspace);
    limits_describe(settings, &limits);
    for (size_t i = 0; i < limits.count; i++)
        print_safe("# ", limits.items[i], "\n");
}

static int load_policy(const struct run_options *options, struct policy **policy,
                       struct string_list *warnings, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = audit_open(&audit, error);
    if (result == 0)
        result = rulebook_open(&options->sources, audit, &rulebook, warnings, error);
    return result < 0 ? result : rulebook_policy(rulebook, audit, 0, policy, NULL, error);
}

int dry_run_print(const struct run_options *options, struct error *error)
{
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_STRINGS struct string_list warnings = { 0 };
    int result = load_policy(options, &policy, &warnings, error);
    if (result < 0)
        return result;
    print_lines(policy);
    print_summary(options, policy_settings(policy));
    fflush(stdout);
    for (size_t i = 0; i < warnings.count; i++)
        notice_print("%s", warnings.items[i]);
    return 0;
}

/* Whether the sandbox may see another file at this path: it lies in a `private` folder, or behind a
 * dangling symlink, which could lead into one. */
static bool may_differ_inside(const struct settings *settings, const char *path)
{
    AUTO_FREE char *real = io_real_path(path);
    for (size_t i = 0; i < settings->private_count; i++) {
        AUTO_FREE char *folder = io_real_path(settings->privates[i].path);
        if (path_within(real, folder))
            return true;
    }
    struct stat info;
    while (lstat(real, &info) < 0 && strrchr(real, '/'))
        *strrchr(real, '/') = 0;
    return *real && S_ISLNK(info.st_mode);
}

static int check_program(const struct run_options *options, const struct settings *settings,
                         const char *written)
{
    AUTO_FREE char *path =
        *written == '/' ? string_copy(written) : path_join(options->cwd, written);
    struct stat info;
    if (may_differ_inside(settings, path))
        return 0;
    if (stat(path, &info) < 0)
        return errno == EACCES ? EXIT_REFUSED : EXIT_NOT_FOUND;
    return S_ISREG(info.st_mode) && access(path, X_OK) == 0 ? 0 : EXIT_REFUSED;
}

/* As execvp searches, in the run's environment. */
static int search_path(const struct run_options *options, const struct settings *settings,
                       const char *name)
{
    AUTO_STRINGS struct string_list environment = { 0 };
    AUTO_RUN_COMMAND struct run_command built = { 0 };
    run_command_build(settings, &options->argv, options->sources.automatic, &built);
    environment_build(settings, &built.variables, environ, &environment, NULL);
    char usual[] = "/bin:/usr/bin";
    char *rest = usual;
    for (size_t i = 0; i < environment.count; i++)
        if (text_starts(environment.items[i], "PATH="))
            rest = environment.items[i] + strlen("PATH=");
    int status = EXIT_NOT_FOUND;
    for (const char *folder; *name && status && (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = path_join(*folder ? folder : ".", name);
        int found = check_program(options, settings, path);
        status = found == EXIT_NOT_FOUND ? status : found;
    }
    return status;
}

int dry_run_check_command(const struct run_options *options, struct error *error)
{
    AUTO_POLICY struct policy *policy = NULL;
    int result = load_policy(options, &policy, NULL, error);
    if (result < 0)
        return result;
    const struct settings *settings = policy_settings(policy);
    /* A `setup` line may install it, and a system may have it. */
    if (settings->system || settings_start_any(settings, options->startup.new_workspace))
        return 0;
    const char *name = options->argv.items[0];
    int status = strchr(name, '/') ? check_program(options, settings, name)
                                   : search_path(options, settings, name);
    if (status)
        notice_print("cannot run %s: %s", name,
                     status == EXIT_NOT_FOUND ? "command not found" : strerror(EACCES));
    return status;
}
