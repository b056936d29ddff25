#include "tui/dashboard/views/diff_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/work_keys.h"
#include "tui/dashboard/widgets/patch_pane.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PANE_FILES, PANE_PATCH };
enum { BESIDE_FROM_COLUMNS = 70, MAX_LIST_COLUMNS = 56, MAX_REMARKS = 8 };

struct diff_state {
    struct review_subject subject;
    char *label;
    bool all;
    int64_t token;
    struct json_object *reply; /* NULL until it has come */
    char *error;

    struct scroller scroller;
    struct patch_pane patch;
    bool fetching; /* the patch of a file, which the reply had no room for */
    char *search;
};

static size_t count_files(const struct diff_state *state)
{
    return label_length(state->reply, "files");
}

static struct json_object *file_at(const struct diff_state *state, size_t index)
{
    return label_item(state->reply, "files", index);
}

static struct json_object *new_message(const struct diff_state *state)
{
    struct json_object *message = hub_link_message("changes");
    json_set_int(message, "run", state->subject.run);
    json_set_int(message, "step", state->subject.step);
    json_set_bool(message, "all", state->all);
    return message;
}

static void fill_patch(struct diff_state *state, struct json_object *file)
{
    AUTO_FREE char *patch = json_get_text(file, "patch");
    patch_pane_fill(&state->patch, patch ?: "");
}

static void choose(struct diff_state *state, size_t index);

static void on_patch(struct dashboard *dashboard, const struct hub_call *call,
                     struct json_object *reply)
{
    struct diff_state *state = dashboard->diff_state;
    if (call->token != state->token)
        return;
    state->fetching = false;
    if (call->index != state->scroller.cursor)
        choose(state, state->scroller.cursor);
    else if (state_check_reply(dashboard, reply, "show that file"))
        fill_patch(state, label_item(reply, "files", 0));
}

static void choose(struct diff_state *state, size_t index)
{
    struct json_object *file = file_at(state, state->scroller.cursor = index);
    fill_patch(state, file);
    if (!file || json_get_name(file, "patch") || json_get_bool(file, "directory") ||
        state->fetching)
        return;
    AUTO_STRINGS struct string_list paths = { 0 };
    string_list_give(&paths, json_get_text(file, "path") ?: string_copy("/"));
    if (json_get_name(file, "from"))
        string_list_give(&paths, json_get_text(file, "from"));
    struct json_object *message = new_message(state);
    json_set_strings(message, "paths", &paths);
    state->fetching = true;
    hub_link_call(state->subject.link, message,
                  (struct hub_call){ .replied = on_patch, .token = state->token, .index = index });
}

static void on_files(struct dashboard *dashboard, const struct hub_call *call,
                     struct json_object *reply)
{
    struct diff_state *state = dashboard->diff_state;
    if (call->token != state->token)
        return;
    state->error = json_get_bool(reply, "ok") ? NULL : label_field(reply, "error");
    state->reply = json_object_get(reply);
    size_t first = 0;
    while (first + 1 < count_files(state) && json_get_bool(file_at(state, first), "directory"))
        first++;
    choose(state, first);
    if (count_files(state) == 1 && state_front(dashboard) == &diff_view)
        dashboard->pane = PANE_PATCH;
}

static void forget(struct diff_state *state)
{
    json_release(&state->reply);
    patch_pane_release(&state->patch);
    free(TAKE(state->error));
    state->scroller = (struct scroller){ 0 };
    state->fetching = false;
    state->token = 0;
}

static void fetch(struct dashboard *dashboard)
{
    struct diff_state *state = dashboard->diff_state;
    forget(state);
    state->token = ++dashboard->last_token;
    hub_link_call(state->subject.link, new_message(state),
                  (struct hub_call){ .replied = on_files, .token = state->token });
}

void diff_view_open(struct dashboard *dashboard, struct review_subject subject)
{
    struct diff_state *state = dashboard->diff_state =
        dashboard->diff_state ?: memory_new(sizeof *state);
    free(state->label);
    state->subject = subject;
    state->subject.label = state->label = string_copy(subject.label);
    state->all = false;
    free(TAKE(state->search));
    dialog_close(dashboard);
    state_open_subview(dashboard, &diff_view);
    fetch(dashboard);
}

struct review_subject diff_view_subject(const struct dashboard *dashboard)
{
    return dashboard->diff_state->subject;
}

static void draw_count(struct pen *pen, enum draw_style style, char sign, int64_t count)
{
    AUTO_FREE char *text = string_format("%c%" PRId64, sign, count);
    if (count)
        pen_right(pen, style, text, 0);
}

