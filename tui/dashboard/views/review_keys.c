#include "tui/dashboard/views/review_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/diff_view.h"
#include "tui/dashboard/views/events_view.h"
#include "tui/dashboard/views/history_view.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/views/runs_view.h"
#include "tui/dashboard/views/timeline_keys.h"

#include <inttypes.h>

char *review_subject_name(struct review_subject subject)
{
    return subject.step ? string_format("Step %" PRId64 " of %s", subject.step, subject.label)
                        : string_copy(subject.label);
}

struct review_subject review_keys_subject(struct dashboard *dashboard)
{
    const struct dashboard_view *front = state_front(dashboard);
    const struct run_timeline *timeline = &dashboard->timeline;
    if (front == &diff_view)
        return diff_view_subject(dashboard);
    if (front == &events_view)
        return events_view_subject(dashboard);
    if (front == &history_view)
        return history_view_subject(dashboard);
    if (timeline_keys_have_focus(dashboard)) {
        const struct run_step_row *step = run_timeline_step(timeline);
        return (struct review_subject){ timeline->link, timeline->run, step ? step->number : 0,
                                        timeline->label };
    }
    const struct known_run *run = run_keys_find_run(dashboard, false);
    return run ? (struct review_subject){ run->link, run->id, 0, run->label }
               : (struct review_subject){ 0 };
}

void review_keys_diff(struct dashboard *dashboard)
{
    struct review_subject subject = review_keys_subject(dashboard);
    if (subject.link)
        diff_view_open(dashboard, subject);
}

void review_keys_events(struct dashboard *dashboard)
{
    const struct dashboard_view *front = state_front(dashboard);
    if (front == &events_view)
        return;
    bool has_runs = front == &runs_view ? dashboard->runs.count > 0 : dashboard->subview_count > 0;
    events_view_open(dashboard,
                     has_runs ? review_keys_subject(dashboard) : (struct review_subject){ 0 });
}

void review_keys_add_output(struct page *page, struct json_object *reply)
{
    AUTO_FREE char *text = json_get_text(reply, "text");
    page->hangs = true;
    page_add_lines(page, NULL, STYLE_PLAIN, text);
}

static struct json_object *new_message(const char *op, int64_t run, int64_t step)
{
    struct json_object *message = hub_link_message(op);
    json_set_int(message, "run", run);
    json_set_int(message, "step", step);
    return message;
}

static void on_report(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    if (dialog)
        review_keys_add_output(&dialog->page, reply);
}

void review_keys_report(struct dashboard *dashboard)
{
    struct review_subject subject = review_keys_subject(dashboard);
    if (!subject.link)
        return;
    struct dialog *dialog = dialog_open(dashboard, "Report of %s", subject.label);
    page_add(&dialog->page, NULL, STYLE_DIM, "Reading...");
    hub_link_call(subject.link, new_message("report", subject.run, 0),
                  (struct hub_call){ .replied = on_report, .token = dialog->token });
}

/* The last line says how to take the undo back, or what went wrong. */
static void on_undone(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    if (!state_check_reply(dashboard, reply, "undo"))
        return;
    AUTO_FREE char *text = json_get_text(reply, "text") ?: string_copy("");
    for (size_t length = strlen(text); length && text[length - 1] == '\n';)
        text[--length] = '\0';
    const char *last = strrchr(text, '\n');
    bool done = json_get_int(reply, "status") == 0;
    state_flash(dashboard, done ? STYLE_GOOD : STYLE_ALARM, "%s %.400s",
                done ? "Undone." : "Not all was undone:", last ? last + 1 : text);
}

static void on_undo_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    struct json_object *message = new_message("undo", dialog->subject, dialog->detail);
    json_set_text(message, "plan", dialog->text);
    hub_link_call(dialog->link, message,
                  (struct hub_call){ .replied = on_undone, .changes = true });
    if (state_front(dashboard) == &diff_view)
        state_close_subview(dashboard);
}

/* Only now, with the plan on its way to the screen, does y do anything. */
static void on_undo_plan(struct dashboard *dashboard, const struct hub_call *call,
                         struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    if (!dialog)
        return;
    page_add(&dialog->page, NULL, STYLE_STRONG, dialog->text);
    review_keys_add_output(&dialog->page, reply);
    free(dialog->text);
    dialog->text = label_field(reply, "plan");
    if (json_get_int(reply, "status") != 0 || json_get_bool(reply, "empty"))
        return;
    page_add(&dialog->page, NULL, STYLE_DIM,
             "Only files go back. What was read or sent stays known.");
    dialog->yes = string_copy(dialog->detail ? "undo this step" : "undo the whole run");
    dialog->confirmed = on_undo_confirmed;
}

void review_keys_undo(struct dashboard *dashboard)
{
    struct review_subject subject = review_keys_subject(dashboard);
    bool in_timeline = timeline_keys_have_focus(dashboard);
    if (in_timeline && !subject.step) {
        state_flash(dashboard, STYLE_WARN, "That is no step. U in the list of runs undoes a run");
        return;
    }
    if (!subject.link)
        return;
    struct dialog *dialog = subject.step ? dialog_open(dashboard, "Undo step %" PRId64 " of %s?",
                                                       subject.step, subject.label)
                                         : dialog_open(dashboard, "Undo all of %s?", subject.label);
    dialog->link = subject.link;
    dialog->subject = subject.run;
    dialog->detail = subject.step;
    dialog->text = in_timeline ? string_copy(run_timeline_step(&dashboard->timeline)->title) : NULL;
    page_add(&dialog->page, NULL, STYLE_DIM, "Comparing...");
    hub_link_call(subject.link, new_message("try_undo", subject.run, subject.step),
                  (struct hub_call){ .replied = on_undo_plan, .token = dialog->token });
}
