#include "tui/dashboard/views/work_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/diff_view.h"
#include "tui/dashboard/views/runs_view.h"

#include <sys/param.h>

enum { MAX_TEXT_COLUMNS = 100, FRAME_COLUMNS = 8 };

static const struct work_action {
    int key;
    const char *name; /* as the hub knows it */
    const char *title;
    const char *yes;
    const char *doing;
} work_actions[] = {
    { 'R', NULL, "Review of", NULL, NULL },
    { 'a', "merge", "Merge the work of", "merge", "Merging" },
    { 'd', "drop", "Drop the work of", "drop", "Dropping" },
    { 'P', "pr", "Open a pull request for", "push and open it", "Pushing" },
};

/* A dialog's `detail` is its action's index, with this bit if it has shown guarded files. */
enum { SHOWS_GUARDED = 0x100 };

static const struct work_action *action_of(const struct dialog *dialog)
{
    return &work_actions[dialog->detail & ~SHOWS_GUARDED];
}

static struct json_object *new_message(const char *op, const struct dialog *dialog)
{
    struct json_object *message = hub_link_message(op);
    json_set_int(message, "run", dialog->subject);
    json_set_text(message, "action", action_of(dialog)->name);
    return message;
}

static char *take_said(struct json_object *reply)
{
    char *said = json_get_text(reply, "said") ?: string_copy("");
    for (size_t length = strlen(said); length && said[length - 1] == '\n';)
        said[--length] = '\0';
    return said;
}

/* The next summaries say which work still waits, and which now has a conflict. */
static void refresh_work(struct dashboard *dashboard, const struct hub_link *link)
{
    for (size_t i = 0; i < dashboard->runs.count; i++)
        if (dashboard->runs.items[i]->link == link && dashboard->runs.items[i]->has_work)
            dashboard->runs.items[i]->summary_version = 0;
}

static void on_settled(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    refresh_work(dashboard, call->link);
    if (!state_check_reply(dashboard, reply, "do that"))
        return;
    AUTO_FREE char *said = take_said(reply);
    bool done = json_get_int(reply, "status") == 0;
    state_flash(dashboard, done ? STYLE_GOOD : STYLE_ALARM, "%.*s",
                (int)MIN(strcspn(said, "\n"), 400), said);
    /* It would take the keys that a person means for something else. */
    if (dashboard->dialog || state_front(dashboard) != &runs_view)
        return;
    struct dialog *dialog = dialog_open(dashboard, done ? "Done" : "Not done");
    page_add_lines(&dialog->page, NULL, done ? STYLE_PLAIN : STYLE_ALARM, said);
}

static void on_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    struct json_object *message = new_message("settle_work", dialog);
    json_set_text(message, "id", dialog->text);
    json_set_bool(message, "guarded", dialog->detail & SHOWS_GUARDED);
    hub_link_call(dialog->link, message,
                  (struct hub_call){ .replied = on_settled, .changes = true });
    state_flash(dashboard, STYLE_DIM, "%s...", action_of(dialog)->doing);
    if (state_front(dashboard) == &diff_view)
        state_close_subview(dashboard);
}

/* The text is gatehouse's own layout, in which the run's words are always indented further. */
static enum draw_style style_of(const char *line, enum draw_style above)
{
    static const char *const bad[] = { "  Refused", "  Limits", "  Services", "  Conflicts" };
    static const char *const notable[] = { "  Runs later", "  Waited", "  Note" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (text_starts(line, bad[i]))
            return STYLE_BAD;
    for (size_t i = 0; i < COUNT_OF(notable); i++)
        if (text_starts(line, notable[i]))
            return STYLE_WARN;
    if (*line == '+' || *line == '-')
        return *line == '+' ? STYLE_GOOD : STYLE_BAD;
    return text_starts(line, "     ") ? above : STYLE_PLAIN;
}

static void add_review(struct page *page, struct json_object *reply)
{
    AUTO_FREE char *text = json_get_text(reply, "text");
    enum draw_style style = STYLE_PLAIN;
    page->hangs = true;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && (rest || *line);) {
        style = line != text                    ? style_of(line, style)
                : json_get_bool(reply, "clean") ? STYLE_GOOD
                                                : STYLE_BAD;
        page_add(page, NULL, style, line);
    }
}

/* Only now, with the review on its way to the screen, does y do anything. */
static void on_review(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    if (!dialog)
        return;
    const struct work_action *action = action_of(dialog);
    AUTO_FREE char *said = take_said(reply);
    bool waits = json_get_bool(reply, "waits"), refused = json_get_int(reply, "status");
    bool guarded = *said && !refused && json_get_int(reply, "guarded");
    if (action->name && !waits)
        page_add(&dialog->page, NULL, STYLE_ALARM, "It has no finished work that waits.");
    else if (refused)
        page_add(&dialog->page, NULL, STYLE_ALARM,
                 strstr(said, "gatehouse: ") ? strstr(said, "gatehouse: ") + strlen("gatehouse: ")
                                             : said);
    else if (guarded)
        page_add(&dialog->page, NULL, STYLE_ALARM,
                 "It changes guarded files in ways that you have not approved. Their diffs are at "
                 "the end.");
    add_review(&dialog->page, reply);
    if (!waits)
        refresh_work(dashboard, dialog->link);
    if (!action->name || !waits || refused)
        return;
    dialog->text = label_field(reply, "id");
    dialog->detail |= guarded ? SHOWS_GUARDED : 0;
    dialog->yes = string_format("%s%s", action->yes, guarded ? ", guarded files too" : "");
    dialog->confirmed = on_confirmed;
}

void work_keys_open(struct dashboard *dashboard)
{
    struct review_subject subject = review_keys_subject(dashboard);
    size_t index = COUNT_OF(work_actions) - 1;
    while (index && work_actions[index].key != dashboard->last_key)
        index--;
    if (!subject.link)
        return;
    struct dialog *dialog = dialog_open(dashboard, "%s %s%s", work_actions[index].title,
                                        subject.label, index ? "?" : "");
    dialog->link = subject.link;
    dialog->subject = subject.run;
    dialog->detail = (int64_t)index;
    page_add(&dialog->page, NULL, STYLE_DIM, "Comparing...");
    struct json_object *message = new_message("work", dialog);
    json_set_int(message, "columns",
                 MIN(dashboard->screen.columns - FRAME_COLUMNS, MAX_TEXT_COLUMNS));
    hub_link_call(subject.link, message,
                  (struct hub_call){ .replied = on_review, .token = dialog->token });
}

bool work_keys_apply_to_diff(const struct dashboard *dashboard)
{
    if (state_front(dashboard) != &diff_view)
        return false;
    struct review_subject subject = diff_view_subject(dashboard);
    const struct known_run *run = known_runs_find(&dashboard->runs, subject.link, subject.run);
    return run && run->has_work && !subject.step;
}
