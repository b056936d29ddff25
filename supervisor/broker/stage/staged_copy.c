#include "supervisor/broker/stage/staged_copy.h"

#include "policies/content/harmless.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/stage/credentials.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>

/* A read lease is granted only while nothing can write. An open during the lease sends its holder a
 * signal, so one that is ignored by default is chosen. */
bool file_has_writer(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return true;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

static int copy_content(int from, int to)
{
    AUTO_FD int source = open(fd_path(from).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0)
        return -errno;
    for (off_t done = 0; done <= MAX_STAGED_BYTES;) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, source, &done, MAX_STAGED_BYTES + 1));
        if (sent <= 0)
            return sent ? -errno : 0;
    }
    return -EFBIG;
}

/* Takes over `made`, and returns a read-only descriptor of the same file. */
static int fill(int made, int from)
{
    AUTO_FD int writer = made;
    if (writer < 0 || fchmod(writer, S_IRUSR | S_IWUSR) < 0)
        return -errno;
    int result = from < 0 ? 0 : copy_content(from, writer);
    int reader = result < 0 ? -1 : open(fd_path(writer).text, O_RDONLY | O_CLOEXEC);
    return reader < 0 ? result ?: -errno : reader;
}

/* Git remembers the inode that it wrote, and takes another at that name for a local change. So the
 * copy lies in the target's file system, unless that lacks unnamed files or leases, as NFS does. */
int staged_copy_create(int folder, int from, struct staged_copy *copy)
{
    copy->fd = fill(openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0), from);
    copy->linkable = copy->fd >= 0 && !file_has_writer(copy->fd);
    if (!copy->linkable) {
        fd_close(&copy->fd);
        copy->fd = fill(memfd_create("staged", MFD_CLOEXEC), from);
    }
    if (copy->fd >= 0 && !copy->linkable && file_has_writer(copy->fd)) {
        fd_close(&copy->fd);
        return -ENOLCK;
    }
    return copy->fd < 0 ? copy->fd : 0;
}

