#include "supervisor/resolve/view.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum { MOST_PATH = 64 << 10, CONFIGFS_MAGIC = 0x62656570, FUSECTL_MAGIC = 0x65735543 };

void view_note_terminal(struct view *view, int master)
{
    unsigned number;
    if (!view->flat || master < 0 || ioctl(master, TIOCGPTN, &number) < 0)
        return;
    AUTO_FREE char *path = string_format("dev/pts/%u", number);
    view_note_file(view, view->sandbox->root, path);
}

int view_open(struct view *view, const struct sandbox *sandbox, struct error *error)
{
    *view = (struct view){ .sandbox = sandbox,
                           .plan = sandbox->plan,
                           .flat = sandbox->plan->isolation == ISOLATION_FLAT,
                           .own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC),
                           .lock = PTHREAD_MUTEX_INITIALIZER };
    struct stat facts;
    if (view->own_fds < 0 || fstatat(sandbox->root, "proc", &facts, 0) < 0)
        return error_set(error, errno, "gatehouse needs /proc");
    view->proc_device = facts.st_dev;
    if (fstatat(sandbox->root, "dev/pts", &facts, 0) == 0)
        view->pts_device = facts.st_dev;
    for (size_t i = 0; i < view->plan->stand_in_count; i++)
        words_give(&view->stand_in_paths, io_real_path(view->plan->stand_ins[i].path));
    view_note_terminal(view, sandbox->terminal);
    return 0;
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;
    snprintf(name.text, sizeof name.text, "%d", fd);
    return name;
}

struct fd_name fd_path(int fd)
{
    struct fd_name name;
    snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd);
    return name;
}

/* The kernel names no file beyond PATH_MAX, so a deeper folder is looked for in its parent. */
static int name_from_parent(const struct view *view, int fd, struct buffer *name)
{
    AUTO_WORDS struct words names = { 0 };
    AUTO_FD int at = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    ssize_t length = -1;
    size_t below = 0;
    while (length < 0 && below < MOST_PATH) {
        struct stat child;
        struct stat facts;
        AUTO_FREE char *up = string_format("%s/..", fd_path(at).text);
        AUTO_DIR DIR *parent = opendir(up);
        if (!parent || fstat(at, &child) < 0)
            return -ENAMETOOLONG;
        struct dirent *entry;
        while ((entry = readdir(parent)) &&
               (fstatat(dirfd(parent), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) < 0 ||
                facts.st_ino != child.st_ino || facts.st_dev != child.st_dev))
            continue;
        if (!entry)
            return -ENOENT;
        words_add(&names, entry->d_name);
        below += strlen(entry->d_name) + 1;
        close(at);
        at = fcntl(dirfd(parent), F_DUPFD_CLOEXEC, 0);
        length = readlinkat(view->own_fds, fd_name(at).text, buffer_room(name, PATH_MAX), PATH_MAX);
    }
    if (length < 0)
        return -ENAMETOOLONG;
    buffer_resize(name, (size_t)length);
    for (size_t i = names.count; i-- > 0;)
        buffer_add_format(name, "/%s", names.items[i]);
    return 0;
}

int view_name(const struct view *view, int fd, struct buffer *name)
{
    char text[PATH_MAX];
    buffer_resize(name, 0);
    ssize_t length = readlinkat(view->own_fds, fd_name(fd).text, text, sizeof text);
    if (length < 0)
        return errno == ENAMETOOLONG ? name_from_parent(view, fd, name) : -errno;
    buffer_add(name, text, (size_t)length);
    return 0;
}

static bool look_up(struct view *view, const void *key, size_t size)
{
    pthread_mutex_lock(&view->lock);
    bool made = table_get(&view->made, key, size);
    pthread_mutex_unlock(&view->lock);
    return made;
}

static void note(struct view *view, const void *key, size_t size, bool made)
{
    pthread_mutex_lock(&view->lock);
    if (made)
        table_put(&view->made, key, size, view);
    else
        table_remove(&view->made, key, size);
    pthread_mutex_unlock(&view->lock);
}

