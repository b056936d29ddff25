#include "tui/dashboard/views/view_history.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PAGE = 200, WINDOW = 5 * PAGE, MARGIN = 80 };
enum direction { OLDER, NEWER };

struct history_state {
    struct json_object *rows[WINDOW]; /* newest first */
    size_t count;
    struct scroller scroller;
    bool more[2]; /* by direction */
    bool asked;
    bool paging; /* the newest rows are not in the window */
    bool moved;  /* else the cursor follows the newest row */
    int64_t token;
    char *error;

    char *filter;
    bool routine; /* reads that a rule allowed are shown too */
    bool missed;
};

static int64_t id_at(const struct history_state *state, size_t index)
{
    return json_get_int(state->rows[index], "id");
}

/* Starts again from the newest row, or with NEWER from the oldest. */
static void restart(struct board *board, enum direction direction)
{
    struct history_state *state = board->history;
    while (state->count)
        json_object_put(state->rows[--state->count]);
    state->scroller = (struct scroller){ 0 };
    state->more[direction] = true;
    state->more[!direction] = state->asked = false;
    state->moved = state->paging = direction == NEWER;
    state->token = ++board->last_token;
    free(TAKE(state->error));
}

static void add_row(struct history_state *state, struct json_object *row, enum direction direction)
{
    struct scroller *scroller = &state->scroller;
    if (state->count == WINDOW) {
        state->more[!direction] = true;
        state->paging |= direction == OLDER;
        json_object_put(state->rows[direction == OLDER ? 0 : WINDOW - 1]);
        state->count--;
        if (direction == OLDER) {
            memmove(state->rows, state->rows + 1, state->count * sizeof row);
            scroller->cursor -= scroller->cursor > 0;
            scroller->top -= scroller->top > 0;
        }
    }
    if (direction == NEWER) {
        memmove(state->rows + 1, state->rows, state->count * sizeof row);
        scroller->cursor += state->moved && state->count;
        scroller->top += state->moved && state->count;
    }
    state->rows[direction == NEWER ? 0 : state->count] = ledger_keep(row);
    state->count++;
}

static void on_page(struct board *board, const struct call *call, struct json_object *reply)
{
    struct history_state *state = board->history;
    if (call->token != state->token)
        return;
    state->asked = false;
    if (!json_get_bool(reply, "ok")) {
        free(state->error);
        state->error = label_field(reply, "error");
        state->more[OLDER] = state->more[NEWER] = false;
        return;
    }
    size_t count = MIN(label_length(reply, "rows"), PAGE);
    state->more[call->index] |= count == PAGE;
    state->paging &= call->index == OLDER || count == PAGE;
    for (size_t i = 0; i < count; i++)
        add_row(state, label_item(reply, "rows", i), (enum direction)call->index);
}

static void fetch(struct board *board)
{
    struct history_state *state = board->history;
    bool older = state->more[OLDER] && state->scroller.cursor + MARGIN >= state->count;
    bool newer = state->more[NEWER] && (state->scroller.cursor < MARGIN || !state->count);
    if (state->asked || (!older && !newer) || board_machine(board)->state != HOST_UP)
        return;
    enum direction direction = older ? OLDER : NEWER;
    struct json_object *message = host_message("history");
    json_set_text(message, "filter", state->filter);
    json_set_bool(message, "routine", state->routine);
    json_set_bool(message, "missed", state->missed);
    json_set_bool(message, "newer", direction == NEWER);
    json_set_int(message, "limit", PAGE);
    if (state->count)
        json_set_int(message, "beyond", id_at(state, older ? state->count - 1 : 0));
    state->asked = true;
    state->more[direction] = false;
    host_call(board_machine(board), message,
              (struct call){ .replied = on_page, .token = state->token, .index = direction });
}

void history_view_grew(struct board *board, const struct host *host)
{
    if (board->history && host == board_machine(board) && !board->history->error)
        board->history->more[NEWER] = true;
}

void history_view_rules_changed(struct board *board)
{
    if (board->view == &history_view && board->history->missed)
        restart(board, OLDER);
}

static void draw_title(const struct board *board, struct area inside)
{
    const struct history_state *state = board->history;
    struct pen pen = canvas_title(inside, state->missed ? "Missed requests" : "History", true);
    if (board->host_count > 1)
        pen_format(&pen, STYLE_STRONG, "on %s ", board_machine(board)->name);
    if (state->filter)
        pen_format(&pen, STYLE_WARN, "/%s ", state->filter);
    pen_right(&pen, STYLE_DIM,
              state->missed || state->routine ? " newest first " : " without routine reads ", 0);
}

static const char *why_empty(const struct board *board)
{
    const struct history_state *state = board->history;
    if (board_machine(board)->trouble)
        return "The link is down.";
    if (state->asked || state->more[OLDER])
        return "...";
    if (state->missed)
        return "Nothing was missed.";
    return state->filter ? "Nothing matches." : "Nothing has happened yet.";
}

static void draw(struct board *board, struct area area)
{
    struct history_state *state = board->history;
    struct area inside = canvas_frame(area, STYLE_DIM);
    scroller_fit(&state->scroller, state->count, board->page_rows = inside.rows);
    fetch(board);
    for (int row = 0; row < inside.rows && state->scroller.top + (size_t)row < state->count;
         row++) {
        size_t index = state->scroller.top + (size_t)row;
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, index == state->scroller.cursor ? ">" : " ");
        ledger_draw(&pen, board_machine(board), state->rows[index],
                    MAX(roster_label_width(&board->roster), 8), inside.columns >= 100);
        if (index == state->scroller.cursor)
            canvas_highlight(inside, row);
    }
    AUTO_PAGE struct page page = { 0 };
    if (!state->count)
        page_format(&page, NULL, state->error ? STYLE_ALARM : STYLE_DIM, " %s",
                    state->error ?: why_empty(board));
    page_draw(&page, inside, 0);
    draw_title(board, inside);
}