static bool name_is_intact(const struct staged_target *target)
{
    const struct stat *then = target->replaced;
    struct stat now;
    if (fstatat(target->folder, path_name(target->path), &now, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && !then;
    return then && now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static int write_named(const struct staged_copy *copy, int folder, const char *name)
{
    struct stat info;
    AUTO_FD int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int result = copy_content(copy->fd, fd);
    if (result == 0 && (fstat(copy->fd, &info) < 0 || fchmod(fd, info.st_mode & ACCESSPERMS) < 0 ||
                        futimens(fd, (struct timespec[]){ info.st_atim, info.st_mtim }) < 0))
        result = -errno;
    if (result < 0)
        unlinkat(folder, name, 0);
    return result;
}

static int give_temporary_name(const struct staged_copy *copy, int folder, const char *name)
{
    if (!copy->linkable)
        return write_named(copy, folder, name);
    return linkat(AT_FDCWD, fd_path(copy->fd).text, folder, name, AT_SYMLINK_FOLLOW) < 0 ? -errno
                                                                                         : 0;
}

/* The run's view is gone once its processes are, and the host's lacks an overlay. */
static bool folder_is_in_place(const struct broker *broker, const struct staged_target *target)
{
    AUTO_FREE char *path = path_parent(target->path);
    AUTO_BUFFER struct buffer name = { 0 };
    struct stat held, named;
    if (sandbox_fs_name(&broker->fs, target->folder, &name) == 0 && text_equal(name.data, path))
        return true;
    AUTO_FD int folder = open_limited(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    return folder >= 0 && fstat(folder, &named) == 0 && fstat(target->folder, &held) == 0 &&
           named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

static int rename_into_place(struct broker *broker, const struct staged_target *target,
                             const char *temporary)
{
    pthread_rwlock_wrlock(&broker->names);
    bool intact = folder_is_in_place(broker, target) && name_is_intact(target);
    int result = intact ? 0 : -ESTALE;
    if (intact && renameat(target->folder, temporary, target->folder, path_name(target->path)) < 0)
        result = -errno;
    pthread_rwlock_unlock(&broker->names);
    return result;
}

struct landing_journal {
    struct broker *broker;
    uint64_t command;
    int64_t agent_step;
    struct error *error;
    struct journal_change change;
    bool agent_state;
};

static int journal_step(struct landing_journal *step)
{
    struct broker *broker = step->broker;
    const char *overlay = broker->fs.plan->overlay;
    step->change.saved = NULL;
    step->change.step = (uint64_t)step->agent_step;
    step->change.agent_state = step->agent_state;
    if (!broker->deps.journal || (overlay && path_within(step->change.at.path, overlay)))
        return 0;
    int result = journal_before(broker->deps.journal, &step->change, step->command,
                                broker->loss_accepted, step->error);
    return result == -EAGAIN ? -ESTALE : result;
}

static int end_step(struct landing_journal *step, int result)
{
    if (step->change.saved)
        journal_after(step->broker->deps.journal, &step->change, result, -1);
    return result < 0 ? error_errno(step->error, result, "it cannot be put in place") : 0;
}

/* Every session rewrites these files, so undoing them would conflict or log the user out. */
static bool is_agent_state(const struct broker *broker, const char *path)
{
    enum file_format format = file_format_of(path);
    bool is_state = format == FORMAT_CLAUDE_STATE || format == FORMAT_COPILOT_STATE ||
                    format == FORMAT_OPENCODE_LOGINS;
    return broker->deps.journal && is_state && journal_skips(broker->deps.journal, path);
}

static int pin(int folder, const char *name)
{
    return openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

/* A link cannot replace a name, so it goes by way of a temporary one, which no run may touch. */
static int land(struct broker *broker, const struct staged_copy *copy,
                const struct staged_target *target, struct process *writer, struct error *error)
{
    uint64_t unique = 0;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return error_errno(error, errno, "cannot get random bytes");
    int result = known_before_change(broker->deps.known, target->path);
    if (result < 0)
        return error_errno(error, result, "the repository's history cannot be noted");
    const char *name = path_name(target->path);
    AUTO_FREE char *path = string_format("%.*s" STAGED_NAME_PREFIX "%016" PRIx64,
                                         (int)(name - target->path), target->path, unique);
    struct journal_name temporary = { path, target->folder, path_name(path), -1 };
    const struct request write = { KIND_WRITE, OP_MODIFY, .target = target->path };
    struct landing_journal step = {
        broker, process_command_serial(writer),       process_step_number(writer, &write),
        error,  { .op = OP_CREATE, .at = temporary }, is_agent_state(broker, target->path)
    };
    result = journal_step(&step)
                 ?: end_step(&step, give_temporary_name(copy, target->folder, temporary.name));
    if (result < 0)
        return result;

    AUTO_FD int made = pin(target->folder, temporary.name);
    temporary.object = made;
    AUTO_FD int replaced = pin(target->folder, name);
    step.change = (struct journal_change){ .op = OP_RENAME,
                                           .from = temporary,
                                           .at = { target->path, target->folder, name, replaced } };
    result =
        journal_step(&step) ?: end_step(&step, rename_into_place(broker, target, temporary.name));
    if (result < 0)
        unlinkat(target->folder, temporary.name, 0);
    return result;
}

int staged_copy_land(struct broker *broker, const struct staged_copy *copy,
                     const struct staged_target *target, struct process *writer,
                     struct error *error)
{
    if (!target->content)
        return land(broker, copy, target, writer, error);
    struct stat info;
    AUTO_FD int fd = fstat(copy->fd, &info) < 0 ? -errno : memory_file_new(target->content, &info);
    return fd < 0 ? error_errno(error, fd, "its credentials cannot be put back")
                  : land(broker, &(struct staged_copy){ .fd = fd }, target, writer, error);
}
