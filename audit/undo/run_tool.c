#include "audit/undo/run_tool.h"

#include "share/base/find_program.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/string_list.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { CHILD_FDS = 5 };

static bool run_can_write(const char *path, const void *workspace)
{
    return path_within(path, workspace) || path_within(path, "/tmp") ||
           path_within(path, "/var/tmp") || path_within(path, "/dev/shm");
}

static int find_tool(const char *workspace, const char *name, struct found_program *program,
                     struct error *error)
{
    AUTO_FREE char *folders =
        string_format("/usr/bin:/bin:/usr/local/bin:%s", getenv("PATH") ?: "");
    struct program_search search = { folders, .run_can_write = run_can_write, workspace };
    if (find_program(&search, name, program, error) < 0)
        return error_message(error, ENOENT, "%s is not installed", name);
    if (program->writable)
        return error_message(error, EPERM, "a run can write %s, so it is not run", program->path);
    return 0;
}

static void make_environment(struct string_list *environment)
{
    static const char *const dropped[] = {
        "LC_ALL=",         "GIT_DIR=",        "GIT_WORK_TREE=",
        "GIT_INDEX_FILE=", "GIT_COMMON_DIR=", "GIT_OBJECT_DIRECTORY=",
    };
    string_list_add(environment, "LC_ALL=C");
    for (char **line = environ; *line; line++) {
        size_t i = 0;
        while (i < COUNT_OF(dropped) && !text_starts(*line, dropped[i]))
            i++;
        if (i == COUNT_OF(dropped))
            string_list_add(environment, *line);
    }
}

static int spawn(const char *program, const char *const *argv, const int *fds, pid_t *child)
{
    AUTO_STRINGS struct string_list environment = { 0 };
    posix_spawn_file_actions_t actions;
    int raised[CHILD_FDS];
    make_environment(&environment);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < CHILD_FDS; i++) {
        /* Out of the way first, so that no step overwrites a later one's source. */
        raised[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, CHILD_FDS);
        if (raised[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, raised[i], i);
    }
    int result =
        posix_spawn(child, program, &actions, NULL, (char *const *)argv, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < CHILD_FDS; i++)
        fd_close(&raised[i]);
    return -result;
}

int run_tool_text_file(const char *bytes, size_t size)
{
    AUTO_FD int fd = memfd_create("text", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = io_write_all(fd, bytes, size);
    return result < 0 ? result : lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_take(&fd);
}

static void read_back(int fd, struct buffer *text)
{
    if (lseek(fd, 0, SEEK_SET) == 0)
        io_read_all(fd, SIZE_MAX, text);
}

static int run_with_input(const char *workspace, const char *const *argv, const int *descriptors,
                          const char *input, struct buffer *output, struct error *error)
{
    AUTO_PROGRAM struct found_program found = { 0 };
    int result = find_tool(workspace, argv[0], &found, error);
    if (result < 0)
        return result;
    const char *program = found.path;
    AUTO_FD int in = run_tool_text_file(input, strlen(input));
    AUTO_FD int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_FD int err = memfd_create("complaints", MFD_CLOEXEC);
    int fds[CHILD_FDS] = { in, out, err, descriptors ? descriptors[0] : -1,
                           descriptors ? descriptors[1] : -1 };
    pid_t child = 0;
    int status = 0;
    result = in < 0 || out < 0 || err < 0 ? -EMFILE : spawn(program, argv, fds, &child);
    if (result == 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot run %s", program);
    if (!WIFEXITED(status))
        return error_message(error, EINTR, "%s was killed", program);
    AUTO_BUFFER struct buffer complaint = { 0 };
    read_back(out, output);
    read_back(err, &complaint);
    if (text_ends(buffer_text(&complaint), "\n"))
        buffer_resize(&complaint, complaint.length - 1);
    error_message(error, EIO, "%s: %s", argv[0], buffer_text(&complaint));
    return WEXITSTATUS(status);
}

int run_tool(const char *workspace, const char *const *argv, const int *descriptors,
             struct buffer *output, struct error *error)
{
    return run_with_input(workspace, argv, descriptors, "", output, error);
}

int run_tool_git(const char *workspace, const char *folder, const char *const *arguments,
                 const char *input, struct buffer *output, struct error *error)
{
    const char *start[] = {
        "git", "-C", folder, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false",
    };
    AUTO_STRINGS struct string_list argv = { 0 };
    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(&argv, start[i]);
    while (*arguments)
        string_list_add(&argv, *arguments++);
    return run_with_input(workspace, (const char *const *)argv.items, NULL, input ?: "", output,
                          error);
}
