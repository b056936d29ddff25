/* scan_git.c - the files that git's configuration names, at each level. Every includeIf counts,
 * whatever its condition. */
#include "supervisor/helpers/setup/setup_scan.h"

#include "policies/content/git_config.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

enum { MAX_INCLUDE_DEPTH = 10 /* as in git */, MAX_SUBMODULE_DEPTH = 32 };

#define HOOK_NAMES                                                                                 \
    "{pre-*,post-*,*-msg,update,proc-receive,push-to-checkout,reference-transaction,"              \
    "sendemail-validate,fsmonitor-watchman,p4-*}"

static const char *const command_settings[] = {
    "core.fsmonitor",  "core.sshcommand", "core.pager",      "core.editor",
    "sequence.editor", "diff.external",   "diff.*.textconv", "diff.*.command",
    "merge.*.driver",  "filter.*.clean",  "filter.*.smudge", "filter.*.process",
    "gpg.program",     "gpg.*.program",   "hook.*.command",  "interactive.difffilter",
    "difftool.*.cmd",  "mergetool.*.cmd", "pager.*",
};

static const char *const credential_settings[] = { "credential.helper", "credential.*.helper",
                                                   "core.askpass" };

static const char *const file_settings[] = { "core.excludesfile", "core.attributesfile",
                                             "commit.template" };

static const char *const run_settings[] = { "http.proxy",      "http.*.proxy",   "remote.*.proxy",
                                            "user.signingkey", "commit.gpgsign", "tag.gpgsign" };

/* A setting whose relative paths count from the work tree where git runs. */
struct tree_setting {
    const struct setup_source *source;
    const char *value;
    bool is_hooks_path; /* otherwise a command */
    enum read_grant grant;
    const struct tree_setting *next;
};

/* A submodule or linked worktree starts from a copy of the level above it. */
struct git_level {
    const struct tree_setting *settings;
    const char *work_tree; /* core.worktree as written, or NULL */
};

static bool is_any_of(const struct git_setting *setting, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (git_setting_is(setting, patterns[i]))
            return true;
    return false;
}

/* Expands ~ and ~USER as git does. NULL for a relative path without a base. */
static char *expand_path(const struct setup_scan *setup, const char *base, const char *value)
{
    value += text_starts(value, ":(optional)") ? strlen(":(optional)") : 0;
    if (*value == '/')
        return string_copy(value);
    if (*value != '~')
        return base && *value && !text_starts(value, "%(") ? path_join(base, value) : NULL;
    const char *rest = strchrnul(value, '/');
    AUTO_FREE char *user = memory_copy(value + 1, (size_t)(rest - value) - 1);
    struct passwd entry, *found = NULL;
    char room[4096];
    /* Only /etc/passwd can be consulted here, and the user may be in a directory service. */
    bool is_other = *user && !text_equal(user, getenv("USER"));
    if (is_other && (getpwnam_r(user, &entry, room, sizeof room, &found) != 0 || !found))
        return NULL;
    return string_format("%s%s", found ? found->pw_dir : setup->place->home, rest);
}

static void add_hooks(struct setup_scan *setup, const struct setup_source *source,
                      const char *folder)
{
    AUTO_FREE char *real = io_real_path(folder);
    AUTO_FREE char *dot_git = path_join(real, ".git");
    bool is_work_tree = path_within(setup->place->workspace, real) || access(dot_git, F_OK) == 0;
    if (is_work_tree) {
        setup_guard_matches(setup, source, folder, HOOK_NAMES);
    } else {
        setup_guard(setup, source, folder);
        setup_want_read(setup, source, folder, GRANT_AS_IS);
    }
    setup_guard_links_in(setup, is_work_tree ? NULL : source, folder);
}

static void keep_for_trees(struct setup_scan *setup, struct git_level *level,
                           const struct tree_setting *setting)
{
    struct tree_setting *kept = arena_new(&setup->memory, sizeof *kept);
    *kept = *setting;
    kept->value = arena_text(&setup->memory, setting->value);
    kept->next = level->settings;
    level->settings = kept;
}

static void read_config(struct setup_scan *setup, struct git_level *level,
                        const struct setup_source *like, int depth);

