/* Changes the umask from a thread or process that does or does not share it, and prints the modes
 * of the files that each side then makes. */
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned mode_of_new(const char *name)
{
    struct stat info = { 0 };
    int fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    fstat(fd, &info);
    close(fd);
    unlink(name);
    return info.st_mode & ACCESSPERMS;
}

struct other_side {
    sem_t done;
    unsigned mode;
};

static int change_umask(void *data)
{
    struct other_side *other = data;
    umask(077);
    other->mode = mode_of_new("theirs");
    sem_post(&other->done);
    return (int)syscall(SYS_exit, 0);
}

/* Usage: umasks [thread] [shared] */
int main(int argc, char **argv)
{
    static _Alignas(16) char stack[64 << 10];
    int flags = CLONE_VM;
    for (int i = 1; i < argc; i++)
        flags |= strcmp(argv[i], "thread") == 0 ? CLONE_THREAD | CLONE_SIGHAND : CLONE_FS;
    struct other_side other;
    sem_init(&other.done, 0, 0);
    umask(022);
    unsigned before = mode_of_new("before");
    if (clone(change_umask, stack + sizeof stack, flags, &other) < 0)
        return 1;
    sem_wait(&other.done);
    return printf("%o %o %o\n", before, other.mode, mode_of_new("after")) < 0;
}
