#include "supervisor/broker/calls/store_links.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/openat2.h>

enum { MAX_SEARCH_DEPTH = 32 };

static bool is_named(int folder, const char *name, const struct stat *file)
{
    struct stat info;
    return fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_dev == file->st_dev &&
           info.st_ino == file->st_ino;
}

/* Whether the file has no name but the one by which it was pinned. The count of links alone is not
 * enough: if that name has been removed, the one link is the store's. */
static bool has_no_other_name(const struct sandbox_fs *fs, const struct resolved *at)
{
    if (at->info.st_nlink != 1)
        return !at->info.st_nlink;
    AUTO_BUFFER struct buffer name = { 0 };
    return sandbox_fs_name(fs, at->object, &name) == 0 && !text_ends(name.data, " (deleted)");
}

/* Counts the file's names in parent/name and `depth` levels below it, and stops at `wanted`. The
 * count may be too low, which costs only a copy. It enters no mount, which could show a name twice.
 */
static nlink_t count_names(int parent, const char *name, const struct stat *file, nlink_t wanted,
                           int depth)
{
    AUTO_FD int fd =
        open_limited(parent, name, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    AUTO_DIR DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return 0;
    int folder = fd_take(&fd);
    nlink_t found = 0;
    for (const struct dirent *entry; found < wanted && (entry = readdir(entries));) {
        const char *child = entry->d_name;
        bool skipped = text_equal(child, ".") || text_equal(child, "..") ||
                       text_equal(child, "node_modules") || text_equal(child, "site-packages");
        if (entry->d_ino == file->st_ino && is_named(folder, child, file))
            found++;
        else if (depth && !skipped && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            found += count_names(folder, child, file, wanted - found, depth - 1);
    }
    return found;
}

/* Whether the search finds every name of the file. The lock keeps the run from adding or moving a
 * name meanwhile, and a name that it removes only lowers the count. */
static bool has_all_names_in(struct broker *broker, int folder, int depth, int file)
{
    struct stat info;
    pthread_rwlock_wrlock(&broker->names);
    bool all = fstat(file, &info) == 0 &&
               count_names(folder, ".", &info, info.st_nlink, depth) == info.st_nlink;
    pthread_rwlock_unlock(&broker->names);
    return all;
}

/* A file keeps its hard links if they are all in the workspace. Outside the workspace they must be
 * in one folder, unless a person has just allowed this change. */
static bool may_keep_links(struct call *call, const struct call_file *file)
{
    const struct resolved *at = &file->at;
    const struct sandbox_fs *fs = &call->broker->fs;
    const char *workspace = call->deps->run->workspace;
    if (fs->plan->trial || (fs->plan->overlay && path_within(at->path.data, fs->plan->overlay)))
        return true; /* the change goes to an overlay */
    if (!path_within(at->path.data, workspace))
        return file->ruling.by == BY_PERSON ||
               has_all_names_in(call->broker, at->parent, 0, at->object);
    AUTO_FD int top =
        open_limited(fs->sandbox->root, workspace, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return has_all_names_in(call->broker, top, MAX_SEARCH_DEPTH, at->object);
}

static int replace_with_copy(struct call *call, const struct resolved *at)
{
    struct staged_copy copy = { .fd = -1 };
    int result = at->parent < 0 ? -ENOENT : staged_copy_create(at->parent, at->object, &copy);
    if (result < 0)
        return result;
    AUTO_FD int fd = copy.fd;
    if (fchmod(fd, at->info.st_mode & ACCESSPERMS) < 0 ||
        futimens(fd, (struct timespec[]){ at->info.st_atim, at->info.st_mtim }) < 0)
        return -errno;
    struct error ignored;
    struct staged_target target = { at->path.data, at->parent, &at->info, NULL };
    return staged_copy_land(call->broker, &copy, &target, call->process, &ignored);
}

static void announce_copy(struct call *call, const char *path)
{
    AUTO_BUFFER struct buffer text = { 0 };
    text_add_safe(&text, path, strlen(path), false);
    buffer_add_text(&text, " was a hard link to a file elsewhere. It is now a separate copy, "
                           "so that the run's change does not reach that file");
    notices_announce(call->deps->notices, "link", text.data);
}

int store_links_detach(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (at->anonymous || file->request.scratch || at->info.st_dev == call->broker->fs.proc_device)
        return 0;
    /* A staged file is a copy, and a file that is open for writing was checked at that open. */
    int access = at->held < 0 ? O_RDONLY : at->held & O_ACCMODE;
    if (file->staged || access == O_WRONLY || access == O_RDWR)
        return 0;
    struct sandbox_fs *fs = &call->broker->fs;
    if (has_no_other_name(fs, at) || sandbox_fs_made_file(fs, at->object))
        return 0;
    if (call->deps->journal && journal_has_link(call->deps->journal, at->object))
        return 0;
    if (at->parent >= 0 && !is_named(at->parent, at->name, &at->info))
        return CALL_AGAIN;

    bool installed =
        strstr(at->path.data, "/node_modules/") || strstr(at->path.data, "/site-packages/");
    if (!installed && may_keep_links(call, file))
        return 0;
    if (file->request.op == OP_MODIFY &&
        faccessat(at->object, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    int result = replace_with_copy(call, at);
    if (result == 0 && !installed)
        announce_copy(call, at->path.data);
    if (result == 0 || result == -ESTALE)
        return CALL_AGAIN;
    return call_refuse(call, &file->request,
                       "it is a hard link to a file elsewhere and cannot be copied; "
                       "replace it with a new file");
}

void store_links_before_link(struct call *call, const struct resolved *from)
{
    if (S_ISREG(from->info.st_mode) && has_no_other_name(&call->broker->fs, from))
        sandbox_fs_note_file(&call->broker->fs, from->object, "");
}
