#include "audit/undo/undo.h"

#include "audit/undo/crash_marker.h"
#include "audit/undo/end_state.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/file.h>

static bool had_undo_off(const struct audit_run *run)
{
    for (const char *line = run->policy; line && *line; line += strspn(line, "\n")) {
        if (strncasecmp(line, "undo off", strlen("undo off")) == 0)
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

static int open_shelf(struct shelf *shelf, const struct audit_run *run, struct error *error)
{
    int result = shelf_open(shelf, run, error);
    if (result == -ENOENT && had_undo_off(run))
        return error_message(error, ENOTSUP,
                             "run %" PRId64 " kept no journal, because of `undo off`", run->id);
    return result == -ENOENT ? 0 : result;
}

int reading_open(struct reading *reading, const struct audit_run *run, struct error *error)
{
    int result = open_shelf(&reading->shelf, run, error);
    if (result == 0 && reading->shelf.path)
        result = shelf_read(&reading->shelf, 0, &reading->records, error);
    if (result == 0)
        review_resolve(&reading->records);
    return result;
}

void reading_release(struct reading *reading)
{
    records_release(&reading->records);
    shelf_close(&reading->shelf);
}

/* The supervisor's broker makes no change while the log is locked, and nor does another undo. */
static int lock_and_read(struct reading *reading, bool writing, struct error *error)
{
    struct records *records = &reading->records;
    if (!reading->shelf.path)
        return 0;
    if (TEMP_FAILURE_RETRY(flock(reading->shelf.log, LOCK_EX)) < 0)
        return error_errno(error, errno, "cannot lock %s", reading->shelf.path);
    records_release(records);
    int result = shelf_read(&reading->shelf, 0, records, error);
    size_t added = result < 0 ? 0 : review_resolve(records);
    for (; writing && added; added--)
        if ((result = shelf_append(&reading->shelf, &records->items[records->count - added])) < 0)
            return error_errno(error, result, "cannot write the undo journal");
    return result;
}

static void plan(struct undo *undo, const struct audit_run *run, const struct undo_options *options)
{
    review_make(&undo->review, &undo->reading.shelf, &undo->reading.records, undo->point.index,
                run->workspace, options->checkpoint != NULL);
    restore_plan(&undo->restore, &undo->review, options->paths, options->force);
}

/* An undo that was interrupted has made its checkpoint already. */
static int mark_ended_run(struct undo *undo, struct error *error)
{
    const struct records *records = &undo->reading.records;
    bool unfinished = false;
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = &records->items[i];
        if (record->type == RECORD_CHECKPOINT) {
            undo->before = (int)record->value;
            unfinished = record->flags & RECORD_BY_UNDO;
        } else if (record->type == RECORD_DONE && !record->id) {
            unfinished = false;
        }
    }
    if (unfinished)
        return 0;
    struct record mark = { RECORD_CHECKPOINT, .flags = RECORD_BY_UNDO,
                           .value = (uint64_t)++undo->before, .other = POINT_BEFORE_UNDO };
    int result = shelf_append(&undo->reading.shelf, &mark);
    return result < 0 ? error_errno(error, result, "cannot write the undo journal") : 0;
}

/* The supervisor needs the lock for its checkpoint, and may finish a change meanwhile. */
static int mark_live_run(struct undo *undo, const struct audit_run *run,
                         const struct undo_options *options, struct error *error)
{
    restore_release(&undo->restore);
    review_release(&undo->review);
    flock(undo->reading.shelf.log, LOCK_UN);
    int result = options->checkpoint(POINT_BEFORE_UNDO, options->data, error);
    if (result < 0)
        return result;
    undo->before = result;
    if ((result = lock_and_read(&undo->reading, true, error)) == 0)
        plan(undo, run, options);
    return result;
}

/* A writer that was killed did not note how it left its files. They are judged by their ctime,
 * which this undo may move, so those that are still the writer's are noted first. */
static void settle_for_the_killed(const struct review *review)
{
    for (const struct node *node = review->timeline.nodes; node; node = node->next) {
        struct record left = { RECORD_LEFT, .flags = RECORD_BY_UNDO, .path = node->path };
        AUTO_FD int pinned = node->unsettled && node->path ? disk_pin(node->path, &left.facts) : -1;
        if (pinned >= 0 && !foreign_differs(&review->ends, node, node->path, pinned, &left.facts))
            shelf_append(review->shelf, &left);
    }
}

static int apply(struct undo *undo, bool live, struct error *error)
{
    const struct shelf *shelf = &undo->reading.shelf;
    struct recorder recorder;
    if (!live)
        settle_for_the_killed(&undo->review);
    recorder_init(&recorder, shelf, INT64_MAX, RECORD_BY_UNDO);
    pid_t witness = witness_start(shelf, RECORD_BY_UNDO, 0);
    restore_apply(&undo->restore, &recorder);
    int result = settle_files(&recorder, !live, error);
    shelf_append(shelf, &(struct record){ RECORD_DONE, .flags = RECORD_BY_UNDO });
    witness_dismiss(witness);
    recorder_release(&recorder);
    return result;
}

int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error)
{
    *undo = (struct undo){ .reading = NO_READING };
    struct reading *reading = &undo->reading;
    int result = open_shelf(&reading->shelf, run, error);
    if (result == 0)
        result = lock_and_read(reading, !options->dry_run, error);
    if (result == 0)
        result = point_find(audit, run, &reading->records, options->to, &undo->point, error);
    if (result == 0)
        plan(undo, run, options);
    if (result == 0 && undo->restore.work && !options->dry_run) {
        bool live = options->checkpoint != NULL;
        result = live ? mark_live_run(undo, run, options, error) : mark_ended_run(undo, error);
        if (result == 0)
            result = apply(undo, live, error);
    }
    if (reading->shelf.path)
        flock(reading->shelf.log, LOCK_UN);
    return result;
}

void undo_release(struct undo *undo)
{
    restore_release(&undo->restore);
    review_release(&undo->review);
    reading_release(&undo->reading);
}