static void take_setting(struct setup_scan *setup, struct git_level *level,
                         const struct setup_source *source, const struct git_setting *setting,
                         int depth)
{
    const char *value = setting->value;
    const char *command = value + (*value == '!');
    bool includes =
        git_setting_is(setting, "include.path") || git_setting_is(setting, "includeif.*.path");
    bool names_file = is_any_of(setting, file_settings, COUNT_OF(file_settings));
    bool names_template = git_setting_is(setting, "init.templatedir");
    AUTO_FREE char *folder = includes ? path_parent(source->path) : NULL;
    AUTO_FREE char *path =
        includes || names_file || names_template ? expand_path(setup, folder, value) : NULL;

    if (path && includes) {
        setup_guard(setup, source, path);
        setup_want_read(setup, source, path, GRANT_START_UP);
        read_config(setup, level, &(struct setup_source){ path, .named_by = source }, depth + 1);
    } else if (path && names_file) {
        setup_want_read(setup, source, path, GRANT_AS_IS);
    } else if (path) {
        setup_guard(setup, source, path);
        setup_want_read(setup, source, path, GRANT_AS_IS);
    } else if (is_any_of(setting, run_settings, COUNT_OF(run_settings))) {
        job_add_part(setup->output, &(char){ RECORD_ASK_GIT }, 1);
        job_add_text(setup->output, source->path);
        job_add_text(setup->output, "");
    } else if (git_setting_is(setting, "core.worktree")) {
        level->work_tree = arena_text(&setup->memory, value);
    } else if (git_setting_is(setting, "core.hookspath")) {
        keep_for_trees(setup, level,
                       &(struct tree_setting){ source, value, .is_hooks_path = true });
    } else if (is_any_of(setting, credential_settings, COUNT_OF(credential_settings))) {
        keep_for_trees(setup, level,
                       &(struct tree_setting){ source, command, .grant = GRANT_SETTINGS });
    } else if (is_any_of(setting, command_settings, COUNT_OF(command_settings)) ||
               (git_setting_is(setting, "alias.*") && *value == '!')) {
        keep_for_trees(setup, level,
                       &(struct tree_setting){ source, command, .grant = GRANT_PACKAGE });
    }
}

static void read_config(struct setup_scan *setup, struct git_level *level,
                        const struct setup_source *like, int depth)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_GIT_CONFIG struct git_config config = { 0 };
    const struct setup_source *source =
        depth <= MAX_INCLUDE_DEPTH ? setup_read(setup, like, &text) : NULL;
    if (source) {
        git_config_parse(&text, &config);
        setup_find_credentials(setup, source->path, &text);
    }
    for (size_t i = 0; i < config.count; i++)
        if (config.items[i].value)
            take_setting(setup, level, source, &config.items[i], depth);
}

static void read_repository_config(struct setup_scan *setup, struct git_level *level,
                                   const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    read_config(setup, level, &(struct setup_source){ path, .in_project = true }, 0);
}

static void apply_in(struct setup_scan *setup, const struct git_level *level, const char *folder,
                     bool only_hooks)
{
    for (const struct tree_setting *setting = level->settings; setting; setting = setting->next) {
        AUTO_FREE char *hooks =
            setting->is_hooks_path ? expand_path(setup, folder, setting->value) : NULL;
        if (hooks)
            add_hooks(setup, setting->source, hooks);
        else if (!setting->is_hooks_path && !only_hooks)
            setup_add_command(setup, setting->source, folder, setting->value, setting->grant);
    }
}

/* The path on the first line of one of git's files, after a label; or NULL. */
static char *read_path(const char *folder, const char *name, const char *label)
{
    AUTO_FREE char *file = path_join(folder, name);
    AUTO_FD int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd < 0 || io_read_all(fd, PATH_MAX, &text) < 0 || !text.length ||
        !text_starts(text.data, label))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = 0;
    return path_clean(folder, text.data + strlen(label));
}

static void list_folders(struct setup_scan *setup, const char *parent, const char *name,
                         struct string_list *folders)
{
    AUTO_FREE char *path = path_join(parent, name);
    setup_watch(setup, path);
    AUTO_DIR DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[strspn(entry->d_name, ".")] &&
            (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            string_list_give(folders, path_join(path, entry->d_name));
}

static void scan_repository(struct setup_scan *setup, const struct git_level *user,
                            const char *folder, const char *tree, int depth);

/* A submodule's name may have slashes, so its git folder is at any depth. */
static void scan_modules(struct setup_scan *setup, const struct git_level *user, const char *parent,
                         const char *name, int depth)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    if (depth < MAX_SUBMODULE_DEPTH)
        list_folders(setup, parent, name, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *config = path_join(folders.items[i], "config");
        struct stat info;
        if (stat(config, &info) == 0 && S_ISREG(info.st_mode))
            scan_repository(setup, user, folders.items[i], NULL, depth + 1);
        else
            scan_modules(setup, user, parent, folders.items[i] + strlen(parent) + 1, depth + 1);
    }
}

