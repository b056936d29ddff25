#include "supervisor/broker/resolve/sandbox_fs.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/broker/resolve/deep_names.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

enum {

    CONFIGFS_MAGIC = 0x62656570,
    FUSECTL_MAGIC = 0x65735543,
    MQUEUE_MAGIC = 0x19800202
};

void sandbox_fs_note_terminal(struct sandbox_fs *fs, int master)
{
    unsigned number;
    if (!fs->flat || master < 0 || ioctl(master, TIOCGPTN, &number) < 0)
        return;
    AUTO_FREE char *path = string_format("dev/pts/%u", number);
    sandbox_fs_note_file(fs, fs->sandbox->root, path);
}

/* The descriptor stays open, so that no later mount gets the same id. */
static void note_own_mount(struct sandbox_fs *fs, const char *path)
{
    int fd = fs->flat ? -1 : open_limited(fs->sandbox->root, path, O_PATH, RESOLVE_IN_ROOT);
    if (fd < 0)
        return;
    fs->own_mounts = memory_resize(fs->own_mounts, fs->own_mount_count + 1, sizeof *fs->own_mounts);
    fs->own_mounts[fs->own_mount_count++] = mount_id(fd);
}

static void note_replacements(struct sandbox_fs *fs)
{
    const struct plan *plan = fs->plan;
    fs->mounted_replacements = memory_new(plan->replacement_count * sizeof(struct stat));
    for (size_t i = 0; i < plan->replacement_count; i++) {
        char *path = io_real_path(plan->replacements[i].path);
        string_list_give(&fs->replacement_paths, path);
        if (fs->flat || path_within(path, plan->folder) || plan_in_system(plan, path))
            continue;
        AUTO_FD int fd = open_limited(fs->sandbox->root, path, O_PATH, RESOLVE_IN_ROOT);
        if (fd >= 0 && is_mount_point(fd))
            fstat(fd, &fs->mounted_replacements[i]);
    }
}

int sandbox_fs_open(struct sandbox_fs *fs, struct sandbox *sandbox, struct error *error)
{
    *fs = (struct sandbox_fs){ .sandbox = sandbox,
                               .plan = sandbox->plan,
                               .flat = sandbox->plan->isolation == ISOLATION_FLAT,
                               .own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC),
                               .deep_names = deep_names_new(sandbox->root),
                               .naming = PTHREAD_MUTEX_INITIALIZER,
                               .lock = PTHREAD_MUTEX_INITIALIZER };
    struct stat info;
    if (fs->own_fds < 0 || fstatat(sandbox->root, "proc", &info, 0) < 0)
        return error_errno(error, errno, "gatehouse needs /proc");
    fs->proc_device = info.st_dev;
    if (fstatat(sandbox->root, "dev/pts", &info, 0) == 0)
        fs->pts_device = info.st_dev;
    note_replacements(fs);
    for (const char *const *folder = plan_temporary_folders; *folder; folder++)
        note_own_mount(fs, *folder);
    for (size_t i = 0; i < fs->plan->private_paths.count; i++)
        note_own_mount(fs, fs->plan->private_paths.items[i]);
    if (fs->flat)
        xdg_dir_add_forbidden(&fs->forbidden);
    sandbox_fs_note_terminal(fs, sandbox->terminal);
    return system_fs_open(fs, error);
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;
    snprintf(name.text, sizeof name.text, "%d", fd);
    return name;
}

int sandbox_fs_name(const struct sandbox_fs *fs, int fd, struct buffer *name)
{
    char text[PATH_MAX];
    buffer_resize(name, 0);
    ssize_t length = readlinkat(fs->own_fds, fd_name(fd).text, text, sizeof text);
    if (length < 0)
        return errno == ENAMETOOLONG ? deep_names_find(fs->deep_names, fd, name) : -errno;
    buffer_add(name, text, (size_t)length);
    return 0;
}

static bool look_up(struct sandbox_fs *fs, const void *key, size_t size)
{
    pthread_mutex_lock(&fs->lock);
    bool made = hash_table_get(&fs->made, key, size);
    pthread_mutex_unlock(&fs->lock);
    return made;
}

