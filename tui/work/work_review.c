#include "tui/work/work_review.h"

#include "audit/query/steps.h"
#include "audit/store/run_output.h"
#include "audit/undo/compare.h"
#include "audit/undo/diff.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/notices.h"
#include "tui/work/runs_later.h"

#include <inttypes.h>

enum { OUTPUT_LINES = 8, MAX_LISTED = 200 };

static struct json_object *add_array(struct json_object *object, const char *key)
{
    struct json_object *array = json_object_new_array();
    json_object_object_add(object, key, array);
    return array;
}

static void add_words(struct audit *audit, const struct audit_run *run, struct json_object *review)
{
    AUTO_AUDIT_PROMPTS struct audit_prompts prompts = { 0 };
    audit_prompts_read(audit, run->id, 0, 0, &prompts, &(struct error){ "" });
    const char *answer = prompts.count ? prompts.items[prompts.count - 1].answer : NULL;
    AUTO_FREE char *output = answer && *answer ? NULL : run_output_tail(run, OUTPUT_LINES);
    json_set_text(review, "prompt",
                  prompts.count && *prompts.items[0].text ? prompts.items[0].text : NULL);
    json_set_int(review, "prompts", (int64_t)prompts.count);
    json_set_text(review, "answer", output ?: answer);
    json_set_text(review, "answer_from", output ? "output" : answer ? "agent" : NULL);
}

struct trouble {
    struct json_object *review;
    struct hash_table seen;
    int64_t refusals;
};

static bool is_new(struct trouble *trouble, const char *kind, const char *text)
{
    AUTO_FREE char *key = string_format("%s %s", kind, text);
    return trouble->seen.count < MAX_LISTED &&
           !hash_table_put(&trouble->seen, key, strlen(key), trouble);
}

static void append(struct trouble *trouble, const char *key, struct json_object *item)
{
    json_object_array_add(json_get(trouble->review, key, json_type_array), item);
}

/* A `decline` line refuses what a program only probes for, which is no trouble. */
static int add_refusal(const struct audit_row *row, void *data)
{
    struct trouble *trouble = data;
    if (text_starts(row->rule ?: "", "decline "))
        return 0;
    trouble->refusals += row->count;
    if (!is_new(trouble, row->kind, row->target))
        return 0;
    struct json_object *request = json_object_new_object();
    json_set_text(request, "kind", row->kind);
    json_set_text(request, "target", row->target);
    json_set_text(request, "by", decided_by_name(row->by));
    append(trouble, "refused_requests", request);
    append(trouble, "refused", json_from_text(row->target));
    return 0;
}

static int add_note(const struct audit_row *row, void *data)
{
    bool failed = text_equal(row->op, NOTICE_SERVICE) || text_equal(row->op, NOTICE_SETUP);
    const char *key = text_equal(row->op, "limit") ? "limits" : failed ? "services" : NULL;
    if (key && is_new(data, key, row->target))
        append(data, key, json_from_text(row->target));
    return 0;
}

static void add_trouble(struct audit *audit, const struct audit_run *run,
                        struct json_object *review)
{
    struct error ignored;
    struct trouble trouble = { .review = review };
    const struct audit_filter notes = { run->id, .kinds = 1U << AUDIT_KIND_NOTE };
    const struct audit_filter denials = { run->id, .verdicts = 1U << VERDICT_DENY,
                                          .decisions = true, .no_command = true };
    audit_query(audit, &notes, add_note, &trouble, &ignored);
    audit_query(audit, &denials, add_refusal, &trouble, &ignored);
    json_set_int(review, "refusals", trouble.refusals);
    json_set_bool(review, "clean",
                  text_equal(run->state, "exited") && !run->status && !trouble.seen.count);
    hash_table_release(&trouble.seen, NULL);
}

static void add_run(struct audit *audit, const struct audit_run *run, struct json_object *review)
{
    json_set_int(review, "run", run->id);
    json_set_text(review, "name", run->name);
    json_set_text(review, "project", run->project);
    json_set_text(review, "command", run->command);
    json_set_text(review, "state", run->state);
    json_set_int(review, "started_ms", run->started_ms);
    if (run->ended_ms && !text_equal(run->state, "died")) {
        json_set_int(review, "status", run->status);
        json_set_int(review, "ended_ms", run->ended_ms);
        json_set_int(review, "waited_ms", run->waited_ms);
    }
    add_words(audit, run, review);
    add_trouble(audit, run, review);
}

