#include "supervisor/broker/stage/staged_file.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/syscalls.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

enum { MAX_STAGED_FILES = 256, MAX_LANDED = 100 * 1000 };

struct staging *staging_new(struct broker *broker)
{
    struct staging *staging = memory_new(sizeof *staging);
    staging->broker = broker;
    staging->closing = staging->closed = -1;
    pthread_mutex_init(&staging->lock, NULL);
    pthread_cond_init(&staging->changed, NULL);
    TAILQ_INIT(&staging->files);
    TAILQ_INIT(&staging->waiters);
    return staging;
}

bool staging_is_idle(const struct staging *staging)
{
    return !staging->count;
}

bool staging_refused_first_process(const struct staging *staging)
{
    return staging->first_process_refused;
}

bool staging_refused_untold(const struct staging *staging)
{
    return staging->refused_untold;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void staging_tell_change(struct staging *staging)
{
    struct staging_waiter *waiter;
    pthread_cond_broadcast(&staging->changed);
    TAILQ_FOREACH(waiter, &staging->waiters, link)
    sem_post(&waiter->changed);
    if (staging->finished && !staging->count)
        loop_post(staging->broker->deps.loop, TAKE(staging->finished), staging->finished_data);
}

/* Gives up the lock meanwhile. */
static int wait_for_change(struct call *call)
{
    struct staging *staging = call->broker->staging;
    struct staging_waiter waiter;
    sem_init(&waiter.changed, 0, 0);
    TAILQ_INSERT_TAIL(&staging->waiters, &waiter, link);
    pthread_mutex_unlock(&staging->lock);
    int result = call_wait(call, &waiter.changed);
    pthread_mutex_lock(&staging->lock);
    TAILQ_REMOVE(&staging->waiters, &waiter, link);
    return result;
}

void staged_file_check_closed(struct staged_file *file)
{
    if (file->state == STAGED_OPEN && !file->calls && !file_has_writer(file->copy.fd)) {
        file->state = STAGED_JUDGING;
        staging_tell_change(file->staging);
    }
}

void staged_file_unref(struct staged_file *file)
{
    if (--file->references)
        return;
    process_unref(file->writer);
    request_free(file->request);
    review_release(&file->review);
    fd_close(&file->errors);
    fd_close(&file->folder);
    fd_close(&file->copy.fd);
    free(file);
}

void staged_file_end(struct staged_file *file, int result)
{
    struct staging *staging = file->staging;
    const uint64_t key[] = { file->identity.st_dev, file->identity.st_ino };
    if (result == 0 && file->copy.linkable)
        free(hash_table_put(&staging->landed, key, sizeof key, string_copy(file->request->target)));
    /* The run may have kept a way to the copy, and from now on no guard covers that. */
    else if (file->review.holds_secret && fchmod(file->copy.fd, S_IWUSR) == 0 &&
             truncate(fd_path(file->copy.fd).text, 0) < 0)
        notices_stop_run(staging->broker->deps.notices,
                         "a staged copy of a secret cannot be emptied");
    bool untold = result < 0 && !file->has_closer && !file->removed;
    if (untold)
        staging->refused_untold = true;
    if (untold && file->writer->is_first)
        staging->first_process_refused = true;
    file->result = result;
    file->state = STAGED_DONE;
    TAILQ_REMOVE(&staging->files, file, link);
    staging->count--;
    staging_tell_change(staging);
    staged_file_unref(file);
}

static void discard(struct staged_file *file)
{
    file->discarded = true;
    sem_post(&file->answer);
    staging_tell_change(file->staging);
}

static void ask_now(struct staged_file *deferred)
{
    if (deferred->leader->ask_at_ms) {
        deferred->leader->ask_at_ms = 0;
        pthread_cond_broadcast(&deferred->staging->changed);
    }
}

static bool holds_up_the_run(struct staged_file *file)
{
    staged_file_check_closed(file);
    if (file->state != STAGED_DEFERRED)
        return file->state == STAGED_JUDGING && !file->has_closer;
    bool writer_ended = poll(&(struct pollfd){ file->writer->pidfd, POLLIN, 0 }, 1, 0) > 0;
    if (writer_ended)
        ask_now(file);
    return writer_ended;
}

int staging_wait(struct call *call)
{
    struct staging *staging = call->broker->staging;
    if (!staging->count)
        return 0;
    int result = 0;
    pthread_mutex_lock(&staging->lock);
    for (struct staged_file *file = TAILQ_FIRST(&staging->files); file && result == 0;) {
        bool waits = holds_up_the_run(file);
        if (waits)
            result = wait_for_change(call);
        file = waits ? TAILQ_FIRST(&staging->files) : TAILQ_NEXT(file, link);
    }
    pthread_mutex_unlock(&staging->lock);
    return result;
}

static bool is_free_number(struct call *call, int number)
{
    int closed = call->broker->staging->closed;
    AUTO_FD int taken = process_take_fd(call->process, number);
    struct stat theirs, ours;
    return taken == -EBADF || (taken >= 0 && closed >= 0 && fstat(taken, &theirs) == 0 &&
                               fstat(closed, &ours) == 0 && is_same_file(&theirs, &ours));
}

/* Under one of the numbers whose close is trapped, if it can be. A caller that has closed a
 * standard stream counts on getting that one. */
static int install_watched_fd(struct call *call, int fd, int flags)
{
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++)
        if (is_free_number(call, number))
            return install_fd(call, fd, flags);
    int number = WATCHED_FD_FIRST;
    while (number < WATCHED_FD_FIRST + WATCHED_FD_COUNT && !is_free_number(call, number))
        number++;
    int result = number < WATCHED_FD_FIRST + WATCHED_FD_COUNT
                     ? install_fd_as(call, fd, flags, number)
                     : -EBADF;
    return result == -EBADF ? install_fd(call, fd, flags) : result;
}

