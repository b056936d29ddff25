#include "tui/client/worktree_copy.h"

#include "audit/undo/run_tool.h"
#include "policies/settings.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/client/copy_plan.h"

#include <fcntl.h>
#include <fnmatch.h>

enum { MAX_NOTICES = 10 };

struct copying {
    struct copy_side from;
    struct copy_side to;
    struct planned_copy *files;
    size_t count;
    struct hash_table listed; /* their paths */
    char *whole_folder;       /* the last that was added to `copied` for all of its files */
    struct string_list *copied;
    struct error *error;
};

static void side_release(struct copy_side *side)
{
    policy_release(&side->policy);
    rulebook_release(&side->rulebook);
}

static void copying_release(struct copying *copying)
{
    side_release(&copying->from);
    side_release(&copying->to);
    for (size_t i = 0; i < copying->count; i++) {
        free(copying->files[i].path);
        buffer_release(&copying->files[i].masked);
    }
    free(copying->files);
    free(copying->whole_folder);
    hash_table_release(&copying->listed, NULL);
}

static int open_side(const struct rule_sources *sources, struct audit *audit,
                     struct copy_side *side, struct error *error)
{
    *side = (struct copy_side){ sources->project->workspace, .audit = audit };
    return rulebook_open(sources, audit, &side->rulebook, NULL, error)
               ?: rulebook_policy(side->rulebook, audit, 0, &side->policy, NULL, error);
}

static void add_file(struct copying *copying, const char *pattern, const char *path)
{
    if (hash_table_put(&copying->listed, path, strlen(path), copying))
        return;
    AUTO_FREE char *source = path_join(copying->from.folder, path);
    if ((copying->count & (copying->count - 1)) == 0)
        copying->files =
            memory_resize(copying->files, copying->count * 2 + 1, sizeof *copying->files);
    bool is_repository = text_ends(path, "/");
    copying->files[copying->count++] = (struct planned_copy){
        string_copy(path),
        .named = text_equal(pattern, path) || fnmatch(path_name(pattern), path_name(path), 0) == 0,
        .info = is_repository ? (struct file_stat){ 0 } : nofollow_stat_path(source),
        .left_out = is_repository ? "it is a repository of its own" : NULL,
    };
}

/* git enters no symlink and no other repository, and lists only files and symlinks. */
static int list_ignored(struct copying *copying, const char *pattern)
{
    const char *main_worktree = copying->from.folder;
    AUTO_FREE char *itself = string_format(":(glob)%s", pattern);
    AUTO_FREE char *below = string_format(":(glob)%s/**", pattern);
    const char *arguments[] = { "ls-files", "-z",   "--others", "--ignored", "--exclude-standard",
                                "--",       itself, below,      NULL };
    AUTO_BUFFER struct buffer output = { 0 };
    if (run_tool_git(main_worktree, main_worktree, arguments, NULL, &output, copying->error) != 0)
        return error_prefix(copying->error, EIO, "cannot list the files for `copy %s`", pattern);
    for (size_t at = 0; at < output.length; at += strlen(output.data + at) + 1)
        add_file(copying, pattern, output.data + at);
    if (!output.length)
        notice_print("`copy %s` brings nothing: %s has no such file that git ignores", pattern,
                     main_worktree);
    return 0;
}

static bool is_ignored(const struct copying *copying, const char *relative)
{
    const char *main_worktree = copying->from.folder;
    AUTO_FREE char *path = string_format("./%s", relative);
    const char *arguments[] = { "check-ignore", "-q", "--", path, NULL };
    AUTO_BUFFER struct buffer output = { 0 };
    return run_tool_git(main_worktree, main_worktree, arguments, NULL, &output,
                        &(struct error){ "" }) == 0;
}

static bool is_in_whole_folder(const struct copying *copying, const char *path)
{
    return copying->whole_folder && path_within(path, copying->whole_folder);
}

/* Pins a folder of the worktree, and makes it if it is missing. */
static int make_folder(struct copying *copying, const char *path)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    if (pinned != -ENOENT)
        return pinned < 0 || S_ISDIR(info.mode) ? fd_take(&pinned) : -ENOTDIR;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int above = make_folder(copying, parent);
    if (above < 0 || mkdirat(above, path_name(path), 0777) < 0)
        return above < 0 ? above : -errno;
    const char *relative = path + strlen(copying->to.folder) + 1;
    if (!is_in_whole_folder(copying, path) && is_ignored(copying, relative)) {
        free(copying->whole_folder);
        copying->whole_folder = string_copy(path);
        string_list_add(copying->copied, relative);
    }
    return nofollow_pin(path, NULL);
}

