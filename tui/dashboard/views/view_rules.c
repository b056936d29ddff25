#include "tui/dashboard/views/view_rules.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_RULES = 20000, ROOMY_COLUMNS = 70, ORIGIN_WIDTH = 16 };
enum shelf_name { SUGGESTED, IN_FORCE, SHELVES };

struct listed_rule {
    int64_t id; /* of a saved one */
    char *line;
    char *origin;
    char *note; /* its reason, or a suggestion's evidence */
    int64_t hits, last_ms;
    bool suggested;
};

struct rules_state {
    struct listed_rule *rules[SHELVES];
    size_t counts[SHELVES];
    const struct listed_rule **shown;
    size_t shown_count;
    struct scroller scroller;
    bool moved;
    int64_t token;
    int64_t run; /* whose project it is; 0 leaves that to the hub */
    char *project;
    char *error;
    char *filter;
};

struct json_object *rules_view_message(const struct board *board, const char *op)
{
    struct json_object *message = host_message(op);
    json_set_int(message, "run", board->rules->run);
    return message;
}

static const struct listed_rule *chosen(const struct rules_state *state)
{
    return state->scroller.cursor < state->shown_count ? state->shown[state->scroller.cursor]
                                                       : NULL;
}

static void empty_shelf(struct rules_state *state, size_t shelf)
{
    for (size_t i = 0; i < state->counts[shelf]; i++) {
        free(state->rules[shelf][i].line);
        free(state->rules[shelf][i].origin);
        free(state->rules[shelf][i].note);
    }
    free(TAKE(state->rules[shelf]));
    state->counts[shelf] = state->shown_count = 0;
}

/* The cursor goes to that line, if it is still there. */
static void sift(struct rules_state *state, const char *line)
{
    size_t most = state->counts[SUGGESTED] + state->counts[IN_FORCE] + 1;
    state->shown = memory_resize(state->shown, most, sizeof *state->shown);
    state->shown_count = 0;
    for (size_t shelf = 0; shelf < SHELVES; shelf++) {
        for (size_t i = 0; i < state->counts[shelf]; i++) {
            const struct listed_rule *rule = &state->rules[shelf][i];
            if (state->filter && !strcasestr(rule->line, state->filter) &&
                !strcasestr(rule->origin, state->filter))
                continue;
            if (text_equal(rule->line, line))
                state->scroller.cursor = state->shown_count;
            state->shown[state->shown_count++] = rule;
        }
    }
}

static void on_listed(struct board *board, const struct call *call, struct json_object *reply)
{
    struct rules_state *state = board->rules;
    if (call->token != state->token)
        return;
    AUTO_FREE char *line = state->moved && chosen(state) ? string_copy(chosen(state)->line) : NULL;
    size_t shelf = call->index, count = MIN(label_length(reply, "rules"), MAX_RULES);
    empty_shelf(state, shelf);
    state->rules[shelf] = memory_new((count + 1) * sizeof **state->rules);
    for (size_t i = 0; i < count; i++) {
        struct json_object *rule = label_item(reply, "rules", i);
        state->rules[shelf][state->counts[shelf]++] = (struct listed_rule){
            .id = json_get_int(rule, "id"),
            .line = json_get_text(rule, "line") ?: string_copy(""),
            .origin = shelf == SUGGESTED ? string_copy("suggested") : label_field(rule, "origin"),
            .note = json_get_text(rule, "note"),
            .hits = label_count(rule, "hits"),
            .last_ms = host_time(call->host, rule, "last_used_ms"),
            .suggested = shelf == SUGGESTED,
        };
    }
    sift(state, line);
    if (shelf == SUGGESTED)
        return;
    state->run = state->run ?: json_get_int(reply, "run");
    free(state->project);
    free(state->error);
    state->project = label_field(reply, "project");
    state->error = json_get_bool(reply, "ok") ? NULL : label_field(reply, "error");
}

static void fetch(struct board *board)
{
    struct call call = { .replied = on_listed, .token = board->rules->token = ++board->last_token };
    for (; call.index < SHELVES; call.index++)
        host_call(board_machine(board),
                  rules_view_message(board, call.index == SUGGESTED ? "suggest" : "rules"), call);
}

