#include "supervisor/broker/calls/new_file.h"

#include "share/base/io.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>
#include <sys/stat.h>

void new_file_note(const struct call *call, int fd)
{
    struct process *process = call->process;
    struct stat info;
    if (fstat(fd, &info) < 0)
        return;
    pthread_mutex_lock(&process->lock);
    process->made_device = info.st_dev;
    process->made_inode = info.st_ino;
    pthread_mutex_unlock(&process->lock);
}

/* The inode's number may have passed to another file, but then the caller may write that one. */
int new_file_take(const struct call *call, int number)
{
    struct process *process = call->process;
    AUTO_FD int fd = process_take_fd(process, number);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    pthread_mutex_lock(&process->lock);
    bool is_new = info.st_dev == process->made_device && info.st_ino == process->made_inode;
    pthread_mutex_unlock(&process->lock);
    return is_new && (access == O_WRONLY || access == O_RDWR) ? fd_take(&fd) : -1;
}
