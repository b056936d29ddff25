#include "audit/undo/run_tool.h"

#include "share/base/find_program.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/pidfd.h"
#include "share/base/string_list.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <poll.h>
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

static void make_environment(const struct tool_options *options, struct string_list *environment)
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
        if (i == COUNT_OF(dropped) && !(options->no_git_variables && text_starts(*line, "GIT_")))
            string_list_add(environment, *line);
    }
    if (options->variables)
        string_list_add_all(environment, options->variables);
}

static int spawn(const char *program, const char *const *argv, const int *fds,
                 const struct tool_options *options, pid_t *child)
{
    AUTO_STRINGS struct string_list environment = { 0 };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int raised[CHILD_FDS];
    make_environment(options, &environment);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, options->own_session ? POSIX_SPAWN_SETSID : 0);
    if (options->folder)
        posix_spawn_file_actions_addchdir_np(&actions, options->folder);
    for (int i = 0; i < CHILD_FDS; i++) {
        /* Out of the way first, so that no step overwrites a later one's source. */
        raised[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, CHILD_FDS);
        if (raised[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, raised[i], i);
    }
    int result =
        posix_spawn(child, program, &actions, &attributes, (char *const *)argv, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    for (int i = 0; i < CHILD_FDS; i++)
        fd_close(&raised[i]);
    return -result;
}

/* Returns whether the time ran out. */
static bool kill_after(pid_t child, int timeout_ms)
{
    AUTO_FD int process = pidfd_open(child, 0);
    struct pollfd ended = { process, POLLIN, 0 };
    return process >= 0 && TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) == 0 &&
           kill(child, SIGKILL) == 0;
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

int run_tool_with(const char *workspace, const char *const *argv,
                  const struct tool_options *options, struct buffer *output, struct error *error)
{
    const int *descriptors = options->descriptors;
    AUTO_PROGRAM struct found_program found = { 0 };
    int result = options->program ? 0 : find_tool(workspace, argv[0], &found, error);
    if (result < 0)
        return result;
    const char *program = options->program ?: found.path;
    AUTO_FD int in = run_tool_text_file(options->input, options->input_size);
    AUTO_FD int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_FD int err = memfd_create("complaints", MFD_CLOEXEC);
    int fds[CHILD_FDS] = { options->input_fd ?: in, options->output_fd ?: out,
                           options->errors_to_output ? out : err, descriptors ? descriptors[0] : -1,
                           descriptors ? descriptors[1] : -1 };
    pid_t child = 0;
    int status = 0;
    result = in < 0 || out < 0 || err < 0 ? -EMFILE : spawn(program, argv, fds, options, &child);
    bool late = result == 0 && options->timeout_ms && kill_after(child, options->timeout_ms);
    if (result == 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot run %s", program);
    if (late)
        return error_message(error, ETIMEDOUT, "%s did not finish in %s", program,
                             duration_label(options->timeout_ms).text);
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
    const struct tool_options options = { .descriptors = descriptors };
    return run_tool_with(workspace, argv, &options, output, error);
}

int run_tool_git(const char *workspace, const char *folder, const char *const *arguments,
                 const char *input, struct buffer *output, struct error *error)
{
    const char *start[] = {
        "git", "-C", folder, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=",
    };
    AUTO_STRINGS struct string_list argv = { 0 };
    for (size_t i = 0; i < COUNT_OF(start); i++)
        string_list_add(&argv, start[i]);
    while (*arguments)
        string_list_add(&argv, *arguments++);
    const struct tool_options options = { .input = input, .input_size = strlen(input ?: "") };
    return run_tool_with(workspace, (const char *const *)argv.items, &options, output, error);
}
