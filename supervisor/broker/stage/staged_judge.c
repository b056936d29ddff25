/* The life of a staged file after its open: it is closed, judged, perhaps asked about, and landed.
 */
#include "supervisor/broker/stage/staged_file.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/stage/own_files.h"
#include "supervisor/helpers/review/review_job.h"

#include <fcntl.h>

enum {
    CLOSE_POLL_MS = 20, /* the kernel reports no last close, and the run may make no more calls */
    FOLDER_QUIET_MS = 250, /* a folder is complete when no file has come for this long */
    MAX_FOLDER_FILES = 200,
    ENDING_POLLS = 100, /* after which a writer has outlived the run */
};

static void wait_until(struct staging *staging, int64_t when_ms)
{
    struct timespec until = { when_ms / 1000, when_ms % 1000 * 1000000 };
    pthread_cond_clockwait(&staging->changed, &staging->lock, CLOCK_MONOTONIC, &until);
}

static void wait_until_closed(struct staged_file *file)
{
    unsigned polls_left = ENDING_POLLS;
    for (staged_file_check_closed(file); file->state == STAGED_OPEN && !file->discarded;
         staged_file_check_closed(file)) {
        wait_until(file->staging, clock_steady_ms() + CLOSE_POLL_MS);
        file->discarded |= file->staging->ending && !--polls_left;
    }
}

static void refuse(struct staged_file *file, const struct request *request,
                   const struct ruling *ruling)
{
    decide_record_refused_to(file->staging->broker->deps.decider, file->writer, request, ruling,
                             file->errors);
}

/* As `touch` means it. */
static int copy_times(const struct staged_file *file)
{
    struct stat info;
    if (fstat(file->copy.fd, &info) == 0)
        utimensat(AT_FDCWD, fd_path(file->review.present).text,
                  (struct timespec[]){ info.st_atim, info.st_mtim }, 0);
    return 0;
}