/* The length of path as far as its first name in a shared temporary folder, or 0. */
static size_t shared_length(const struct view *view, const char *path)
{
    const char *folder = view->flat ? plan_temporary_folder(path) : NULL;
    if (!folder || !path[strlen(folder)])
        return 0;
    return (size_t)(strchrnul(path + strlen(folder) + 1, '/') - path);
}

bool view_is_scratch(struct view *view, const char *path, bool absent)
{
    size_t length = shared_length(view, path);
    return plan_is_scratch(view->plan, path) ||
           (length && ((absent && !path[length]) || look_up(view, path, length)));
}

void view_note_name(struct view *view, const char *path, bool exists)
{
    size_t length = shared_length(view, path);
    if (length && !path[length])
        note(view, path, length, exists);
}

/* Inode numbers are reused, so a file is known by its time of birth too. devpts keeps none, but
 * nothing changes a pty's ctime in the ordinary course. */
struct identity {
    uint64_t parts[5];
};

static bool identify(int dir, const char *name, struct identity *identity)
{
    struct statx facts;
    if (statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_CTIME,
              &facts) < 0)
        return false;
    struct statx_timestamp born = facts.stx_mask & STATX_BTIME ? facts.stx_btime : facts.stx_ctime;
    *identity = (struct identity){ { UINT64_MAX, makedev(facts.stx_dev_major, facts.stx_dev_minor),
                                     facts.stx_ino, (uint64_t)born.tv_sec, born.tv_nsec } };
    return true;
}

void view_note_file(struct view *view, int dir, const char *name)
{
    struct identity identity;
    if (identify(dir, name, &identity))
        note(view, &identity, sizeof identity, true);
}

bool view_made_file(struct view *view, int fd)
{
    struct identity identity;
    return identify(fd, "", &identity) && look_up(view, &identity, sizeof identity);
}

void view_note_abstract(struct view *view, const char *name, size_t size)
{
    note(view, name, size, true);
}

bool view_made_abstract(struct view *view, const char *name, size_t size)
{
    return look_up(view, name, size);
}

static const char *fence_proc(const struct view *view, const char *path, bool writing)
{
    if (!path_within(path, "/proc"))
        return "it is another mount of /proc";
    const char *entry = path + strlen("/proc");
    pid_t pid = *entry ? (pid_t)strtol(entry + 1, NULL, 10) : 0;
    if (!pid)
        return writing ? "a run changes no kernel setting" : NULL;
    if (view->flat ? !procfs_descends(pid, view->sandbox->init) : pid == 1)
        return "that process is not the run's";
    return writing && strstr(entry, "/net/") ? "a run changes no kernel setting" : NULL;
}

const char *view_fence(struct view *view, int fd, const struct stat *facts, const char *path,
                       bool writing)
{
    struct statfs filesystem;
    if (facts->st_dev == view->proc_device)
        return fence_proc(view, path, writing);
    /* The kernel's own filesystems all have device numbers of major 0. */
    if (major(facts->st_dev) || fstatfs(fd, &filesystem) < 0)
        return NULL;
    switch ((uint32_t)filesystem.f_type) {
    case PROC_SUPER_MAGIC:
        return "it is another mount of /proc";
    case DEVPTS_SUPER_MAGIC:
        if (S_ISDIR(facts->st_mode) || text_ends(path, "/ptmx"))
            return NULL;
        if (view->flat ? view_made_file(view, fd) : facts->st_dev == view->pts_device)
            return NULL;
        return "that terminal is not the run's";
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case SELINUX_MAGIC:
    case EFIVARFS_MAGIC:
    case PSTOREFS_MAGIC:
    case BPF_FS_MAGIC:
    case BINFMTFS_MAGIC:
    case CONFIGFS_MAGIC:
    case FUSECTL_MAGIC:
        return writing ? "a run changes no kernel setting" : NULL;
    default:
        return NULL;
    }
}

const char *view_stand_in(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->stand_in_paths.count; i++)
        if (text_equal(path, view->stand_in_paths.items[i]) ||
            text_equal(path, view->plan->stand_ins[i].path))
            return view->plan->stand_ins[i].content;
    return NULL;
}
