#include "tui/work/work.h"

#include "audit/undo/journal_dir.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/last_run.h"
#include "tui/work/trial.h"
#include "tui/work/worktree_work.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

enum { MAX_NAMED = 5 };

static const struct work_kind *const kinds[] = { &worktree_kind, &trial_kind };

static int by_run(const void *a, const void *b)
{
    const struct work *first = a, *second = b;
    return (first->run > second->run) - (first->run < second->run)
               ?: strcmp(first->name, second->name);
}

int work_list_all(struct audit *audit, struct work_list *list, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(kinds) && result == 0; i++)
        result = kinds[i]->list(audit, list, error);
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_run);
    return result;
}

void work_list_add(struct work_list *list, struct work work)
{
    list->items = memory_resize(list->items, list->count + 1, sizeof work);
    list->items[list->count++] = work;
}

void work_list_release(struct work_list *list)
{
    for (struct work *work = list->items; work < list->items + list->count; work++) {
        work->kind->release(work->own);
        free(work->name);
        free(work->kept_folder);
        buffer_release(&work->all_runs);
    }
    free(list->items);
    *list = (struct work_list){ 0 };
}

struct work *work_of_run(const struct work_list *list, int64_t run)
{
    for (struct work *work = list->items; run && work < list->items + list->count; work++) {
        const int64_t *ids = (const void *)work->all_runs.data;
        bool found = work->run == run;
        for (size_t i = 0; i < work->all_runs.length / sizeof *ids; i++)
            found |= ids[i] == run;
        if (found)
            return work;
    }
    return NULL;
}

bool work_waits(const struct work *work)
{
    return work->state == WORK_WAITING || work->state == WORK_MERGING;
}

/* A branch's name does, whole or its last part. Work that waits comes before any other. */
static int find_by_name(const struct work_list *list, const char *text, struct work **found,
                        struct error *error)
{
    for (struct work *work = list->items; work < list->items + list->count; work++) {
        if (!text_equal(work->name, text) && !text_equal(path_name(work->name), text))
            continue;
        if (*found && work_waits(*found) && work_waits(work))
            return error_message(error, EINVAL,
                                 "several projects have work named %s; give a run's id", text);
        if (!*found || !work_waits(*found))
            *found = work;
    }
    return *found ? 0 : -ENOENT;
}

/* A name means the newest run that has it, in any project, which may not be the one that a person
 * has just read about. */
static int check_namesakes(struct audit *audit, const struct work_list *list,
                           const struct audit_run *named, struct error *error)
{
    const struct work *meant = work_of_run(list, named->id);
    int result = 0;
    for (const struct work *work = list->items; !result && work < list->items + list->count;
         work++) {
        if (work == meant || !work->run || !work_waits(work))
            continue;
        AUTO_FREE char *id = work_operand(work);
        struct audit_run *run = NULL;
        result = audit_run_find(audit, id, &run, error);
        if (run && text_equal(run->name, named->name))
            result = error_message(error, EINVAL,
                                   "runs %s and %" PRId64 " are both named %s; give a run's id", id,
                                   named->id, named->name);
        audit_run_free(run);
    }
    return result;
}

int work_find(struct audit *audit, const struct work_list *list, const char *text,
              struct work **work, struct error *error)
{
    struct audit_run *run = NULL;
    *work = NULL;
    int result = last_run_find(audit, text, LAST_HERE_ONLY, &run, error);
    if (result < 0)
        return result == -ENOENT ? find_by_name(list, text, work, error) : result;
    *work = work_of_run(list, run->id);
    AUTO_FREE char *id = string_format("%" PRId64, run->id);
    if (!text_equal(text, id) && !text_equal(text, "last"))
        result = check_namesakes(audit, list, run, error);
    if (result == 0 && !*work)
        result = error_message(error, ENOENT,
                               "run %" PRId64 " has no work to merge or drop; 'gatehouse review' "
                               "lists the runs that have",
                               run->id);
    audit_run_free(run);
    return result;
}

char *work_operand(const struct work *work)
{
    return work->run ? string_format("%" PRId64, work->run) : string_copy(work->name);
}

static int check_ended(const struct work *work, struct error *error)
{
    int64_t run = work->later_run ?: work->run;
    if (work->live && !run)
        return error_message(error, EBUSY, "its run is starting, or another command is using it");
    if (work->live)
        return error_message(error, EBUSY,
                             "run %" PRId64 " is still running; wait for it, or end it with "
                             "'gatehouse stop %" PRId64 "'",
                             run, run);
    return 0;
}

/* The change has been made, so a history that cannot be written is only worth a warning. */
static int conclude(struct audit *audit, const struct work *work, int result, const char *verb,
                    const char *note, struct error *error)
{
    AUTO_FREE char *operand = work_operand(work);
    AUTO_FREE char *text = string_format("%s: %s", work->name, note ?: "");
    struct error warning;
    if (result < 0)
        return error_prefix(error, result, "cannot %s %s%s", verb, work->run ? "run " : "",
                            operand);
    if (note && work->run && audit_note(audit, work->run, NOTE_WORK, text, &warning) < 0)
        error_print(&warning);
    return 0;
}