void rules_view_refresh(struct board *board)
{
    if (board->view == &rules_view)
        fetch(board);
}

static void draw_use(struct pen *pen, const struct listed_rule *rule)
{
    int64_t since_ms = clock_wall_ms() - rule->last_ms;
    AUTO_FREE char *hits = string_format("%" PRId64, rule->hits);
    AUTO_FREE char *saves =
        string_format("%" PRId64 " question%s", rule->hits, label_plural(rule->hits));
    AUTO_FREE char *last = string_format("%s ago", label_span(since_ms).text);
    if (rule->suggested) {
        pen_right(pen, STYLE_GOOD, saves, 18);
        return;
    }
    pen_right(pen, STYLE_DIM, rule->last_ms ? last : "never", 10);
    pen_right(pen, rule->hits ? STYLE_PLAIN : STYLE_DIM, hits, 7);
}

static void draw_rule(struct pen *pen, const struct listed_rule *rule)
{
    pen_cell(pen, STYLE_GOOD, rule->suggested ? "+" : "", 1, CUT_END);
    pen->end--;
    if (pen->end - pen->column >= ROOMY_COLUMNS) {
        draw_use(pen, rule);
        pen->end -= ORIGIN_WIDTH;
        struct pen cell = { pen->row, pen->end, pen->end + ORIGIN_WIDTH };
        pen_cut(&cell,
                rule->suggested ? STYLE_GOOD
                : rule->id      ? STYLE_KEY
                                : STYLE_DIM,
                rule->origin, CUT_MIDDLE);
        pen->end--;
    }
    size_t length = strcspn(rule->line, " ");
    AUTO_FREE char *verb = memory_copy(rule->line, length);
    pen_cell(pen,
             text_equal(verb, "allow")  ? STYLE_GOOD
             : text_equal(verb, "deny") ? STYLE_BAD
                                        : STYLE_WRITE,
             verb, (int)MIN(MAX(length, 5), 10), CUT_END);
    pen_text(pen, STYLE_PLAIN, rule->line + length + strspn(rule->line + length, " "));
}

static void draw_heading(const struct board *board, struct area inside)
{
    const struct rules_state *state = board->rules;
    struct pen pen = pen_at(inside, 0);
    if (inside.columns - 4 >= ROOMY_COLUMNS && !state->error)
        pen_right(&pen, STYLE_DIM, "origin              hits   last use ", 0);
    pen_format(&pen, state->error ? STYLE_ALARM : STYLE_DIM, "   %s", state->error ?: "rule");
    pen = canvas_title(inside, "Rules", true);
    if (state->project && *state->project)
        pen_format(&pen, STYLE_PLAIN, "for %s ", state->project);
    if (board->host_count > 1)
        pen_format(&pen, STYLE_STRONG, "on %s ", board_machine(board)->name);
    if (state->filter)
        pen_format(&pen, STYLE_WARN, "/%s ", state->filter);
}

static void draw(struct board *board, struct area area)
{
    struct rules_state *state = board->rules;
    struct area inside = canvas_frame(area, STYLE_DIM);
    draw_heading(board, inside);
    inside.top++;
    inside.rows = board->page_rows = MAX(inside.rows - 1, 0);
    scroller_fit(&state->scroller, state->shown_count, inside.rows);
    size_t index = state->scroller.top;
    for (int row = 0; row < inside.rows && index < state->shown_count; row++, index++) {
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, index == state->scroller.cursor ? ">" : " ");
        draw_rule(&pen, state->shown[index]);
        if (index == state->scroller.cursor)
            canvas_highlight(inside, row);
    }
    canvas_scrollbar(inside, state->scroller.top, state->shown_count);
}

static void move_cursor(struct board *board, long rows)
{
    scroller_move(&board->rules->scroller, rows, board->rules->shown_count);
    board->rules->moved = true;
}

static bool is_suggestion(const struct board *board)
{
    return chosen(board->rules) && chosen(board->rules)->suggested;
}

static bool is_saved(const struct board *board)
{
    return chosen(board->rules) && chosen(board->rules)->id;
}

