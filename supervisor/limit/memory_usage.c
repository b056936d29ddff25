#include "supervisor/limit/memory_usage.h"

#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

static const char *const temporary_folders[] = { "/tmp", "/var/tmp", "/dev/shm" };

static uint64_t measure_files(const struct sandbox *sandbox)
{
    uint64_t total = 0;
    dev_t devices[COUNT_OF(temporary_folders)] = { 0 };
    for (size_t i = 0; i < COUNT_OF(temporary_folders); i++) {
        AUTO_FD int folder = openat(sandbox->root, temporary_folders[i] + 1, O_PATH | O_CLOEXEC);
        struct stat inside, host;
        struct statfs space;
        if (folder < 0 || fstat(folder, &inside) < 0 || fstatfs(folder, &space) < 0 ||
            space.f_type != TMPFS_MAGIC)
            continue;
        bool skip = stat(temporary_folders[i], &host) == 0 && host.st_dev == inside.st_dev;
        for (size_t k = 0; k < i; k++)
            skip |= devices[k] == inside.st_dev;
        devices[i] = inside.st_dev;
        total += skip ? 0 : (space.f_blocks - space.f_bfree) * (uint64_t)space.f_bsize;
    }
    return total;
}

/* Once its first thread has exited, a process shows its memory only through the others. */
static struct proc_stat live_thread(const struct proc_stat *process)
{
    AUTO_FREE pid_t *threads = NULL;
    size_t count = process->state == 'Z' ? proc_scan_threads(process->pid, &threads) : 0;
    struct proc_stat thread;
    return count > 1 && proc_stat_read(threads[count - 1], &thread) ? thread : *process;
}

static uint64_t field_bytes(const struct buffer *text, const char *name)
{
    const char *at = strstr(buffer_text(text), name);
    return at ? strtoull(at + strlen(name), NULL, 10) * 1024 : 0;
}

struct memory_share {
    uint64_t anonymous;
    uint64_t shared;
};

static struct memory_share measure_share(const struct proc_stat *process)
{
    /* A vfork child has its parent's very memory, which the shares would count twice. */
    if (syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0)
        return (struct memory_share){ 0 };
    struct proc_stat thread = live_thread(process);
    AUTO_FREE char *path = string_format("/proc/%d/smaps_rollup", thread.pid);
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(AT_FDCWD, path, 65536, &text);
    if (result == -EACCES)
        return (struct memory_share){ thread.memory, 0 };
    return (struct memory_share){ field_bytes(&text, "\nPss_Anon:") +
                                      field_bytes(&text, "\nSwapPss:"),
                                  field_bytes(&text, "\nPss_Shmem:") };
}

struct memory_usage memory_usage_measure(const struct sandbox *sandbox,
                                         const struct proc_scan *scan, uint64_t limit)
{
    struct memory_usage usage = { .files = measure_files(sandbox) };
    usage.total = usage.files;
    for (size_t i = 0; i < scan->count; i++)
        usage.total += live_thread(&scan->items[i]).memory;
    usage.resident = usage.total;
    if (usage.total <= limit)
        return usage;

    struct memory_share all = { 0 };
    uint64_t largest_bytes = 0;
    for (size_t i = 0; i < scan->count; i++) {
        struct memory_share share = measure_share(&scan->items[i]);
        all.anonymous += share.anonymous;
        all.shared += share.shared;
        if (share.anonymous + share.shared > largest_bytes) {
            largest_bytes = share.anonymous + share.shared;
            usage.largest = &scan->items[i];
        }
    }
    /* Mapped temporary files are in both figures. */
    usage.total = all.anonymous + (all.shared > usage.files ? all.shared : usage.files);
    return usage;
}
