#include "supervisor/sandbox/plan/mount_plan.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/helpers/review/mask_job.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/pnpm_store.h"
#include "supervisor/sandbox/plan/agent_files.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

enum { MAX_SSH_CONFIG = 1 << 20, MAX_PNPM_CONFIG = 1 << 20 };

static int add_private(const struct private_setting *setting, const struct project *project,
                       struct plan *plan, struct error *error)
{
    if (plan->isolation == ISOLATION_FLAT && setting->if_possible)
        return 0;
    AUTO_FREE char *cache = NULL;
    int result = xdg_dir_make(XDG_DIR_CACHE, &cache, error);
    if (result < 0)
        return result;
    AUTO_FREE char *folder = project_private_folder(project, setting->path);
    result = io_make_folders(folder, S_IRWXU);
    if (result < 0)
        return error_errno(error, result, "cannot make %s", folder);
    if (plan->isolation == ISOLATION_FLAT) {
        if (!setting->variable)
            return error_message(
                error, ENOTSUP,
                "'private %s' needs namespaces; in flat isolation add the variable "
                "that moves the folder, as in 'private ~/.cache XDG_CACHE_HOME'",
                setting->path);
        environment_relocate(&plan->environment, setting->path, folder);
        environment_set(&plan->environment, setting->variable, folder);
    } else {
        /* A trial's mount point is made in its overlay. */
        result = project->trial ? 0 : io_make_folders(setting->path, S_IRWXU);
        /* Where the user cannot make that folder, no run can poison it either. */
        if (result == -EACCES || result == -EROFS)
            return 0;
        if (result < 0)
            return error_errno(error, result, "cannot make %s for a private folder", setting->path);
        string_list_give(&plan->private_paths, io_real_path(setting->path));
    }
    string_list_give(&plan->private_folders, io_real_path(folder));
    return 0;
}

/* base moves a tool's home into the private ~/.cache, where the tool would miss the user's
 * settings. A run may have put anything in that folder, so no symlink there is followed. */
static void link_settings(const struct policy *policy, const struct project *project,
                          const char *tool, const char *name, bool needed)
{
    AUTO_FREE char *settings = string_format("%s/.%s/%s", project->home, tool, name);
    if (access(settings, F_OK) < 0)
        return;
    AUTO_FREE char *cache = path_join(project->home, ".cache");
    AUTO_FREE char *folder = project_private_folder(project, cache);
    AUTO_FREE char *moved = path_join(folder, tool);
    mkdir(moved, S_IRWXU);
    AUTO_FD int fd = open(moved, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    char byte;
    bool linked = readlinkat(fd, name, &byte, 1) > 0;
    const struct request read = { KIND_READ, OP_READ, .target = settings, .maskable = true };
    if (linked == (needed && policy_decide(policy, &read).verdict == VERDICT_ALLOW))
        return;
    if (linked)
        unlinkat(fd, name, 0);
    else if (symlinkat(settings, fd, name) < 0 && errno != EEXIST)
        notice_print("%s will not find %s: %s", tool, settings, strerror(errno));
}

/* False unless the run would be shown the file just as it is. */
static bool read_as_run(const struct policy *policy, const char *path, struct buffer *text)
{
    struct request request = { KIND_READ, OP_READ, .target = path };
    struct decision decision = policy_decide(policy, &request);
    if (io_read_file(AT_FDCWD, path, MAX_PNPM_CONFIG, text) < 0)
        return false;
    return decision.verdict == VERDICT_ALLOW ||
           (decision.verdict == VERDICT_ASK && decision.only_masks && !mask_job_finds_any(text));
}

/* Before version 11, pnpm has only npm's kind of variable, and npm warns of those that it does not
 * know. So the store is named in pnpm's own settings, unless the run may not read the user's. */
static void name_store_for_old_pnpm(const struct policy *policy, const struct project *project,
                                    struct plan *plan)
{
    const char *store = environment_get(&plan->environment, PNPM_STORE_VARIABLE);
    if (!store)
        return;
    AUTO_FREE char *path = path_join(project->home, ".config/pnpm/rc");
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_BUFFER struct buffer text = { 0 };
    bool unreadable = real && !read_as_run(policy, real, &text);
    /* Walled reads are not trapped, so only a file that exists can be replaced. */
    if (unreadable || (!real && plan->walled && pnpm_store_of(policy))) {
        environment_set(&plan->environment, "npm_config_store_dir", store);
        return;
    }
    buffer_add_format(&text, "\nstore-dir=%s\n", store);
    plan_add_replacement(plan, path, text.data);
}

/* Keeps a host path visible where one of the run's own folders would hide it. A wall's grant on
 * that folder holds for all that is mounted below it, so there only what may be read is shown. */
static void show(const struct policy *policy, struct plan *plan, const char *path)
{
    AUTO_FREE char *real = path && plan_is_scratch(plan, path) ? realpath(path, NULL) : NULL;
    if (real && plan_is_scratch(plan, real) && (!plan->walled || policy_allows_read(policy, real)))
        string_list_give(&plan->visible, TAKE(real));
}

static void show_granted(const struct policy *policy, const struct project *project,
                         struct plan *plan)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *program =
        strchr(plan->argv.items[0], '/') ? path_clean(plan->cwd, plan->argv.items[0]) : NULL;
    const char *const needed[] = { project->home,    project->workspace, project->git_common_dir,
                                   project->git_dir, plan->cwd,          self };
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (i < 2 || !needed[i] || !text_equal(needed[i], plan_temporary_folder(needed[i])))
            show(policy, plan, needed[i]);
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (size_t i = 0; i < count; i++) {
        const char *anchor = rules[i].anchor;
        if ((rules[i].rule->verdict == VERDICT_ALLOW || rules[i].rule->masks) &&
            !text_equal(anchor, plan_temporary_folder(anchor)) &&
            !string_list_contains(&plan->private_paths, anchor))
            show(policy, plan, anchor);
    }
    show(policy, plan, program);
    show(policy, plan, environment_get(&plan->environment, "SSH_AUTH_SOCK"));
}

