#include "audit/undo/restore_steps.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <string.h>

/* A name, pinned in a folder that its owner can write for as long as the pin lasts. */
struct pin {
    struct journal_name name;
    struct file_stat facts;
    int lent;
};

#define AUTO_PIN AUTO(pin_release)
#define NO_PIN                                                                                     \
    {                                                                                              \
        .name = { .parent = -1, .object = -1 }, .lent = -1                                         \
    }

static void pin_release(struct pin *pin)
{
    disk_take_back(pin->name.parent, pin->lent);
    fd_close(&pin->name.parent);
    fd_close(&pin->name.object);
}

static int pin_name(const struct mender *mender, const char *path, mode_t rights, struct pin *pin)
{
    AUTO_FREE char *folder = path_parent(path);
    struct file_stat facts;
    pin->name = (struct journal_name){ path, disk_pin(folder, &facts), path_name(path), -1 };
    if (pin->name.parent < 0)
        return error_errno(mender->error, pin->name.parent, "cannot reach its folder");
    if (!S_ISDIR(facts.mode))
        return error_message(mender->error, ENOTDIR, "%s is not a folder now", folder);
    pin->lent = disk_lend(pin->name.parent, rights);
    pin->name.object = openat(pin->name.parent, pin->name.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (pin->name.object >= 0)
        disk_facts(pin->name.object, "", &pin->facts);
    return 0;
}

static int begin(const struct mender *mender, struct journal_change *change)
{
    return recorder_before(mender->recorder, change, 0, false, mender->error);
}

/* result is 0 or -errno. */
static int end(const struct mender *mender, struct journal_change *change, int result)
{
    recorder_after(mender->recorder, change, result, -1);
    return result < 0 ? error_message(mender->error, result, "%s", strerror(-result)) : 0;
}

static int checked(int returned)
{
    return returned < 0 ? -errno : 0;
}

int mend_remove(const struct mender *mender, const char *path)
{
    AUTO_PIN struct pin at = NO_PIN;
    int result = pin_name(mender, path, S_IWUSR | S_IXUSR, &at);
    struct journal_change change = { OP_DELETE, .at = at.name };
    if (result < 0 || (result = begin(mender, &change)) < 0)
        return result;
    int flags = S_ISDIR(at.facts.mode) ? AT_REMOVEDIR : 0;
    return end(mender, &change, checked(unlinkat(at.name.parent, at.name.name, flags)));
}

static int add_name(const struct mender *mender, enum op op, const char *from_path,
                    const char *to_path)
{
    AUTO_PIN struct pin from = NO_PIN;
    AUTO_PIN struct pin to = NO_PIN;
    int result = pin_name(mender, from_path, S_IWUSR | S_IXUSR, &from);
    if (result < 0 || (result = pin_name(mender, to_path, S_IWUSR | S_IXUSR, &to)) < 0)
        return result;
    if (to.facts.mode)
        return error_message(mender->error, EEXIST, "something else is in its place");
    struct journal_change change = { op, .at = to.name, .from = from.name };
    if ((result = begin(mender, &change)) < 0)
        return result;
    const struct journal_name *a = &from.name, *b = &to.name;
    return end(mender, &change,
               checked(op == OP_LINK ? linkat(a->parent, a->name, b->parent, b->name, 0)
                                     : renameat(a->parent, a->name, b->parent, b->name)));
}

int mend_rename(const struct mender *mender, const char *from, const char *to)
{
    return add_name(mender, OP_RENAME, from, to);
}

int mend_link(const struct mender *mender, const char *from, const char *to)
{
    return add_name(mender, OP_LINK, from, to);
}

int mend_create(const struct mender *mender, const char *path, const struct version *version)
{
    AUTO_PIN struct pin at = NO_PIN;
    mode_t type = version->facts.mode & S_IFMT;
    int result = pin_name(mender, path, S_IWUSR | S_IXUSR, &at);
    if (result < 0)
        return result;
    if (at.facts.mode)
        return error_message(mender->error, EEXIST, "something else is in its place");
    enum op op = S_ISDIR(type) ? OP_MKDIR : S_ISLNK(type) ? OP_SYMLINK : OP_CREATE;
    struct journal_change change = { op, .at = at.name };
    if ((result = begin(mender, &change)) < 0)
        return result;
    if (op == OP_MKDIR)
        result = mkdirat(at.name.parent, at.name.name, S_IRWXU);
    else if (op == OP_SYMLINK)
        result = symlinkat(version->link_text, at.name.parent, at.name.name);
    else
        result = mknodat(at.name.parent, at.name.name, type | S_IRUSR | S_IWUSR, 0);
    return end(mender, &change, checked(result));
}

int mend_content(const struct mender *mender, const char *path, int from)
{
    AUTO_PIN struct pin at = NO_PIN;
    int result = pin_name(mender, path, S_IXUSR, &at);
    if (result < 0)
        return result;
    if (!S_ISREG(at.facts.mode))
        return error_message(mender->error, EEXIST, "something else is in its place");
    struct journal_change change = { OP_MODIFY, .at = at.name, .truncates = true };
    if ((result = begin(mender, &change)) < 0)
        return result;
    AUTO_FD int to = disk_open(at.name.object, O_WRONLY | O_TRUNC);
    if ((result = end(mender, &change, to < 0 ? to : 0)) < 0)
        return result;
    result = disk_copy(from, to);
    return result < 0 ? error_errno(mender->error, result, "cannot write it") : 0;
}

/* The owner comes first, since changing it clears the set-id bits; and the mode after the ACL. */
static int set_attributes(const struct pin *at, const struct version *version)
{
    const struct file_stat *wanted = &version->facts;
    int fd = at->name.object;
    mode_t mode = wanted->mode & ALLPERMS;
    if ((wanted->uid != at->facts.uid || wanted->gid != at->facts.gid) &&
        fchownat(fd, "", wanted->uid, wanted->gid, AT_EMPTY_PATH) < 0)
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    int result = S_ISLNK(wanted->mode) ? 0 : disk_set_xattrs(fd, &version->xattrs);
    if (!S_ISLNK(wanted->mode) && chmod(disk_fd_path(fd).text, mode) < 0)
        return -errno;
    int64_t nanoseconds = (wanted->modified_ns % 1000000000 + 1000000000) % 1000000000;
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
                                { (wanted->modified_ns - nanoseconds) / 1000000000, nanoseconds } };
    if (!S_ISDIR(wanted->mode) && utimensat(fd, "", times, AT_EMPTY_PATH) < 0)
        return -errno;
    return result;
}

int mend_attributes(const struct mender *mender, const char *path, const struct version *version)
{
    AUTO_PIN struct pin at = NO_PIN;
    int result = pin_name(mender, path, S_IXUSR, &at);
    if (result < 0)
        return result;
    if ((at.facts.mode ^ version->facts.mode) & S_IFMT)
        return error_message(mender->error, EEXIST, "something else is in its place");
    if (version_has_attributes(version, at.name.object, &at.facts))
        return 0;
    struct journal_change change = { OP_XATTR, .at = at.name };
    if ((result = begin(mender, &change)) < 0)
        return result;
    result = set_attributes(&at, version);
    /* Even a failure may have changed some of them. */
    end(mender, &change, 0);
    return result < 0 ? error_errno(mender->error, result, "cannot set its attributes") : 0;
}
