#include "audit/undo/undo.h"

#include "audit/undo/crash_marker.h"
#include "audit/undo/end_state.h"
#include "audit/undo/git_apply.h"
#include "audit/undo/git_check.h"
#include "audit/undo/step_plan.h"

#include <inttypes.h>
#include <sys/file.h>

/* While the log is locked, neither the supervisor's broker nor another undo makes a change. */
static int lock_and_read(struct loaded_journal *reading, bool writing, struct error *error)
{
    if (reading->journal.path && TEMP_FAILURE_RETRY(flock(reading->journal.log, LOCK_EX)) < 0)
        return error_errno(error, errno, "cannot lock %s", reading->journal.path);
    return journal_load_read(reading, writing, error);
}

size_t undo_count(const struct undo *undo, enum undo_outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < undo->review.count; i++)
        count += undo->restore.steps[i].outcome == outcome;
    for (size_t i = 0; i < undo->git.count; i++)
        count += undo->git.changes[i].step.outcome == outcome && !undo->git.changes[i].by_files;
    return count;
}

static void forget_plan(struct undo *undo)
{
    git_plan_release(&undo->git);
    restore_release(&undo->restore);
    compare_release(&undo->review);
}

/* Returns whether there is a conflict, or -errno. */
static int plan_once(struct undo *undo, const struct audit_run *run,
                     const struct undo_options *options, bool keep_edits, struct error *error)
{
    forget_plan(undo);
    struct journal_span span = { undo->point.index, .point_ns = undo->point.time_ns };
    if (options->step)
        span = restore_point_step(&undo->reading.records, (uint64_t)options->step);
    compare_with_disk(
        &undo->review, &undo->reading.journal, &undo->reading.records,
        (struct compare_options){ span, run, options->checkpoint != NULL, keep_edits });
    int result = journal_load_check(&undo->reading, run, &undo->review, options->paths,
                                    options->force, error);
    if (result < 0)
        return result;
    if (options->step && !step_plan_make(&undo->review) && !options->force) {
        compare_release(&undo->review);
        return 0;
    }
    restore_choose(&undo->restore, &undo->review,
                   (struct restore_options){ options->paths, options->force });
    git_plan_make(&undo->git, &undo->restore, git_check_is_pruned);
    git_check_plan(&undo->git, &undo->restore);
    restore_conclude(&undo->restore);
    return undo_count(undo, OUTCOME_KEPT) || undo_count(undo, OUTCOME_LOST) ||
           undo->reading.full_ms;
}

static int plan(struct undo *undo, const struct audit_run *run, const struct undo_options *options,
                struct error *error)
{
    int conflicts = plan_once(undo, run, options, false, error);
    undo->refused = conflicts > 0 && !options->force && !options->skip_conflicts;
    if (conflicts > 0 && options->skip_conflicts && !options->force && !options->step)
        conflicts = plan_once(undo, run, options, true, error);
    return conflicts < 0 ? conflicts : 0;
}

/* Takes the checkpoint that lets this undo be undone, unless an interrupted undo has taken it
 * already. */
static int mark_ended_run(struct undo *undo, struct error *error)
{
    const struct journal_records *records = &undo->reading.records;
    bool unfinished = false;
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        if (record->type == RECORD_CHECKPOINT) {
            undo->before = (int)record->value;
            unfinished = record->flags & RECORD_BY_UNDO;
        } else if (record->type == RECORD_DONE && !record->id) {
            unfinished = false;
        }
    }
    if (unfinished)
        return 0;
    struct journal_record mark = { RECORD_CHECKPOINT, .flags = RECORD_BY_UNDO,
                                   .value = (uint64_t)++undo->before, .other = POINT_BEFORE_UNDO };
    int result = journal_dir_append(&undo->reading.journal, &mark);
    return result < 0 ? error_errno(error, result, "cannot write the undo journal") : 0;
}

