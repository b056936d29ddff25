#include "supervisor/rules/rulebook.h"

#include "audit/write/saved_rules.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/codex_sandbox.h"
#include "supervisor/rules/pnpm_store.h"
#include "supervisor/rules/policy_files.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/rules/setup.h"
#include "supervisor/rules/signing.h"
#include "supervisor/rules/system_lines.h"
#include "supervisor/rules/toolchains.h"
#include "supervisor/rules/trial_rules.h"

#include <inttypes.h>
#include <limits.h>

struct rulebook {
    struct project project;
    struct policy_env info;
    struct lines lines; /* of the files and the command line */
    struct string_list seen;
    struct setup *setup;
    struct git_settings git;

    /* Most reloads, and the first, find the saved rules as they were. */
    struct policy *last;
    char *last_ids;
};

static int read_link(const char *path, char **text)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    if (size < 0)
        return errno == EINVAL ? 0 : -errno;
    *text = memory_copy(target, (size_t)size);
    return 1;
}

static void warn_of_untrusted(const struct lines *lines, const char *path,
                              struct string_list *warnings)
{
    size_t waiting = 0;
    for (size_t i = 0; i < lines->count; i++)
        waiting += lines->items[i].untrusted && !line_tightens(lines->items[i].text);
    if (waiting && warnings)
        string_list_give(
            warnings, string_format("%s is not trusted, so %zu of its lines %s; review it "
                                    "with `gatehouse trust`",
                                    path, waiting, waiting == 1 ? "is left out" : "are left out"));
}

static int add_project(struct policy_reading *reading, const struct rule_sources *sources,
                       struct audit *audit, struct string_list *warnings)
{
    const struct project *project = sources->project;
    AUTO_FREE char *path = path_join(sources->policy_folder ?: project->workspace, PROJECT_POLICY);
    AUTO_BUFFER struct buffer text = { 0 };
    int result = policy_files_read(path, &text, reading->error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    bool trusted = false;
    if (audit)
        result =
            saved_is_trusted(audit, project->root, buffer_text(&text), &trusted, reading->error);
    struct line like = { .origin = path, .layer = LAYER_PROJECT, .untrusted = !trusted };
    if (result == 0)
        result = policy_files_add_text(reading, &text, &like);
    warn_of_untrusted(reading->lines, path, warnings);
    return result;
}

static int is_policy_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && text_ends(entry->d_name, ".policy");
}

static int add_users(struct policy_reading *reading)
{
    AUTO_FREE char *folder = xdg_dir_path(XDG_DIR_CONFIG);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_policy_file, alphasort);
    if (count < 0)
        return errno == ENOENT ? 0 : error_errno(reading->error, errno, "cannot read %s", folder);
    int result = 0;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = path_join(folder, entries[i]->d_name);
        if (result == 0)
            result = policy_files_add_file(reading, path, &(struct line){ .layer = LAYER_USER });
        free(entries[i]);
    }
    return result;
}

static int add_given(struct policy_reading *reading, const struct string_list *lines,
                     const char *origin)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < lines->count; i++)
        result = policy_files_add_line(reading,
                                       &(struct line){ .text = lines->items[i],
                                                       .origin = origin,
                                                       .layer = LAYER_COMMAND_LINE,
                                                       .proposed = text_equal(origin, PROPOSED) });
    return result;
}

/* Those named like the command's first word, and like the program that it starts. */
static int add_programs_profiles(struct policy_reading *reading, const struct string_list *argv)
{
    AUTO_FREE char *started = run_command_program_name(argv);
    const char *const names[] = { path_name(argv->items[0]), started };
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(names); i++) {
        AUTO_FREE char *profile = policy_files_profile_for(names[i]);
        if (profile)
            result = policy_files_add_profile(reading, profile,
                                              &(struct line){ .layer = LAYER_PROFILE, .depth = 1 });
    }
    return result;
}

static void keep_codex_mode(struct rulebook *book, const struct rule_sources *sources,
                            struct string_list *warnings)
{
    AUTO_FREE char *name = run_command_program_name(sources->argv);
    AUTO_FREE char *profile = policy_files_profile_for(name);
    if (text_equal(profile, "codex"))
        codex_sandbox_keep_meaning(sources->argv, run_command_find_program(sources->argv) + 1,
                                   sources->automatic, &book->project, &book->lines, warnings);
}

static int add_profiles(struct policy_reading *reading, const struct rule_sources *sources)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < sources->profiles.count; i++)
        result = policy_files_add_profile(reading, sources->profiles.items[i],
                                          &(struct line){ .layer = LAYER_PROFILE });
    if (result == 0 && sources->argv)
        result = add_programs_profiles(reading, sources->argv);
    if (result == 0)
        result = policy_files_add_profile(reading, "base", &(struct line){ .layer = LAYER_BASE });
    return result;
}

struct gathering {
    struct policy_reading reading;
    struct buffer ids;
    int64_t expires_ms;
};

