/* query_runs.c - the hub's operations that list runs, sum one up, and mark it as reviewed. */
#include "audit/query/steps.h"
#include "audit/undo/diff.h"
#include "audit/undo/git_refs.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/control/run_json.h"
#include "tui/hub/hub_query.h"
#include "tui/hub/step_json.h"
#include "tui/work/trial.h"

#include <sys/param.h>

#define NOTE_REVIEWED "reviewed"

/* Of the newest so many runs, those that are still to review are listed as such. So is an
 * older one whose work waits. */
enum { RUNS_A_PAGE = 200 };

struct review_state {
    bool waits;
    bool reviewed;
};

/* Only `x` takes work that waits off the list, and work that was brought back is listed again. */
static int note_review(const struct audit_row *row, void *data)
{
    struct review_state *state = data;
    if (text_equal(row->op, NOTE_REVIEWED) || text_equal(row->op, NOTE_WORK))
        state->reviewed = !state->waits || text_equal(row->op, NOTE_REVIEWED);
    return 0;
}

static bool is_refusal(const struct audit_row *row)
{
    return row->verdict == VERDICT_DENY && !text_starts(row->rule ?: "", "decline ");
}

static int stop_at_work(const struct audit_row *row, void *data)
{
    return is_refusal(row) ||
           (row->request.kind == KIND_WRITE && path_within(row->target, row->workspace));
}

static int count_refusal(const struct audit_row *row, void *count)
{
    *(int64_t *)count += is_refusal(row) ? row->count : 0;
    return 0;
}

static bool has_waiting_work(const struct work_list *list, int64_t run)
{
    const struct work *work = work_of_run(list, run);
    return work && work->run == run && work_waits(work);
}

/* Whether it has ended, did something that a person would look at, and nobody has done so. */
static bool is_to_review(struct audit *audit, const struct work_list *list,
                         const struct audit_run *run)
{
    struct error ignored;
    struct review_state state = { .waits = has_waiting_work(list, run->id) };
    AUTO_AUDIT_PROMPTS struct audit_prompts prompts = { 0 };
    const struct audit_filter notes = { run->id, .kinds = 1U << AUDIT_KIND_NOTE };
    const struct audit_filter work = { run->id, .decisions = true, .notable = true,
                                       .no_command = true };
    if (text_equal(run->state, "running") ||
        (audit_query(audit, &notes, note_review, &state, &ignored) == 0 && state.reviewed))
        return false;
    audit_prompts_read(audit, run->id, 0, 1, &prompts, &ignored);
    return state.waits || prompts.count ||
           audit_query(audit, &work, stop_at_work, NULL, &ignored) > 0;
}

static void add_last_turn(struct audit *audit, const struct audit_run *run,
                          struct json_object *object)
{
    struct error ignored;
    AUTO_AUDIT_PROMPTS struct audit_prompts prompts = { 0 };
    audit_prompts_read(audit, run->id, 0, 0, &prompts, &ignored);
    if (!prompts.count)
        return;
    step_json_set_brief(object, "prompt", prompts.items[prompts.count - 1].text);
    step_json_set_brief(object, "answer", prompts.items[prompts.count - 1].answer);
}

static struct json_object *describe(struct audit *audit, const struct audit_run *run)
{
    struct json_object *object = run_record_to_json(run);
    step_json_set_brief(object, "command", run->command);
    json_set_text(object, "state", run->state);
    json_set_int(object, "status", run->status);
    json_set_int(object, "ended_ms", run->ended_ms);
    add_last_turn(audit, run, object);
    return object;
}

static int add_id(const struct audit_run *run, void *ids)
{
    buffer_add(ids, &run->id, sizeof run->id);
    return 0;
}

static bool mentions(struct json_object *run, const char *text)
{
    static const char *const fields[] = { "name", "command", "workspace", "prompt" };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (strcasestr(json_get_name(run, fields[i]) ?: "", text))
            return true;
    return false;
}