static void move_cursor(struct board *board, long rows)
{
    struct history_state *state = board->history;
    enum direction towards = rows < 0 ? NEWER : OLDER;
    if (labs(rows) > WINDOW && (towards == NEWER || state->more[OLDER] || state->asked)) {
        restart(board, (enum direction) !towards);
        return;
    }
    scroller_move(&state->scroller, rows, state->count);
    state->moved = state->scroller.cursor > 0 || state->paging;
}

static struct json_object *chosen(const struct board *board)
{
    const struct history_state *state = board->history;
    return state->scroller.cursor < state->count ? state->rows[state->scroller.cursor] : NULL;
}

static void on_row(struct board *board, const struct call *call, struct json_object *reply)
{
    static const char *const fields[] = {
        "time",        "run_name",  "run",      "kind",     "op",      "target",      "other",
        "verdict",     "by",        "who",      "lifetime", "reason",  "waited_ms",   "rule",
        "rule_origin", "sensitive", "secret",   "result",   "status",  "duration_ms", "count",
        "address",     "bytes_out", "bytes_in", "pid",      "command", "program",     "cwd",
    };
    struct dialog *dialog = dialog_refill(board, call, reply);
    struct json_object *row = json_get(reply, "row", json_type_object);
    for (size_t i = 0; dialog && i < COUNT_OF(fields); i++) {
        AUTO_FREE char *text = json_get_text(row, fields[i]);
        if (json_get(row, fields[i], json_type_int))
            page_format(&dialog->page, fields[i], STYLE_PLAIN, "%" PRId64,
                        json_get_int(row, fields[i]));
        else
            page_add(&dialog->page, fields[i],
                     text_equal(fields[i], "target") ? STYLE_STRONG : STYLE_PLAIN,
                     json_get_bool(row, fields[i]) ? "yes" : text);
    }
}

static void inspect(struct board *board)
{
    int64_t id = json_get_int(chosen(board), "id");
    if (!id)
        return;
    struct json_object *message = host_message("row");
    json_set_int(message, "id", id);
    int64_t token = dialog_open(board, "Event %" PRId64, id)->token;
    host_call(board_machine(board), message, (struct call){ .replied = on_row, .token = token });
}

static void make_rule(struct board *board, enum verdict verdict)
{
    if (json_get_name(chosen(board), "verdict"))
        sheet_open_row(board, board_machine(board), json_get_int(chosen(board), "id"), verdict);
    else
        board_flash(board, STYLE_WARN, "Only a decision can become a rule");
}

static void allow_by_rule(struct board *board)
{
    make_rule(board, VERDICT_ALLOW);
}

static void deny_by_rule(struct board *board)
{
    make_rule(board, VERDICT_DENY);
}

static void show_diff(struct board *board)
{
    AUTO_FREE char *name = label_field(chosen(board), "run_name");
    if (json_get_int(chosen(board), "run"))
        run_keys_show_diff(board, board_machine(board), json_get_int(chosen(board), "run"), name);
}

static void set_filter(struct board *board, const char *text)
{
    free(board->history->filter);
    board->history->filter = *text ? string_copy(text) : NULL;
    restart(board, OLDER);
}

static void ask_filter(struct board *board)
{
    const char *example = "text run:web kind:write verdict:deny by:person since:1h";
    prompt_open(board, (struct prompt_spec){ "Filter:", example, false, set_filter },
                board->history->filter);
}

static void back(struct board *board)
{
    board->history->missed = false;
    set_filter(board, "");
}

static void toggle_routine(struct board *board)
{
    board->history->routine = !board->history->routine;
    restart(board, OLDER);
}

static bool is_narrowed(const struct board *board)
{
    return board->history->filter || board->history->missed;
}

static void enter(struct board *board)
{
    board->history = board->history ?: memory_new(sizeof *board->history);
    board->history->missed &= board->view == &history_view;
    restart(board, OLDER);
}

void history_view_show_missed(struct board *board)
{
    for (size_t i = board->host_count; i-- && !board_machine(board)->missed;)
        if (board->hosts[i].missed)
            board->machine = i;
    board_show(board, &history_view);
    board->history->missed = true;
    set_filter(board, "");
}

static void release(struct board *board)
{
    if (board->history)
        set_filter(board, "");
    free(TAKE(board->history));
}

static const struct action actions[] = {
    { { PRESS_ESCAPE }, "Esc", "all", "clear the filter", back, is_narrowed },
    { { PRESS_ENTER }, "Enter", "inspect", "show all of the row", inspect, NULL },
    { { 'A' }, "A/D", "rule", "make a rule that allows or denies it", allow_by_rule, NULL },
    { { 'D' }, NULL, NULL, NULL, deny_by_rule, NULL },
    { { '/' },
      "/",
      "filter",
      "filter: text, run: kind: op: verdict: by: since: until:",
      ask_filter,
      NULL },
    { { '.' }, ".", "reads", "show or hide the reads that rules allowed", toggle_routine, NULL },
    { { 'v' }, "v", "diff", "view what the row's run changed", show_diff, NULL },
    { .run = NULL },
};

const struct view history_view = {
    .name = "History",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .enter = enter,
    .release = release,
};
