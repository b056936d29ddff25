#include "supervisor/broker/install_fd.h"

#include "supervisor/broker/broker.h"
#include "supervisor/broker/dispatch.h"

#include <fcntl.h>
#include <linux/seccomp.h>

static int add(const struct call *call, int fd, int flags, unsigned how)
{
    struct seccomp_notif_addfd order = {
        .id = call->id, .flags = how, .srcfd = (unsigned)fd, .newfd_flags = flags & O_CLOEXEC
    };
    int number =
        TEMP_FAILURE_RETRY(ioctl(call->broker->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &order));
    return number < 0 ? -errno : number;
}

int handover_add(struct call *call, int fd, int flags)
{
    return add(call, fd, flags, 0);
}

int handover_reply(struct call *call, int *fd, int flags)
{
    pthread_rwlock_rdlock(&call->broker->handing_over);
    int number = add(call, *fd, flags, SECCOMP_ADDFD_FLAG_SEND);
    fd_close(fd);
    pthread_rwlock_unlock(&call->broker->handing_over);
    return number < 0 ? number : CALL_GONE;
}

/* A lock or lease lasts until the file's last copy is closed, and after handover_reply the caller
 * runs while the broker still has one. So no lock is taken until those are closed. */
int serve_lock(struct call *call)
{
    pthread_rwlock_wrlock(&call->broker->handing_over);
    pthread_rwlock_unlock(&call->broker->handing_over);
    return CALL_CONTINUE;
}
