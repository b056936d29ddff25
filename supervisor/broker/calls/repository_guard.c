#include "supervisor/broker/calls/repository_guard.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/review.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <strings.h>

static const struct repository_part {
    const char *name;
    const char *other_case;
    bool is_folder;
} parts[] = {
    { "config", "CONFIG", false },
    { "config.worktree", "CONFIG.WORKTREE", false },
    { "commondir", "COMMONDIR", false },
    { "hooks", "HOOKS", true },
};

static const struct repository_part *find_part(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strlen(parts[i].name) == length && strncasecmp(name, parts[i].name, length) == 0 &&
            (parts[i].is_folder || !name[length]))
            return &parts[i];
    return NULL;
}

/* For a file that was reached through a descriptor: its folder, or -1 if its name is not its own.
 */
static int find_folder(const struct sandbox_fs *fs, const struct resolved *at)
{
    AUTO_FREE char *path = path_parent(at->path.data);
    AUTO_FD int folder =
        open_limited(fs->sandbox->root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct stat info;
    bool own = folder >= 0 &&
               fstatat(folder, path_name(at->path.data), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
               info.st_ino == at->info.st_ino;
    return own ? fd_take(&folder) : -1;
}

/* Looks in the folder that holds `rest`, an ending of the file's path. True if it cannot tell. */
static bool has_head(const struct sandbox_fs *fs, const struct resolved *at, const char *rest)
{
    bool pinned = at->parent >= 0 && !at->dots;
    if (!pinned && !at->info.st_nlink)
        return false;
    AUTO_FD int found = pinned ? -1 : find_folder(fs, at);
    AUTO_BUFFER struct buffer head = { 0 };
    for (; (rest = strchr(rest, '/')); rest++)
        buffer_add_text(&head, "../");
    buffer_add_text(&head, "HEAD");
    return faccessat(pinned ? at->parent : found, head.data, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno != ENOENT;
}

static bool has_only_samples(int folder, const char *name)
{
    AUTO_FD int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_DIR DIR *hooks = fd < 0 ? NULL : fdopendir(fd);
    if (!hooks)
        return false;
    fd_take(&fd);
    for (const struct dirent *entry; (entry = readdir(hooks));)
        if (entry->d_name[strspn(entry->d_name, ".")] && !text_ends(entry->d_name, ".sample"))
            return false;
    return true;
}

/* Nothing may be left by which the run could change it afterwards. */
static bool is_harmless_file(struct call *call, int folder, const char *name, const char *path)
{
    struct stat info;
    AUTO_FD int pinned = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (pinned < 0 || fstat(pinned, &info) < 0 || !S_ISREG(info.st_mode) || info.st_nlink > 1)
        return false;
    AUTO_FD int fd = open(fd_path(pinned).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && !file_has_writer(fd) && review_is_harmless(call->broker, path, fd);
}

static bool is_guarded(struct call *call, const char *path)
{
    struct request request = {
        .kind = KIND_WRITE, .op = OP_MODIFY, .target = path, .no_credential = true
    };
    AUTO_RULING struct ruling ruling = { 0 };
    call_decide(call, &request, &ruling);
    return ruling.decision.sensitive;
}

/* Whether a new HEAD would put files to work that no guard has judged. One in another letter case
 * does that only where the folder ignores case. */
static bool would_enable_parts(struct call *call, const struct resolved *at)
{
    AUTO_FREE char *folder = path_parent(at->path.data);
    bool exact = text_equal(path_name(at->path.data), "HEAD");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *name = exact ? parts[i].name : parts[i].other_case;
        AUTO_FREE char *path = path_join(folder, parts[i].name);
        if (faccessat(at->parent, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 || is_guarded(call, path))
            continue;
        if (parts[i].is_folder ? !has_only_samples(at->parent, name)
                               : !is_harmless_file(call, at->parent, name, path))
            return true;
    }
    return false;
}

static void describe_as(struct call_file *file, size_t folder_length, const char *name,
                        const char *rest)
{
    buffer_resize(&file->in_git_folder, 0);
    buffer_add(&file->in_git_folder, file->request.target, folder_length);
    buffer_add_format(&file->in_git_folder, ".git%s%s%s", name[0] ? "/" : "", name, rest);
    file->request.in_git_folder = file->in_git_folder.data;
}

/* What follows the git folder in the path, or NULL. */
static const char *below_git_folder(const struct project *project, const char *path)
{
    if (project->git_common_dir && path_within(path, project->git_common_dir))
        return path + strlen(project->git_common_dir);
    const char *found = strcasestr(path, "/.git/");
    return found ? found + strlen("/.git") : NULL;
}

/* `git init` makes this one to find out whether the filesystem has symlinks. */
static bool is_symlink_probe(const struct request *request)
{
    return text_equal(request->other, "testing") &&
           fnmatch("t??????", path_name(request->target), 0) == 0;
}

/* Git reads and writes through any symlink in its folder: a checkout copies info/sparse-checkout
 * and the files of Git LFS, and a commit appends to a reflog. A folder that is moved in may hold
 * symlinks too. Hooks have a guard of their own. */
static bool adds_symlink(const struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    bool gets_folder = request->directory && (request->arriving || file->exchanges);
    bool makes_symlink = request->op == OP_SYMLINK && !is_symlink_probe(request);
    if (!makes_symlink && !file->gets_symlink && !gets_folder)
        return false;
    const char *rest = below_git_folder(call->deps->project, request->target);
    return rest && !path_within(rest, "/hooks");
}

/* Has the request judged as one for .git itself, whatever its content. */
static void describe_as_repository(struct call_file *file, const char *preview, const char *risk)
{
    const char *path = file->request.target;
    describe_as(file, (size_t)(path_name(path) - path), "", "");
    file->makes_repository = true;
    file->request.preview = preview;
    file->request.risk = risk;
}

void repository_guard_describe(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    const char *path = file->request.target;
    const char *last = path_name(path);
    if (file->request.scratch)
        return;
    if (adds_symlink(call, file))
        return describe_as_repository(file, NULL,
                                      "git follows symlinks in its own folder, so it could read or "
                                      "overwrite any file of yours, outside the sandbox.");
    /* There HEAD and `config` are the names of branches. */
    if (strstr(path, "/.git/refs/") || strstr(path, "/.git/logs/"))
        return;

    bool adds_head = strcasecmp(last, "HEAD") == 0 && at->object < 0;
    if (adds_head)
        call_lock_repositories(call);
    if (adds_head && would_enable_parts(call, at))
        return describe_as_repository(file,
                                      "! git would obey a config or hooks that nobody has seen\n",
                                      "git will take this folder for a repository, and run what "
                                      "its settings name, outside the sandbox.");
    for (const char *name = path + 1; name <= last; name += strcspn(name, "/") + 1) {
        size_t length = strcspn(name, "/");
        const struct repository_part *part = find_part(name, length);
        if (!part)
            continue;
        call_lock_repositories(call);
        if (has_head(&call->broker->fs, at, name))
            describe_as(file, (size_t)(name - path), part->name, name + length);
    }
}
