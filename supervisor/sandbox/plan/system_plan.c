#include "supervisor/sandbox/plan/system_plan.h"

#include "policies/content/plain_values.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/system_lines.h"
#include "supervisor/system/host_folders.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum { MAX_NPMRC = 1 << 20, MAX_KEPT_ENTRIES = 32 };

static bool in_host_tree(const char *path)
{
    for (const char *const *tree = host_folders_trees; *tree; tree++)
        if (path_within(path, *tree))
            return true;
    return false;
}

void system_plan_keep(struct plan *plan, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    if (real && !text_equal(real, "/") && plan_in_system(plan, real))
        string_list_give(&plan->system->kept, TAKE(real));
}

static void keep_all(struct plan *plan, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        system_plan_keep(plan, paths->items[i]);
}

/* Keeps what the folder holds, so that a run can add to it. Returns false if all of it has to stay
 * the host's: each entry costs a mount, an automounter lists only some of its entries, and a run
 * could change a symlink on the way to home. */
static bool keep_entries(struct plan *plan, const char *folder)
{
    AUTO_DIR DIR *listing = opendir(folder);
    AUTO_STRINGS struct string_list paths = { 0 };
    struct statfs info;
    if (!listing || fstatfs(dirfd(listing), &info) < 0 || info.f_type == AUTOFS_SUPER_MAGIC)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        if ((entry->d_type != DT_DIR && entry->d_type != DT_REG) || paths.count == MAX_KEPT_ENTRIES)
            return false;
        string_list_give(&paths, path_join(folder, entry->d_name));
    }
    keep_all(plan, &paths);
    return true;
}

/* /root is the home of whatever sudo starts. If /boot showed the host's kernels, many packages'
 * triggers would fail to rebuild an initramfs there. New accounts get homes in /home and /srv. */
static void divide_host_root(struct plan *plan)
{
    AUTO_DIR DIR *root = opendir("/");
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        AUTO_FREE char *path = path_clean("/", entry->d_name);
        struct stat info;
        if (lstat(path, &info) < 0 || S_ISLNK(info.st_mode) ||
            text_equal(path, SYSTEM_RUN_FOLDER) || text_equal(path, "/root") ||
            text_equal(path, "/boot"))
            continue;
        bool holds_homes = text_equal(path, "/home") || text_equal(path, "/srv");
        if (in_host_tree(path) && S_ISDIR(info.st_mode))
            string_list_add(&plan->system->trees, path);
        else if (!holds_homes || !keep_entries(plan, path))
            system_plan_keep(plan, path);
    }
}

/* A rule for a path such as /opt/tool is about the system's file. But a socket works only through
 * its own mount, and the system's own lines name the host's files. A shipped pattern such as
 * $PARENTS/rust-toolchain* is no reason to cover the system's /home with the host's. */
static void keep_granted(const struct policy *policy, const char *workspace, struct plan *plan)
{
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (const struct path_rule *at = rules; at < rules + count; at++) {
        const struct rule *rule = at->rule;
        if (rule->shipped && !at->literal && path_within(workspace, at->anchor))
            continue;
        bool means_host = !in_host_tree(at->anchor) || rule->kind == KIND_CONNECT ||
                          text_starts(rule->origin, SYSTEM_ORIGIN);
        if ((rule->verdict == VERDICT_ALLOW || rule->masks) && means_host &&
            plan_in_system(plan, at->anchor) && !text_equal(at->anchor, SYSTEM_RUN_FOLDER))
            system_plan_keep(plan, at->anchor);
    }
}

static void keep_usual(const struct policy *policy, const struct project *project,
                       struct plan *plan)
{
    const char *const paths[] = {
        "/proc",
        "/dev",
        "/sys",
        "/tmp",
        "/var/tmp",
        "/run/user",
        "/run/media",
        project->home,
        project->workspace,
        project->git_common_dir,
        project->git_dir,
        plan->own_program,
        environment_get(&plan->environment, "SSH_AUTH_SOCK"),
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        system_plan_keep(plan, paths[i]);
    AUTO_STRINGS struct string_list own = { 0 };
    xdg_dir_add_forbidden(&own);
    keep_all(plan, &own);
    keep_all(plan, &plan->private_paths);
    keep_all(plan, &policy_settings(policy)->undo_skipped); /* agents' own folders */
    keep_granted(policy, project->workspace, plan);
}

static bool overlaps(const char *one, const char *other)
{
    return other && (path_within(one, other) || path_within(other, one));
}

static bool overlaps_any(const char *path, const struct string_list *others)
{
    for (size_t i = 0; i < others->count; i++)
        if (overlaps(path, others->items[i]))
            return true;
    return false;
}

static void add_toolchain(const struct policy *policy, const struct project *project,
                          struct plan *plan, const char *path)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    AUTO_FREE char *local = path_join(project->home, ".local");
    AUTO_STRINGS struct string_list own = { 0 };
    if (!real || access(real, W_OK | X_OK) < 0 || plan_in_system(plan, real) ||
        plan_is_scratch(plan, real) || path_within(local, real))
        return;
    xdg_dir_add_forbidden(&own);
    if (!overlaps(real, project->workspace) && !overlaps(real, project->git_common_dir) &&
        !overlaps_any(real, &own) && !overlaps_any(real, &plan->system->trees) &&
        !overlaps_any(real, &plan->private_paths) &&
        !overlaps_any(real, &policy_settings(policy)->undo_skipped))
        string_list_give(&plan->system->trees, TAKE(real));
}