static void note(struct sandbox_fs *fs, const void *key, size_t size, bool made)
{
    pthread_mutex_lock(&fs->lock);
    if (made)
        hash_table_put(&fs->made, key, size, fs);
    else
        hash_table_remove(&fs->made, key, size);
    pthread_mutex_unlock(&fs->lock);
}

/* The length of path as far as its first name in a shared temporary folder, or 0. */
static size_t shared_length(const struct sandbox_fs *fs, const char *path)
{
    const char *folder = fs->flat ? plan_temporary_folder(path) : NULL;
    if (!folder || !path[strlen(folder)])
        return 0;
    return (size_t)(strchrnul(path + strlen(folder) + 1, '/') - path);
}

/* When the host removes a folder, what the run has mounted on it goes too. */
static bool is_on_own_mount(const struct sandbox_fs *fs, int fd)
{
    uint64_t mount = mount_id(fd);
    for (size_t i = 0; i < fs->own_mount_count; i++)
        if (fs->own_mounts[i] == mount)
            return true;
    return false;
}

static bool leads_to_forbidden(const struct sandbox_fs *fs, const char *path)
{
    for (size_t i = 0; i < fs->forbidden.count; i++)
        if (path_within(fs->forbidden.items[i], path))
            return true;
    return false;
}

bool sandbox_fs_is_scratch(struct sandbox_fs *fs, const char *path, int fd, bool absent)
{
    if (plan_is_scratch(fs->plan, path))
        return fs->flat || is_on_own_mount(fs, fd);
    size_t length = shared_length(fs, path);
    if (length && absent && !path[length])
        return !leads_to_forbidden(fs, path);
    return length && look_up(fs, path, length);
}

bool sandbox_fs_shares_name(const struct sandbox_fs *fs, const char *path)
{
    size_t length = shared_length(fs, path);
    return length && !path[length];
}

void sandbox_fs_note_name(struct sandbox_fs *fs, const char *path, bool exists)
{
    if (sandbox_fs_shares_name(fs, path) && !leads_to_forbidden(fs, path))
        note(fs, path, strlen(path), exists);
}

void sandbox_fs_begin_naming(struct sandbox_fs *fs)
{
    pthread_mutex_lock(&fs->naming);
}

void sandbox_fs_end_naming(struct sandbox_fs *fs)
{
    fs->name_changes++;
    pthread_mutex_unlock(&fs->naming);
}

bool sandbox_fs_names_changed(struct sandbox_fs *fs, const char *path, uint64_t *seen)
{
    if (!shared_length(fs, path))
        return false;
    uint64_t before = *seen;
    pthread_mutex_lock(&fs->naming);
    *seen = fs->name_changes;
    pthread_mutex_unlock(&fs->naming);
    return *seen != before;
}

/* Inode numbers are reused, so a file is known by its time of birth too. devpts keeps none, but
 * a pty's ctime changes only with its attributes. */
struct file_birth {
    uint64_t parts[5];
};

static bool identify(int dir, const char *name, struct file_birth *identity)
{
    struct statx info;
    if (statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_CTIME,
              &info) < 0)
        return false;
    struct statx_timestamp born = info.stx_mask & STATX_BTIME ? info.stx_btime : info.stx_ctime;
    *identity = (struct file_birth){ { UINT64_MAX, makedev(info.stx_dev_major, info.stx_dev_minor),
                                       info.stx_ino, (uint64_t)born.tv_sec, born.tv_nsec } };
    return true;
}

void sandbox_fs_note_file(struct sandbox_fs *fs, int dir, const char *name)
{
    struct file_birth identity;
    if (identify(dir, name, &identity))
        note(fs, &identity, sizeof identity, true);
}

bool sandbox_fs_made_file(struct sandbox_fs *fs, int fd)
{
    struct file_birth identity;
    return identify(fd, "", &identity) && look_up(fs, &identity, sizeof identity);
}

