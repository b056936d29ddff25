#include "tui/image/image_tool.h"

#include "share/base/find_program.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/sandbox/plan/plan.h"
#include "tui/image/image_confine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

enum {
    RESERVED_BYTES = 1 << 30,
    RESERVED_INODES = 10000,
    CHECK_EVERY_MS = 20,
    STOP_WITHIN_MS = 5000,
    MAX_LINE_BYTES = 1000,
    MAX_OUTPUT_BYTES = 8 << 20,
    MAX_COMPLAINT_BYTES = 1200,
    EXIT_NOT_STARTED = 127,
};

enum { WATCH_MESSAGES, WATCH_OUTPUT, WATCH_SIGNALS, WATCH_EXIT, WATCH_COUNT };

struct running_tool {
    struct image_job *job;
    const struct image_tool *tool;
    struct pollfd watched[WATCH_COUNT];
    struct buffer line;      /* the unfinished one */
    struct buffer complaint; /* the last lines */
};

static bool run_can_write(const char *path, const void *data)
{
    const struct project *project = data;
    return path_within(path, project->workspace) || path_within(path, project->root) ||
           plan_temporary_folder(path);
}

bool image_tool_is_installed(const char *name)
{
    AUTO_PROGRAM struct found_program found = { 0 };
    struct error error;
    return find_program(&(struct program_search){ 0 }, name, &found, &error) == 0;
}

static int check_space(struct image_job *job)
{
    struct statvfs disk;
    if (statvfs(job->work, &disk) < 0)
        return error_errno(job->error, errno, "cannot examine %s", job->work);
    uint64_t reserved = MIN(RESERVED_BYTES, disk.f_blocks * disk.f_frsize / 10);
    bool lacks_inodes = disk.f_favail < MIN(RESERVED_INODES, disk.f_files / 10);
    if (disk.f_bavail * disk.f_frsize >= reserved && !lacks_inodes)
        return 0;
    AUTO_FREE char *draft = path_parent(job->work);
    AUTO_FREE char *store = path_parent(draft);
    if (lacks_inodes)
        return error_message(job->error, ENOSPC,
                             "the image does not fit: it has too many files for the disk of %s",
                             store);
    return error_message(job->error, ENOSPC,
                         "the image does not fit: it would leave less than %s on the disk of %s",
                         size_label((int64_t)reserved).text, store);
}

static void end_line(struct running_tool *running)
{
    struct buffer *line = &running->line, *complaint = &running->complaint;
    if (!line->length)
        return;
    /* Go programs start a line with its time and level. */
    const char *message = text_starts(line->data, "time=") ? strstr(line->data, " msg=") : NULL;
    if (message)
        buffer_drop(line, (size_t)(message - line->data) + strlen(" msg="));
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, line->data, line->length, false);
    if (running->tool->shows_progress)
        fprintf(stderr, "  %s\n", safe.data);
    if (complaint->length + line->length > MAX_COMPLAINT_BYTES)
        buffer_resize(complaint, 0);
    buffer_add_format(complaint, "%s%s", complaint->length ? "; " : ": ", line->data);
    buffer_resize(line, 0);
}

static void read_stream(struct running_tool *running, int which)
{
    char bytes[4096];
    ssize_t size = read(running->watched[which].fd, bytes, sizeof bytes);
    struct buffer *output = which == WATCH_OUTPUT ? running->tool->output : NULL;
    if (size <= 0)
        fd_close(&running->watched[which].fd);
    else if (output && output->length < MAX_OUTPUT_BYTES)
        buffer_add(output, bytes, (size_t)size);
    for (ssize_t i = 0; !output && i < size; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r')
            end_line(running);
        else if (running->line.length < MAX_LINE_BYTES)
            buffer_add_byte(&running->line, bytes[i]);
    }
}

/* Returns once the tool has ended and its output is read, or with the reason to stop it. An engine
 * may leave a process behind that keeps the pipes open, so their end is not waited for. */
static int watch(struct running_tool *running)
{
    struct pollfd *watched = running->watched;
    for (bool ended = false;;) {
        if (poll(watched, WATCH_COUNT, CHECK_EVERY_MS) < 0)
            continue;
        struct signalfd_siginfo signal;
        if (read(watched[WATCH_SIGNALS].fd, &signal, sizeof signal) > 0)
            return error_message(running->job->error, ECANCELED, "interrupted");
        int result = running->tool->frees_space ? 0 : check_space(running->job);
        bool has_text = watched[WATCH_MESSAGES].revents || watched[WATCH_OUTPUT].revents;
        if (result < 0 || (ended && !has_text))
            return result;
        ended = watched[WATCH_EXIT].revents;
        for (int which = WATCH_MESSAGES; which <= WATCH_OUTPUT; which++)
            if (watched[which].revents)
                read_stream(running, which);
    }
}

