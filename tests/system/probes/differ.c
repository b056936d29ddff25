/* Makes a seeded sequence of file calls in the current directory and prints each result, and then
 * the tree. Usage: differ SEED COUNT [no-xdev] */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SLOTS = 6, FIRST_SLOT = 100, PATH_SIZE = 6000 };

#define PICK(...)                                                                                  \
    ({                                                                                             \
        const long choices[] = { __VA_ARGS__ };                                                    \
        choices[roll(sizeof choices / sizeof *choices)];                                           \
    })

static unsigned seed;
static char top[1000];
static long xdev_flag;

static unsigned roll(unsigned sides)
{
    return (unsigned)rand_r(&seed) % sides;
}

/* No path climbs: ".." only ever follows a name, and no link leads upwards. */
static const char *random_path(char *path, int in_link)
{
    static const char *const names[] = { "a", "b", "c", "d", "a", "b", "\xff\n", "." };
    unsigned odd = in_link ? 99 : roll(60);
    path[0] = '\0';
    if (odd < 2)
        return odd ? path : (const char *)8;
    if (odd < 4) {
        size_t length = odd == 2 ? PICK(255, 256) : 5000;
        memset(path, 'n', length);
        path[length] = '\0';
        return path;
    }
    char *end = path;
    if (odd < 10)
        end += sprintf(end, "%s/", top);
    else if (odd < 13)
        end += sprintf(end, "/proc/self/fd/%u/", FIRST_SLOT + roll(SLOTS));
    else if (odd < 15)
        end += sprintf(end, "/proc/self/cwd/");
    else if (odd < 18)
        end += sprintf(end, "%s/keep/../", top);
    for (unsigned parts = (unsigned)PICK(1, 1, 1, 2, 2, 3); parts--;)
        end += sprintf(end, "%s%s", names[roll(8)], parts ? (roll(8) ? "/" : "//") : "");
    if (!roll(10))
        sprintf(end, "/");
    if (odd == 18)
        sprintf(path, "/proc/self/fd/%u", FIRST_SLOT + roll(SLOTS));
    return path;
}

static int random_dir(void)
{
    return roll(4) ? AT_FDCWD : roll(12) ? FIRST_SLOT + (int)roll(SLOTS) : 999;
}

static long random_flags(void)
{
    static const int extras[] = { O_CREAT,    O_CREAT,     O_CREAT,  O_EXCL,    O_TRUNC,
                                  O_NOFOLLOW, O_DIRECTORY, O_APPEND, O_CLOEXEC, O_NOATIME };
    long flags = PICK(O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR) | O_NONBLOCK;
    for (unsigned count = roll(4); count--;)
        flags |= extras[roll(10)];
    return roll(40) ? flags : flags | O_TMPFILE;
}

static long keep(long fd)
{
    if (fd < 0)
        return fd;
    printf(" flags %o %d", fcntl(fd, F_GETFL) & ~(O_NOFOLLOW | O_DIRECTORY), fcntl(fd, F_GETFD));
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        printf(" wrote %zd", write(fd, "data", 4));
    dup2(fd, FIRST_SLOT + roll(SLOTS));
    close(fd);
    return 0;
}

/* Kernels differ in whether they check the path or the other arguments first, so a call with bad
 * flags or a bad name gets a good path. */
static long change_attribute(const char *path)
{
    enum { BAD_FLAG = 8 };
    if (!roll(2))
        return roll(5) ? removexattr(path, "user.x") : removexattr(".", "");
    int flags = (int)PICK(0, XATTR_CREATE, XATTR_REPLACE, BAD_FLAG);
    return lsetxattr(flags == BAD_FLAG ? "." : path, "user.x", "v", 1, flags);
}

