#include "supervisor/broker/resolve/sandbox_fs.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {
    MAX_PATH = 64 << 10,
    CONFIGFS_MAGIC = 0x62656570,
    FUSECTL_MAGIC = 0x65735543,
    MQUEUE_MAGIC = 0x19800202
};

void view_note_terminal(struct view *view, int master)
{
    unsigned number;
    if (!view->flat || master < 0 || ioctl(master, TIOCGPTN, &number) < 0)
        return;
    AUTO_FREE char *path = string_format("dev/pts/%u", number);
    view_note_file(view, view->sandbox->root, path);
}

/* The descriptor stays open, so that no later mount gets the same id. */
static void note_own_mount(struct view *view, const char *path)
{
    int fd = view->flat ? -1 : open_limited(view->sandbox->root, path, O_PATH, RESOLVE_IN_ROOT);
    if (fd < 0)
        return;
    view->own_mounts =
        memory_resize(view->own_mounts, view->own_mount_count + 1, sizeof *view->own_mounts);
    view->own_mounts[view->own_mount_count++] = mount_id(fd);
}

int view_open(struct view *view, const struct sandbox *sandbox, struct error *error)
{
    *view = (struct view){ .sandbox = sandbox,
                           .plan = sandbox->plan,
                           .flat = sandbox->plan->isolation == ISOLATION_FLAT,
                           .own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC),
                           .naming = PTHREAD_MUTEX_INITIALIZER,
                           .lock = PTHREAD_MUTEX_INITIALIZER };
    struct stat facts;
    if (view->own_fds < 0 || fstatat(sandbox->root, "proc", &facts, 0) < 0)
        return error_errno(error, errno, "gatehouse needs /proc");
    view->proc_device = facts.st_dev;
    if (fstatat(sandbox->root, "dev/pts", &facts, 0) == 0)
        view->pts_device = facts.st_dev;
    for (size_t i = 0; i < view->plan->stand_in_count; i++)
        string_list_give(&view->stand_in_paths, io_real_path(view->plan->stand_ins[i].path));
    for (const char *const *folder = plan_temporary_folders; *folder; folder++)
        note_own_mount(view, *folder);
    for (size_t i = 0; i < view->plan->private_paths.count; i++)
        note_own_mount(view, view->plan->private_paths.items[i]);
    if (view->flat)
        xdg_dir_add_forbidden(&view->forbidden);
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
    AUTO_STRINGS struct string_list names = { 0 };
    AUTO_FD int at = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    ssize_t length = -1;
    size_t below = 0;
    while (length < 0 && below < MAX_PATH) {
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
        string_list_add(&names, entry->d_name);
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
    bool made = hash_table_get(&view->made, key, size);
    pthread_mutex_unlock(&view->lock);
    return made;
}

static void note(struct view *view, const void *key, size_t size, bool made)
{
    pthread_mutex_lock(&view->lock);
    if (made)
        hash_table_put(&view->made, key, size, view);
    else
        hash_table_remove(&view->made, key, size);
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

/* When the host removes a folder, what the run has mounted on it goes too. */
static bool is_on_own_mount(const struct view *view, int fd)
{
    uint64_t mount = mount_id(fd);
    for (size_t i = 0; i < view->own_mount_count; i++)
        if (view->own_mounts[i] == mount)
            return true;
    return false;
}

static bool leads_to_forbidden(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->forbidden.count; i++)
        if (path_within(view->forbidden.items[i], path))
            return true;
    return false;
}

bool view_is_scratch(struct view *view, const char *path, int fd, bool absent)
{
    if (plan_is_scratch(view->plan, path))
        return view->flat || is_on_own_mount(view, fd);
    size_t length = shared_length(view, path);
    if (length && absent && !path[length])
        return !leads_to_forbidden(view, path);
    return length && look_up(view, path, length);
}

bool view_shares_name(const struct view *view, const char *path)
{
    size_t length = shared_length(view, path);
    return length && !path[length];
}

void view_note_name(struct view *view, const char *path, bool exists)
{
    if (view_shares_name(view, path) && !leads_to_forbidden(view, path))
        note(view, path, strlen(path), exists);
}

void view_begin_naming(struct view *view)
{
    pthread_mutex_lock(&view->naming);
}

void view_end_naming(struct view *view)
{
    view->namings++;
    pthread_mutex_unlock(&view->naming);
}

bool view_is_unsettled(struct view *view, const char *path, uint64_t *seen)
{
    if (!shared_length(view, path))
        return false;
    uint64_t before = *seen;
    pthread_mutex_lock(&view->naming);
    *seen = view->namings;
    pthread_mutex_unlock(&view->naming);
    return *seen != before;
}

/* Inode numbers are reused, so a file is known by its time of birth too. devpts keeps none, but
 * a pty's ctime changes only with its attributes. */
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

/* Each type of socket has abstract names of its own, so the run can bind one that the host has. */
static void add_abstract_key(struct buffer *key, int socket, const char *name, size_t size)
{
    int type = 0;
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
    buffer_add(key, name, size);
    buffer_add(key, &type, sizeof type);
}

void view_note_abstract(struct view *view, int socket, const char *name, size_t size)
{
    AUTO_BUFFER struct buffer key = { 0 };
    add_abstract_key(&key, socket, name, size);
    note(view, key.data, key.length, true);
}

bool view_made_abstract(struct view *view, int socket, const char *name, size_t size)
{
    AUTO_BUFFER struct buffer key = { 0 };
    add_abstract_key(&key, socket, name, size);
    return look_up(view, key.data, key.length);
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
    case MQUEUE_MAGIC:
        return view->flat && (writing || !S_ISDIR(facts->st_mode)) ? "message queues are the host's"
                                                                   : NULL;
    /* Root reads these without any capability. */
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
        return writing || !S_ISDIR(facts->st_mode) ? "it shows what the whole host does" : NULL;
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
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
