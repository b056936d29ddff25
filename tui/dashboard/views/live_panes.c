#include "tui/dashboard/views/live_panes.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/runs_view.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_SCREEN_ROWS = 1000 };
enum { TREE_EVERY_MS = 700, SCREEN_EVERY_MS = 100, STILL_SCREEN_EVERY_MS = 300 };

void live_panes_reset(struct dashboard *dashboard)
{
    struct live_panes *state = dashboard->live_panes =
        dashboard->live_panes ?: memory_new(sizeof *state);
    command_tree_release(&state->tree);
    json_release(&state->screen);
    *state = (struct live_panes){ .token = ++dashboard->last_token };
}

void live_panes_release(struct dashboard *dashboard)
{
    live_panes_reset(dashboard);
    free(TAKE(dashboard->live_panes));
}

static void on_tree(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply)
{
    struct live_panes *state = dashboard->live_panes;
    if (call->token != state->token)
        return;
    state->tree_refresh = (struct pane_refresh){ false, dashboard->now_ms + TREE_EVERY_MS };
    if (json_get_bool(reply, "ok"))
        command_tree_fill(&state->tree, call->link, reply);
}

static void on_screen(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct live_panes *state = dashboard->live_panes;
    if (call->token != state->token)
        return;
    bool changed = json_get(reply, "lines", json_type_array);
    state->screen_refresh =
        (struct pane_refresh){ false, dashboard->now_ms +
                                          (changed ? SCREEN_EVERY_MS : STILL_SCREEN_EVERY_MS) };
    if (!changed)
        return;
    json_release(&state->screen);
    state->screen = json_object_get(reply);
}

static bool is_due(struct dashboard *dashboard, const struct known_run *run,
                   struct pane_refresh *refresh)
{
    if (run->ended_ms || refresh->fetching)
        return false;
    refresh->fetching = dashboard->now_ms >= refresh->due_ms;
    if (!refresh->fetching)
        state_wake_at(dashboard, refresh->due_ms);
    return refresh->fetching;
}

void live_panes_draw_tree(struct dashboard *dashboard, struct known_run *run, struct area inside)
{
    struct live_panes *state = dashboard->live_panes;
    if (is_due(dashboard, run, &state->tree_refresh))
        hub_link_call(
            run->link, hub_link_message("tree"),
            (struct hub_call){ .replied = on_tree, .run = run->id, .token = state->token });
    command_tree_draw(&state->tree, inside, dashboard->pane == PANE_TREE, run->ended_ms);
    state_offer_list(dashboard, inside, PANE_TREE, state->tree.scroller, state->tree.count);
    draw_title(inside, "Commands", dashboard->pane == PANE_TREE);
    if (dashboard->pane == PANE_TREE)
        dashboard->page_rows = inside.rows;
    struct pen pen = pen_at(inside, 0);
    if (run->ended_ms && !state->tree.count)
        pen_text(&pen, STYLE_DIM, " Ended: v shows its changes");
}

static size_t count_spans(struct json_object *line)
{
    return json_object_is_type(line, json_type_array) ? json_object_array_length(line) : 0;
}

static bool is_blank(struct json_object *line, size_t first_span)
{
    for (size_t i = first_span; i < count_spans(line); i++) {
        const char *text = json_get_name(json_object_array_get_idx(line, i), "text") ?: "";
        if (text[strspn(text, " ")])
            return false;
    }
    return true;
}

static int read_colour(struct json_object *span, const char *key)
{
    return json_get(span, key, json_type_int) ? (uint8_t)json_get_int(span, key) : -1;
}

static void draw_line(struct pen *pen, struct json_object *line)
{
    for (size_t i = 0; i < count_spans(line); i++) {
        struct json_object *span = json_object_array_get_idx(line, i);
        AUTO_FREE char *text = json_get_text(span, "text");
        struct cell_attributes attributes = {
            .foreground = read_colour(span, "fg"),
            .background = read_colour(span, "bg"),
            .bold = json_get_bool(span, "bold"),
            .underline = json_get_bool(span, "underline"),
            .reverse = json_get_bool(span, "reverse"),
        };
        const char *rest = pen_with_attributes(pen, attributes, text ?: "");
        if (!*rest)
            continue;
        if (rest[strspn(rest, " ")] || !is_blank(line, i + 1)) {
            struct pen edge = { pen->row, pen->end, pen->end + 1 };
            pen_text(&edge, STYLE_DIM, draw_symbol("…", ">"));
        }
        return;
    }
}

/* Draws a `screen` reply. If it has more rows than the area, the last that hold text are shown. */
static void draw_screen_lines(struct json_object *screen, struct area inside)
{
    size_t end = MIN(label_length(screen, "lines"), MAX_SCREEN_ROWS);
    while (end && is_blank(label_item(screen, "lines", end - 1), 0))
        end--;
    size_t first = end - MIN(end, (size_t)inside.rows);
    for (size_t i = first; i < end; i++) {
        struct pen pen = pen_at(inside, (int)(i - first));
        draw_line(&pen, label_item(screen, "lines", i));
    }
}

void live_panes_draw_screen(struct dashboard *dashboard, struct known_run *run, struct area inside)
{
    struct live_panes *state = dashboard->live_panes;
    if (run->has_screen && is_due(dashboard, run, &state->screen_refresh)) {
        struct json_object *message = hub_link_message("screen");
        if (state->screen)
            json_set_int(message, "since", json_get_int(state->screen, "version"));
        hub_link_call(
            run->link, message,
            (struct hub_call){ .replied = on_screen, .run = run->id, .token = state->token });
    }
    struct pen title = draw_title(inside, "Screen", dashboard->pane == PANE_SCREEN);
    pen_format(&title, STYLE_DIM, "%s, read-only; t takes over ", run->label);
    draw_screen_lines(state->screen, inside);

    struct pen pen = pen_at(inside, 0);
    if (!run->has_screen)
        pen_text(&pen, STYLE_DIM, " None: its output goes to a pipe or a file");
}