int work_merge(struct audit *audit, struct work *work, const struct merge_options *options,
               struct error *error)
{
    AUTO_FREE char *operand = work_operand(work);
    if (work->state == WORK_MERGED) {
        work_say("%s is already %s.", work->name,
                 work->pushed ? "pushed for a pull request" : "merged");
        return 0;
    }
    int result =
        work->state == WORK_DROPPED
            ? error_message(error, EINVAL,
                            "it was dropped; 'gatehouse drop --undo %s' brings it back", operand)
            : (check_ended(work, error) ?: work->kind->merge(audit, work, options, error));
    const char *note = options->pull_request ? "pushed for a pull request" : "merged";
    return conclude(audit, work, result, "merge", options->dry_run ? NULL : note, error);
}

int work_drop(struct audit *audit, struct work *work, struct error *error)
{
    if (work->state == WORK_DROPPED) {
        work_say("%s is already dropped.", work->name);
        return 0;
    }
    int result =
        work->state == WORK_MERGED
            ? error_message(error, EINVAL, "it is already %s", work->pushed ? "pushed" : "merged")
            : (check_ended(work, error) ?: work->kind->drop(audit, work, error));
    return conclude(audit, work, result, "drop", "dropped", error);
}

int work_restore(struct audit *audit, struct work *work, struct error *error)
{
    int result = work->state == WORK_DROPPED
                     ? work->kind->restore(audit, work, error)
                     : error_message(error, EINVAL, "it %s",
                                     work->state == WORK_MERGED ? "was merged, not dropped"
                                                                : "is not dropped");
    return conclude(audit, work, result, "bring back", "brought back", error);
}

int work_prune(struct audit *audit, struct work_prune *prune, struct error *error)
{
    AUTO_WORK_LIST struct work_list list = { 0 };
    int64_t before_ms = MAX(prune->before_ms, clock_wall_ms() - JOURNAL_AGE_MS);
    int result = work_list_all(audit, &list, error);
    for (struct work *work = list.items; result == 0 && work < list.items + list.count; work++) {
        struct error warning;
        int freed = work_waits(work) || work->ended_ms >= before_ms ? -EBUSY
                    : prune->dry_run                                ? 0
                                     : work->kind->forget(work, &warning);
        if (freed < 0 && freed != -EBUSY)
            error_print(&warning);
        if (freed < 0 && work->state != WORK_MERGED)
            buffer_add(&prune->runs, &work->run, sizeof work->run);
        prune->dropped += freed == 0 && work->state == WORK_DROPPED;
        prune->waiting += work_waits(work) && !work->live;
    }
    return result;
}

void work_expire(struct audit *audit)
{
    struct work_prune prune = { 0 };
    work_prune(audit, &prune, &(struct error){ "" });
    buffer_release(&prune.runs);
}

void work_say(const char *format, ...)
{
    AUTO_FREE char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    AUTO_FREE char *safe = text_safe(line);
    puts(safe);
    fflush(stdout);
}

char *work_safe_lines(const char *text)
{
    struct buffer safe = { 0 };
    while (*text) {
        size_t length = strcspn(text, "\n\t");
        text_add_safe(&safe, text, length, false);
        text += length;
        if (*text)
            buffer_add_byte(&safe, *text++);
    }
    return buffer_take(&safe);
}

char *work_name_some(const struct string_list *names)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < names->count && i < MAX_NAMED; i++)
        buffer_add_format(&text, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > MAX_NAMED)
        buffer_add_format(&text, " and %zu more", names->count - MAX_NAMED);
    return buffer_take(&text);
}

char *work_changes_totals(const struct work_changes *changes)
{
    struct buffer text = { 0 };
    size_t commits = changes->commits.count;
    int64_t added = 0, removed = 0;
    for (size_t i = 0; i < changes->count; i++) {
        added += changes->files[i].added;
        removed += changes->files[i].removed;
    }
    if (commits)
        buffer_add_format(&text, "%zu commit%s%s, ", commits, commits == 1 ? "" : "s",
                          changes->uncommitted ? " and uncommitted changes" : "");
    buffer_add_format(&text, "%zu file%s", changes->count, changes->count == 1 ? "" : "s");
    if (added)
        buffer_add_format(&text, " +%" PRId64, added);
    if (removed)
        buffer_add_format(&text, " -%" PRId64, removed);
    return buffer_take(&text);
}

struct work_file *work_changes_add(struct work_changes *changes)
{
    if (!(changes->count & (changes->count - 1)))
        changes->files =
            memory_resize(changes->files, changes->count * 2 + 1, sizeof *changes->files);
    changes->files[changes->count] = (struct work_file){ 0 };
    return &changes->files[changes->count++];
}

void work_changes_release(struct work_changes *changes)
{
    for (struct work_file *file = changes->files; file < changes->files + changes->count; file++) {
        free(file->path);
        free(file->from);
        free(file->patch);
    }
    free(changes->files);
    free(changes->id);
    free(changes->branch);
    free(changes->folder);
    free(changes->into);
    string_list_release(&changes->commits);
    string_list_release(&changes->conflicts);
    string_list_release(&changes->remarks);
    *changes = (struct work_changes){ 0 };
}
