/* The supervisor and a job talk over a stream socket, in this order:
 *
 *   job:         its pid
 *   supervisor:  the input's size with the descriptor, and the input
 *   job:         a struct job_reply, and the output
 *
 * The last two are repeated for a job that is kept.
 */
#include "supervisor/core/job.h"

#include "share/base/memory.h"
#include "share/base/privileges.h"
#include "share/base/units.h"
#include "supervisor/core/confine.h"
#include "supervisor/core/loop_post.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { WAIT_SLICE_MS = 100 };

struct job_reply {
    size_t size;
    size_t failed; /* it could not be confined, and the output says why */
};

void job_add_part(struct buffer *parts, const void *bytes, size_t size)
{
    buffer_add(parts, &size, sizeof size);
    buffer_add(parts, size ? bytes : "", size);
    buffer_add_byte(parts, '\0');
}

void job_add_text(struct buffer *parts, const char *text)
{
    job_add_part(parts, text, text ? strlen(text) : 0);
}

bool job_next_part(const struct buffer *parts, size_t *offset, struct buffer *part)
{
    size_t size;
    size_t left = parts->length - *offset;
    if (left < sizeof size)
        return false;
    memcpy(&size, parts->data + *offset, sizeof size);
    char *bytes = parts->data + *offset + sizeof size;
    if (size >= left - sizeof size || bytes[size])
        return false;
    *part = (struct buffer){ .data = bytes, .length = size };
    *offset += sizeof size + size + 1;
    return true;
}

/* The job's own side. */

static int receive_input(int socket, struct buffer *input, int *fd)
{
    size_t size;
    if (io_receive_fd(socket, &size, sizeof size, fd) != sizeof size)
        return -EPIPE;
    while (input->length < size) {
        size_t left = size - input->length;
        ssize_t got = TEMP_FAILURE_RETRY(read(socket, buffer_room(input, left), left));
        if (got <= 0)
            return -EPIPE;
        buffer_resize(input, input->length + (size_t)got);
    }
    return 0;
}

static void set_up_job(const struct job_spec *spec, int socket)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || setpgid(0, 0) < 0)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, spec->process_name);
    privileges_close_all_but(socket, socket);
    privileges_close_streams();
}

static int send_output(int socket, const struct buffer *output, bool failed)
{
    struct job_reply reply = { output->length, failed };
    return io_write_all(socket, &reply, sizeof reply)
               ?: io_write_all(socket, output->data, output->length);
}

static void confine_or_exit(const struct job_spec *spec, int socket, const struct buffer *input,
                            int fd)
{
    privileges_wipe_environment();
    struct error error;
    if ((spec->confine ? spec->confine(input, fd, &error) : confine_helper(NULL, 0, &error)) >= 0)
        return;
    send_output(socket, &(struct buffer){ .data = error.message, .length = strlen(error.message) },
                true);
    _exit(EXIT_SUCCESS);
}

static int do_job(const struct job_spec *spec, int socket, const struct buffer *input, int fd)
{
    AUTO_BUFFER struct buffer output = { 0 };
    spec->run(input, fd, &output);
    return send_output(socket, &output, false);
}

static _Noreturn void job_main(int socket, const void *spec)
{
    set_up_job(spec, socket);
    pid_t pid = getpid();
    int fd = -1;
    struct buffer input = { 0 };
    if (io_write_all(socket, &pid, sizeof pid) < 0 || receive_input(socket, &input, &fd) < 0)
        _exit(EXIT_FAILURE);
    confine_or_exit(spec, socket, &input, fd);
    while (do_job(spec, socket, &input, fd) == 0) {
        fd_close(&fd);
        buffer_release(&input);
        malloc_trim(0);
        if (receive_input(socket, &input, &fd) < 0)
            break;
    }
    _exit(EXIT_SUCCESS);
}

/* The supervisor's side. */

struct job_start {
    const struct job_spec *spec;
    struct launcher *launcher;
    int socket;
};

static void start_job(void *data)
{
    AUTO_FREE struct job_start *start = data;
    launcher_fork(start->launcher, job_main, start->socket, start->spec);
}

/* Sends or receives exactly that many bytes, and takes the time that it waits from *left_ms. It
 * waits in slices and counts none as longer than it asked for, so that a job is not given up
 * because the supervisor was stopped, as by Ctrl-Z. */