static _Noreturn void become_tool(const struct running_tool *running, const char *program,
                                  const int *streams, const sigset_t *mask)
{
    const struct image_tool *tool = running->tool;
    const char *work = running->job->work;
    struct error error;
    int result = 0;
    int output = tool->output_file
                     ? open(tool->output_file, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR)
                     : streams[WATCH_OUTPUT];
    /* In a session of its own it cannot reach the terminal, and its children stop with it. */
    if (setsid() < 0 || dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) < 0 ||
        dup2(output, STDOUT_FILENO) < 0 || dup2(streams[WATCH_MESSAGES], STDERR_FILENO) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        result = error_errno(&error, errno, "cannot give it its streams");
    if (result == 0 && tool->confined)
        result = image_confine(work, program, tool->source, &error);
    if (result == 0) {
        if (chdir(work) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
            sigprocmask(SIG_SETMASK, mask, NULL) == 0)
            execve(program, (char *const *)tool->argv, tool->environment ?: environ);
        error_errno(&error, errno, "cannot run %s", program);
    }
    fprintf(stderr, "%s\n", error.message);
    _exit(EXIT_NOT_STARTED);
}

/* An engine is given time to remove its unfinished work. */
static void stop(const struct running_tool *running, pid_t child)
{
    struct pollfd exit = running->watched[WATCH_EXIT];
    if (!running->tool->confined && kill(-child, SIGTERM) == 0)
        poll(&exit, 1, STOP_WITHIN_MS);
    kill(child, SIGKILL);
    kill(-child, SIGKILL);
}

static int run_watched(struct running_tool *running, const char *program, const sigset_t *mask)
{
    struct error *error = running->job->error;
    const char *name = running->tool->argv[0];
    int streams[2] = { -1, -1 };
    for (int which = WATCH_MESSAGES; which <= WATCH_OUTPUT; which++) {
        int ends[2] = { -1, -1 };
        if (pipe2(ends, O_CLOEXEC) == 0)
            running->watched[which].fd = ends[0];
        streams[which] = ends[1];
    }
    pid_t child = streams[0] < 0 || streams[1] < 0 ? -1 : fork();
    if (child == 0)
        become_tool(running, program, streams, mask);
    fd_close(&streams[0]);
    fd_close(&streams[1]);
    if (child < 0)
        return error_errno(error, errno, "cannot start %s", name);
    running->watched[WATCH_EXIT].fd = pidfd_open(child, 0);
    int result = running->watched[WATCH_EXIT].fd < 0
                     ? error_errno(error, errno, "cannot watch %s", name)
                     : watch(running);
    if (result < 0)
        stop(running, child);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    end_line(running);
    if (result < 0 || status == 0)
        return result;
    return error_message(error, EIO, "%s %s%s", name, WIFEXITED(status) ? "failed" : "was killed",
                         running->tool->shows_progress ? "" : buffer_text(&running->complaint));
}

int image_tool_run(struct image_job *job, const struct image_tool *tool)
{
    AUTO_PROGRAM struct found_program found = { 0 };
    struct program_search search = { .run_can_write = run_can_write, .data = job->project };
    if (find_program(&search, tool->argv[0], &found, job->error) < 0)
        return error_message(job->error, ENOENT, "%s is not installed", tool->argv[0]);
    if (found.writable)
        return error_message(job->error, EPERM, "a run can write %s, so it is not run", found.path);

    sigset_t stopping, before;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, &before);
    struct running_tool running = { .job = job, .tool = tool };
    for (int which = 0; which < WATCH_COUNT; which++)
        running.watched[which] = (struct pollfd){ .fd = -1, .events = POLLIN };
    running.watched[WATCH_SIGNALS].fd = signalfd(-1, &stopping, SFD_NONBLOCK | SFD_CLOEXEC);
    int result = run_watched(&running, found.path, &before);
    for (int which = 0; which < WATCH_COUNT; which++)
        fd_close(&running.watched[which].fd);
    buffer_release(&running.line);
    buffer_release(&running.complaint);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

int image_tool_run_attached(const struct project *project, const char *const *argv,
                            struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, project->workspace);
    pid_t child = 0;
    int status = 0;
    fflush(stdout);
    int failure = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(error, failure ?: errno, "cannot run %s", argv[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
