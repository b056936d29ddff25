#include "tui/work/trial_start_up.h"

#include "policies/parse/policy_builder.h"
#include "share/base/find_program.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Files and folders in home. The rest of the classes follow these in rank. */
static const struct {
    const char *class;
    const char *names;
} places[] = {
    { "shell start-up",
      ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion "
      ".bashrc.d .local/share/bash-completion .zshenv .zprofile .zshrc .zlogin .zlogout "
      ".config/zsh .oh-my-zsh/custom .kshrc .mkshrc .cshrc .tcshrc .login .xonshrc .config/fish "
      ".config/nushell .config/elvish .config/powershell .inputrc" },
    { "systemd user unit", ".config/systemd .local/share/systemd .config/containers/systemd" },
    { "autostart",
      ".config/autostart .config/autostart-scripts .config/environment.d .config/plasma-workspace "
      ".pam_environment .xprofile .xinitrc .xsession .xsessionrc .local/share/dbus-1 "
      ".local/share/gnome-shell/extensions" },
    { "ssh settings", ".ssh" },
    { "git settings", ".gitconfig .config/git" },
    { "gpg settings", ".gnupg" },
    { "package settings", ".npmrc .yarnrc .yarnrc.yml .config/pip .pip .config/uv .condarc "
                          ".cargo/config.toml .cargo/config .config/go/env .curlrc .wgetrc" },
    { "editor start-up", ".vimrc .vim/plugin .config/nvim .emacs .emacs.d/init.el .tmux.conf" },
    { "desktop entry", ".local/share/applications .config/mimeapps.list" },
};

/* Installers often clone a repository, whose settings come last so as not to crowd out the rest. */
enum { RANK_SHADOWS = COUNT_OF(places), RANK_GUARDED, RANK_PYTHON, RANK_PROGRAM, RANK_CLONE };

struct start_up_search {
    struct string_list places[COUNT_OF(places)]; /* as written, and where symlinks lead */
    struct string_list path;
    struct policy *guards; /* may be NULL */
};

static void add_both_forms(struct string_list *paths, const char *base, const char *name)
{
    AUTO_FREE char *path = path_clean(base, name);
    string_list_give(paths, io_real_path(path));
    string_list_give(paths, TAKE(path));
}

/* The run's guards on writing include the scripts that the person's own settings name. */
static struct policy *load_guards(const struct audit_run *run)
{
    AUTO_LINES struct lines lines = { 0 };
    AUTO_FREE char *copy = string_copy(run->policy);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (!text_starts(line, "ask write ") && !text_starts(line, "packages "))
            continue;
        AUTO_FREE char *text = string_format("optional %s", line);
        lines_add(&lines, &(struct line){ text, "base", LAYER_BASE, .shipped = true });
    }
    const struct policy_env env = { run->home, run->workspace, .environment = environ };
    struct policy *policy = NULL;
    struct error ignored;
    policy_build(&env, &lines, &policy, NULL, &ignored);
    return policy;
}

static void search_start(struct start_up_search *search, const struct audit_run *run)
{
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *names = string_copy(places[i].names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));)
            add_both_forms(&search->places[i], run->home, name);
    }
    AUTO_FREE char *path = string_copy(getenv("PATH"));
    for (char *rest = path, *folder; (folder = strsep(&rest, ":"));)
        if (*folder == '/')
            add_both_forms(&search->path, "/", folder);
    /* The usual ~/.profile puts these on PATH once they exist. */
    add_both_forms(&search->path, run->home, "bin");
    add_both_forms(&search->path, run->home, ".local/bin");
    search->guards = load_guards(run);
}

static void search_release(struct start_up_search *search)
{
    for (size_t i = 0; i < COUNT_OF(places); i++)
        string_list_release(&search->places[i]);
    string_list_release(&search->path);
    policy_unref(search->guards);
}

/* A symlink can stand for a whole folder above the place. */
static bool affects_any(const struct trial_change *change, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(change->path, paths->items[i]) ||
            (S_ISLNK(change->mode) && path_within(paths->items[i], change->path)))
            return true;
    return false;
}

/* A start-up file may put any folder of programs on PATH. */
static char *find_shadowed(const struct trial_change *change, const char *folder, bool on_path)
{
    bool may_join_path = (text_ends(folder, "/bin") || text_ends(folder, "/shims")) &&
                         !strstr(folder, "/node_modules/") && !strstr(folder, "/site-packages/");
    AUTO_PROGRAM struct found_program program = { 0 };
    struct error ignored;
    if (!(change->mode & S_IXUSR) || !(on_path || may_join_path) ||
        find_program(&(struct program_search){ 0 }, path_name(change->path), &program, &ignored) <
            0 ||
        text_equal(program.real, change->path) || text_equal(program.path, change->path))
        return NULL;
    return TAKE(program.path);
}