static void note_own_temporary(const struct staged_file *file)
{
    const char *path = file->request->target;
    if (file->review.holds_secret || text_equal(file->review.request->target, path))
        return;
    AUTO_FD int fd = openat(file->folder, path_name(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        own_files_add(file->staging->broker->own_files, file->request->target, fd, 0);
}

static int land(struct staged_file *file)
{
    struct broker *broker = file->staging->broker;
    const struct content_review *review = &file->review;
    const struct staged_target target = { file->request->target, file->folder,
                                          file->replaces ? &file->replaced : NULL,
                                          review_restored(review, file->request->target) };
    bool needless = review->unchanged && text_equal(review->request->target, target.path);
    struct stat info;
    if (!needless && fstat(file->copy.fd, &info) == 0 && (info.st_mode & S_IWOTH) &&
        !(file->replaces && (file->replaced.st_mode & S_IWOTH)))
        fchmod(file->copy.fd, info.st_mode & ACCESSPERMS & ~(mode_t)S_IWOTH);
    struct error error;
    int result = needless ? copy_times(file)
                          : staged_copy_land(broker, &file->copy, &target, file->writer, &error);
    if (result == 0) {
        review_note_landed(broker, review, target.path, file->copy.fd);
        note_own_temporary(file);
    }
    if (result == 0 || review->ruling.event)
        decide_record_allowed(broker->deps.decider, file->writer, review->request, &review->ruling,
                              result);
    if (result == 0)
        return 0;
    struct ruling failure = { .by = BY_DEFAULT };
    snprintf(failure.reason, sizeof failure.reason, "%.*s", MAX_REASON,
             result == -ESTALE ? "it was changed or moved while the run had it open"
                               : error.message);
    refuse(file, file->request, &failure);
    return result;
}

static int conclude(struct staged_file *file)
{
    struct content_review *review = &file->review;
    if (review->ruling.decision.verdict == VERDICT_ASK &&
        ask_without_call(&file->staging->broker->deps, file->writer, review->request,
                         &review->ruling, &file->answer) < 0)
        return -ECANCELED;
    if (review->ruling.decision.verdict == VERDICT_ALLOW)
        return land(file);
    refuse(file, review->request, &review->ruling);
    return -EACCES;
}

/* Joins the files that wait for the same new folder's question, unless that is full. Needs the
 * lock. */
static bool defer(struct staged_file *file)
{
    struct staged_file *other, *leader = file;
    size_t count = 0, shown = 0;
    TAILQ_FOREACH(other, &file->staging->files, link)
    {
        if (other->state != STAGED_DEFERRED || other->writer != file->writer ||
            other->folder_length != file->folder_length ||
            strncmp(other->request->target, file->request->target, file->folder_length) != 0)
            continue;
        leader = other->leader;
        count++;
        shown += strlen(other->review.request->preview);
    }
    if (count >= MAX_FOLDER_FILES || shown > MAX_PREVIEW_BYTES) {
        leader->ask_at_ms = 0;
        staging_tell_change(file->staging);
        return false;
    }
    if (leader == file || leader->ask_at_ms)
        leader->ask_at_ms = clock_steady_ms() + FOLDER_QUIET_MS;
    file->leader = leader;
    file->state = STAGED_DEFERRED;
    staging_tell_change(file->staging);
    return true;
}

/* Returns the result for all of the files. */
static int ask_about_folder(struct staged_file **files, size_t count, struct ruling *ruling)
{
    struct staged_file *leader = files[0];
    const struct broker_deps *deps = &leader->staging->broker->deps;
    AUTO_FREE char *folder = memory_copy(leader->request->target, leader->folder_length);
    AUTO_BUFFER struct buffer preview = { 0 };
    AUTO_BUFFER struct buffer digests = { 0 };
    for (size_t i = 0; i < count; i++) {
        const struct request *request = files[i]->review.request;
        AUTO_FREE char *name = text_safe(request->target + leader->folder_length + 1);
        buffer_add_format(&preview, "# %s\n%s", name, request->preview);
        buffer_add_format(&digests, "%s %s\n", request->digest, name);
    }
    struct request request = *leader->review.request;
    request.target = folder;
    request.directory = true;
    request.preview = preview.data;
    request.risk = NULL; /* the first file's would hide the others' */
    request.digest = digests.data;
    ruling_copy(ruling, &leader->review.ruling);
    if (ask_without_call(deps, leader->writer, &request, ruling, &leader->answer) < 0)
        return -ECANCELED;
    if (ruling->decision.verdict != VERDICT_ALLOW) {
        refuse(leader, &request, ruling);
        return -EACCES;
    }
    decide_record_allowed(deps->decider, leader->writer, &request, ruling, 0);
    ruling->event = 0;
    ruling->request_id = 0;
    return 0;
}

/* Needs the lock, and ends every file of the folder. */
static void lead_folder(struct staged_file *leader)
{
    struct staging *staging = leader->staging;
    while (!leader->discarded && !staging->ending && clock_steady_ms() < leader->ask_at_ms)
        wait_until(staging, leader->ask_at_ms);
    struct staged_file *file, *files[MAX_FOLDER_FILES] = { leader };
    size_t count = 1;
    TAILQ_FOREACH(file, &staging->files, link)
    {
        if (file->leader != leader)
            continue;
        file->state = STAGED_JUDGING;
        file->has_closer = false;
        if (file != leader)
            files[count++] = file;
    }
    bool discarded = leader->discarded;
    pthread_mutex_unlock(&staging->lock);

    AUTO_RULING struct ruling ruling = { 0 };
    int results[MAX_FOLDER_FILES];
    int answer = discarded ? -ECANCELED : count > 1 ? ask_about_folder(files, count, &ruling) : 0;
    for (size_t i = 0; i < count; i++) {
        struct ruling *own = &files[i]->review.ruling;
        if (answer == 0 && count > 1) {
            ruling_release(own);
            ruling_copy(own, &ruling);
        }
        results[i] = answer ?: conclude(files[i]);
    }
    pthread_mutex_lock(&staging->lock);
    for (size_t i = 0; i < count; i++)
        staged_file_end(files[i], results[i]);
}

/* Returns whether its question may wait for the rest of a folder. */
static bool examine(struct staged_file *file)
{
    struct broker *broker = file->staging->broker;
    struct content_review *review = &file->review;
    review_content(broker, file->writer, file->request, file->folder, file->copy.fd, review);
    if (review->ruling.decision.verdict == VERDICT_ASK) {
        ruling_release(&review->ruling);
        decide(broker->deps.decider, file->writer, review->request, &review->ruling);
    }
    file->folder_length = review_made_folder(broker, file->writer, file->request->target);
    return review->ruling.decision.verdict == VERDICT_ASK && review->request->preview &&
           file->folder_length && !file->replaces &&
           text_equal(review->request->target, file->request->target);
}

void *staged_judge_main(void *data)
{
    struct staged_file *file = data;
    struct staging *staging = file->staging;
    pthread_mutex_lock(&staging->lock);
    wait_until_closed(file);
    int result = -ECANCELED;
    bool deferred = false;
    if (!file->discarded) {
        pthread_mutex_unlock(&staging->lock);
        bool may_wait = examine(file);
        pthread_mutex_lock(&staging->lock);
        deferred = may_wait && !file->discarded && defer(file);
    }
    if (!deferred && !file->discarded) {
        pthread_mutex_unlock(&staging->lock);
        result = conclude(file);
        pthread_mutex_lock(&staging->lock);
    }
    if (!deferred)
        staged_file_end(file, result);
    else if (file->leader == file)
        lead_folder(file);
    pthread_mutex_unlock(&staging->lock);
    return NULL;
}
