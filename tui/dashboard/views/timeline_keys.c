#include "tui/dashboard/views/timeline_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/review_keys.h"
#include "tui/dashboard/views/runs_view.h"
#include "tui/dashboard/views/timeline_pane.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_DETAILS = 2000 };

bool timeline_keys_have_focus(const struct dashboard *dashboard)
{
    const struct dashboard_view *front = state_front(dashboard);
    return dashboard->timeline.link &&
           (front == &timeline_view || (front == &runs_view && dashboard->pane == PANE_TIMELINE));
}

/* Returns false if no timeline is in sight. */
static bool take_focus(struct dashboard *dashboard)
{
    if (state_front(dashboard) == &runs_view && dashboard->runs.count)
        dashboard->pane = PANE_TIMELINE;
    return timeline_keys_have_focus(dashboard);
}

static void add_field(struct page *page, const char *label, enum draw_style style,
                      struct json_object *reply, const char *key)
{
    AUTO_FREE char *text = json_get_text(reply, key);
    page_add_lines(page, label, style, text);
}

/* What the agent reported comes first, and apart from what gatehouse saw. */
static void on_details(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    if (!dialog)
        return;
    struct page *page = &dialog->page;
    bool claimed = json_get_bool(reply, "claimed");
    add_field(page, "You asked", STYLE_KEY, reply, "prompt");
    add_field(page, "It answered", STYLE_PLAIN, reply, "answer");
    add_field(page, "Its reason", STYLE_PLAIN, reply, "intent");
    add_field(page, "Subagent", STYLE_PLAIN, reply, "subagent");
    if (claimed)
        add_field(page, "Tool", STYLE_PLAIN, reply, "tool");
    add_field(page, claimed ? "Input" : "Command", STYLE_STRONG, reply, "summary");
    if (!json_get(reply, "parts", json_type_array))
        return;
    size_t count = label_length(reply, "parts");
    if (page->count)
        page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_STRONG, count ? "What gatehouse saw" : "gatehouse saw no effects.");
    for (size_t i = 0; i < MIN(count, MAX_DETAILS); i++) {
        struct json_object *part = label_item(reply, "parts", i);
        AUTO_FREE char *text = json_get_text(part, "text");
        page_add(page, draw_symbol("•", "-"), run_timeline_part_style(json_get_name(part, "kind")),
                 text);
    }
}

static const struct key_action step_actions[] = {
    { { 'v' }, "v", "diff", NULL, review_keys_diff, NULL },
    { { 'U' }, "U", "undo step", NULL, review_keys_undo, NULL },
    { { PRESS_ENTER, 'e' }, "Enter", "events", NULL, review_keys_events, NULL },
    { .run = NULL },
};

void timeline_keys_inspect(struct dashboard *dashboard)
{
    struct run_timeline *timeline = &dashboard->timeline;
    const struct timeline_row *row = run_timeline_row(timeline);
    const struct run_step_row *step = run_timeline_step(timeline);
    if (!row)
        return;
    struct json_object *message = hub_link_message("step");
    struct dialog *dialog;
    json_set_int(message, "run", timeline->run);
    json_set_int(message, "index", (int64_t)row->index);
    if (!step) {
        json_set_int(message, "prompt", timeline->prompts[row->index].number);
        dialog = dialog_open(dashboard, "Prompt %" PRId64, timeline->prompts[row->index].number);
    } else if (step->number) {
        dialog = dialog_open(dashboard, "Step %" PRId64 ", at %s: %s", step->number,
                             label_clock(step->started_ms).text, step->status);
        dialog->actions = step_actions;
    } else {
        dialog = dialog_open(dashboard, "No step accounts for this");
    }
    timeline->stays = true;
    hub_link_call(timeline->link, message,
                  (struct hub_call){ .replied = on_details, .token = dialog->token });
}

static void go_on(struct dashboard *dashboard, int direction)
{
    struct run_timeline *timeline = &dashboard->timeline;
    if (timeline->search && !run_timeline_next_match(timeline, direction))
        state_flash(dashboard, STYLE_WARN, "Not found: %s", timeline->search);
    else if (!timeline->search && !run_timeline_next_notable(timeline, direction))
        state_flash(dashboard, STYLE_PLAIN,
                    timeline->loaded ? "No step stands out" : "Still reading");
}

void timeline_keys_next(struct dashboard *dashboard)
{
    if (take_focus(dashboard))
        go_on(dashboard, dashboard->last_key == 'n' ? 1 : -1);
}

void timeline_keys_prompt(struct dashboard *dashboard)
{
    if (take_focus(dashboard))
        run_timeline_next_prompt(&dashboard->timeline, dashboard->last_key == ']' ? 1 : -1);
}

static void set_search(struct dashboard *dashboard, const char *text)
{
    free(dashboard->timeline.search);
    dashboard->timeline.search = *text ? string_copy(text) : NULL;
    if (*text)
        go_on(dashboard, 1);
}

void timeline_keys_search(struct dashboard *dashboard)
{
    const char *example = "a prompt, command, file or host; or failed";
    if (take_focus(dashboard))
        prompt_open(dashboard, (struct prompt_spec){ "Search:", example, false, set_search }, NULL);
}

void timeline_keys_narrow(struct dashboard *dashboard)
{
    if (!take_focus(dashboard))
        return;
    dashboard->timeline.only_notable = !dashboard->timeline.only_notable;
    run_timeline_build(&dashboard->timeline);
}

bool timeline_keys_clear(struct dashboard *dashboard)
{
    bool narrowed = dashboard->timeline.search || dashboard->timeline.only_notable;
    set_search(dashboard, "");
    if (dashboard->timeline.only_notable)
        timeline_keys_narrow(dashboard);
    return narrowed;
}

static void back(struct dashboard *dashboard)
{
    if (!timeline_keys_clear(dashboard))
        state_close_subview(dashboard);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    timeline_pane_refresh(dashboard);
    timeline_pane_draw(dashboard, draw_frame(area, STYLE_DIM), 0);
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    run_timeline_move(&dashboard->timeline, rows);
}

static const struct key_action actions[] = {
    { { PRESS_ESCAPE }, "Esc", "back", "clear the search, or go back to the runs", back, NULL },
    { { PRESS_ENTER },
      "Enter",
      "open",
      "all of the step, and then its events",
      timeline_keys_inspect,
      NULL },
    TIMELINE_ACTIONS,
    REVIEW_ACTIONS("diff", "undo step", "report"),
    { { 'e' }, "e", "events", NULL, review_keys_events, NULL },
    { .run = NULL },
};

const struct dashboard_view timeline_view = {
    .name = "Timeline",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
};