/* A symlink can stand for a whole folder above a guarded file. */
static bool is_guarded(const struct start_up_search *search, const struct trial_change *change)
{
    bool is_link = S_ISLNK(change->mode);
    const struct request write = { KIND_WRITE, is_link ? OP_SYMLINK : OP_MODIFY, change->path,
                                   .directory = is_link };
    return search->guards && policy_decide(search->guards, &write).sensitive;
}

static bool has_head(const struct trial *trial, const char *path, const char *folder_end)
{
    AUTO_FREE char *head = string_format("%.*s/HEAD", (int)(folder_end - path), path);
    AUTO_FD int in_trial = trial_pin(trial, head, NULL);
    return in_trial >= 0 || nofollow_stat_path(head).mode;
}

/* Git takes any folder with a HEAD for a repository, whatever its name, and obeys the settings and
 * hooks there. It also reads and writes through any symlink in that folder. */
static bool is_obeyed_by_git(const struct trial *trial, const struct trial_change *change)
{
    static const char *const obeyed[] = { "/config", "/config.worktree", "/commondir", "/hooks",
                                          "/objects/info/alternates" };
    for (const char *rest = change->path; (rest = strchr(rest + 1, '/'));) {
        bool matters = S_ISLNK(change->mode);
        for (size_t i = 0; i < COUNT_OF(obeyed); i++)
            matters |= path_within(rest, obeyed[i]);
        if (matters && has_head(trial, change->path, rest))
            return true;
    }
    return false;
}

static bool is_sample_hook(const struct trial_change *change, const char *folder)
{
    return !S_ISLNK(change->mode) && text_ends(change->path, ".sample") &&
           text_ends(folder, "/hooks") && strstr(folder, ".git/");
}

static bool is_in_new_clone(const struct audit_run *run, const char *path)
{
    const char *git = strstr(path, "/.git/");
    AUTO_FREE char *repository = git ? memory_copy(path, (size_t)(git - path)) : NULL;
    return repository && !path_within(repository, run->workspace) &&
           !nofollow_stat_path(repository).mode;
}

static bool is_python_start_up(const char *path, const char *folder)
{
    return strstr(folder, "/.local/lib/python") && text_ends(folder, "/site-packages") &&
           (text_ends(path, ".pth") || text_ends(path, "customize.py"));
}

static struct start_up_change classify(const struct start_up_search *search,
                                       const struct trial_changes *changes,
                                       const struct trial_change *change)
{
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (affects_any(change, &search->places[i]))
            return (struct start_up_change){ change, places[i].class, .rank = i };
    AUTO_FREE char *folder = path_parent(change->path);
    bool on_path = string_list_contains(&search->path, folder);
    char *shadowed = find_shadowed(change, folder, on_path);
    if (shadowed)
        return (struct start_up_change){ change, "shadows a program", shadowed, RANK_SHADOWS };
    if (on_path || (S_ISLNK(change->mode) && affects_any(change, &search->path)))
        return (struct start_up_change){ change, "on PATH", .rank = RANK_PROGRAM };
    if (is_python_start_up(change->path, folder))
        return (struct start_up_change){ change, "Python start-up", .rank = RANK_PYTHON };
    if (is_sample_hook(change, folder) ||
        !(is_guarded(search, change) || is_obeyed_by_git(changes->trial, change)))
        return (struct start_up_change){ .change = change };
    if (is_in_new_clone(changes->run, change->path))
        return (struct start_up_change){ change, "in a new repository", .rank = RANK_CLONE };
    return (struct start_up_change){ change, "runs later", .rank = RANK_GUARDED };
}

static int by_rank(const void *a, const void *b)
{
    const struct start_up_change *one = a, *other = b;
    return one->rank != other->rank ? (one->rank > other->rank) - (one->rank < other->rank)
                                    : strcmp(one->change->path, other->change->path);
}

void trial_start_up_find(const struct trial_changes *changes, struct start_up_changes *found)
{
    AUTO(search_release) struct start_up_search search = { 0 };
    search_start(&search, changes->run);
    *found = (struct start_up_changes){ .items = memory_resize(NULL, changes->count + 1,
                                                               sizeof *found->items) };
    for (const struct trial_change *at = changes->items; at < changes->items + changes->count;
         at++) {
        if (S_ISDIR(at->mode ?: at->disk.mode) && !at->same_content)
            continue;
        found->items[found->count] = classify(&search, changes, at);
        found->count += found->items[found->count].class != NULL;
    }
    qsort(found->items, found->count, sizeof *found->items, by_rank);
}

void trial_start_up_release(struct start_up_changes *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->items[i].shadowed);
    free(found->items);
}