/* In a user namespace root's files seem to be nobody's, and ssh refuses such a configuration. */
static void replace_ssh_config(struct plan *plan)
{
    glob_t found;
    if (geteuid() == 0 || glob("/etc/ssh/ssh_config.d/*", 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_BUFFER struct buffer text = { 0 };
        struct stat info;
        if (stat(found.gl_pathv[i], &info) == 0 && S_ISREG(info.st_mode) &&
            (info.st_mode & S_IROTH) &&
            io_read_file(AT_FDCWD, found.gl_pathv[i], MAX_SSH_CONFIG, &text) == 0)
            plan_add_replacement(plan, found.gl_pathv[i], buffer_text(&text));
    }
    globfree(&found);
}

/* Run by root, tar gives files to the owners that the archive names, and fails if it cannot. */
static void spare_tar_from_chown(struct plan *plan)
{
    if (geteuid() == 0 && !environment_get(&plan->environment, "TAR_OPTIONS"))
        environment_set(&plan->environment, "TAR_OPTIONS", "--no-same-owner");
}

/* Claude Code's sessions share /tmp/claude-UID and /tmp/cc-socks, and in flat isolation a run may
 * use only what it has made there. */
static void move_claudes_temporary(const struct settings *settings, struct plan *plan)
{
    static const char variable[] = "CLAUDE_CODE_TMPDIR";
    if (!settings_have_agent(settings, "claude") || environment_get(&plan->environment, variable))
        return;
    plan->temporary = path_join("/tmp", path_name(plan->folder));
    environment_set(&plan->environment, variable, plan->temporary);
}

int mount_plan_build(const struct policy *policy, const struct project *project, struct plan *plan,
                     struct error *error)
{
    const struct settings *settings = policy_settings(policy);
    for (size_t i = 0; i < settings->private_count; i++) {
        int result = add_private(&settings->privates[i], project, plan, error);
        if (result < 0)
            return result;
    }
    if (plan->isolation == ISOLATION_NAMESPACES)
        show_granted(policy, project, plan);
    else
        move_claudes_temporary(settings, plan);
    agent_files_plan(policy, project, plan);
    link_settings(policy, project, "gradle", "gradle.properties", true);
    /* Cargo also looks in each folder above the project, and would apply the file twice. */
    link_settings(policy, project, "cargo", "config.toml",
                  !path_within(project->workspace, project->home));
    name_store_for_old_pnpm(policy, project, plan);
    replace_ssh_config(plan);
    spare_tar_from_chown(plan);
    return 0;
}
