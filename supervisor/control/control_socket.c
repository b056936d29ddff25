#include "supervisor/control/control_socket.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

char *control_socket_folder(enum socket_place place)
{
    if (place == SOCKET_IN_RUNTIME)
        return xdg_dir_path(XDG_DIR_RUNTIME);
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return path_join(state, "sockets");
}

int control_socket_make_folder(enum socket_place place, char **path, struct error *error)
{
    if (place == SOCKET_IN_RUNTIME)
        return xdg_dir_make(XDG_DIR_RUNTIME, path, error);
    AUTO_FREE char *state = NULL;
    int result = xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *folder = control_socket_folder(place);
    if (mkdir(folder, S_IRWXU) < 0 && errno != EEXIST)
        return error_errno(error, errno, "cannot make %s", folder);
    *path = TAKE(folder);
    return 0;
}

char *control_socket_prefix(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return string_format("%016" PRIx64 "-", stable_hash(state, strlen(state)));
}

static char *socket_name(int64_t run)
{
    AUTO_FREE char *prefix = control_socket_prefix();
    return string_format("%s%" PRId64, prefix, run);
}

/* Through the folder's descriptor, since its path may be longer than sun_path. */
static struct sockaddr_un address_in(int folder, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", fd_path(folder).text, name);
    return address;
}

int control_socket_listen(enum socket_place where, int64_t run, char **path, struct error *error)
{
    AUTO_FREE char *place = NULL;
    int result = control_socket_make_folder(where, &place, error);
    if (result < 0)
        return result;
    AUTO_FD int folder = open(place, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int listener = folder < 0 ? -1 : socket(AF_UNIX, SOCKET_TYPE, 0);
    if (listener < 0)
        return error_errno(error, errno, "cannot make a control socket in %s", place);

    /* It gets its name only once it listens: a client removes a socket that refuses it. */
    AUTO_FREE char *name = socket_name(run);
    AUTO_FREE char *early = string_format(".%s", name);
    struct sockaddr_un address = address_in(folder, early);
    unlinkat(folder, early, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0 || renameat(folder, early, folder, name) < 0) {
        result = error_errno(error, errno, "cannot make a control socket in %s", place);
        unlinkat(folder, early, 0);
        return result;
    }
    *path = path_join(place, name);
    return fd_take(&listener);
}

static int connect_in(enum socket_place where, int64_t run)
{
    AUTO_FREE char *place = control_socket_folder(where);
    AUTO_FREE char *name = socket_name(run);
    AUTO_FD int folder = open(place, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int connection = folder < 0 ? -1 : socket(AF_UNIX, SOCKET_TYPE, 0);
    if (connection < 0)
        return -errno;
    struct sockaddr_un address = address_in(folder, name);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
        return fd_take(&connection);
    if (errno != ECONNREFUSED)
        return -errno;
    unlinkat(folder, name, 0);
    return -ENOENT;
}

int control_socket_connect(int64_t run)
{
    int socket = connect_in(SOCKET_IN_RUNTIME, run);
    return socket == -ENOENT ? connect_in(SOCKET_IN_STATE, run) : socket;
}

pid_t control_socket_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    return peer.uid == geteuid() ? peer.pid : -EPERM;
}