/* Newest first: a page of those `before` an id that `match`, or those `to_review`. */
int query_runs(const struct hub_query *query, struct error *error)
{
    AUTO_BUFFER struct buffer ids = { 0 };
    int result = audit_run_each(query->audit, add_id, &ids, error);
    int64_t before = json_get_int(query->message, "before") ?: INT64_MAX;
    bool to_review = json_get_bool(query->message, "to_review");
    const char *match = json_get_name(query->message, "match") ?: "";
    struct json_object *runs = hub_query_add_array(query, "runs");
    AUTO_WORK_LIST struct work_list list = { 0 };
    if (to_review)
        work_list_all(query->audit, &list, &(struct error){ "" });
    size_t left = ids.length / sizeof(int64_t), taken = 0;
    while (result == 0 && left && (taken < RUNS_A_PAGE || list.count)) {
        int64_t id = ((const int64_t *)ids.data)[--left];
        struct audit_run *run;
        if (id >= before || (taken >= RUNS_A_PAGE && !has_waiting_work(&list, id)) ||
            (result = hub_query_find_run(query, id, &run, error)) < 0)
            continue;
        bool wanted = !to_review || is_to_review(query->audit, &list, run);
        AUTO_JSON struct json_object *object = wanted ? describe(query->audit, run) : NULL;
        wanted = wanted && mentions(object, match);
        if (wanted)
            json_object_array_add(runs, TAKE(object));
        taken += wanted || to_review;
        audit_run_free(run);
    }
    json_set_bool(query->reply, "more", left);
    return result;
}

/* The branch that the workspace is on now, or NULL. The caller frees it. */
static char *read_branch(const char *workspace)
{
    AUTO_FREE char *folder = path_join(workspace, ".git");
    AUTO_BUFFER struct buffer link = { 0 };
    git_read_file(folder, &link);
    if (text_starts(buffer_text(&link), "gitdir: ")) {
        char *named = link.data + strlen("gitdir: ");
        named[strcspn(named, "\r\n")] = '\0';
        free(folder);
        folder = *named == '/' ? string_copy(named) : path_join(workspace, named);
    }
    AUTO_FREE char *path = path_join(folder, "HEAD");
    AUTO_FREE char *head = git_refs_read_loose(path);
    const char *start = "ref: refs/heads/";
    bool named = head && text_starts(head, start) && !text_ends(head, "/.invalid");
    return named ? string_copy(head + strlen(start)) : NULL;
}

static void add_changes(const struct hub_query *query, const struct audit_run *run)
{
    struct error ignored;
    AUTO_DIFF struct diff diff = { 0 };
    const struct diff_options options = { .summary_only = true, .count_lines = true };
    int64_t files = 0, added = 0, removed = 0;
    trial_diff_make(query->audit, run, &options, &diff, &ignored);
    for (const struct diff_file *file = diff.files; file < diff.files + diff.count; file++) {
        files += !file->directory;
        added += file->lines.added;
        removed += file->lines.removed;
    }
    json_set_int(query->reply, "files", files);
    json_set_int(query->reply, "added", added);
    json_set_int(query->reply, "removed", removed);
}

int query_summary(const struct hub_query *query, struct error *error)
{
    struct audit_run *run;
    int result = hub_query_find_run(query, json_get_int(query->message, "run"), &run, error);
    if (result < 0)
        return result;
    AUTO_WORK_LIST struct work_list list = { 0 };
    if (!text_equal(run->state, "running"))
        work_list_all(query->audit, &list, &(struct error){ "" });
    if (!query_work_summary(query, work_of_run(&list, run->id))) {
        AUTO_FREE char *branch = read_branch(run->workspace);
        step_json_set_brief(query->reply, "branch", branch);
        add_changes(query, run);
    }
    json_set_bool(query->reply, "to_review", is_to_review(query->audit, &list, run));
    json_set_bool(query->reply, "ended", !text_equal(run->state, "running"));
    if (!text_equal(run->state, "running")) {
        int64_t refusals = 0;
        const struct audit_filter denials = { run->id, .verdicts = 1U << VERDICT_DENY,
                                              .decisions = true, .no_command = true };
        result = audit_query(query->audit, &denials, count_refusal, &refusals, error);
        json_set_int(query->reply, "refusals", refusals);
    }
    audit_run_free(run);
    return result;
}

int query_mark_reviewed(const struct hub_query *query, struct error *error)
{
    struct audit_run *run;
    int result = hub_query_find_run(query, json_get_int(query->message, "run"), &run, error);
    if (result < 0)
        return result;
    AUTO_FREE char *text = string_format("by %s", query->who);
    AUTO_WORK_LIST struct work_list list = { 0 };
    work_list_all(query->audit, &list, &(struct error){ "" });
    if (is_to_review(query->audit, &list, run))
        result = audit_note(query->audit, run->id, NOTE_REVIEWED, text, error);
    audit_run_free(run);
    return result;
}