static bool is_prefix(const char *folder)
{
    static const char *const marks[] = { "include/node", "pyvenv.cfg", "conda-meta",
                                         "bin/python3-config" };
    AUTO_FD int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(marks); i++)
        if (faccessat(fd, marks[i], F_OK, 0) == 0)
            return true;
    return false;
}

/* `npm i -g` and `pip install` write beside their interpreter, so one in home gets an overlay. */
static void add_toolchains(const struct policy *policy, const struct project *project,
                           struct plan *plan)
{
    static const char *const variables[] = { "NVM_DIR", "PYENV_ROOT" };
    static const char *const managers[] = {
        ".nvm", ".pyenv", ".rbenv", ".volta", ".asdf", ".local/share/fnm", ".local/share/mise",
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        add_toolchain(policy, project, plan, environment_get(&plan->environment, variables[i]));
    for (size_t i = 0; i < COUNT_OF(managers); i++) {
        AUTO_FREE char *path = path_join(project->home, managers[i]);
        add_toolchain(policy, project, plan, path);
    }
    AUTO_FREE char *search = string_copy(getenv("PATH"));
    for (char *rest = search, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *prefix = *folder == '/' ? path_clean(folder, "..") : NULL;
        if (prefix && !plan_in_system(plan, prefix) && is_prefix(prefix))
            add_toolchain(policy, project, plan, prefix);
    }
}

static bool npmrc_sets_prefix(const char *home)
{
    AUTO_FREE char *path = path_join(home, ".npmrc");
    AUTO_BUFFER struct buffer text = { 0 };
    io_read_file(AT_FDCWD, path, MAX_NPMRC, &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t\xef\xbb\xbf");
        const char *after = text_starts(line, "prefix") ? line + strlen("prefix") : "";
        if (after[strspn(after, " \t")] == '=')
            return true;
    }
    return false;
}

/* The user's prefix comes where ~/.local/bin does, and so after a virtualenv. dpkg insists on
 * finding ldconfig, which an ordinary user's PATH may lack. */
static void extend_path(const char *home, struct plan *plan)
{
    static const char *const needed[] = { "/usr/local/bin", "/usr/local/sbin", "/usr/sbin",
                                          "/sbin" };
    AUTO_FREE char *former = string_copy(environment_get(&plan->environment, "PATH"));
    AUTO_FREE char *local = path_join(home, ".local/bin");
    AUTO_STRINGS struct string_list folders = { 0 };
    bool placed = false;
    for (char *rest = former, *folder; (folder = strsep(&rest, ":"));) {
        if (!placed && (text_equal(folder, local) || path_within(folder, "/usr") ||
                        text_equal(folder, "/bin") || strstr(folder, "/.npm"))) {
            string_list_add(&folders, SYSTEM_USER_PREFIX "/bin");
            placed = true;
        }
        string_list_add(&folders, folder);
    }
    if (!placed)
        string_list_add(&folders, SYSTEM_USER_PREFIX "/bin");
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!string_list_contains(&folders, needed[i]))
            string_list_add(&folders, needed[i]);
    AUTO_BUFFER struct buffer path = { 0 };
    for (size_t i = 0; i < folders.count; i++)
        buffer_add_format(&path, "%s%s", i ? ":" : "", folders.items[i]);
    environment_set(&plan->environment, "PATH", path.data);
}

