/* query_work.c - the hub's operations on work that waits to be merged or dropped. */
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/hub/hub_query.h"
#include "tui/hub/step_json.h"
#include "tui/work/work_review.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_FILES = 5000, MAX_TEXT = 1 << 20, MAX_COLUMNS = 200 };

static bool is_ready(const struct work *work)
{
    return work && work_waits(work) && !work->live;
}

static int64_t length_of(struct json_object *review, const char *key)
{
    return (int64_t)json_object_array_length(json_get(review, key, json_type_array));
}

static void copy_field(struct json_object *to, struct json_object *from, const char *key)
{
    json_object_object_add(to, key, json_object_get(json_object_object_get(from, key)));
}

bool query_work_summary(const struct hub_query *query, struct work *work)
{
    static const char *const counted[] = { "files", "commits", "conflicts", "limits", "services" };
    if (!is_ready(work))
        return false;
    const struct work_view view = { .totals_only = true };
    AUTO_JSON struct json_object *review = work_review_make(query->audit, work->run, work, &view);
    AUTO_FREE char *branch = json_get_text(review, "branch");
    step_json_set_brief(query->reply, "branch", branch);
    json_set_bool(query->reply, "work", true);
    copy_field(query->reply, review, "added");
    copy_field(query->reply, review, "removed");
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        json_set_int(query->reply, counted[i], length_of(review, counted[i]));
    return true;
}

bool query_work_diff(const struct hub_query *query, int64_t run, size_t max_patch)
{
    AUTO_WORK_LIST struct work_list list = { 0 };
    work_list_all(query->audit, &list, &(struct error){ "" });
    struct work *work = work_of_run(&list, run);
    if (!is_ready(work))
        return false;
    const struct work_view view = { max_patch, .is_for_review = true };
    AUTO_JSON struct json_object *review = work_review_make(query->audit, run, work, &view);
    if (json_get_name(review, "error"))
        return false;
    AUTO_FREE char *too_long = string_format("# See: gatehouse review %" PRId64 " --diff\n", run);
    struct json_object *files = hub_query_add_array(query, "files");
    size_t bytes = 0;
    for (size_t i = 0; i < (size_t)MIN(length_of(review, "files"), MAX_FILES); i++) {
        struct json_object *file =
            json_object_array_get_idx(json_get(review, "files", json_type_array), i);
        const char *patch = json_get_name(file, "patch");
        if (!patch || bytes + strlen(patch) > max_patch)
            json_set_text(file, "patch", too_long);
        else
            bytes += strlen(patch);
        json_object_object_add(file, "name", json_object_get(json_object_object_get(file, "path")));
        json_object_array_add(files, json_object_get(file));
    }
    AUTO_STRINGS struct string_list remarks = { 0 };
    if (length_of(review, "files") > MAX_FILES)
        string_list_give(&remarks, string_format("%" PRId64 " more files",
                                                 length_of(review, "files") - MAX_FILES));
    if (length_of(review, "conflicts"))
        string_list_add(&remarks, "it has conflicts");
    json_get_strings(review, "remarks", &remarks);
    json_set_strings(query->reply, "remarks", &remarks);
    return true;
}

/* The `action` is merge, pr or drop. Gives the subcommand's `status` and what it `said`. */
static int run_action(const struct hub_query *query, const char *id, bool guarded, bool dry_run,
                      struct error *error)
{
    const char *action = json_get_name(query->message, "action");
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    bool merges = text_equal(action, "merge") || text_equal(action, "pr");
    if (!merges && (dry_run || !text_equal(action, "drop")))
        return dry_run ? 0 : error_message(error, EINVAL, "the action is merge, pr or drop");
    string_list_add(&argv, "gatehouse");
    string_list_add(&argv, merges ? "merge" : "drop");
    string_list_give(&argv, string_format("%" PRId64, MAX(json_get_int(query->message, "run"), 0)));
    if (merges)
        string_list_give(&argv, string_format("--id=%s", id ?: ""));
    if (text_equal(action, "pr"))
        string_list_add(&argv, "--pr");
    if (merges && guarded)
        string_list_add(&argv, "--guarded");
    if (dry_run)
        string_list_add(&argv, "--dry-run");
    int status = hub_query_run_subcommand(&argv, &output, error);
    json_set_int(query->reply, "status", status);
    json_set_bytes(query->reply, "said", buffer_text(&output), MIN(output.length, MAX_TEXT));
    return MIN(status, 0);
}

/* The review of a `run` as `text` of so many `columns`, with the work's `id` and the number of its
 * `guarded` files; and with an `action`, whether that would be refused. */
int query_work(const struct hub_query *query, struct error *error)
{
    AUTO_WORK_LIST struct work_list list = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    int64_t run = json_get_int(query->message, "run"), guarded = 0;
    int result = work_list_all(query->audit, &list, error);
    if (result < 0)
        return result;
    struct work *work = work_of_run(&list, run);
    const struct work_view view = { .is_for_review = true };
    AUTO_JSON struct json_object *review = work_review_make(query->audit, run, work, &view);
    int64_t columns = MIN(MAX(json_get_int(query->message, "columns"), 0), MAX_COLUMNS);
    work_review_text(review, REVIEW_WHOLE, (size_t)columns, &text);
    for (size_t i = 0; i < (size_t)length_of(review, "files"); i++)
        guarded += json_get_bool(
            json_object_array_get_idx(json_get(review, "files", json_type_array), i), "guarded");
    bool cut = text.length > MAX_TEXT;
    if (cut) {
        buffer_resize(&text, MAX_TEXT);
        buffer_add_text(&text, "\n[and more]");
    }
    json_set_text(query->reply, "text", buffer_text(&text));
    json_set_bool(query->reply, "waits", is_ready(work));
    json_set_int(query->reply, "guarded", guarded);
    copy_field(query->reply, review, "id");
    copy_field(query->reply, review, "clean");
    /* A change that the text had no room for cannot be accepted from it. */
    return is_ready(work) ? run_action(query, json_get_name(review, "id"), !cut, true, error) : 0;
}

/* A merge is made only if the work still has the `id` that was shown. */
int query_settle_work(const struct hub_query *query, struct error *error)
{
    return run_action(query, json_get_name(query->message, "id"),
                      json_get_bool(query->message, "guarded"), false, error);
}