/* A link that leaves the project by .. would lead somewhere else from the worktree. */
static int copy_link(const struct copying *copying, const char *source, int pinned, int folder)
{
    AUTO_FREE char *text = nofollow_link_text(pinned);
    if (!text)
        return -EIO;
    AUTO_FREE char *parent = path_parent(source);
    AUTO_FREE char *target = path_clean(parent, text);
    bool keeps = *text == '/' || path_within(target, copying->from.folder);
    return symlinkat(keeps ? text : target, folder, path_name(source)) < 0 ? -errno : 0;
}

static int copy_content(const struct planned_copy *file, int pinned, int folder)
{
    AUTO_FD int from = file->is_masked ? -1 : nofollow_reopen(pinned, O_RDONLY);
    if (!file->is_masked && from < 0)
        return from;
    AUTO_FD int to = openat(folder, path_name(file->path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            file->info.mode & ACCESSPERMS);
    if (to < 0)
        return -errno;
    int result = file->is_masked ? io_write_all(to, file->masked.data, file->masked.length)
                                 : nofollow_copy(from, to);
    enum { NS_PER_S = 1000 * 1000 * 1000 };
    struct timespec modified = { file->info.modified_ns / NS_PER_S,
                                 file->info.modified_ns % NS_PER_S };
    futimens(to, (struct timespec[]){ modified, modified });
    return result;
}

static int copy_file(struct copying *copying, struct planned_copy *file)
{
    AUTO_FREE char *source = path_join(copying->from.folder, file->path);
    AUTO_FREE char *copy = path_join(copying->to.folder, file->path);
    AUTO_FREE char *parent = path_parent(copy);
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(source, &info);
    bool same = pinned >= 0 && file_id_equal(&info.identity, &file->info.identity) &&
                (!file->examined || info.changed_ns == file->info.changed_ns);
    if (!same || !(S_ISREG(info.mode) || S_ISLNK(info.mode))) {
        file->left_out = "it changed while it was being copied";
        return 0;
    }
    AUTO_FD int folder = make_folder(copying, parent);
    int result = folder < 0           ? folder
                 : S_ISLNK(info.mode) ? copy_link(copying, source, pinned, folder)
                                      : copy_content(file, pinned, folder);
    if (result == -EEXIST || result == -ENOTDIR || result == -ELOOP)
        file->left_out = "the worktree has a file or symlink in its way";
    else if (result == -EACCES)
        file->left_out = "you cannot read it";
    else if (result < 0)
        return error_errno(copying->error, result, "cannot copy %s", source);
    else if (!is_in_whole_folder(copying, copy))
        string_list_add(copying->copied, file->path);
    return 0;
}

static void print_notices(const struct copying *copying)
{
    size_t count = 0;
    for (const struct planned_copy *file = copying->files; file < copying->files + copying->count;
         file++) {
        if (!(file->left_out || file->is_masked) || count++ >= MAX_NOTICES)
            continue;
        if (file->left_out)
            notice_print("%s is not copied: %s", file->path, file->left_out);
        else
            notice_print("%s is copied with %zu credential%s masked; an `allow read` line for it "
                         "gives the real file",
                         file->path, file->credentials, file->credentials == 1 ? "" : "s");
    }
    if (count > MAX_NOTICES)
        notice_print("and %zu more files are masked or not copied", count - MAX_NOTICES);
}

int worktree_copy(const char *main_worktree, struct rule_sources *sources,
                  struct string_list *copied, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO(project_release) struct project project = { 0 };
    AUTO(copying_release) struct copying copying = { .copied = copied, .error = error };
    int result = audit_open(&audit, error) ?: open_side(sources, audit, &copying.to, error);
    if (result < 0 || !policy_settings(copying.to.policy)->copies.count)
        return result;
    const struct string_list *patterns = &policy_settings(copying.to.policy)->copies;
    struct rule_sources in_main = *sources;
    in_main.project = &project;
    result = project_find(main_worktree, &project, error)
                 ?: open_side(&in_main, audit, &copying.from, error);
    for (size_t i = 0; result == 0 && i < patterns->count; i++)
        result = list_ignored(&copying, patterns->items[i]);
    if (result < 0 || !copying.count)
        return result;
    result =
        copy_plan(&copying.from, &copying.to, copying.files, copying.count, &sources->lines, error);
    for (size_t i = 0; result == 0 && i < copying.count; i++)
        if (!copying.files[i].left_out)
            result = copy_file(&copying, &copying.files[i]);
    print_notices(&copying);
    return result;
}
