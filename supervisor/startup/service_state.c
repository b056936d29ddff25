#include "supervisor/startup/service_state.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "supervisor/core/sockets.h"
#include "supervisor/process/proc_scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static bool is_listener(int socket, uint16_t port)
{
    struct ip_address address;
    if (socket_get(socket, SOL_SOCKET, SO_ACCEPTCONN) != 1)
        return false;
    return !port || (socket_local(socket, &address) == 0 && address.port == port);
}

static bool is_socket(DIR *folder, const char *name)
{
    static const char mark[] = "socket:";
    char link[sizeof mark - 1];
    return readlinkat(dirfd(folder), name, link, sizeof link) == sizeof link &&
           memcmp(link, mark, sizeof link) == 0;
}

static bool process_listens(pid_t pid, uint16_t port)
{
    AUTO_FREE char *path = string_format("/proc/%d/fd", pid);
    AUTO_FD int pidfd = pidfd_open(pid, 0);
    DIR *folder = pidfd < 0 ? NULL : opendir(path);
    bool found = false;
    for (struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        if (!is_socket(folder, entry->d_name))
            continue;
        AUTO_FD int socket = pidfd_getfd(pidfd, (int)strtol(entry->d_name, NULL, 10), 0);
        found = socket >= 0 && is_listener(socket, port);
    }
    if (folder)
        closedir(folder);
    return found;
}

struct service_state service_state_read(pid_t init, pid_t leader, uint16_t port)
{
    struct service_state state = { 0 };
    struct hash_table members = { 0 };
    AUTO_PROC_SCAN struct proc_scan scan = { 0 };
    proc_scan_descendants(init, &scan);
    for (const struct proc_stat *at = scan.items; at < scan.items + scan.count; at++) {
        if (!hash_table_get(&members, &at->parent, sizeof at->parent) && getsid(at->pid) != leader)
            continue;
        hash_table_put(&members, &at->pid, sizeof at->pid, &members);
        state.cpu_ms += at->cpu_ms;
        state.listens = state.listens || process_listens(at->pid, port);
    }
    hash_table_release(&members, NULL);
    return state;
}