static long random_call(void)
{
    static char first[PATH_SIZE], second[PATH_SIZE];
    int dir = random_dir(), other_dir = random_dir(), slot = FIRST_SLOT + (int)roll(SLOTS);
    const char *path = random_path(first, 0), *other = random_path(second, 0);
    long mode = PICK(0777, 0755, 0755, 0700, 0644, 0644, 0500, 0300, 0);
    long follow = PICK(0, 0, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, 1);
    const struct timespec times[] = { { 5, PICK(0, UTIME_OMIT, UTIME_NOW, -1) }, { 7, 0 } };
    unsigned call = roll(24);
    printf("%u %d '%.40s' %d '%.40s' %lo", call, dir,
           first + (strstr(first, top) ? strlen(top) : 0), other_dir,
           second + (strstr(second, top) ? strlen(top) : 0), mode);
    long flags = random_flags();
    struct open_how how = { flags, flags & O_CREAT ? mode : 0, 0 };
    /* Removing or renaming an entry of /proc/self/fd fails either way, with another errno. */
    if (call >= 9 && call <= 13 && strncmp(first, "/proc/self/fd/", 14) == 0 && strlen(first) <= 18)
        return 0;
    switch (call) {
    case 0 ... 4:
        printf(" open %lo", flags);
        return keep(syscall(SYS_openat, dir, path, flags, mode));
    case 5:
        how.resolve = PICK(0, RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_SYMLINKS,
                           RESOLVE_NO_MAGICLINKS, xdev_flag, 1 << 20);
        printf(" openat2 %lo %llx", flags, how.resolve);
        return keep(syscall(SYS_openat2, dir, path, &how, sizeof how));
    case 6 ... 8:
        return syscall(SYS_mkdirat, dir, path, mode | PICK(0700, 0700, 0));
    case 9 ... 11:
        return syscall(SYS_unlinkat, dir, path, PICK(0, 0, AT_REMOVEDIR, AT_REMOVEDIR, 1));
    case 12 ... 13:
        return syscall(SYS_renameat2, dir, path, other_dir, other, PICK(0, 0, 0, 1, 2, 3));
    case 14:
        return syscall(SYS_linkat, dir, path, other_dir, other, PICK(0, 0, AT_SYMLINK_FOLLOW, 1));
    case 15:
        return syscall(SYS_symlinkat, random_path(second, 1), dir, path);
    case 16:
        return syscall(SYS_mknodat, dir, path, mode | PICK(S_IFIFO, S_IFREG, 0, S_IFDIR), 0);
    case 17:
        return roll(2) ? syscall(SYS_fchmodat, dir, path, mode | PICK(0700, 0700, 0))
                       : fchmod(slot, mode | 0700);
    case 18:
        return syscall(SYS_truncate, path, PICK(0, 3, 9000, -1));
    case 19:
        return syscall(SYS_utimensat, dir, roll(5) ? path : NULL, roll(4) ? times : NULL, follow);
    case 20:
        return syscall(SYS_fchownat, dir, path, PICK(-1, getuid()), -1, follow);
    case 21:
        return change_attribute(path);
    case 22:
        return umask(PICK(022, 077, 0)) * 0;
    default:
        return close(slot);
    }
}

static void print_tree(const char *path)
{
    struct stat info;
    char text[PATH_SIZE] = "";
    if (lstat(path, &info) < 0)
        return;
    printf("%s %o %d %ld %zd %zd\n", path, info.st_mode, info.st_mtime == 7,
           S_ISDIR(info.st_mode) ? 0 : info.st_size * 100 + (long)info.st_nlink,
           readlink(path, text, sizeof text), lgetxattr(path, "user.x", text, sizeof text));
    struct dirent **entries;
    int count = S_ISDIR(info.st_mode) && chmod(path, 0700) == 0
                    ? scandir(path, &entries, NULL, alphasort)
                    : 0;
    for (int i = 0; i < count; i++) {
        snprintf(text, sizeof text, "%s/%s", path, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.')
            print_tree(text);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || !getcwd(top, sizeof top) || mkdir("keep", 0700) < 0)
        return 2;
    xdev_flag = argc > 3 ? RESOLVE_NO_XDEV : 0;
    seed = (unsigned)strtol(argv[1], NULL, 10);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        long result = random_call();
        printf(" = %s\n", result < 0 ? strerrorname_np(errno) : "ok");
        chmod(top, 0700);
    }
    print_tree(".");
    return 0;
}
