#include "tui/client/history_walk.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/policy_files.h"

#include <inttypes.h>

struct walk {
    struct desk *desk;
    const struct string_list *lines;
    struct hash_table by_run;
    struct hash_table by_options; /* owns the policies, which runs that were started alike share */
    void (*visit)(const struct audit_row *row, const struct past_policies *policies, void *data);
    void *data;
    struct error *error;
};

bool row_was_asked(const struct audit_row *row)
{
    return row->by == BY_PERSON || row->by == BY_TIMEOUT || row->by == BY_UNATTENDED;
}

static bool bears_on_verdicts(const struct tokens *tokens, size_t first)
{
    static const char *const keywords[] = { "allow", "ask",     "deny",     "decline", "default",
                                            "model", "network", "packages", "host",    "outside" };
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (tokens_have(tokens, first, keywords[i]))
            return true;
    return false;
}

/* The record has each line with its origin, which tells what came from the run's own options. */
static void recover_option(const char *recorded, const char *config, struct rule_sources *sources)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    if (tokens_split(recorded, NULL, &tokens, &ignored) < 0)
        return;
    const char *origin = recorded + tokens.end + strspn(recorded + tokens.end, " #");
    size_t first = tokens_have(&tokens, 0, "optional");
    bool from_file = strchr(origin, ':') && !strstr(origin, PROJECT_POLICY ":") &&
                     (!path_within(origin, config) || strstr(origin, "/profiles/"));
    if (text_equal(origin, "command line") || from_file) {
        if (bears_on_verdicts(&tokens, first))
            string_list_give(&sources->lines, string_format("%s%.*s", first ? "" : "optional ",
                                                            (int)tokens.end, recorded));
    } else if (!text_equal(origin, "base") && !string_list_contains(&sources->profiles, origin) &&
               sources_have_profile(origin)) {
        string_list_add(&sources->profiles, origin);
    }
}

void past_add_options(const struct audit_run *run, struct rule_sources *sources)
{
    AUTO_FREE char *config = xdg_dir_path(XDG_DIR_CONFIG);
    AUTO_FREE char *recorded = string_copy(run->policy);
    for (char *rest = recorded, *line; (line = strsep(&rest, "\n"));)
        recover_option(line, config, sources);
}

static int make_policies(struct walk *walk, const struct audit_run *run,
                         struct rule_sources sources, struct past_policies *policies)
{
    AUTO(project_release) struct project project = { 0 };
    if (project_find(run->workspace, &project, walk->error) < 0)
        project = (struct project){ .workspace = string_copy(run->workspace), .home = xdg_home() };
    free(project.root);
    project.root = string_copy(run->project);
    sources.project = &project;
    struct audit *audit = walk->desk->audit;
    AUTO_RULEBOOK struct rulebook *book = NULL;
    int result = rulebook_open(&sources, audit, &book, NULL, walk->error);
    if (result == 0)
        result = rulebook_policy(book, audit, 0, &policies->now, NULL, walk->error);
    if (result == 0 && walk->lines)
        result =
            rulebook_policy_with(book, audit, 0, walk->lines, &policies->proposed, walk->error);
    return result;
}

static int find_for_run(struct walk *walk, const struct audit_run *run,
                        struct past_policies **policies)
{
    struct rule_sources sources = { 0 };
    past_add_options(run, &sources);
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

static int visit_row(const struct audit_row *row, void *data)
{
    struct walk *walk = data;
    struct past_policies *policies = hash_table_get(&walk->by_run, &row->run, sizeof row->run);
    if (!policies) {
        AUTO_FREE char *id = string_format("%" PRId64, row->run);
        struct audit_run *run = NULL;
        int result = audit_run_find(walk->desk->audit, id, &run, walk->error);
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
    struct past_policies *policies = value;
    policy_unref(policies->now);
    policy_unref(policies->proposed);
    free(policies);
}

int past_walk(struct desk *desk, const struct scope *scope, struct audit_filter filter,
              const struct string_list *lines,
              void (*visit)(const struct audit_row *row, const struct past_policies *policies,
                            void *data),
              void *data, struct error *error)
{
    struct walk walk = {
        .desk = desk, .lines = lines, .visit = visit, .data = data, .error = error
    };
    bool everywhere = scope->run || scope->every_project || !desk->has_project;
    filter.decisions = true;
    filter.run = scope->run;
    filter.since_ms = scope->since_ms;
    filter.project = everywhere ? NULL : desk->project.root;
    int result = audit_query(desk->audit, &filter, visit_row, &walk, error);
    hash_table_release(&walk.by_run, NULL);
    hash_table_release(&walk.by_options, free_policies);
    return result;
}
