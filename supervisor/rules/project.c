#include "supervisor/rules/project.h"

#include "audit/undo/trial_originals.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum { MAX_GIT_FILE = 1 << 20 };

enum { NAMES_TO_TRY = 4 };

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

char *project_read_pointer(const char *folder, const char *name, const char *label)
{
    AUTO_FREE char *file = path_join(folder, name);
    AUTO_FD int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd < 0 || io_read_all(fd, MAX_GIT_FILE, &text) < 0)
        return NULL;
    const char *start = strstr(buffer_text(&text), label);
    if (!start)
        return NULL;
    start += strlen(label);
    AUTO_FREE char *written = memory_copy(start, strcspn(start, "\r\n"));
    AUTO_FREE char *path = *written == '/' ? TAKE(written) : path_join(folder, written);
    return realpath(path, NULL);
}

/* A .git file can point anywhere, and a run may write where it points. So it is believed only if
 * that folder points back, as those of linked worktrees and submodules do. */
static void follow_git_file(struct project *project, const char *dot_git)
{
    AUTO_FREE char *git_dir = project_read_pointer(project->workspace, ".git", "gitdir: ");
    if (!git_dir || !has_entry(git_dir, "HEAD"))
        return;
    AUTO_FREE char *back = project_read_pointer(git_dir, "gitdir", "");
    AUTO_FREE char *tree = project_read_pointer(git_dir, "config", "\tworktree = ");
    AUTO_FREE char *holder = path_parent(git_dir);
    if (text_equal(back, dot_git) && text_equal(path_name(holder), "worktrees")) {
        AUTO_FREE char *common = path_parent(holder);
        if (has_entry(common, "objects") && has_entry(common, "HEAD"))
            project->git_common_dir = TAKE(common);
    } else if (text_equal(tree, project->workspace) && has_entry(git_dir, "objects")) {
        project->git_common_dir = string_copy(git_dir);
    }
    if (project->git_common_dir)
        project->git_dir = TAKE(git_dir);
}

static void find_git(struct project *project)
{
    AUTO_FREE char *dot_git = path_join(project->workspace, ".git");
    struct stat info;
    if (lstat(dot_git, &info) < 0)
        return;
    if (S_ISREG(info.st_mode)) {
        follow_git_file(project, dot_git);
    } else if (S_ISDIR(info.st_mode)) {
        project->git_dir = string_copy(dot_git);
        project->git_common_dir = string_copy(dot_git);
    }
}

/* In a folder such as /tmp, anyone could have left a .git. */
static bool is_top_level(const char *folder)
{
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    struct stat git, holder;
    return stat(dot_git, &git) == 0 && (S_ISREG(git.st_mode) || has_entry(dot_git, "HEAD")) &&
           stat(folder, &holder) == 0 && (git.st_uid == holder.st_uid || git.st_uid == geteuid());
}

/* A repository of dotfiles in home does not make home the workspace of all below it. */
static char *find_top_level(const char *start, const char *home)
{
    AUTO_FREE char *folder = string_copy(start);
    for (; *folder && !path_within(home, folder); *strrchr(folder, '/') = 0)
        if (is_top_level(folder))
            return TAKE(folder);
    return string_copy(start);
}

/* NULL for a name that is no test: one with no letter, or with bytes that may not be folded. */
static char *in_other_case(const char *name)
{
    AUTO_FREE char *other = string_copy(name);
    for (char *at = other; *at; at++) {
        if (*at & 0x80)
            return NULL;
        if ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z')
            *at ^= 0x20;
    }
    return text_equal(other, name) ? NULL : TAKE(other);
}

/* Looks up a few of the folder's names in the other case. With no name to try, it goes by the
 * folder's flags, else by its parent on the same filesystem, and else errs towards true. */
static bool ignores_case(const char *path)
{
    AUTO_DIR DIR *folder = path ? opendir(path) : NULL;
    if (!folder)
        return false;
    struct stat info, above;
    int found = 0, flags = 0;
    for (const struct dirent *entry; found < NAMES_TO_TRY && (entry = readdir(folder));) {
        AUTO_FREE char *other = in_other_case(entry->d_name);
        if (other && fstatat(dirfd(folder), other, &info, AT_SYMLINK_NOFOLLOW) == 0)
            found++;
        else if (other && fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
            return false;
    }
    if (found)
        return true;
    if (ioctl(dirfd(folder), FS_IOC_GETFLAGS, &flags) == 0)
        return flags & FS_CASEFOLD_FL;
    AUTO_FREE char *parent = path_parent(path);
    bool has_parent = !text_equal(parent, path) && stat(path, &info) == 0 &&
                      stat(parent, &above) == 0 && info.st_dev == above.st_dev;
    return !has_parent || ignores_case(parent);
}

int project_find(const char *named, struct project *project, struct error *error)
{
    *project = (struct project){ 0 };
    AUTO_FREE char *start = realpath(named ? named : ".", NULL);
    if (!start && named)
        return error_errno(error, errno, "cannot use %s as the workspace", named);
    if (!start)
        return error_errno(error, errno, "cannot find the current directory");
    struct stat info;
    if (stat(start, &info) < 0 || !S_ISDIR(info.st_mode))
        return error_errno(error, ENOTDIR, "cannot use %s as the workspace", start);
    AUTO_FREE char *home = xdg_home();
    if (!named && path_within(home, start))
        return error_message(
            error, EINVAL,
            "%s holds all of your home, too much for a workspace; go to a project's "
            "folder, or name it with --workspace",
            start);
    project->workspace = named ? TAKE(start) : find_top_level(start, home);
    project->home = TAKE(home);
    find_git(project);
    const char *common = project->git_common_dir;
    project->ignores_case =
        ignores_case(project->workspace) || ignores_case(common) || ignores_case(project->home);
    if (common && text_equal(path_name(common), ".git"))
        project->root = path_parent(common);
    else
        project->root = string_copy(common ? common : project->workspace);
    return 0;
}

void project_release(struct project *project)
{
    free(project->workspace);
    free(project->root);
    free(project->git_dir);
    free(project->git_common_dir);
    free(project->home);
    free(project->trial);
    *project = (struct project){ 0 };
}

char *project_private_folder(const struct project *project, const char *path)
{
    /* A trial has one such path, ~/.cache. */
    if (project->trial)
        return path_join(project->trial, TRIAL_CACHE);
    AUTO_FREE char *cache = xdg_dir_path(XDG_DIR_CACHE);
    return string_format("%s/%016" PRIx64 "/%08" PRIx32, cache,
                         stable_hash(project->root, strlen(project->root)),
                         (uint32_t)stable_hash(path, strlen(path)));
}
