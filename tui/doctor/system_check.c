#include "tui/doctor/system_check.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/sandbox/mounts.h"
#include "supervisor/sandbox/namespaces.h"
#include "supervisor/sandbox/system_root.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Removing a lower folder needs a whiteout, and making it again an extended attribute. */
static int enter_and_change(const char *folder, struct error *error)
{
    AUTO_FREE char *image = path_join(folder, "image");
    AUTO_FREE char *upper = path_join(folder, "upper"), *work = path_join(folder, "work");
    struct system_plan system = { .workspace = work, .image = image, .upper = upper, .work = work };
    layer_files_add_folder(&system.top, SYSTEM_RUN_FOLDER);
    int result = mounts_begin(error) ?: system_root_enter(&system, error);
    if (result == 0 && (rmdir("/folder") < 0 || mkdir("/folder", S_IRWXU) < 0))
        result = error_errno(error, errno, "overlayfs cannot keep changes in the state folder");
    return result;
}

static int try_in(const char *folder, struct error *error)
{
    int ends[2];
    AUTO_LAYER_FILES struct layer_files folders = { 0 };
    layer_files_add_folder(&folders, "/image/folder");
    layer_files_add_folder(&folders, "/upper");
    layer_files_add_folder(&folders, "/work");
    int result = layer_files_write(&folders, folder);
    if (result < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, result ?: errno, "cannot prepare a trial in %s", folder);
    AUTO_FD int ours = ends[0], theirs = ends[1], child_fd = -1;
    pid_t child = namespaces_fork(true, &child_fd);
    if (child < 0)
        return error_errno(error, child, "cannot make a user namespace");
    char mapped;
    if (child == 0) {
        fd_close(&ours);
        bool works = read(theirs, &mapped, 1) == 1 && enter_and_change(folder, error) == 0;
        if (!works)
            send(theirs, error, sizeof *error, MSG_NOSIGNAL);
        _exit(!works);
    }
    fd_close(&theirs);
    result = namespaces_map_ids(child, true, error);
    if (result == 0 && send(ours, "", 1, MSG_NOSIGNAL) == 1) {
        error_message(error, EIO, "the trial of a system ended early");
        recv(ours, error, sizeof *error, 0);
    }
    fd_close(&ours);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return result ?: status ? -ENOTSUP : 0;
}

int system_check_try(struct error *error)
{
    AUTO_FREE char *state = NULL;
    int result = xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *folder = path_join(state, "doctor-XXXXXX");
    if (!mkdtemp(folder))
        return error_errno(error, errno, "cannot write in %s", state);
    result = try_in(folder, error);
    io_remove_tree(AT_FDCWD, folder);
    return result;
}
