#include "tui/client/last_run.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/project.h"
#include "tui/client/control_client.h"

#include <inttypes.h>

struct last_search {
    struct project project; /* zeroed if the current folder is in none */
    char *cwd;
    int64_t found;
    int64_t newest;
};

#define AUTO_SEARCH AUTO(search_release)

static void search_release(struct last_search *search)
{
    project_release(&search->project);
    free(search->cwd);
}

static void search_begin(struct last_search *search)
{
    struct error no_project;
    *search = (struct last_search){ .cwd = realpath(".", NULL) };
    project_find(NULL, &search->project, &no_project);
}

static bool is_in_project(const struct last_search *search, const char *root, const char *workspace)
{
    const struct project *here = &search->project;
    if (!search->cwd)
        return false;
    if (!here->root || text_equal(root, here->root))
        return true;
    /* Below a workspace that is not a repository's top level. A repository within a workspace is a
     * project of its own. */
    return path_within(search->cwd, workspace) &&
           (!here->git_dir || path_within(workspace, here->workspace));
}

/* Takes runs newest first, and returns whether the search is over. In a linked worktree, its own
 * runs come before the project's others. */
static bool consider(struct last_search *search, int64_t run, const char *root,
                     const char *workspace)
{
    const struct project *here = &search->project;
    search->newest = search->newest ?: run;
    if (!workspace || !is_in_project(search, root, workspace))
        return false;
    bool in_linked_worktree = !text_equal(here->git_dir, here->git_common_dir);
    bool final = !in_linked_worktree || text_equal(workspace, here->workspace);
    if (final || !search->found)
        search->found = run;
    return final;
}

static int consider_row(const struct audit_row *row, void *search)
{
    return text_equal(row->op, "start") && consider(search, row->run, row->project, row->workspace);
}

static const char *project_name(const struct last_search *search)
{
    return search->project.root ?: "this folder";
}

/* *id stays NULL unless text is `last`. */
static int resolve_last(struct audit *audit, const char *text, enum last_scope scope, char **id,
                        struct error *error)
{
    if (!text_equal(text, "last"))
        return 0;
    AUTO_SEARCH struct last_search search;
    search_begin(&search);
    struct audit_filter runs = { .kinds = 1U << AUDIT_KIND_RUN, .backwards = true };
    int result = audit_query(audit, &runs, consider_row, &search, error);
    if (result < 0)
        return result;
    if (!search.newest)
        return error_message(error, ENOENT, "no run has been recorded yet");
    if (!search.found && scope == LAST_HERE_ONLY)
        return error_message(error, ENOENT,
                             "`last` is this project's last run, and %s has had none; "
                             "'gatehouse ps --all' lists other projects' runs",
                             project_name(&search));
    if (!search.found)
        notice_print("%s has had no run, so this is run %" PRId64 ", of another project",
                     project_name(&search), search.newest);
    *id = string_format("%" PRId64, search.found ?: search.newest);
    return 0;
}

int last_run_find(struct audit *audit, const char *text, enum last_scope scope,
                  struct audit_run **run, struct error *error)
{
    AUTO_FREE char *id = NULL;
    *run = NULL;
    return resolve_last(audit, text, scope, &id, error)
               ?: audit_run_find(audit, id ?: text, run, error);
}

int last_run_filter_set(struct audit *audit, struct audit_filter *filter, const char *name,
                        const char *value, struct error *error)
{
    AUTO_FREE char *id = NULL;
    int result =
        text_equal(name, "run") ? resolve_last(audit, value, LAST_OR_ELSEWHERE, &id, error) : 0;
    return result ?: audit_filter_set(audit, filter, name, id ?: value, error);
}

/* A supervisor that is stopped gives no status, and must not be passed over for an older run. */
static int consider_live(struct last_search *search, int64_t id, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("status");
    AUTO_JSON struct json_object *reply = NULL;
    int result = control_client_ask(id, message, &reply, error);
    if (result == -ENOENT)
        return 0;
    if (result == 0) {
        struct json_object *status = json_get(reply, "run", json_type_object);
        AUTO_FREE char *root = json_get_text(status, "project");
        AUTO_FREE char *workspace = json_get_text(status, "workspace");
        return consider(search, id, root, workspace);
    }
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_FREE char *text = string_format("%" PRId64, id);
    struct audit_run *run = NULL;
    result = audit_open(&audit, error) ?: audit_run_find(audit, text, &run, error);
    if (!run)
        return result;
    result = consider(search, id, run->project, run->workspace);
    audit_run_free(run);
    return result;
}

int last_run_live(int64_t *run, struct error *error)
{
    AUTO_SEARCH struct last_search search;
    AUTO_FREE int64_t *ids = NULL;
    int result = 0;
    search_begin(&search);
    for (size_t i = control_client_list(&ids); i-- > 0 && result == 0;)
        result = consider_live(&search, ids[i], error);
    *run = search.found;
    if (result < 0 || search.found)
        return result < 0 ? result : 0;
    if (!search.newest)
        return error_message(error, ENOENT, "no run is live");
    return error_message(error, ENOENT, "no run is live in %s; 'gatehouse ps' lists the others",
                         project_name(&search));
}