static int add_saved(const struct saved_rule *rule, void *data)
{
    struct gathering *gathering = data;
    char origin[32];
    snprintf(origin, sizeof origin, "rule %" PRId64, rule->id);
    buffer_add_format(&gathering->ids, "%" PRId64 " ", rule->id);
    if (rule->lifetime == FOR_DURATION &&
        (!gathering->expires_ms || rule->expires_ms < gathering->expires_ms))
        gathering->expires_ms = rule->expires_ms;
    struct line line = { .text = rule->line,
                         .origin = origin,
                         .layer = rule->lifetime == FOR_ALWAYS ? LAYER_USER : LAYER_PROJECT,
                         .reason = rule->reason,
                         .id = rule->id,
                         .created_ms = rule->created_ms };
    return policy_files_add_line(&gathering->reading, &line);
}

struct line_order {
    struct audit *audit;
    int64_t run;
    const struct string_list *lines; /* further ones, or NULL */
    struct string_list *warnings;
    int64_t expires_ms;
};

static int build(struct rulebook *book, struct line_order *order, struct policy **policy,
                 struct error *error)
{
    AUTO_LINES struct lines lines = { 0 };
    struct gathering gathering = { .reading = { &book->info, &lines, .error = error } };
    string_list_add_all(&gathering.reading.seen, &book->seen);
    int result = 0;
    if (order->lines)
        result = add_given(&gathering.reading, order->lines, PROPOSED);
    if (result == 0 && order->audit)
        result =
            saved_each(order->audit, book->project.root, order->run, add_saved, &gathering, error);
    string_list_release(&gathering.reading.seen);
    AUTO_FREE char *ids = buffer_take(&gathering.ids);
    order->expires_ms = gathering.expires_ms;
    if (result < 0)
        return result;
    if (book->setup && setup_take_lines(book->setup, &book->lines))
        policy_release(&book->last);
    if (!order->lines && book->last && text_equal(ids, book->last_ids)) {
        *policy = policy_ref(book->last);
        return 0;
    }
    if (lines.count)
        lines_add_all(&lines, &book->lines);
    AUTO_LINES struct lines selected = { 0 };
    const struct lines *used = lines.count ? &lines : &book->lines;
    if (book->project.trial) {
        trial_rules_select(used, &selected);
        used = &selected;
    }
    result = policy_build(&book->info, used, policy, order->warnings, error);
    if (result == 0 && !order->lines) {
        policy_unref(book->last);
        free(book->last_ids);
        book->last = policy_ref(*policy);
        book->last_ids = TAKE(ids);
    }
    return result;
}

static struct rulebook *rulebook_new(const struct project *project)
{
    struct rulebook *book = memory_new(sizeof *book);
    book->project =
        (struct project){ string_copy(project->workspace), string_copy(project->root),
                          string_copy(project->git_dir),   string_copy(project->git_common_dir),
                          string_copy(project->home),      project->ignores_case,
                          string_copy(project->trial) };
    book->info = (struct policy_env){ .home = book->project.home,
                                      .workspace = book->project.workspace,
                                      .git_dir = book->project.git_dir,
                                      .git_common_dir = book->project.git_common_dir,
                                      .ignores_case = project->ignores_case,
                                      .keeps_secrets = project->trial != NULL,
                                      .environment = environ,
                                      .read_link = read_link };
    xdg_dir_add_forbidden(&book->info.forbidden);
    return book;
}

/* If git cannot read its settings, it will not work in the run either; other programs still do. */
static void follow_git_settings(struct rulebook *book, struct string_list *warnings)
{
    struct error error;
    if (setup_needs_git_settings(book->setup) &&
        git_settings_read(book->project.workspace, &book->git, &error) < 0 && warnings)
        string_list_give(warnings, text_safe(error.message));
    size_t count = book->lines.count;
    if (!book->project.trial)
        signing_add_ssh(&book->info, &book->git, &book->lines);
    if (book->lines.count != count)
        policy_release(&book->last);
}

static void add_setup_lines(struct rulebook *book)
{
    AUTO_LINES struct lines lines = { 0 };
    if (setup_take_lines(book->setup, &lines) && !policy_extend(&book->info, &lines, book->last))
        policy_release(&book->last);
    lines_add_all(&book->lines, &lines);
}

/* Only the built policy tells which `system` line has won. */
static int add_system_lines(struct rulebook *book, struct audit *audit, struct policy **policy,
                            struct error *error)
{
    AUTO_LINES struct lines lines = { 0 };
    struct policy_reading reading = { &book->info, &lines, book->seen, error };
    int result = system_lines_add(&reading, policy_settings(*policy)->system, book->project.root);
    book->seen = reading.seen;
    lines_add_all(&book->lines, &lines);
    if (result < 0 || policy_extend(&book->info, &lines, *policy))
        return result;
    policy_release(policy);
    policy_release(&book->last);
    return build(book, &(struct line_order){ .audit = audit }, policy, error);
}

struct rulebook *rulebook_begin(const struct project *project)
{
    struct rulebook *book = rulebook_new(project);
    book->setup = setup_start(&book->project);
    return book;
}