static int read_journal(struct audit *audit, const struct audit_run *run,
                        const struct work_view *view, struct work_changes *changes,
                        struct error *error)
{
    AUTO_DIFF struct diff diff = { 0 };
    const struct diff_options options = { .summary_only = !view->patch_bytes,
                                          .count_lines = true,
                                          .credentials = view->credentials,
                                          .max_bytes = view->patch_bytes };
    int result = diff_make(audit, run, &options, &diff, error);
    for (const struct diff_file *file = diff.files; file < diff.files + diff.count; file++) {
        size_t end = file + 1 < diff.files + diff.count ? file[1].patch_start : diff.patch.length;
        if (file->directory)
            continue;
        *work_changes_add(changes) = (struct work_file){
            .path = compare_show_path(run, file->path),
            .from = file->from ? compare_show_path(run, file->from) : NULL,
            .change = file->change,
            .added = file->lines.added,
            .removed = file->lines.removed,
            .runs_later = runs_later_class(file->path),
            .patch = view->patch_bytes ? memory_copy(buffer_text(&diff.patch) + file->patch_start,
                                                     end - file->patch_start)
                                       : NULL,
        };
    }
    string_list_add_all(&changes->remarks, &diff.refs);
    return result == -ENOENT ? 0 : result;
}

static int rank(const struct work_file *file)
{
    return file->guarded ? 0 : file->runs_later ? 1 : 2;
}

static int later_first(const void *a, const void *b)
{
    const struct work_file *first = a, *second = b;
    return rank(first) - rank(second) ?: strcmp(first->path, second->path);
}

static void add_files(struct work_changes *changes, struct json_object *review)
{
    struct json_object *paths = add_array(review, "changed"), *files = add_array(review, "files");
    int64_t added = 0, removed = 0;
    if (changes->count)
        qsort(changes->files, changes->count, sizeof *changes->files, later_first);
    for (const struct work_file *file = changes->files; file < changes->files + changes->count;
         file++) {
        struct json_object *object = json_object_new_object();
        json_set_text(object, "path", file->path);
        json_set_text(object, "from", file->from);
        json_set_text(object, "change", file->change);
        json_set_int(object, "added", file->added);
        json_set_int(object, "removed", file->removed);
        json_set_text(object, "runs_later", file->runs_later);
        json_set_bool(object, "guarded", file->guarded);
        if (file->patch)
            json_set_text(object, "patch", file->patch);
        json_object_array_add(files, object);
        json_object_array_add(paths, json_from_text(file->path));
        added += file->added;
        removed += file->removed;
    }
    json_set_int(review, "added", added);
    json_set_int(review, "removed", removed);
}

static void add_changes(struct work_changes *changes, struct json_object *review)
{
    AUTO_FREE char *totals = work_changes_totals(changes);
    json_set_text(review, "id", changes->id);
    json_set_text(review, "branch", changes->branch);
    json_set_text(review, "folder", changes->folder);
    json_set_text(review, "into", changes->into);
    json_set_text(review, "totals", totals);
    json_set_strings(review, "commits", &changes->commits);
    json_set_int(review, "uncommitted", (int64_t)changes->uncommitted);
    json_set_strings(review, "conflicts", &changes->conflicts);
    json_set_strings(review, "remarks", &changes->remarks);
    add_files(changes, review);
}

static struct json_object *start_review(const struct work *work)
{
    static const char *const states[] = { "waiting", "merging", "merged", "dropped" };
    static const char *const unknown[] = {
        "run", "project", "state", "status", "prompt", "answer"
    };
    static const char *const lists[] = { "refused", "refused_requests", "limits", "services" };
    struct json_object *review = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        json_set_text(review, unknown[i], NULL);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        add_array(review, lists[i]);
    json_set_bool(review, "clean", false);
    json_set_text(review, "name", work ? work->name : NULL);
    json_set_text(review, "kind", work ? work->kind->name : NULL);
    bool pushed = work && work->state == WORK_MERGED && work->pushed;
    json_set_text(review, "work", pushed ? "pushed" : work ? states[work->state] : NULL);
    json_set_bool(review, "live", work && work->live);
    return review;
}

struct json_object *work_review_make(struct audit *audit, int64_t id, struct work *work,
                                     const struct work_view *view)
{
    struct json_object *review = start_review(work);
    AUTO_WORK_CHANGES struct work_changes changes = { 0 };
    AUTO_FREE char *text = string_format("%" PRId64, id);
    struct audit_run *run = NULL;
    struct error error;
    int result = id ? audit_run_find(audit, text, &run, &error) : 0;
    if (run)
        add_run(audit, run, review);
    /* A live run could swap a file for a symlink while git reads it. Its journal is safe to read.
     */
    if (work && work_waits(work) && !work->live)
        result = work->kind->inspect(audit, work, view, &changes, &error);
    else if (run && (!work || work->live) && !view->no_journal)
        result = read_journal(audit, run, view, &changes, &error);
    if (work && work->kept_folder) {
        changes.folder = string_copy(work->kept_folder);
        string_list_add(&changes.remarks,
                        "that folder has the ignored files, which were not merged");
    }
    add_changes(&changes, review);
    json_set_text(review, "error", result < 0 ? error.message : NULL);
    audit_run_free(run);
    return review;
}