static void draw_file(struct pen *pen, struct json_object *file)
{
    const char *change = json_get_name(file, "change");
    AUTO_FREE char *name = label_field(file, "name");
    AUTO_FREE char *shown =
        string_format("%s%s", name, json_get_bool(file, "directory") ? "/" : "");
    if (text_equal(change, "added"))
        pen_text(pen, STYLE_GOOD, "A ");
    else if (text_equal(change, "deleted"))
        pen_text(pen, STYLE_BAD, "D ");
    else
        pen_text(pen, STYLE_WRITE, text_equal(change, "renamed") ? "R " : "M ");
    draw_count(pen, STYLE_BAD, '-', label_count(file, "removed"));
    draw_count(pen, STYLE_GOOD, '+', label_count(file, "added"));
    enum draw_style style = json_get_bool(file, "guarded")      ? STYLE_ALARM
                            : json_get_name(file, "runs_later") ? STYLE_WARN
                                                                : STYLE_PLAIN;
    pen_cut(pen, json_get_bool(file, "directory") ? STYLE_DIM : style, shown, CUT_MIDDLE);
}

/* Moved branches, and what is only counted, go below the files. Returns the area above them. */
static struct area draw_remarks(const struct diff_state *state, struct area inside)
{
    AUTO_PAGE struct page page = { 0 };
    for (size_t i = 0; i < MIN(label_length(state->reply, "remarks"), MAX_REMARKS); i++) {
        AUTO_FREE char *remark = json_to_text(label_item(state->reply, "remarks", i));
        page_format(&page, NULL, STYLE_DIM, "%.200s", remark ?: "");
    }
    int rows = (int)MIN(page_rows(&page, inside.columns - 1), (size_t)inside.rows / 2);
    inside.rows -= rows;
    page_draw_brief(&page, (struct area){ inside.top + inside.rows, inside.left + 1, rows,
                                          inside.columns - 1 });
    return inside;
}

static void draw_files(struct dashboard *dashboard, struct area inside)
{
    struct diff_state *state = dashboard->diff_state;
    size_t count = count_files(state);
    AUTO_FREE char *title = review_subject_name(state->subject);
    struct pen pen = draw_title(inside, title, dashboard->pane == PANE_FILES);
    AUTO_FREE char *total = string_format(" %zu file%s ", count, label_plural((int64_t)count));
    if (state->reply)
        pen_right(&pen, STYLE_DIM, total, 0);
    inside = draw_remarks(state, inside);
    scroller_fit(&state->scroller, count, inside.rows);
    for (int row = 0; row < inside.rows && state->scroller.top + (size_t)row < count; row++) {
        size_t index = state->scroller.top + (size_t)row;
        pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, index == state->scroller.cursor ? ">" : " ");
        draw_file(&pen, file_at(state, index));
        if (index == state->scroller.cursor && dashboard->pane == PANE_FILES)
            draw_highlight(inside, row);
    }
    draw_scrollbar(inside, state->scroller.top, count);
    state_offer_list(dashboard, inside, PANE_FILES, state->scroller, count);
}

static void draw_patch(struct dashboard *dashboard, struct area inside)
{
    struct diff_state *state = dashboard->diff_state;
    struct json_object *file = file_at(state, state->scroller.cursor);
    AUTO_FREE char *name = label_field(file, "name");
    AUTO_FREE char *change = label_field(file, "change");
    struct pen title = draw_title(inside, file ? name : "Diff", dashboard->pane == PANE_PATCH);
    if (json_get_bool(file, "changed_since"))
        pen_text(&title, STYLE_WARN, "somebody else has changed it ");
    if (json_get_bool(file, "guarded") || json_get_name(file, "runs_later"))
        pen_text(&title, STYLE_WARN, json_get_bool(file, "guarded") ? "guarded " : "runs later ");
    if (state->search)
        pen_format(&title, STYLE_WARN, "/%s ", state->search);
    patch_pane_draw(&state->patch, inside, state->search);
    state_offer_to_mouse(dashboard, (struct mouse_target){ inside, .pane = PANE_PATCH });
    AUTO_PAGE struct page page = { 0 };
    if (state->error)
        page_add(&page, NULL, STYLE_ALARM, state->error);
    else if (!state->reply || state->fetching)
        page_add(&page, NULL, STYLE_DIM, " Comparing...");
    else if (!file)
        page_add(&page, NULL, STYLE_DIM, " No file has changed.");
    else if (!state->patch.count)
        page_format(&page, NULL, STYLE_DIM, " %s; there are no lines to show.", change);
    if (!state->patch.count)
        page_draw(&page, inside, 0);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    dashboard->page_rows = area.rows - 2;
    if (area.columns >= BESIDE_FROM_COLUMNS) {
        int columns = MIN(area.columns * 3 / 8, MAX_LIST_COLUMNS);
        struct area list = draw_frame((struct area){ area.top, 0, area.rows, columns }, STYLE_DIM);
        struct area patch = draw_frame(
            (struct area){ area.top, columns - 1, area.rows, area.columns - columns + 1 },
            STYLE_DIM);
        draw_files(dashboard, list);
        draw_patch(dashboard, patch);
    } else if (dashboard->pane == PANE_FILES && count_files(dashboard->diff_state)) {
        draw_files(dashboard, draw_frame(area, STYLE_DIM));
    } else {
        draw_patch(dashboard, draw_frame(area, STYLE_DIM));
    }
}