/* Each type of socket has abstract names of its own, so the run can bind one that the host has. */
static void add_abstract_key(struct buffer *key, int socket, const char *name, size_t size)
{
    int type = 0;
    getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
    buffer_add(key, name, size);
    buffer_add(key, &type, sizeof type);
}

void sandbox_fs_note_abstract(struct sandbox_fs *fs, int socket, const char *name, size_t size)
{
    AUTO_BUFFER struct buffer key = { 0 };
    add_abstract_key(&key, socket, name, size);
    note(fs, key.data, key.length, true);
}

bool sandbox_fs_made_abstract(struct sandbox_fs *fs, int socket, const char *name, size_t size)
{
    AUTO_BUFFER struct buffer key = { 0 };
    add_abstract_key(&key, socket, name, size);
    return look_up(fs, key.data, key.length);
}

void sandbox_fs_note_this_runs(struct sandbox_fs *fs, const char *path)
{
    pthread_mutex_lock(&fs->lock);
    hash_table_put(&fs->this_runs, path, strlen(path), fs);
    pthread_mutex_unlock(&fs->lock);
}

bool sandbox_fs_is_this_runs(struct sandbox_fs *fs, const char *path)
{
    pthread_mutex_lock(&fs->lock);
    bool found = hash_table_get(&fs->this_runs, path, strlen(path));
    pthread_mutex_unlock(&fs->lock);
    return found;
}

static const char *proc_denied_reason(const struct sandbox_fs *fs, const char *path, bool writing)
{
    if (!path_within(path, "/proc"))
        return "it is another mount of /proc";
    const char *entry = path + strlen("/proc");
    pid_t pid = *entry ? (pid_t)strtol(entry + 1, NULL, 10) : 0;
    if (!pid)
        return writing ? "a run changes no kernel setting" : NULL;
    if (fs->flat ? !procfs_descends(pid, fs->sandbox->init) : pid == 1)
        return "that process is not the run's";
    return writing && strstr(entry, "/net/") ? "a run changes no kernel setting" : NULL;
}

const char *always_denied_reason(struct sandbox_fs *fs, int fd, const struct stat *info,
                                 const char *path, bool writing)
{
    struct statfs filesystem;
    if (info->st_dev == fs->proc_device)
        return proc_denied_reason(fs, path, writing);
    /* The kernel's own filesystems all have device numbers of major 0. */
    if (major(info->st_dev) || fstatfs(fd, &filesystem) < 0)
        return NULL;
    switch ((uint32_t)filesystem.f_type) {
    case PROC_SUPER_MAGIC:
        return "it is another mount of /proc";
    case DEVPTS_SUPER_MAGIC:
        if (S_ISDIR(info->st_mode) || text_ends(path, "/ptmx"))
            return NULL;
        if (fs->flat ? sandbox_fs_made_file(fs, fd) : info->st_dev == fs->pts_device)
            return NULL;
        return "that terminal is not the run's";
    case MQUEUE_MAGIC:
        return fs->flat && (writing || !S_ISDIR(info->st_mode)) ? "message queues are the host's"
                                                                : NULL;
    /* Root reads these without any capability. */
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
        return writing || !S_ISDIR(info->st_mode) ? "it shows what the whole host does" : NULL;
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

const char *replacement_content(const struct sandbox_fs *fs, const char *path)
{
    for (size_t i = 0; i < fs->replacement_paths.count; i++)
        if (text_equal(path, fs->replacement_paths.items[i]) ||
            text_equal(path, fs->plan->replacements[i].path))
            return fs->plan->replacements[i].content;
    return NULL;
}

bool replacement_is_mounted(const struct sandbox_fs *fs, const char *path, const struct stat *info)
{
    for (size_t i = 0; i < fs->replacement_paths.count; i++) {
        const struct stat *mounted = &fs->mounted_replacements[i];
        if (mounted->st_dev == info->st_dev && mounted->st_ino == info->st_ino &&
            text_equal(path, fs->replacement_paths.items[i]))
            return true;
    }
    return false;
}
