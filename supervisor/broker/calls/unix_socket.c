#include "supervisor/broker/calls/unix_socket.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/privileges.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/advice.h"
#include "supervisor/broker/calls/file_call.h"
#include "supervisor/broker/resolve/host_view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { PATH_OFFSET = offsetof(struct sockaddr_un, sun_path) };

static bool names_a_file(const struct sockaddr_un *address, socklen_t size)
{
    return size > PATH_OFFSET && size <= sizeof *address && address->sun_family == AF_UNIX &&
           address->sun_path[0];
}

static int find(struct call *call, const struct sockaddr_un *address, socklen_t size,
                enum follow follow, struct call_file *file)
{
    buffer_add(&file->given, address->sun_path, strnlen(address->sun_path, size - PATH_OFFSET));
    file->lookup = (struct lookup){ &call->broker->fs, call->caller, AT_FDCWD, file->given.data,
                                    .follow = follow };
    file->lookup.host_view = host_view_applies(file->lookup.fs, call->caller, "");
    return resolve(&file->lookup, &file->at);
}

/* libc tries these for every look-up and does without them; they would resolve names on the host.
 */
static bool is_name_service(const char *path)
{
    return path_within(path, "/run/nscd") || path_within(path, "/run/systemd/resolve") ||
           path_within(path, "/run/systemd/userdb") || path_within(path, "/run/avahi-daemon");
}

static int connect_blocking(struct call *call, int socket, const void *address, socklen_t size)
{
    int result = call_block_begin(call);
    if (result < 0)
        return result;
    do
        result = result_of(connect(socket, address, size));
    while (result == -EINTR && !call->interruption);
    int interruption = call_block_end(call);
    return result == -EINTR ? interruption : result;
}

static int connect_to_name(struct call *call, int socket, const struct sockaddr_un *address,
                           socklen_t size)
{
    struct sandbox_fs *fs = &call->broker->fs;
    if (!names_a_file(address, size)) {
        bool abstract =
            size > PATH_OFFSET && size <= sizeof *address && address->sun_family == AF_UNIX;
        if (abstract && fs->flat &&
            !sandbox_fs_made_abstract(fs, socket, address->sun_path, size - PATH_OFFSET))
            return -ECONNREFUSED;
        return connect_blocking(call, socket, address, size);
    }
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    int result = find(call, address, size, FOLLOW_ALWAYS, &file);
    if (result < 0 || file.at.object < 0 || is_name_service(file.at.path.data))
        return result < 0 ? result : -ENOENT;
    if (!S_ISSOCK(file.at.info.st_mode))
        return -ECONNREFUSED;
    struct sockaddr_un pinned = { .sun_family = AF_UNIX };
    snprintf(pinned.sun_path, sizeof pinned.sun_path, "%s", fd_path(file.at.object).text);
    if (sandbox_fs_made_file(fs, file.at.object))
        return connect_blocking(call, socket, &pinned, sizeof pinned);

    file_describe(call, &file, KIND_CONNECT, OP_CONNECT);
    /* A host's process can have put a socket in a `private` folder. */
    file.request.scratch = false;
    result = file_authorise(call, &file, W_OK);
    if (result < 0)
        return result;
    return file_record(call, &file, connect_blocking(call, socket, &pinned, sizeof pinned));
}

int unix_connect(struct call *call, int socket, const struct sockaddr_un *address, socklen_t size)
{
    int result = connect_to_name(call, socket, address, size);
    if (result < 0 && names_a_file(address, size)) {
        AUTO_FREE char *path = memory_copy(address->sun_path, size - PATH_OFFSET);
        advice_on_failed_connect(call, path, result);
    }
    return result;
}

/* getsockname gives back the very path that was bound, and servers hand it to their clients. So a
 * child binds the caller's own path from within the run's mounts, having seen that it still leads
 * to the judged folder. That cannot change meanwhile: the names lock is held, and the path goes
 * through no link of /proc. Returns an exit status: 0, an errno, or ESTALE where this cannot be. */
static int bind_in_view(const struct call *call, int socket, const struct sockaddr_un *address,
                        socklen_t size, int cwd, const char *folder, int judged)
{
    struct stat expected;
    struct stat found;
    if ((!call->broker->fs.flat && setns(call->process->pidfd, CLONE_NEWUSER | CLONE_NEWNS) < 0) ||
        privileges_drop_capabilities() < 0 || fchdir(cwd) < 0)
        return ESTALE;
    int reached = open_limited(AT_FDCWD, folder, O_PATH, RESOLVE_NO_MAGICLINKS);
    if (fstat(reached, &found) < 0 || fstat(judged, &expected) < 0 ||
        found.st_dev != expected.st_dev || found.st_ino != expected.st_ino)
        return ESTALE;
    return bind(socket, (const struct sockaddr *)address, size) < 0 ? errno : 0;
}

static int bind_file(struct call *call, int socket, const struct sockaddr_un *address,
                     socklen_t size, const struct call_file *file)
{
    int status = W_EXITCODE(ESTALE, 0);
    if (strchr(file->given.data, '/')) {
        AUTO_FD int cwd = resolve_open_base(&file->lookup);
        AUTO_FREE char *folder = path_parent(file->given.data);
        /* No exit signal, so that nothing else in the supervisor hears of this child. */
        pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
        if (child == 0)
            syscall(SYS_exit_group,
                    bind_in_view(call, socket, address, size, cwd, folder, file->at.parent));
        if (child > 0)
            TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL));
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) != ESTALE)
        return -WEXITSTATUS(status);
    struct sockaddr_un by_name = { .sun_family = AF_UNIX };
    size_t length = strlen(file->at.name);
    memcpy(by_name.sun_path, file->at.name, length);
    if (fchdir(file->at.parent) < 0)
        return -errno;
    return result_of(bind(socket, (struct sockaddr *)&by_name, PATH_OFFSET + length));
}

static int bind_abstract(struct sandbox_fs *fs, int socket, const struct sockaddr_un *address,
                         socklen_t size)
{
    struct sockaddr_un bound;
    socklen_t bound_size = sizeof bound;
    if (bind(socket, (const struct sockaddr *)address, size) < 0)
        return -errno;
    if (fs->flat && getsockname(socket, (struct sockaddr *)&bound, &bound_size) == 0)
        sandbox_fs_note_abstract(fs, socket, bound.sun_path, bound_size - PATH_OFFSET);
    return 0;
}

int unix_bind(struct call *call, int socket, const struct sockaddr_un *address, socklen_t size)
{
    struct sandbox_fs *fs = &call->broker->fs;
    if (!names_a_file(address, size))
        return bind_abstract(fs, socket, address, size);
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    int result = find(call, address, size, FOLLOW_NEVER, &file);
    if (result < 0 || file.at.object >= 0 || file.at.slash)
        return result < 0 ? result : file.at.object >= 0 ? -EADDRINUSE : -ENOENT;
    struct journalled_change change = { 0 };
    file_describe(call, &file, KIND_WRITE, OP_CREATE);
    result = file_authorise(call, &file, W_OK);
    if (result == 0)
        result = file_adopt_umask(call);
    if (result == 0)
        result = change_begin(call, &change, &file, NULL);
    if (result < 0)
        return result;
    pthread_rwlock_wrlock(&call->broker->names);
    result = bind_file(call, socket, address, size, &file);
    if (result == 0) {
        sandbox_fs_note_file(fs, file.at.parent, file.at.name);
        sandbox_fs_note_name(fs, file.at.path.data, true);
    }
    pthread_rwlock_unlock(&call->broker->names);
    change_end(call, &change, result, -1);
    return file_record(call, &file, result);
}
