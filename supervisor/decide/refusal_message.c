#include "supervisor/decide/refusal_message.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/decide/once_grants.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>

enum { MAX_SHOWN = 400, MAX_REMEMBERED = 20000, MAX_LISTED = 8 };

struct refusal_messages {
    pthread_mutex_t lock;
    struct hash_table sent;
    char *latest[MAX_LISTED]; /* oldest first */
    size_t latest_count;
    bool had_more;
};

struct refusal_messages *refusal_messages_new(void)
{
    struct refusal_messages *refusals = memory_new(sizeof *refusals);
    pthread_mutex_init(&refusals->lock, NULL);
    return refusals;
}

static void add_truncated(struct buffer *line, const char *text)
{
    size_t length = strnlen(text, MAX_SHOWN);
    text_add_safe(line, text, length, false);
    if (text[length])
        buffer_add_text(line, "...");
}

static void compose(struct buffer *line, const struct request *request, const struct ruling *ruling)
{
    static const char *const causes[BY_COUNT] = {
        [BY_RULE] = "denied by the rule ",
        [BY_DEFAULT] = "not allowed",
        [BY_PERSON] = "denied by the user",
        [BY_TIMEOUT] = "nobody answered in time",
        [BY_UNATTENDED] = "it needs approval and nobody is there to ask",
    };
    const struct rule *rule = ruling->decision.rule;
    buffer_add_format(line, "%s ", kind_name(request->kind));
    add_truncated(line, request->target);
    buffer_add_format(line, ": %s", causes[ruling->by]);
    if (rule) {
        buffer_add_text(line, ruling->by == BY_RULE ? "'" : " (rule '");
        add_truncated(line, rule->text);
        buffer_add_text(line, ruling->by == BY_RULE ? "'" : "')");
    }
    const char *reason = ruling->reason[0] ? ruling->reason : rule ? rule->reason : NULL;
    if (reason && reason[0]) {
        buffer_add_text(line, ": ");
        add_truncated(line, reason);
    }
}

static bool is_new(struct refusal_messages *refusals, const struct stat *stream,
                   const struct buffer *line)
{
    const uint64_t key[] = { stream->st_dev, stream->st_ino, keyed_hash(line->data, line->length) };
    pthread_mutex_lock(&refusals->lock);
    if (refusals->sent.count >= MAX_REMEMBERED)
        hash_table_release(&refusals->sent, NULL);
    bool fresh = !hash_table_put(&refusals->sent, key, sizeof key, refusals);
    pthread_mutex_unlock(&refusals->lock);
    return fresh;
}

static bool is_same_file(int fd, const struct stat *stream)
{
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 && info.st_dev == stream->st_dev &&
           info.st_ino == stream->st_ino;
}

/* A daemon's descriptor 2 may be a data file, which a line in the middle would spoil. */
static bool is_log(struct process *process, const struct stat *stream, int flags)
{
    AUTO_FD int output = process_take_fd(process, STDOUT_FILENO);
    return (flags & O_APPEND) || is_same_file(output, stream) ||
           is_same_file(STDERR_FILENO, stream);
}

static ssize_t write_without_waiting(int fd, const struct buffer *line)
{
    AUTO_FD int own = io_reopen_nonblocking(fd);
    if (own >= 0)
        return write(own, line->data, line->length);
    return pwritev2(fd, &(struct iovec){ line->data, line->length }, 1, -1, RWF_NOWAIT);
}

/* A program that has made its terminal raw draws a screen there, which a line would spoil. */
static bool takes_lines(int fd)
{
    struct termios modes;
    return tcgetattr(fd, &modes) == 0 && modes.c_lflag & ICANON;
}

static ssize_t deliver(struct process *process, int fd, const struct stat *stream,
                       const struct buffer *line)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return -1;
    if (S_ISSOCK(stream->st_mode))
        return send(fd, line->data, line->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (S_ISFIFO(stream->st_mode) || takes_lines(fd))
        return write_without_waiting(fd, line);
    if (S_ISREG(stream->st_mode) && is_log(process, stream, flags))
        return write(fd, line->data, line->length);
    return -1;
}

static void remember(struct refusal_messages *refusals, const char *text)
{
    pthread_mutex_lock(&refusals->lock);
    size_t at = 0;
    while (at < refusals->latest_count && !text_equal(refusals->latest[at], text))
        at++;
    if (at == MAX_LISTED) {
        refusals->had_more = true;
        at = 0;
    }
    if (at < refusals->latest_count) {
        free(refusals->latest[at]);
        memmove(&refusals->latest[at], &refusals->latest[at + 1],
                (--refusals->latest_count - at) * sizeof *refusals->latest);
    }
    refusals->latest[refusals->latest_count++] = string_copy(text);
    pthread_mutex_unlock(&refusals->lock);
}

static void tell(struct refusal_messages *refusals, struct process *process, int fd,
                 const char *prefix, const char *text)
{
    struct stat stream;
    remember(refusals, text);
    if (fd < 0 || fstat(fd, &stream) < 0)
        return;
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "gatehouse: %s%s\n", prefix, text);
    if (is_new(refusals, &stream, &line))
        deliver(process, fd, &stream, &line);
}

void refusal_message_send(struct refusal_messages *refusals, struct process *process, int fd,
                          const struct request *request, const struct ruling *ruling)
{
    AUTO_BUFFER struct buffer text = { 0 };
    compose(&text, request, ruling);
    tell(refusals, process, fd, "refused ", text.data);
    AUTO_STEP struct run_step *step = process_step(process, request);
    if (step)
        steps_note_refusal(process->steps, step, text.data);
}

void refusal_message_advise(struct refusal_messages *refusals, struct process *process, int fd,
                            const char *advice)
{
    AUTO_BUFFER struct buffer text = { 0 };
    add_truncated(&text, advice);
    tell(refusals, process, fd, "", text.data);
}

char *refusal_messages_list(struct refusal_messages *refusals, int64_t run, const char *why)
{
    struct buffer list = { 0 };
    pthread_mutex_lock(&refusals->lock);
    if (refusals->latest_count)
        buffer_add_format(&list, "%s. It had been denied:", why);
    if (refusals->had_more)
        buffer_add_format(
            &list,
            "\n  ... (`gatehouse log --run %" PRId64 " --verdict deny` has the earlier ones)", run);
    for (size_t i = 0; i < refusals->latest_count; i++)
        buffer_add_format(&list, "\n  %s", refusals->latest[i]);
    pthread_mutex_unlock(&refusals->lock);
    return list.data;
}

bool refusal_repeats_path_search(struct process *process, const struct request *request)
{
    if (request->op != OP_EXEC || !request->invoked)
        return false;
    AUTO_BUFFER struct buffer key = { 0 };
    request_add_key(&key, request);
    uint64_t command = keyed_hash(key.data, key.length);
    uint64_t name = keyed_hash(request->invoked, strlen(request->invoked));
    pthread_mutex_lock(&process->lock);
    bool repeats = process->refused_command == command && process->refused_name != name;
    if (!repeats) {
        process->refused_command = command;
        process->refused_name = name;
    }
    pthread_mutex_unlock(&process->lock);
    return repeats;
}