int rulebook_load(struct rulebook *book, const struct rule_sources *sources, struct audit *audit,
                  struct string_list *warnings, struct error *error)
{
    struct policy_reading reading = { &book->info, &book->lines, .error = error };
    int result = add_given(&reading, &sources->lines, "command line");
    if (result == 0)
        result = add_project(&reading, sources, audit, warnings);
    if (result == 0)
        result = add_users(&reading);
    if (result == 0)
        result = add_profiles(&reading, sources);
    book->seen = reading.seen;
    if (result < 0)
        return result;
    if (book->project.trial)
        trial_rules_add(&book->lines);
    toolchains_add(&book->info, sources->argv, &book->lines);
    pnpm_store_add(&book->info, &book->lines);
    if (sources->argv)
        keep_codex_mode(book, sources, warnings);
    AUTO_POLICY struct policy *policy = NULL;
    result =
        build(book, &(struct line_order){ .audit = audit, .warnings = warnings }, &policy, error);
    if (result == 0 && sources->argv && policy_settings(policy)->system)
        result = add_system_lines(book, audit, &policy, error);
    if (result == 0)
        result = setup_finish(book->setup, policy, error);
    if (result == 0)
        add_setup_lines(book);
    if (result == 0 && sources->argv)
        follow_git_settings(book, warnings);
    return result;
}

int rulebook_open(const struct rule_sources *sources, struct audit *audit, struct rulebook **book,
                  struct string_list *warnings, struct error *error)
{
    AUTO_RULEBOOK struct rulebook *made = rulebook_begin(sources->project);
    int result = rulebook_load(made, sources, audit, warnings, error);
    if (result == 0)
        *book = TAKE(made);
    return result;
}

const struct policy_env *rulebook_env(const struct rulebook *book)
{
    return &book->info;
}

struct setup *rulebook_setup(const struct rulebook *book)
{
    return book->setup;
}

const struct git_settings *rulebook_git_settings(const struct rulebook *book)
{
    return &book->git;
}

const struct lines *rulebook_lines(const struct rulebook *book)
{
    return &book->lines;
}

void rulebook_close(struct rulebook *book)
{
    if (!book)
        return;
    policy_unref(book->last);
    free(book->last_ids);
    setup_free(book->setup);
    git_settings_release(&book->git);
    lines_release(&book->lines);
    string_list_release(&book->seen);
    string_list_release(&book->info.forbidden);
    project_release(&book->project);
    free(book);
}

void rulebook_release(struct rulebook **book)
{
    rulebook_close(TAKE(*book));
}

int rulebook_policy(struct rulebook *book, struct audit *audit, int64_t run, struct policy **policy,
                    int64_t *expires_ms, struct error *error)
{
    struct line_order order = { .audit = audit, .run = run };
    int result = build(book, &order, policy, error);
    if (expires_ms)
        *expires_ms = order.expires_ms;
    return result;
}

int rulebook_policy_with(struct rulebook *book, struct audit *audit, int64_t run,
                         const struct string_list *lines, struct policy **policy,
                         struct error *error)
{
    return build(book, &(struct line_order){ .audit = audit, .run = run, .lines = lines }, policy,
                 error);
}

/* A saved line is read by runs in other environments, where it must not fail. */
static int check_alone(const struct rulebook *book, const char *text, struct error *error)
{
    struct policy_env info = { .home = book->info.home, .workspace = book->info.workspace };
    AUTO_LINES struct lines lines = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    struct policy_reading reading = { &info, &lines, .error = error };
    int result = policy_files_add_line(
        &reading, &(struct line){ .text = text, .origin = "the rule", .id = -1 });
    string_list_release(&reading.seen);
    return result < 0 ? result : policy_build(&info, &lines, &policy, NULL, error);
}

int rulebook_check(struct rulebook *book, struct audit *audit, const char *line,
                   struct string_list *warnings, struct error *error)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_STRINGS struct string_list all = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    string_list_add(&lines, line);
    int result = check_alone(book, line, error);
    if (result == 0)
        result =
            build(book, &(struct line_order){ .audit = audit, .lines = &lines, .warnings = &all },
                  &policy, error);
    for (size_t i = 0; warnings && i < all.count; i++)
        if (text_starts(all.items[i], PROPOSED ": "))
            string_list_add(warnings, all.items[i] + strlen(PROPOSED ": "));
    return result;
}

int rulebook_check_file(const struct project *project, const char *path,
                        struct string_list *warnings, struct error *error)
{
    AUTO_RULEBOOK struct rulebook *book = rulebook_new(project);
    AUTO_POLICY struct policy *policy = NULL;
    struct policy_reading reading = { &book->info, &book->lines, .error = error };
    enum layer layer = text_equal(path_name(path), PROJECT_POLICY) ? LAYER_PROJECT : LAYER_USER;
    int result = policy_files_add_file(&reading, path, &(struct line){ .layer = layer });
    if (result == 0)
        result = policy_files_add_profile(&reading, "base", &(struct line){ .layer = LAYER_BASE });
    book->seen = reading.seen;
    return result < 0 ? result
                      : build(book, &(struct line_order){ .warnings = warnings }, &policy, error);
}
