#include "policies/content/plain_values.h"
#include "policies/parse/tokens.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/plan/trial_plan.h"
#include "tui/cli/commands/dry_run.h"
#include "tui/cli/commands/run_arguments.h"
#include "tui/terminal/start_supervisor.h"
#include "tui/work/trial_account.h"

#include <sys/stat.h>

static const struct option_spec options[] = {
    { "name", "NAME", "a name for the run (default: try)", 0 },
    { "workspace", "DIR", "the project that it may read (default: as for run)", 0 },
    { "profile", "NAME|FILE", "add a profile; repeatable", 0 },
    { "rule", "LINE", "add a policy line; repeatable", 0 },
    { "on-ask", "wait|deny|allow", "what to do with a question (default: wait)", 0 },
    { "ask-timeout", "TIME[,TIME]|never",
      "refuse an unanswered question after this long, and later ones sooner (default: 10m,30s)",
      0 },
    { "system", "NAME", "run in this system, and keep none of its changes", 0 },
    { "detach", NULL, "run in the background and print the run's id", 0 },
    { "isolation", "auto|namespaces|flat", "a trial needs namespaces", 0 },
    { 0 },
};

/* A run reads its workspace without a question, so it must not be all of home or of a temporary
 * folder. */
static bool can_be_workspace(const char *folder, const char *home)
{
    const char *temporary = plan_temporary_folder(folder);
    bool is_kernels = path_within(folder, "/proc") || path_within(folder, "/sys") ||
                      (path_within(folder, "/dev") && !temporary);
    return !path_within(home, folder) && !text_equal(folder, temporary) && !is_kernels &&
           access(folder, W_OK) == 0;
}

/* Outside any project, an empty folder stands for the workspace. */
static int find_project(const char *named, const char *cwd, struct project *project,
                        struct error *error)
{
    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *start = realpath(named ?: cwd, NULL);
    if (text_equal(home, "/") || access(home, X_OK) < 0)
        return error_message(error, ENOENT, "a trial needs a home folder, and HOME is %s", home);
    if (!start || can_be_workspace(start, home))
        return project_find(named, project, error);
    if (named && !text_equal(start, home))
        return error_message(error, EINVAL, "%s cannot be a trial's workspace", start);
    AUTO_FREE char *state = NULL;
    int result = xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *empty = path_join(state, "no-workspace");
    mkdir(empty, S_IRWXU);
    result = project_find(empty, project, error);
    if (result == 0) {
        free(project->root);
        project->root = TAKE(start);
    }
    return result;
}

/* `try -- sh ~/install.sh` names the script as plainly as `try -- ~/install.sh` does. */
static void allow_script(struct run_options *run)
{
    const struct string_list *argv = &run->argv;
    if (!value_is_one_of(path_name(argv->items[0]),
                         "sh bash dash zsh ksh fish python python3 node perl ruby php"))
        return;
    size_t at = 1;
    while (at < argv->count && value_is_one_of(argv->items[at], "-- -e -u -x -eu -ex -eux"))
        at++;
    AUTO_FREE char *script = at < argv->count ? realpath(argv->items[at], NULL) : NULL;
    struct stat info;
    if (!script || stat(script, &info) < 0 || !S_ISREG(info.st_mode) ||
        path_within(script, run->sources.project->workspace))
        return;
    struct buffer line = { 0 };
    buffer_add_text(&line, "allow read ");
    token_quote_path(&line, script, run->sources.project->home);
    string_list_give(&run->sources.lines, buffer_take(&line));
}

static int check_machine(struct run_options *run, struct error *error)
{
    if (run->isolation == ISOLATION_FLAT)
        return error_message(error, ENOTSUP,
                             "a trial needs namespaces isolation, so nothing was run");
    run->isolation = ISOLATION_NAMESPACES;
    struct error cause;
    int result = features_try_namespaces(&cause);
    return result < 0 ? error_message(error, result,
                                      "%s; a trial needs namespaces, so nothing was run. "
                                      "'gatehouse doctor' says how to allow them",
                                      cause.message)
                      : 0;
}

static void name_trial(int64_t run, void *trial)
{
    struct error error;
    if (trial_set_run(trial, run, &error) < 0)
        error_print(&error);
}

static char *finish_trial(void *trial)
{
    return trial_finish(((struct trial *)trial)->folder);
}

static int start_trial(struct run_options *run, struct project *project, bool detach,
                       struct error *error)
{
    AUTO_TRIAL struct trial trial = { 0 };
    trial_plan_folders(project, &trial.folders);
    int result = trial_create(&trial, error);
    if (result < 0)
        return result;
    project->trial = string_copy(trial.folder);
    run->started = name_trial;
    run->ended = finish_trial;
    run->data = &trial;
    result = detach ? dry_run_check_command(run, error) : 0;
    bool launched = result == 0;
    if (launched)
        result =
            detach ? start_supervisor(run, true, error) : start_supervisor_for_script(run, error);
    struct error ignored;
    if (result < 0 || !launched)
        trial_remove(&trial, &ignored);
    return result;
}

static int try_command(const struct arguments *arguments, struct error *error)
{
    struct run_options run = { 0 };
    struct project project = { 0 };
    const char *named = arguments_value(arguments, "workspace");
    AUTO_FREE char *cwd = realpath(".", NULL);
    int result = cwd ? run_arguments_read(arguments, &run, error)
                     : error_errno(error, errno, "cannot tell the current directory");
    result = result ?: check_machine(&run, error) ?: find_project(named, cwd, &project, error);
    if (result == 0) {
        bool stays =
            !named || path_within(cwd, project.workspace) || text_equal(project.root, project.home);
        run.name = run.name ?: "try";
        run.sources.project = &project;
        run.cwd = stays ? cwd : project.workspace;
        allow_script(&run);
        result = start_trial(&run, &project, arguments_flag(arguments, "detach"), error);
    }
    project_release(&project);
    run_arguments_release(&run);
    return result;
}

const struct subcommand cmd_try = {
    .name = "try",
    .operands = "-- COMMAND...",
    .summary = "Run a command over a throwaway layer on home and the workspace",
    .details = "The command can write in home and the workspace without a question, and your\n"
               "files stay as they are. It gets no credentials, and new hosts are asked about as\n"
               "usual. At the end gatehouse sums up what the command did. `diff` shows more,\n"
               "`merge` applies the changes, and `drop` discards them.\n"
               "\n"
               "    curl -fsSL https://example.com/install.sh | gatehouse try -- sh\n"
               "\n"
               "The exit status is the same as for `run`.",
    .group = GROUP_RUNS,
    .options = options,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = try_command,
};
