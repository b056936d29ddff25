/* postgres_shim.c - a library that the `postgres` profile preloads into PostgreSQL's server, for
 * the places where that would refuse to start. It gives no right that the run lacks.
 *
 * The server does not run as root, and root in a run has no capabilities and cannot become another
 * user. So root is shown as `nobody`. initdb also refuses a user who has no name, as in a
 * container.
 *
 * Flat isolation has no System V IPC. The server uses one small segment of it, only to notice
 * another server on the same data, so memory that it shares with its children will do.
 *
 * It is built without the C library's headers for these functions and without a link to that
 * library, so that it loads under any version of it, as in a system or with conda. */
#include <asm/stat.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <pwd.h>
#include <stddef.h>
#include <sys/syscall.h>

enum { NOBODY = 65534, SEGMENT_ID = 1, SEGMENT_BYTES = 65536 };

long syscall(long number, ...);
unsigned geteuid(void);
unsigned getuid(void);
int stat(const char *path, struct stat *info);
int versioned_stat(int version, const char *path, struct stat *info) __asm__("__xstat");
int shmget(int key, size_t size, int flags);
void *shmat(int id, const void *address, int flags);
int shmdt(const void *address);
int shmctl(int id, int command, void *status);

static unsigned shown(long id)
{
    return id ? (unsigned)id : NOBODY;
}

unsigned geteuid(void)
{
    return shown(syscall(SYS_geteuid));
}

unsigned getuid(void)
{
    return shown(syscall(SYS_getuid));
}

/* The name is not used, since initdb is told that of the database's user. */
struct passwd *getpwuid(uid_t id)
{
    static char name[] = "nobody";
    static struct passwd entry = { .pw_name = name };
    return &entry;
}

/* The server checks that its data is its user's. */
int stat(const char *path, struct stat *info)
{
    if (syscall(SYS_newfstatat, AT_FDCWD, path, info, 0) < 0)
        return -1;
    info->st_uid = shown(info->st_uid);
    return 0;
}

/* What a program calls that was built for glibc before 2.33. */
int versioned_stat(int version, const char *path, struct stat *info)
{
    return stat(path, info);
}

__typeof__(stat) stat64 __attribute__((alias("stat")));
__typeof__(versioned_stat) versioned_stat64 __asm__("__xstat64") __attribute__((alias("__xstat")));

int shmget(int key, size_t size, int flags)
{
    if (size <= SEGMENT_BYTES)
        return SEGMENT_ID;
    errno = EINVAL;
    return -1;
}

void *shmat(int id, const void *address, int flags)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, NULL, (size_t)SEGMENT_BYTES, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0L);
}

int shmdt(const void *address)
{
    return (int)syscall(SYS_munmap, address, (size_t)SEGMENT_BYTES);
}

/* Asked about an earlier server's segment, it says that there is none. */
int shmctl(int id, int command, void *status)
{
    errno = EINVAL;
    return status ? -1 : 0;
}