/* The lock keeps two threads of the caller from being given the same number. */
int staging_install_watched_fd(struct call *call, int fd, int flags)
{
    pthread_mutex_lock(&call->broker->staging->lock);
    int result = install_watched_fd(call, fd, flags);
    pthread_mutex_unlock(&call->broker->staging->lock);
    return result;
}

static int open_copy(struct call *call, const struct resolved *at, int content, int flags,
                     mode_t mode, struct staged_file *file)
{
    int mask = processes_umask(call->deps->processes, call->caller);
    if (mask < 0)
        return mask;
    int result = staged_copy_create(at->parent, flags & O_TRUNC ? -1 : content, &file->copy);
    if (result < 0)
        return result;
    mode = file->replaces ? at->info.st_mode : mode & ~(mode_t)mask;
    flags &= ~(O_CREAT | O_EXCL | O_NOFOLLOW | O_DIRECT);
    AUTO_FD int fd = open(fd_path(file->copy.fd).text, flags | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, mode & ACCESSPERMS) < 0 || fstat(fd, &file->identity) < 0)
        return -errno;
    return limits_note_write(call->deps->limits, fd) ?: fd_take(&fd);
}

static struct staged_file *find_by_path(struct staging *staging, const char *path)
{
    struct staged_file *file;
    TAILQ_FOREACH(file, &staging->files, link)
    if (!file->discarded && text_equal(file->request->target, path))
        break;
    return file;
}

static struct staged_file *find_by_inode(struct staging *staging, const struct stat *info)
{
    struct staged_file *file;
    TAILQ_FOREACH(file, &staging->files, link)
    if (is_same_file(&file->identity, info))
        break;
    return file;
}

/* It is listed before the run has it, so that no call can reach the copy unnoticed. */
static int add_and_install(struct call *call, struct staged_file *file, int fd, int flags)
{
    struct staging *staging = file->staging;
    if (find_by_path(staging, file->request->target))
        return CALL_AGAIN;
    if (staging->count >= MAX_STAGED_FILES)
        return -ENFILE;
    file->copy.linkable &= staging->landed.count < MAX_LANDED;
    int result = thread_spawn(staged_judge_main, file);
    if (result < 0)
        return result;
    file->references++;
    TAILQ_INSERT_TAIL(&staging->files, file, link);
    staging->count++;
    result = install_watched_fd(call, fd, flags);
    file->removed = result < 0;
    if (result < 0)
        discard(file);
    return result;
}

int staging_open(struct call *call, const struct resolved *at, const struct request *request,
                 int flags, mode_t mode, enum staged_view view)
{
    struct staging *staging = call->broker->staging;
    struct staged_file *file = memory_new(sizeof *file);
    *file = (struct staged_file){ .staging = staging,
                                  .writer = process_ref(call->process),
                                  .errors = process_take_fd(call->process, STDERR_FILENO),
                                  .request = decide_copy_request(call->process, request),
                                  .folder = fcntl(at->parent, F_DUPFD_CLOEXEC, 0),
                                  .copy = { .fd = -1 },
                                  .replaces = at->object >= 0,
                                  .replaced = at->info,
                                  .review = { .present = -1, .holds_secret = view == VIEW_NONE },
                                  .references = 1 };
    sem_init(&file->answer, 0, 0);
    bool masks = view == VIEW_MASKED;
    AUTO_FD int masked =
        masks ? credentials_open_masked(call->broker, at->path.data, at->object) : -1;
    AUTO_FD int fd = masks && masked < 0
                         ? masked
                         : open_copy(call, at, masks ? masked : at->object, flags, mode, file);
    pthread_mutex_lock(&staging->lock);
    int result = fd < 0 ? fd : add_and_install(call, file, fd, flags);
    staged_file_unref(file);
    pthread_mutex_unlock(&staging->lock);
    return result;
}

static int wait_for_result(struct call *call, struct staged_file *file)
{
    int result = 0;
    file->references++;
    file->has_closer = true;
    while (result == 0 && file->state == STAGED_JUDGING && file->has_closer)
        result = wait_for_change(call);
    if (result == CALL_GONE)
        discard(file);
    file->has_closer = false;
    result = result ?: file->result;
    staged_file_unref(file);
    return result;
}