/* The same for a live run. Its supervisor needs the lock for the checkpoint and may finish a
 * change meanwhile, so the plan is made again. */
static int mark_live_run(struct undo *undo, const struct audit_run *run,
                         const struct undo_options *options, struct error *error)
{
    flock(undo->reading.journal.log, LOCK_UN);
    int result = options->checkpoint(POINT_BEFORE_UNDO, options->data, error);
    if (result < 0)
        return result;
    undo->before = result;
    return lock_and_read(&undo->reading, true, error) ?: plan(undo, run, options, error);
}

/* A writer that was killed recorded no end states. Its files are judged by their ctime, which
 * this undo may update, so first record the state of those that nobody else has changed. */
static void record_missing_end_states(const struct comparison *comparison)
{
    for (const struct timeline_node *node = comparison->timeline.nodes; node; node = node->next) {
        struct journal_record left = { RECORD_END_STATE, .flags = RECORD_BY_UNDO,
                                       .path = node->path };
        AUTO_FD int pinned = node->dirty && node->path ? nofollow_pin(node->path, &left.info) : -1;
        if (pinned >= 0 && !end_state_differs(&comparison->ends, node, pinned, &left.info))
            journal_dir_append(comparison->journal, &left);
    }
}

/* If nothing was left out, the record says what was undone. */
static void record_done(const struct undo *undo, const struct undo_options *options)
{
    struct journal_record done = { RECORD_DONE, .flags = RECORD_BY_UNDO };
    if (!(options->paths && options->paths->count) && !undo_count(undo, OUTCOME_KEPT) &&
        !undo_count(undo, OUTCOME_LOST) && !undo_count(undo, OUTCOME_FAILED)) {
        done.step = (uint64_t)options->step;
        done.value = options->step ? 0 : undo->point.index + 1;
    }
    journal_dir_append(&undo->reading.journal, &done);
}

static int apply(struct undo *undo, const struct undo_options *options, struct error *error)
{
    bool live = options->checkpoint != NULL;
    const struct journal_dir *journal = &undo->reading.journal;
    struct recorder recorder;
    if (!live)
        record_missing_end_states(&undo->review);
    recorder_init(&recorder, journal, INT64_MAX, RECORD_BY_UNDO);
    recorder.step = (uint64_t)options->step;
    pid_t marker = crash_marker_start(journal, RECORD_BY_UNDO, 0);
    restore_apply(&undo->restore, &recorder);
    git_apply(&undo->git, &recorder);
    int result = end_state_record(&recorder, !live, error);
    record_done(undo, options);
    crash_marker_stop(marker);
    recorder_release(&recorder);
    return result;
}

int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error)
{
    *undo = (struct undo){ .reading = NO_READING };
    struct loaded_journal *reading = &undo->reading;
    int result = journal_load_open(reading, audit, run, error);
    if (result == 0)
        result = lock_and_read(reading, !options->dry_run, error);
    if (result == 0)
        result =
            restore_point_find(audit, run, &reading->records, options->to, &undo->point, error);
    if (options->step)
        snprintf(undo->point.label, sizeof undo->point.label, "before step %" PRId64,
                 options->step);
    if (result == 0)
        result = plan(undo, run, options, error);
    /* An interrupted undo of a step may lack only its last record. */
    bool has_work = result == 0 && (undo_count(undo, OUTCOME_RESTORED) || undo->review.span.undos);
    if (has_work && !undo->refused && !options->dry_run) {
        bool live = options->checkpoint != NULL;
        result = live ? mark_live_run(undo, run, options, error) : mark_ended_run(undo, error);
        if (result == 0 && !undo->refused)
            result = apply(undo, options, error);
    }
    if (reading->journal.path)
        flock(reading->journal.log, LOCK_UN);
    return result;
}

void undo_release(struct undo *undo)
{
    forget_plan(undo);
    journal_load_release(&undo->reading);
}