/* tree is the main work tree, or NULL if only core.worktree tells. */
static void scan_repository(struct setup_scan *setup, const struct git_level *user,
                            const char *folder, const char *tree, int depth)
{
    struct git_level shared = { .settings = user->settings };
    read_repository_config(setup, &shared, folder, "config");
    struct git_level main_tree = shared;
    read_repository_config(setup, &main_tree, folder, "config.worktree");
    AUTO_FREE char *named = main_tree.work_tree ? path_clean(folder, main_tree.work_tree) : NULL;
    if (named || tree)
        apply_in(setup, &main_tree, named ?: tree, false);
    AUTO_FREE char *hooks = path_join(folder, "hooks");
    setup_guard_links_in(setup, NULL, hooks);

    /* The hooks that a push sets off run in the git folder. */
    apply_in(setup, &main_tree, folder, true);

    scan_modules(setup, user, folder, "modules", depth);
    AUTO_STRINGS struct string_list linked = { 0 };
    list_folders(setup, folder, "worktrees", &linked);
    for (size_t i = 0; i < linked.count; i++) {
        struct git_level level = shared;
        read_repository_config(setup, &level, linked.items[i], "config.worktree");
        AUTO_FREE char *dot_git = level.settings ? read_path(linked.items[i], "gitdir", "") : NULL;
        AUTO_FREE char *linked_tree = dot_git ? path_parent(dot_git) : NULL;
        if (linked_tree)
            apply_in(setup, &level, linked_tree, false);
        scan_modules(setup, user, linked.items[i], "modules", depth);
    }
}

/* A submodule that was cloned before it was added keeps its git folder in its work tree. */
static void scan_embedded_submodules(struct setup_scan *setup, const struct git_level *user)
{
    AUTO_FREE char *path = path_join(setup->place->workspace, ".gitmodules");
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_GIT_CONFIG struct git_config modules = { 0 };
    if (setup_read(setup, &(struct setup_source){ path, .in_project = true }, &text))
        git_config_parse(&text, &modules);
    for (size_t i = 0; i < modules.count; i++) {
        if (!git_setting_is(&modules.items[i], "submodule.*.path") || !modules.items[i].value)
            continue;
        AUTO_FREE char *tree = path_clean(setup->place->workspace, modules.items[i].value);
        AUTO_FREE char *folder = path_join(tree, ".git");
        struct stat info;
        if (path_within(tree, setup->place->workspace) && lstat(folder, &info) == 0 &&
            S_ISDIR(info.st_mode))
            scan_repository(setup, user, folder, tree, 0);
    }
}

static void read_user_config(struct setup_scan *setup, struct git_level *user, const char *path)
{
    read_config(setup, user, &(struct setup_source){ .path = path }, 0);
}

static void read_user_configs(struct setup_scan *setup, struct git_level *user)
{
    AUTO_FREE char *in_home = path_join(setup->place->home, ".gitconfig");
    AUTO_FREE char *in_config = path_join(setup->place->home, ".config/git/config");
    read_user_config(setup, user, "/etc/gitconfig");
    read_user_config(setup, user, in_config);
    read_user_config(setup, user, in_home);

    static const char *const moved[][2] = { { "GIT_CONFIG_SYSTEM", "" },
                                            { "GIT_CONFIG_GLOBAL", "" },
                                            { "XDG_CONFIG_HOME", "/git/config" } };
    for (size_t i = 0; i < COUNT_OF(moved); i++) {
        const char *value = getenv(moved[i][0]);
        if (!value || *value != '/')
            continue;
        AUTO_FREE char *path = string_format("%s%s", value, moved[i][1]);
        setup_guard(setup, &(struct setup_source){ .path = moved[i][0] }, path);
        read_user_config(setup, user, path);
    }
}

/* ripgrep follows a .git file above the workspace to its repository's exclude list, and fails if it
 * cannot read them. Anyone may have written that file, so only files of these names are opened. */
static void want_parents_git_files(struct setup_scan *setup)
{
    AUTO_FREE char *folder = string_copy(setup->place->workspace);
    for (*strrchr(folder, '/') = 0; *folder; *strrchr(folder, '/') = 0) {
        AUTO_FREE char *git_dir = read_path(folder, ".git", "gitdir: ");
        AUTO_FREE char *common = git_dir ? read_path(git_dir, "commondir", "") : NULL;
        const char *const files[][2] = { { folder, ".git" },
                                         { git_dir, "commondir" },
                                         { common ?: git_dir, "info/exclude" } };
        for (size_t i = 0; i < COUNT_OF(files) && git_dir; i++) {
            AUTO_FREE char *path = path_join(files[i][0], files[i][1]);
            AUTO_FREE char *real = realpath(path, NULL);
            if (real && text_ends(real, path + strlen(files[i][0])))
                setup_want_read(setup, NULL, real, GRANT_SETTINGS);
        }
    }
}

void setup_scan_git(struct setup_scan *setup)
{
    const struct setup_place *place = setup->place;
    struct git_level user = { 0 };
    read_user_configs(setup, &user);

    /* The run may have made the repository since it started. */
    AUTO_FREE char *dot_git = path_join(place->workspace, ".git");
    const char *common = place->git_common_dir ?: dot_git;
    AUTO_FREE char *tree = text_equal(path_name(common), ".git") ? path_parent(common) : NULL;
    scan_repository(setup, &user, common, tree, 0);
    scan_embedded_submodules(setup, &user);
    want_parents_git_files(setup);
}
