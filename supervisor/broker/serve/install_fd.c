#include "supervisor/broker/serve/install_fd.h"

#include "supervisor/broker/serve/broker_state.h"

#include <fcntl.h>
#include <linux/seccomp.h>

static int add(const struct call *call, int fd, int flags, unsigned how, int as)
{
    struct seccomp_notif_addfd order = { .id = call->id,
                                         .flags = how,
                                         .srcfd = (unsigned)fd,
                                         .newfd = (unsigned)as,
                                         .newfd_flags = flags & O_CLOEXEC };
    int number =
        TEMP_FAILURE_RETRY(ioctl(call->source->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &order));
    return number < 0 ? -errno : number;
}

int install_fd(struct call *call, int fd, int flags)
{
    return add(call, fd, flags, 0, 0);
}

int install_fd_as(struct call *call, int fd, int flags, int number)
{
    return add(call, fd, flags, SECCOMP_ADDFD_FLAG_SETFD, number);
}

static int add_then_reply(struct call *call, int *fd, int flags)
{
    int number = install_fd(call, *fd, flags);
    fd_close(fd);
    if (number < 0)
        return number;
    call_reply(call, number);
    return CALL_GONE;
}

int install_fd_and_reply(struct call *call, int *fd, int flags)
{
    if (!call->broker->adds_and_replies_at_once)
        return add_then_reply(call, fd, flags);
    pthread_rwlock_rdlock(&call->broker->handing_over);
    int number = add(call, *fd, flags, SECCOMP_ADDFD_FLAG_SEND, 0);
    fd_close(fd);
    pthread_rwlock_unlock(&call->broker->handing_over);
    return number < 0 ? number : CALL_GONE;
}

void install_fd_wait_for_copies(struct call *call)
{
    pthread_rwlock_wrlock(&call->broker->handing_over);
    pthread_rwlock_unlock(&call->broker->handing_over);
}

int install_fd_by_type(struct call *call, int *fd, const struct stat *info, int flags)
{
    return S_ISREG(info->st_mode) || S_ISDIR(info->st_mode) ? install_fd_and_reply(call, fd, flags)
                                                            : install_fd(call, *fd, flags);
}