static int install_placeholder(struct call *call, int *placeholder, int number)
{
    if (*placeholder < 0) {
        *placeholder = memfd_create("closed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        fcntl(*placeholder, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL);
    }
    return install_fd_as(call, *placeholder, O_CLOEXEC, number);
}

/* The copy must be closed before it is judged, and yet the call must wait for the result. So the
 * placeholder `closing` takes the descriptor's number, and the kernel closes that in the end. No
 * other thread may be given the number before then. After a refusal the call never reaches the
 * kernel, so the placeholder `closed` stays until the number is needed again. */
int staging_close(struct call *call)
{
    struct staging *staging = call->broker->staging;
    int number = (int)call->args[0];
    AUTO_FD int fd = staging->count ? process_take_fd(call->process, number) : -1;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return CALL_CONTINUE;
    int result = 0;
    pthread_mutex_lock(&staging->lock);
    struct staged_file *file = find_by_inode(staging, &info);
    if (file && file->state == STAGED_OPEN && !file->discarded &&
        install_placeholder(call, &staging->closing, number) >= 0) {
        /* The caller's own last close would take effect only when its call returns. */
        fd_close(&fd);
        staged_file_check_closed(file);
        result = wait_for_result(call, file);
        if (result < 0 && result > CALL_RESTART)
            install_placeholder(call, &staging->closed, number);
    }
    pthread_mutex_unlock(&staging->lock);
    return result ?: CALL_CONTINUE;
}

static bool may_read(struct call *call, const struct staged_file *file)
{
    struct request request = { .kind = KIND_READ,
                               .op = OP_READ,
                               .target = file->request->target,
                               .no_credential = file->request->no_credential };
    AUTO_RULING struct ruling ruling = { 0 };
    if (file->writer != call->process)
        call_decide(call, &request, &ruling);
    return file->writer == call->process || ruling.decision.verdict == VERDICT_ALLOW;
}

static struct staged_file *find_deferred_below(struct staging *staging, const char *folder)
{
    struct staged_file *file;
    TAILQ_FOREACH(file, &staging->files, link)
    if (file->state == STAGED_DEFERRED && path_within(file->request->target, folder))
        break;
    return file;
}

/* The kernel goes on calling a landed copy by the made-up name that it had while it had none. */
static void restore_name(struct staging *staging, struct resolved *at)
{
    const uint64_t key[] = { at->info.st_dev, at->info.st_ino };
    const char *path = hash_table_get(&staging->landed, key, sizeof key);
    if (path && path_name(at->path.data)[0] == '#') {
        buffer_resize(&at->path, 0);
        buffer_add_text(&at->path, path);
    }
}

static int hold(struct staged_file *file, struct resolved *at, struct staged_file **held)
{
    fd_close(&at->object);
    at->object = fcntl(file->copy.fd, F_DUPFD_CLOEXEC, 0);
    if (at->object < 0 || fstat(at->object, &at->info) < 0)
        return -errno;
    at->anonymous = true;
    file->calls++;
    file->references++;
    *held = file;
    return 0;
}

int staging_redirect(struct call *call, struct resolved *at, bool below, struct staged_file **held)
{
    struct staging *staging = call->broker->staging;
    bool by_descriptor = at->parent < 0;
    if (by_descriptor ? !S_ISREG(at->info.st_mode) : !staging->count)
        return 0;
    int result = 0;
    pthread_mutex_lock(&staging->lock);
    struct staged_file *file =
        by_descriptor ? find_by_inode(staging, &at->info) : find_by_path(staging, at->path.data);
    if (!file && below)
        file = find_deferred_below(staging, at->path.data);
    if (file && file->state == STAGED_DEFERRED)
        ask_now(file);
    if (file && (file->state != STAGED_OPEN || file->discarded))
        result = wait_for_change(call) ?: CALL_AGAIN;
    else if (file)
        result = at->held >= 0 || may_read(call, file) ? hold(file, at, held) : -EBUSY;
    else if (by_descriptor)
        restore_name(staging, at);
    pthread_mutex_unlock(&staging->lock);
    return result;
}

void staging_release(struct staged_file **held)
{
    struct staged_file *file = TAKE(*held);
    if (!file)
        return;
    struct staging *staging = file->staging;
    pthread_mutex_lock(&staging->lock);
    file->calls--;
    staged_file_unref(file);
    pthread_mutex_unlock(&staging->lock);
}

bool staging_is_unreadable(const struct staged_file *held)
{
    return held->review.holds_secret;
}

bool staging_discard(struct staged_file *held)
{
    pthread_mutex_lock(&held->staging->lock);
    held->removed = true;
    discard(held);
    pthread_mutex_unlock(&held->staging->lock);
    return held->replaces;
}

void staging_discard_all(struct staging *staging)
{
    struct staged_file *file;
    pthread_mutex_lock(&staging->lock);
    TAILQ_FOREACH(file, &staging->files, link)
    discard(file);
    pthread_mutex_unlock(&staging->lock);
}

void staging_finish(struct staging *staging, void (*done)(void *data), void *data)
{
    pthread_mutex_lock(&staging->lock);
    staging->finished = done;
    staging->finished_data = data;
    staging->ending = true;
    staging_tell_change(staging);
    pthread_mutex_unlock(&staging->lock);
}
