#include "tui/dashboard/views/timeline_pane.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MIN_INTERVAL_MS = 100,
    RETRY_MS = 2000,
    TOOL_WIDTH = 6,
    MARK_WIDTH = 3,
    LONG_STEP_MS = 1000
};

void timeline_pane_choose(struct dashboard *dashboard, struct hub_link *link, int64_t run,
                          const char *label)
{
    struct run_timeline *timeline = &dashboard->timeline;
    if (timeline->link == link && timeline->run == run)
        return;
    /* With a key held down, only the run that it stops on is read. */
    bool fetching = timeline->fetching && timeline->link == link;
    run_timeline_release(timeline);
    *timeline = (struct run_timeline){ link, run, string_copy(label), .fetching = fetching,
                                       .token = ++dashboard->last_token };
}

static void on_timeline(struct dashboard *dashboard, const struct hub_call *call,
                        struct json_object *reply)
{
    struct run_timeline *timeline = &dashboard->timeline;
    timeline->fetching &= call->link != timeline->link;
    if (call->token != timeline->token)
        return;
    free(TAKE(timeline->error));
    timeline->begun = json_get_bool(reply, "ok");
    bool more = json_get_bool(reply, "more");
    /* A large run that keeps changing takes at most a third of the hub's time. */
    int64_t rest_ms = MAX(2 * (dashboard->now_ms - timeline->asked_ms), MIN_INTERVAL_MS);
    timeline->due_ms = dashboard->now_ms + (!timeline->begun ? RETRY_MS : more ? 0 : rest_ms);
    /* A reply that goes on from the one before has not looked at what is new. */
    if (!timeline->begun || more || !json_get(reply, "prompts", json_type_array))
        timeline->version = 0;
    if (!timeline->begun) {
        timeline->error = label_field(reply, "error");
    } else if (!run_timeline_take(timeline, reply)) {
        timeline->error = string_copy("too long to show whole; `gatehouse timeline` prints it");
        timeline->due_ms = INT64_MAX;
    }
    timeline->loaded |= timeline->begun && !more;
}

void timeline_pane_refresh(struct dashboard *dashboard)
{
    struct run_timeline *timeline = &dashboard->timeline;
    struct hub_link *link = timeline->link;
    if (timeline->fetching || link->state != LINK_UP || timeline->version == link->history_version)
        return;
    if (dashboard->now_ms < timeline->due_ms) {
        state_wake_at(dashboard, timeline->due_ms);
        return;
    }
    struct json_object *message = hub_link_message("timeline");
    json_set_int(message, "run", timeline->run);
    json_set_bool(message, "fresh", !timeline->begun);
    timeline->fetching = true;
    timeline->version = link->history_version;
    timeline->asked_ms = dashboard->now_ms;
    hub_link_call(link, message,
                  (struct hub_call){ .replied = on_timeline, .token = timeline->token });
}

/* The agents' own names for their commonest tools differ. */
static const char *name_tool(const char *tool)
{
    static const char *const names[][2] = {
        { "command", "run" },
        { "Bash", "run" },
        { "run_shell_command", "run" },
        { "Read", "read" },
        { "read_file", "read" },
        { "read_many_files", "read" },
        { "Edit", "edit" },
        { "replace", "edit" },
        { "apply_patch", "edit" },
        { "NotebookEdit", "edit" },
        { "Write", "write" },
        { "write_file", "write" },
        { "Grep", "search" },
        { "grep_search", "search" },
        { "Glob", "list" },
        { "glob", "list" },
        { "list_directory", "list" },
        { "WebFetch", "fetch" },
        { "web_fetch", "fetch" },
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i][0], tool))
            return names[i][1];
    return tool;
}

void timeline_pane_draw_mark(struct pen *pen, const struct run_step_row *step)
{
    static const char *const marks[] = { "", " *", " !", "!!" };
    pen_cell(pen, step->rank >= RANK_RISK ? STYLE_ALARM : STYLE_WARN, marks[step->rank],
             MARK_WIDTH - 1, CUT_END);
}

static void draw_status(struct pen *pen, const struct run_step_row *step)
{
    bool running = text_equal(step->status, "running");
    int64_t took_ms = (running ? clock_wall_ms() : step->ended_ms) - step->started_ms;
    if (took_ms >= LONG_STEP_MS)
        pen_right(pen, STYLE_DIM, label_span(took_ms).text, 0);
    if (*step->status && !text_equal(step->status, "ok"))
        pen_right(pen,
                  running                               ? STYLE_GOOD
                  : text_starts(step->status, "failed") ? STYLE_BAD
                                                        : STYLE_KEY,
                  step->status, 0);
}

void timeline_pane_draw_step(struct pen *pen, const struct run_step_row *step, bool with_effects)
{
    bool undone = text_equal(step->status, "undone");
    enum draw_style style = undone || !step->number ? STYLE_DIM
                            : step->rank            ? STYLE_STRONG
                                                    : STYLE_PLAIN;
    pen_cell(pen, STYLE_DIM, name_tool(step->tool), TOOL_WIDTH, CUT_END);
    int room = pen->end - pen->column;
    pen->end--;
    draw_status(pen, step);
    if (!with_effects || !step->part_count) {
        pen_text(pen, style, step->title);
        return;
    }
    /* The effects line up, unless a title needs room that they leave. */
    int needed = -2;
    for (size_t i = 0; i < step->part_count; i++)
        needed += glyphs_width(step->parts[i].text) + 2;
    int spare = pen->end - pen->column - needed - 2, title = glyphs_width(step->title);
    pen_cell(pen, style, step->title, MAX(room * 9 / 20, MIN(spare, title)), CUT_END);
    for (size_t i = 0; i < step->part_count; i++) {
        pen_text(pen, STYLE_DIM, i ? "; " : " ");
        pen_text(pen, undone ? STYLE_DIM : step->parts[i].style, step->parts[i].text);
    }
}