/* nvm refuses to work while npm's prefix is set, so that is set only if the user has one too. */
static void point_installers_at_system(const struct settings *settings, const char *home,
                                       struct plan *plan)
{
    static const char *const defaults[][2] = {
        { "PYTHONUSERBASE", SYSTEM_USER_PREFIX },
        { "PIP_BREAK_SYSTEM_PACKAGES", "1" },
        { "PIPX_HOME", SYSTEM_USER_PREFIX "/pipx" },
        { "PIPX_BIN_DIR", SYSTEM_USER_PREFIX "/bin" },
        { "PIPX_MAN_DIR", SYSTEM_USER_PREFIX "/share/man" },
    };
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (!environment_get(&plan->environment, defaults[i][0]) &&
            !environment_get(&settings->command_env, defaults[i][0]))
            environment_set(&plan->environment, defaults[i][0], defaults[i][1]);
    if (npmrc_sets_prefix(home))
        environment_set(&plan->environment, "npm_config_prefix", SYSTEM_USER_PREFIX);
    extend_path(home, plan);
}

/* The host's choice of tools and locales would break an image's, or silently replace them. A line
 * that gives such a variable a value still holds. */
static void drop_host_variables(const struct settings *settings, struct plan *plan)
{
    static const char names[] = "JAVA_HOME MAVEN_HOME GRADLE_HOME GOROOT RUSTUP_HOME "
                                "RUSTUP_TOOLCHAIN VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT "
                                "PYENV_VERSION NVM_DIR CC CXX LC_*";
    AUTO_STRINGS struct string_list before = plan->environment;
    plan->environment = (struct string_list){ 0 };
    for (size_t i = 0; i < before.count; i++) {
        AUTO_FREE char *name = memory_copy(before.items[i], strcspn(before.items[i], "="));
        if (!value_is_one_of(name, names) || environment_get(&settings->env, name) ||
            environment_get(&settings->command_env, name))
            string_list_give(&plan->environment, TAKE(before.items[i]));
    }
}

/* An image has its own name services, and may keep its certificates elsewhere than the host. */
static void adapt_replacements(struct plan *plan)
{
    static const char *const bundles[] = { "/etc/ssl/certs/ca-certificates.crt",
                                           "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt",
                                           "/etc/ssl/ca-bundle.pem" };
    AUTO_FREE char *own_bundle = path_join(plan->folder, "ca-bundle.pem");
    const char *certificates = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < plan->replacement_count; i++) {
        struct replacement file = plan->replacements[i];
        if (text_equal(file.path, own_bundle))
            certificates = file.content;
        if (text_equal(file.path, "/etc/nsswitch.conf") || path_within(file.path, "/etc/ssh")) {
            free(file.path);
            free(file.content);
        } else {
            plan->replacements[kept++] = file;
        }
    }
    plan->replacement_count = kept;
    plan_add_replacement(plan, "/etc/nsswitch.conf",
                         "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n");
    for (size_t i = 0; certificates && i < COUNT_OF(bundles); i++)
        plan_add_replacement(plan, bundles[i], certificates);
}

/* An overlay in home makes its folders in the upper tree. An image lacks those, so they would count
 * as the run's change, but for what work/top has. */
static int declare_trees(const struct system_plan *system, struct error *error)
{
    AUTO_LAYER_FILES struct layer_files folders = { 0 };
    AUTO_FREE char *top = path_join(system->work, "top");
    for (size_t i = 0; system->image && i < system->trees.count; i++)
        layer_files_add_folder(&folders, system->trees.items[i]);
    int result = folders.count ? layer_files_write(&folders, top) : 0;
    return result < 0 ? error_errno(error, result, "cannot write %s", top) : 0;
}

int system_plan_build(const struct policy *policy, const struct project *project,
                      const struct system *system, const struct system_run *run, struct plan *plan,
                      struct error *error)
{
    if (text_equal(project->home, "/") || text_equal(project->workspace, "/"))
        return error_message(error, EINVAL,
                             "a system has a root of its own, so / can be neither home nor the "
                             "workspace");
    struct system_plan *made = plan->system = memory_new(sizeof *made);
    made->host_status = -1;
    made->image = string_copy(system->base_tree);
    made->workspace = string_copy(project->workspace);
    made->upper = string_copy(run->upper);
    made->work = string_copy(run->work);
    string_list_add_all(&made->layers, &run->lowers);
    if (made->image) {
        drop_host_variables(policy_settings(policy), plan);
        adapt_replacements(plan);
    } else {
        int result = host_folders_update(error);
        if (result < 0)
            return result;
        made->host_folders = host_folders_path();
        divide_host_root(plan);
    }
    keep_usual(policy, project, plan);
    /* A trial has an overlay on all of home. */
    if (!project->trial)
        add_toolchains(policy, project, plan);
    point_installers_at_system(policy_settings(policy), project->home, plan);

    /* The kernel refuses a layer that lies in another. */
    for (size_t i = 0; i < made->kept.count; i++)
        if (path_within(made->upper, made->kept.items[i]))
            string_list_add(&made->hidden, made->kept.items[i]);
    return declare_trees(made, error);
}