static void move_in_files(struct diff_state *state, long rows)
{
    size_t before = state->scroller.cursor;
    scroller_move(&state->scroller, rows, count_files(state));
    if (state->scroller.cursor != before)
        choose(state, state->scroller.cursor);
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    if (dashboard->pane == PANE_FILES)
        move_in_files(dashboard->diff_state, rows);
    else
        patch_pane_scroll(&dashboard->diff_state->patch, rows);
}

static void turn_file(struct dashboard *dashboard)
{
    move_in_files(dashboard->diff_state, dashboard->last_key == ']' ? 1 : -1);
}

static void read_on(struct dashboard *dashboard)
{
    if (!patch_pane_scroll(&dashboard->diff_state->patch, MAX(dashboard->page_rows - 1, 1)))
        move_in_files(dashboard->diff_state, 1);
}

/* Through the file in sight, and then the others in turn. */
static void find(struct dashboard *dashboard, int direction)
{
    struct diff_state *state = dashboard->diff_state;
    size_t count = count_files(state), index = state->scroller.cursor, unsearched = 0;
    if (!state->search || patch_pane_find(&state->patch, state->search, direction))
        return;
    for (size_t i = 0; i < count; i++) {
        index = (direction > 0 ? index + 1 : index + count - 1) % count;
        struct json_object *file = file_at(state, index);
        AUTO(patch_pane_release) struct patch_pane other = { 0 };
        AUTO_FREE char *patch = json_get_text(file, "patch");
        AUTO_FREE char *name = label_field(file, "name");
        unsearched += !patch;
        patch_pane_fill(&other, patch ?: "");
        if (patch_pane_find(&other, state->search, direction) || strcasestr(name, state->search)) {
            choose(state, index);
            patch_pane_find(&state->patch, state->search, direction);
            return;
        }
    }
    state_flash(dashboard, STYLE_WARN, "Not found%s: %s",
                unsearched ? " in the first 2 MB of the diff" : "", state->search);
}

static void find_again(struct dashboard *dashboard)
{
    find(dashboard, dashboard->last_key == 'n' ? 1 : -1);
}

static void set_search(struct dashboard *dashboard, const char *text)
{
    struct diff_state *state = dashboard->diff_state;
    free(state->search);
    state->search = *text ? string_copy(text) : NULL;
    state->patch.match = 0;
    find(dashboard, 1);
}

static void ask_search(struct dashboard *dashboard)
{
    prompt_open(dashboard, (struct prompt_spec){ "Search:", "text in any file", false, set_search },
                NULL);
}

static void toggle_all(struct dashboard *dashboard)
{
    dashboard->diff_state->all = !dashboard->diff_state->all;
    fetch(dashboard);
}

static void focus(struct dashboard *dashboard)
{
    int key = dashboard->last_key;
    dashboard->pane = key == 'h' || key == PRESS_LEFT             ? PANE_FILES
                      : key == PRESS_TAB || key == PRESS_BACK_TAB ? !dashboard->pane
                                                                  : PANE_PATCH;
}

static void close_view(struct dashboard *dashboard)
{
    forget(dashboard->diff_state);
    state_close_subview(dashboard);
}

static bool has_search(const struct dashboard *dashboard)
{
    return dashboard->diff_state->search;
}

static void release(struct dashboard *dashboard)
{
    AUTO_FREE struct diff_state *state = TAKE(dashboard->diff_state);
    if (!state)
        return;
    forget(state);
    free(state->label);
    free(state->search);
}

static const struct key_action actions[] = {
    { { PRESS_ESCAPE, 'q' }, "Esc", "back", "close the diff", close_view, NULL },
    WORK_ACTIONS("merge", "drop"),
    { { 'n', 'N' }, "n/N", "next", "the next or previous match", find_again, has_search },
    { { PRESS_TAB, PRESS_BACK_TAB },
      "Tab",
      "pane",
      "the files or the patch; also h and l",
      focus,
      NULL },
    { { 'h', PRESS_LEFT }, NULL, NULL, NULL, focus, NULL },
    { { 'l', PRESS_RIGHT, PRESS_ENTER }, NULL, NULL, NULL, focus, NULL },
    { { ' ' }, "Space", "on", "the next page of the patch, and then the next file", read_on, NULL },
    { { ']', '[' }, "[/]", "file", "the previous or next file", turn_file, NULL },
    { { '/' }, "/", "search", "search the patches and the files' names", ask_search, NULL },
    { { '.' }, ".", "all", "list packages, build output and caches too", toggle_all, NULL },
    { { 'U' },
      "U",
      "undo",
      "take all of it back; shows what that would do first",
      review_keys_undo,
      NULL },
    { .run = NULL },
};

const struct dashboard_view diff_view = {
    .name = "Diff",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .release = release,
};