static int transfer(int socket, short direction, void *bytes, size_t size, int64_t *left_ms)
{
    for (size_t done = 0; done < size;) {
        if (*left_ms <= 0)
            return -ETIMEDOUT;
        int64_t began_ms = clock_steady_ms();
        poll(&(struct pollfd){ socket, direction, 0 }, 1, WAIT_SLICE_MS);
        int64_t waited_ms = clock_steady_ms() - began_ms;
        *left_ms -= MIN(waited_ms, WAIT_SLICE_MS);
        char *rest = (char *)bytes + done;
        ssize_t moved = direction == POLLIN
                            ? recv(socket, rest, size - done, MSG_DONTWAIT)
                            : send(socket, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
            return -EPIPE;
        done += moved < 0 ? 0 : (size_t)moved;
    }
    return 0;
}

static int receive_output(const struct job_spec *spec, int socket, struct buffer *output,
                          int64_t *left_ms, struct error *error)
{
    struct job_reply reply = { 0 };
    int result = transfer(socket, POLLIN, &reply, sizeof reply, left_ms);
    if (result == 0 && reply.size > spec->max_output + (reply.failed ? sizeof *error : 0))
        result = -EFBIG;
    char *bytes = result == 0 ? buffer_room(output, reply.size) : NULL;
    if (result == 0)
        result = transfer(socket, POLLIN, bytes, reply.size, left_ms);
    if (result < 0)
        return error_errno(error, result, "no reply");
    if (reply.failed)
        return error_message(error, EPERM, "%.*s", (int)reply.size, bytes);
    buffer_resize(output, output->length + reply.size);
    return 0;
}

static int exchange(const struct job_spec *spec, int socket, const struct buffer *input, int fd,
                    struct buffer *output, int64_t *left_ms, struct error *error)
{
    int result = io_send_fd(socket, &input->length, sizeof input->length, fd);
    if (result >= 0)
        result = transfer(socket, POLLOUT, input->data, input->length, left_ms);
    return result < 0 ? error_errno(error, result, "no reply")
                      : receive_output(spec, socket, output, left_ms, error);
}

static void end_job(pid_t pid)
{
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static int start_process(const struct job_spec *spec, struct launcher *launcher,
                         struct kept_job *job, int64_t *left_ms, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, errno, "cannot make a socket");
    AUTO_FD int socket = ends[0];
    struct job_start start = { spec, launcher, ends[1] };
    if (launcher)
        loop_post(launcher_notices(launcher)->loop, start_job, memory_copy(&start, sizeof start));
    else if (fork() == 0)
        job_main(ends[1], spec);
    else
        close(ends[1]);

    /* It sends its pid before it has read anything, so that can be trusted. */
    pid_t pid;
    int result = transfer(socket, POLLIN, &pid, sizeof pid, left_ms);
    if (result < 0)
        return error_errno(error, result, "it did not start");
    *job = (struct kept_job){ pid, fd_take(&socket) };
    return 0;
}

static void end_kept_job(struct kept_job *job)
{
    if (!job->pid)
        return;
    end_job(job->pid);
    close(job->socket);
    *job = (struct kept_job){ 0 };
}

int job_run_kept(const struct job_spec *spec, struct launcher *launcher, struct kept_job *job,
                 const struct buffer *input, int fd, struct buffer *output)
{
    struct error error;
    int64_t left_ms = spec->timeout_ms;
    /* An idle job sends nothing, so its socket turns readable only when it has died. */
    if (job->pid && poll(&(struct pollfd){ job->socket, POLLIN, 0 }, 1, 0) > 0)
        end_kept_job(job);
    int result = job->pid ? 0 : start_process(spec, launcher, job, &left_ms, &error);
    if (result == 0)
        result = exchange(spec, job->socket, input, fd, output, &left_ms, &error);
    if (result < 0) {
        end_kept_job(job);
        AUTO_FREE char *text = string_format("the %s helper has failed: %s; %s", spec->title,
                                             error.message, spec->consequence);
        if (launcher)
            notices_announce(launcher_notices(launcher), "helper", text);
        else
            notice_print("%s", text);
    }
    return result;
}

int job_run(const struct job_spec *spec, struct launcher *launcher, const struct buffer *input,
            int fd, struct buffer *output)
{
    AUTO(end_kept_job) struct kept_job job = { 0 };
    return job_run_kept(spec, launcher, &job, input, fd, output);
}

struct forked_job job_fork(const struct job_spec *spec, const struct buffer *input)
{
    int ends[2] = { -1, -1 };
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        set_up_job(spec, ends[1]);
        confine_or_exit(spec, ends[1], input, -1);
        do_job(spec, ends[1], input, -1);
        _exit(EXIT_SUCCESS);
    }
    struct forked_job job = { spec, pid < 0 ? -errno : pid, ends[0] };
    fd_close(&ends[1]);
    return job;
}

int job_collect(struct forked_job *job, struct buffer *output, struct error *error)
{
    AUTO_FD int socket = fd_take(&job->socket);
    pid_t pid = job->pid;
    job->pid = 0;
    if (pid <= 0)
        return pid ? error_errno(error, pid, "it did not start") : 0;
    int64_t left_ms = job->spec->timeout_ms;
    int result = output ? receive_output(job->spec, socket, output, &left_ms, error) : 0;
    end_job(pid);
    return result;
}
