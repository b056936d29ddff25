#include "audit/undo/restore_steps.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <string.h>

/* A name and its parent folder, both pinned. The owner has the needed rights on the folder until
 * pin_release. */
struct pinned_name {
    struct journal_name name;
    struct file_stat info;
    int old_mode;
};

#define AUTO_PIN AUTO(pin_release)
#define NO_PIN                                                                                     \
    {                                                                                              \
        .name = { .parent = -1, .object = -1 }, .old_mode = -1                                     \
    }

static void pin_release(struct pinned_name *pin)
{
    nofollow_restore_mode(pin->name.parent, pin->old_mode);
    fd_close(&pin->name.parent);
    fd_close(&pin->name.object);
}

static int pin_name(const struct step_context *context, const char *path, mode_t rights,
                    struct pinned_name *pin)
{
    AUTO_FREE char *folder = path_parent(path);
    struct file_stat info;
    pin->name = (struct journal_name){ path, nofollow_pin(folder, &info), path_name(path), -1 };
    if (pin->name.parent < 0)
        return error_errno(context->error, pin->name.parent, "cannot reach its folder");
    if (!S_ISDIR(info.mode))
        return error_message(context->error, ENOTDIR, "%s is not a folder now", folder);
    pin->old_mode = nofollow_grant_owner(pin->name.parent, rights);
    pin->name.object = openat(pin->name.parent, pin->name.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (pin->name.object >= 0)
        nofollow_stat(pin->name.object, "", &pin->info);
    return 0;
}

static int begin(const struct step_context *context, struct journal_change *change)
{
    return recorder_before(context->recorder, change, 0, false, context->error);
}

/* result is 0 or -errno. */
static int end(const struct step_context *context, struct journal_change *change, int result)
{
    recorder_after(context->recorder, change, result, -1);
    return result < 0 ? error_message(context->error, result, "%s", strerror(-result)) : 0;
}

static int checked(int returned)
{
    return returned < 0 ? -errno : 0;
}

int restore_step_remove(const struct step_context *context, const char *path)
{
    AUTO_PIN struct pinned_name at = NO_PIN;
    int result = pin_name(context, path, S_IWUSR | S_IXUSR, &at);
    struct journal_change change = { OP_DELETE, .at = at.name };
    if (result < 0 || (result = begin(context, &change)) < 0)
        return result;
    int flags = S_ISDIR(at.info.mode) ? AT_REMOVEDIR : 0;
    return end(context, &change, checked(unlinkat(at.name.parent, at.name.name, flags)));
}

static int make_folder(const struct step_context *context, const char *path)
{
    AUTO_PIN struct pinned_name at = NO_PIN;
    int result = pin_name(context, path, S_IWUSR | S_IXUSR, &at);
    struct journal_change change = { OP_MKDIR, .at = at.name };
    if (result < 0 || (result = begin(context, &change)) < 0)
        return result;
    return end(context, &change, checked(mkdirat(at.name.parent, at.name.name, ACCESSPERMS)));
}

/* Pins a name that is about to be made. Somebody may have removed an empty folder above it. */
static int pin_new_name(const struct step_context *context, const char *path,
                        struct pinned_name *pin)
{
    int result = pin_name(context, path, S_IWUSR | S_IXUSR, pin);
    if (result != -ENOENT)
        return result;
    for (const char *at = path; (at = strchr(at + 1, '/'));) {
        AUTO_FREE char *folder = memory_copy(path, (size_t)(at - path));
        if (!nofollow_stat_path(folder).mode && (result = make_folder(context, folder)) < 0)
            return result;
    }
    return pin_name(context, path, S_IWUSR | S_IXUSR, pin);
}

static int add_name(const struct step_context *context, enum op op, const char *from_path,
                    const char *to_path, bool replaces)
{
    AUTO_PIN struct pinned_name from = NO_PIN;
    AUTO_PIN struct pinned_name to = NO_PIN;
    int result = pin_name(context, from_path, S_IWUSR | S_IXUSR, &from);
    if (result < 0 || (result = pin_new_name(context, to_path, &to)) < 0)
        return result;
    if (to.info.mode && !replaces)
        return error_message(context->error, EEXIST, "something else is in its place");
    struct journal_change change = { op, .at = to.name, .from = from.name };
    if ((result = begin(context, &change)) < 0)
        return result;
    const struct journal_name *a = &from.name, *b = &to.name;
    return end(context, &change,
               checked(op == OP_LINK ? linkat(a->parent, a->name, b->parent, b->name, 0)
                                     : renameat(a->parent, a->name, b->parent, b->name)));
}

int restore_step_rename(const struct step_context *context, const char *from, const char *to)
{
    return add_name(context, OP_RENAME, from, to, false);
}

int restore_step_replace(const struct step_context *context, const char *from, const char *to)
{
    return add_name(context, OP_RENAME, from, to, true);
}

int restore_step_link(const struct step_context *context, const char *from, const char *to)
{
    return add_name(context, OP_LINK, from, to, false);
}

int restore_step_create(const struct step_context *context, const char *path,
                        const struct file_version *version)
{
    AUTO_PIN struct pinned_name at = NO_PIN;
    mode_t type = version->facts.mode & S_IFMT;
    int result = pin_new_name(context, path, &at);
    if (result < 0)
        return result;
    if (at.info.mode)
        return error_message(context->error, EEXIST, "something else is in its place");
    enum op op = S_ISDIR(type) ? OP_MKDIR : S_ISLNK(type) ? OP_SYMLINK : OP_CREATE;
    struct journal_change change = { op, .at = at.name };
    if ((result = begin(context, &change)) < 0)
        return result;
    if (op == OP_MKDIR)
        result = mkdirat(at.name.parent, at.name.name, S_IRWXU);
    else if (op == OP_SYMLINK)
        result = symlinkat(version->link_text, at.name.parent, at.name.name);
    else
        result = mknodat(at.name.parent, at.name.name, type | S_IRUSR | S_IWUSR, 0);
    return end(context, &change, checked(result));
}

int restore_step_content(const struct step_context *context, const char *path, int from)
{
    AUTO_PIN struct pinned_name at = NO_PIN;
    int result = pin_name(context, path, S_IXUSR, &at);
    if (result < 0)
        return result;
    if (!S_ISREG(at.info.mode))
        return error_message(context->error, EEXIST, "something else is in its place");
    struct journal_change change = { OP_MODIFY, .at = at.name, .truncates = true,
                                     .content = &from };
    if ((result = begin(context, &change)) < 0)
        return result;
    /* ext4 starts to write a truncated file to the disk as it is closed, which is slow. */
    AUTO_FD int to = nofollow_reopen(at.name.object, O_WRONLY | (at.info.size ? O_TRUNC : 0));
    if ((result = end(context, &change, to < 0 ? to : 0)) < 0)
        return result;
    result = nofollow_copy(from, to);
    return result < 0 ? error_errno(context->error, result, "cannot write it") : 0;
}

/* The owner comes first, since changing it clears the set-id bits; and the mode after the ACL. */
static int set_attributes(const struct pinned_name *at, const struct file_version *version)
{
    const struct file_stat *wanted = &version->facts;
    int fd = at->name.object;
    mode_t mode = wanted->mode & ALLPERMS;
    if ((wanted->uid != at->info.uid || wanted->gid != at->info.gid) &&
        fchownat(fd, "", wanted->uid, wanted->gid, AT_EMPTY_PATH) < 0)
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    int result = S_ISLNK(wanted->mode) ? 0 : nofollow_set_xattrs(fd, &version->xattrs);
    if (!S_ISLNK(wanted->mode) && chmod(fd_path(fd).text, mode) < 0)
        return -errno;
    int64_t nanoseconds = (wanted->modified_ns % 1000000000 + 1000000000) % 1000000000;
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
                                { (wanted->modified_ns - nanoseconds) / 1000000000, nanoseconds } };
    if (!S_ISDIR(wanted->mode) && utimensat(fd, "", times, AT_EMPTY_PATH) < 0)
        return -errno;
    return result;
}

int restore_step_attributes(const struct step_context *context, const char *path,
                            const struct file_version *version)
{
    AUTO_PIN struct pinned_name at = NO_PIN;
    int result = pin_name(context, path, S_IXUSR, &at);
    if (result < 0)
        return result;
    if ((at.info.mode ^ version->facts.mode) & S_IFMT)
        return error_message(context->error, EEXIST, "something else is in its place");
    if (version_has_attributes(version, at.name.object, &at.info))
        return 0;
    struct journal_change change = { OP_XATTR, .at = at.name };
    if ((result = begin(context, &change)) < 0)
        return result;
    result = set_attributes(&at, version);
    /* Even a failure may have changed some of them. */
    end(context, &change, 0);
    return result < 0 ? error_errno(context->error, result, "cannot set its attributes") : 0;
}