void timeline_pane_draw_words(struct pen *pen, enum draw_style style, const char *text)
{
    AUTO_FREE char *line = string_format("\"%s\"", text);
    for (char *at = line; (at = strchr(at, '\n'));)
        *at = ' ';
    pen_text(pen, style, line);
}

static void draw_prompt(struct pen *pen, const struct run_prompt_row *prompt)
{
    pen->end--;
    pen_right(pen, STYLE_DIM, label_clock(prompt->started_ms).text, 0);
    if (*prompt->text)
        timeline_pane_draw_words(pen, STYLE_KEY, prompt->text);
    else
        pen_format(pen, STYLE_KEY, "Prompt %" PRId64, prompt->number);
}

static void draw_row(struct pen *pen, const struct run_timeline *timeline,
                     const struct timeline_row *row, int number_width)
{
    if (row->type == TIMELINE_PROMPT) {
        draw_prompt(pen, &timeline->prompts[row->index]);
        return;
    }
    if (row->type == TIMELINE_ANSWER) {
        pen_format(pen, STYLE_DIM, "%*s%-*s", MARK_WIDTH + number_width + 1, "", TOOL_WIDTH + 1,
                   "says");
        timeline_pane_draw_words(pen, STYLE_READ, timeline->prompts[row->index].answer);
        return;
    }
    const struct run_step_row *step = &timeline->steps[row->index];
    if (row->type == TIMELINE_PART) {
        pen_format(pen, STYLE_PLAIN, "%*s", MARK_WIDTH + number_width + TOOL_WIDTH + 4, "");
        pen_text(pen, step->parts[row->part].style, step->parts[row->part].text);
        return;
    }
    timeline_pane_draw_mark(pen, step);
    pen_format(pen, STYLE_DIM, "%*.0" PRId64 " ", number_width, step->number);
    timeline_pane_draw_step(pen, step, !step->rank);
}

static void draw_timeline_title(const struct run_timeline *timeline, struct area inside,
                                bool focused)
{
    struct pen pen = draw_title(inside, "Timeline", focused);
    size_t alarms = 0;
    int64_t steps = 0;
    for (size_t i = 0; i < timeline->step_count; i++) {
        alarms += timeline->steps[i].rank >= RANK_RISK;
        steps += timeline->steps[i].number != 0;
    }
    AUTO_FREE char *notable =
        string_format(" %zu notable%s ", timeline->notable_count,
                      timeline->only_notable ? " (only)" : ": n, worst first");
    if (timeline->notable_count || timeline->only_notable)
        pen_right(&pen, alarms ? STYLE_ALARM : STYLE_WARN, notable, 0);
    pen_format(&pen, STYLE_DIM, "%s, %" PRId64 " step%s%s ", timeline->label, steps,
               label_plural(steps), timeline->loaded ? "" : " so far");
    if (timeline->search)
        pen_format(&pen, STYLE_WARN, "/%s ", timeline->search);
    if (timeline->error && timeline->row_count)
        pen_format(&pen, STYLE_ALARM, "%s ", timeline->error);
}

/* Keeps in sight the cursor's effects, and the row above it, where its prompt may be shown. */
static void fit(struct run_timeline *timeline, int rows)
{
    struct scroller *scroller = &timeline->scroller;
    size_t cursor = scroller->cursor;
    while (scroller->cursor + 1 < timeline->row_count &&
           timeline->rows[scroller->cursor + 1].type == TIMELINE_PART)
        scroller->cursor++;
    scroller_fit(scroller, timeline->row_count, rows);
    scroller->cursor = cursor - (cursor && rows > 1);
    scroller_fit(scroller, timeline->row_count, rows);
    scroller->cursor = cursor;
}

void timeline_pane_draw(struct dashboard *dashboard, struct area inside, int pane)
{
    struct run_timeline *timeline = &dashboard->timeline;
    const struct scroller *scroller = &timeline->scroller;
    bool focused = dashboard->pane == pane;
    int number_width = MAX(snprintf(NULL, 0, "%zu", timeline->step_count), 2);
    fit(timeline, inside.rows);
    for (int line = 0; line < inside.rows && scroller->top + (size_t)line < timeline->row_count;
         line++) {
        size_t index = scroller->top + (size_t)line;
        const struct timeline_row *row = &timeline->rows[index];
        bool cursor = focused && index == scroller->cursor;
        struct pen pen = pen_at(inside, line);
        pen_text(&pen, STYLE_KEY, cursor ? ">" : " ");
        if (!line && row->prompt && inside.rows > 1)
            draw_prompt(&pen, &timeline->prompts[row->prompt - 1]);
        else
            draw_row(&pen, timeline, row, number_width);
        if (cursor)
            draw_highlight(inside, line);
    }
    struct pen pen = pen_at(inside, 0);
    if (!timeline->row_count && (timeline->error || timeline->link->state != LINK_UP))
        pen_format(&pen, STYLE_ALARM, " %s", timeline->error ?: "The link is down.");
    else if (!timeline->row_count)
        pen_text(&pen, STYLE_DIM,
                 timeline->loaded ? " No steps. e shows its events." : " Reading...");
    draw_scrollbar(inside, scroller->top, timeline->row_count);
    draw_timeline_title(timeline, inside, focused);
    state_offer_list(dashboard, inside, pane, *scroller, timeline->row_count);
    if (focused)
        dashboard->page_rows = inside.rows - 1;
}