static void adopt(struct board *board)
{
    if (is_suggestion(board))
        rules_view_offer(board, chosen(board->rules)->line, chosen(board->rules)->note ?: "");
}

static struct dialog *describe(struct board *board, const char *title)
{
    const struct listed_rule *rule = chosen(board->rules);
    struct dialog *dialog = dialog_open(board, "%s", title);
    page_add(&dialog->page, "Rule", STYLE_STRONG, rule->line);
    page_add(&dialog->page, "Origin", STYLE_PLAIN, rule->origin);
    page_add_lines(&dialog->page, "", STYLE_PLAIN, rule->note);
    page_format(&dialog->page, "Hits", STYLE_PLAIN, "%" PRId64, rule->hits);
    return dialog;
}

static void inspect(struct board *board)
{
    if (is_suggestion(board))
        adopt(board);
    else if (chosen(board->rules))
        describe(board, "Rule");
}

static void on_withdraw_confirmed(struct board *board, const struct dialog *dialog)
{
    outbox_remove_rule(board_machine(board), dialog->subject);
}

static void withdraw(struct board *board)
{
    if (!is_saved(board)) {
        board_flash(board, STYLE_WARN, "Only a saved rule can be withdrawn here");
        return;
    }
    struct dialog *dialog = describe(board, "Withdraw this rule?");
    dialog->yes = string_copy("withdraw");
    dialog->confirmed = on_withdraw_confirmed;
    dialog->subject = chosen(board->rules)->id;
}

static void offer_typed(struct board *board, const char *line)
{
    if (*line)
        rules_view_offer(board, line, NULL);
}

static void ask_line(struct board *board)
{
    prompt_open(
        board, (struct prompt_spec){ "New rule:", "allow connect example.com", false, offer_typed },
        NULL);
}

static void ask_request(struct board *board)
{
    const char *example = "read ~/.netrc, exec git push, connect example.com:443";
    prompt_open(board, (struct prompt_spec){ "Try:", example, false, rules_view_try }, NULL);
}

static void set_filter(struct board *board, const char *text)
{
    free(board->rules->filter);
    board->rules->filter = *text ? string_copy(text) : NULL;
    sift(board->rules, NULL);
}

static void ask_filter(struct board *board)
{
    prompt_open(board, (struct prompt_spec){ "Filter:", NULL, true, set_filter },
                board->rules->filter);
}

static void back(struct board *board)
{
    set_filter(board, "");
}

static void enter(struct board *board)
{
    struct rules_state *state = board->rules = board->rules ?: memory_new(sizeof *board->rules);
    const struct known_run *run = board_current_run(board, board_machine(board));
    state->run = run ? run->id : 0;
    state->scroller = (struct scroller){ 0 };
    state->moved = false;
    empty_shelf(state, SUGGESTED);
    empty_shelf(state, IN_FORCE);
    fetch(board);
}

static void release(struct board *board)
{
    AUTO_FREE struct rules_state *state = TAKE(board->rules);
    if (!state)
        return;
    empty_shelf(state, SUGGESTED);
    empty_shelf(state, IN_FORCE);
    free(state->shown);
    free(state->project);
    free(state->error);
    free(state->filter);
}

static const struct action actions[] = {
    { { 'a', 'A' },
      "a",
      "adopt",
      "adopt a suggestion (+), after its replay",
      adopt,
      is_suggestion },
    { { 'x', PRESS_DELETE }, "x", "withdraw", "withdraw a saved rule", withdraw, is_saved },
    { { 'n' }, "n", "new", "write a new rule", ask_line, NULL },
    { { 't' }, "t", "try a request", "try a request against the rules", ask_request, NULL },
    { { PRESS_ENTER }, "Enter", "inspect", "show all of the rule", inspect, NULL },
    { { '/' }, "/", "filter", "filter by line or origin", ask_filter, NULL },
    { { PRESS_ESCAPE }, NULL, NULL, NULL, back, NULL },
    { .run = NULL },
};

const struct view rules_view = {
    .name = "Rules",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .enter = enter,
    .release = release,
};
