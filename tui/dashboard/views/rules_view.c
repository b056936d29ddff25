#include "tui/dashboard/views/rules_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/answers/rule_choices.h"
#include "tui/dashboard/answers/send_answers.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/runs_view.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_RULES = 20000, ROOMY_COLUMNS = 70, ORIGIN_WIDTH = 16 };
enum rule_list { SUGGESTED, IN_FORCE, RULE_LISTS };

struct listed_rule {
    int64_t id; /* of a saved one */
    char *line;
    char *origin;
    char *note; /* its reason, or a suggestion's evidence */
    int64_t hits, last_ms;
    bool suggested;
};

struct rules_state {
    struct listed_rule *rules[RULE_LISTS];
    size_t counts[RULE_LISTS];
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

/* A message about the project whose rules are shown. */
static struct json_object *project_message(const struct dashboard *dashboard, const char *op)
{
    struct json_object *message = hub_link_message(op);
    json_set_int(message, "run", dashboard->rules_state->run);
    return message;
}

static const struct listed_rule *chosen(const struct rules_state *state)
{
    return state->scroller.cursor < state->shown_count ? state->shown[state->scroller.cursor]
                                                       : NULL;
}

static void clear_list(struct rules_state *state, size_t list)
{
    for (size_t i = 0; i < state->counts[list]; i++) {
        free(state->rules[list][i].line);
        free(state->rules[list][i].origin);
        free(state->rules[list][i].note);
    }
    free(TAKE(state->rules[list]));
    state->counts[list] = state->shown_count = 0;
}

/* Rebuilds the list of shown rules. The cursor goes to that line, if it is among them. */
static void apply_filter(struct rules_state *state, const char *line)
{
    size_t max = state->counts[SUGGESTED] + state->counts[IN_FORCE] + 1;
    state->shown = memory_resize(state->shown, max, sizeof *state->shown);
    state->shown_count = 0;
    for (size_t list = 0; list < RULE_LISTS; list++) {
        for (size_t i = 0; i < state->counts[list]; i++) {
            const struct listed_rule *rule = &state->rules[list][i];
            if (state->filter && !strcasestr(rule->line, state->filter) &&
                !strcasestr(rule->origin, state->filter))
                continue;
            if (text_equal(rule->line, line))
                state->scroller.cursor = state->shown_count;
            state->shown[state->shown_count++] = rule;
        }
    }
}

static void on_listed(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct rules_state *state = dashboard->rules_state;
    if (call->token != state->token)
        return;
    AUTO_FREE char *line = state->moved && chosen(state) ? string_copy(chosen(state)->line) : NULL;
    size_t list = call->index, count = MIN(label_length(reply, "rules"), MAX_RULES);
    clear_list(state, list);
    state->rules[list] = memory_new((count + 1) * sizeof **state->rules);
    for (size_t i = 0; i < count; i++) {
        struct json_object *rule = label_item(reply, "rules", i);
        state->rules[list][state->counts[list]++] = (struct listed_rule){
            .id = json_get_int(rule, "id"),
            .line = json_get_text(rule, "line") ?: string_copy(""),
            .origin = list == SUGGESTED ? string_copy("suggested") : label_field(rule, "origin"),
            .note = json_get_text(rule, "note"),
            .hits = label_count(rule, "hits"),
            .last_ms = hub_link_time(call->link, rule, "last_used_ms"),
            .suggested = list == SUGGESTED,
        };
    }
    apply_filter(state, line);
    if (list == SUGGESTED)
        return;
    state->run = state->run ?: json_get_int(reply, "run");
    free(state->project);
    free(state->error);
    state->project = label_field(reply, "project");
    state->error = json_get_bool(reply, "ok") ? NULL : label_field(reply, "error");
}

static void fetch(struct dashboard *dashboard)
{
    struct hub_call call = { .replied = on_listed,
                             .token = dashboard->rules_state->token = ++dashboard->last_token };
    for (; call.index < RULE_LISTS; call.index++)
        hub_link_call(state_shown_machine(dashboard),
                      project_message(dashboard, call.index == SUGGESTED ? "suggest" : "rules"),
                      call);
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

static void draw_heading(const struct dashboard *dashboard, struct area inside)
{
    const struct rules_state *state = dashboard->rules_state;
    struct pen pen = pen_at(inside, 0);
    if (inside.columns - 4 >= ROOMY_COLUMNS && !state->error)
        pen_right(&pen, STYLE_DIM, "origin              hits   last use ", 0);
    pen_format(&pen, state->error ? STYLE_ALARM : STYLE_DIM, "   %s", state->error ?: "rule");
    pen = draw_title(inside, "Rules", true);
    if (state->project && *state->project)
        pen_format(&pen, STYLE_PLAIN, "for %s ", state->project);
    if (dashboard->link_count > 1)
        pen_format(&pen, STYLE_STRONG, "on %s ", state_shown_machine(dashboard)->name);
    if (state->filter)
        pen_format(&pen, STYLE_WARN, "/%s ", state->filter);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    struct rules_state *state = dashboard->rules_state;
    struct area inside = draw_frame(area, STYLE_DIM);
    draw_heading(dashboard, inside);
    inside.top++;
    inside.rows = dashboard->page_rows = MAX(inside.rows - 1, 0);
    scroller_fit(&state->scroller, state->shown_count, inside.rows);
    size_t index = state->scroller.top;
    for (int row = 0; row < inside.rows && index < state->shown_count; row++, index++) {
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, index == state->scroller.cursor ? ">" : " ");
        draw_rule(&pen, state->shown[index]);
        if (index == state->scroller.cursor)
            draw_highlight(inside, row);
    }
    draw_scrollbar(inside, state->scroller.top, state->shown_count);
    state_offer_list(dashboard, inside, 0, state->scroller, state->shown_count);
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    scroller_move(&dashboard->rules_state->scroller, rows, dashboard->rules_state->shown_count);
    dashboard->rules_state->moved = true;
}

static void on_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    struct json_object *message = project_message(dashboard, "add_rule");
    json_set_text(message, "line", dialog->text);
    json_set_bool(message, "suggested", dialog->subject);
    send_answers_save_rule(dashboard, state_shown_machine(dashboard), message);
}

/* Saving is offered only once the hub has parsed and replayed the line. */
static void on_replay(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct dialog *dialog = dashboard->dialog;
    if (!dialog || dialog->token != call->token)
        return;
    AUTO(rule_preview_release) struct rule_preview preview = { 0 };
    rule_preview_add_replay(&preview, reply);
    if (preview.replay_error) {
        page_add(&dialog->page, "Problem", STYLE_ALARM, preview.replay_error);
        return;
    }
    for (size_t i = 0; i < preview.warnings.count; i++)
        page_add(&dialog->page, "Warning", STYLE_ALARM, preview.warnings.items[i]);
    rule_preview_describe_replay(&preview, &dialog->page);
    dialog->yes = string_copy("save");
    dialog->confirmed = on_confirmed;
}

/* Shows what a line would do, and saves it for the project if the user confirms. */
static void offer_rule(struct dashboard *dashboard, const char *line, const char *evidence)
{
    struct dialog *dialog = dialog_open(dashboard, "Save this rule for the project?");
    dialog->text = string_copy(line);
    dialog->subject = evidence != NULL;
    page_add(&dialog->page, "Rule", STYLE_STRONG, line);
    page_add_lines(&dialog->page, "Evidence", STYLE_PLAIN, evidence);
    AUTO_STRINGS struct string_list lines = { 0 };
    string_list_add(&lines, line);
    struct json_object *message = project_message(dashboard, "replay");
    json_set_strings(message, "lines", &lines);
    json_set_int(message, "round", dialog->token);
    hub_link_call(state_shown_machine(dashboard), message,
                  (struct hub_call){ .replied = on_replay, .token = dialog->token });
}

static void on_explained(struct dashboard *dashboard, const struct hub_call *call,
                         struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    AUTO_FREE char *text = json_get_text(reply, "text");
    if (dialog)
        page_add_lines(&dialog->page, NULL, STYLE_PLAIN, text);
}

/* Shows how a request, such as "read ~/.netrc", would be decided. */
static void try_request(struct dashboard *dashboard, const char *request)
{
    if (!*request)
        return;
    struct json_object *message = project_message(dashboard, "explain");
    json_set_text(message, "request", request);
    int64_t token = dialog_open(dashboard, "%s", request)->token;
    hub_link_call(state_shown_machine(dashboard), message,
                  (struct hub_call){ .replied = on_explained, .token = token });
}

static bool is_suggestion(const struct dashboard *dashboard)
{
    return chosen(dashboard->rules_state) && chosen(dashboard->rules_state)->suggested;
}

static bool is_saved(const struct dashboard *dashboard)
{
    return chosen(dashboard->rules_state) && chosen(dashboard->rules_state)->id;
}

static void adopt(struct dashboard *dashboard)
{
    if (is_suggestion(dashboard))
        offer_rule(dashboard, chosen(dashboard->rules_state)->line,
                   chosen(dashboard->rules_state)->note ?: "");
}

static struct dialog *describe(struct dashboard *dashboard, const char *title)
{
    const struct listed_rule *rule = chosen(dashboard->rules_state);
    struct dialog *dialog = dialog_open(dashboard, "%s", title);
    page_add(&dialog->page, "Rule", STYLE_STRONG, rule->line);
    page_add(&dialog->page, "Origin", STYLE_PLAIN, rule->origin);
    page_add_lines(&dialog->page, "", STYLE_PLAIN, rule->note);
    page_format(&dialog->page, "Hits", STYLE_PLAIN, "%" PRId64, rule->hits);
    return dialog;
}

static void inspect(struct dashboard *dashboard)
{
    if (is_suggestion(dashboard))
        adopt(dashboard);
    else if (chosen(dashboard->rules_state))
        describe(dashboard, "Rule");
}

static void on_withdraw_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    send_answers_remove_rule(state_shown_machine(dashboard), dialog->subject);
}

static void withdraw(struct dashboard *dashboard)
{
    if (!is_saved(dashboard)) {
        state_flash(dashboard, STYLE_WARN, "Only a saved rule can be withdrawn here");
        return;
    }
    struct dialog *dialog = describe(dashboard, "Withdraw this rule?");
    dialog->yes = string_copy("withdraw");
    dialog->confirmed = on_withdraw_confirmed;
    dialog->subject = chosen(dashboard->rules_state)->id;
}

static void offer_typed(struct dashboard *dashboard, const char *line)
{
    if (*line)
        offer_rule(dashboard, line, NULL);
}

static void ask_line(struct dashboard *dashboard)
{
    prompt_open(
        dashboard,
        (struct prompt_spec){ "New rule:", "allow connect example.com", false, offer_typed }, NULL);
}

static void ask_request(struct dashboard *dashboard)
{
    const char *example = "read ~/.netrc, exec git push, connect example.com:443";
    prompt_open(dashboard, (struct prompt_spec){ "Try:", example, false, try_request }, NULL);
}

static void set_filter(struct dashboard *dashboard, const char *text)
{
    free(dashboard->rules_state->filter);
    dashboard->rules_state->filter = *text ? string_copy(text) : NULL;
    apply_filter(dashboard->rules_state, NULL);
}

static void ask_filter(struct dashboard *dashboard)
{
    prompt_open(dashboard, (struct prompt_spec){ "Filter:", NULL, true, set_filter },
                dashboard->rules_state->filter);
}

static void back(struct dashboard *dashboard)
{
    set_filter(dashboard, "");
}

static void enter(struct dashboard *dashboard)
{
    struct rules_state *state = dashboard->rules_state =
        dashboard->rules_state ?: memory_new(sizeof *dashboard->rules_state);
    const struct known_run *run = runs_view_current_run(dashboard, state_shown_machine(dashboard));
    state->run = run ? run->id : 0;
    state->scroller = (struct scroller){ 0 };
    state->moved = false;
    clear_list(state, SUGGESTED);
    clear_list(state, IN_FORCE);
    fetch(dashboard);
}

static void release(struct dashboard *dashboard)
{
    AUTO_FREE struct rules_state *state = TAKE(dashboard->rules_state);
    if (!state)
        return;
    clear_list(state, SUGGESTED);
    clear_list(state, IN_FORCE);
    free(state->shown);
    free(state->project);
    free(state->error);
    free(state->filter);
}

static const struct key_action actions[] = {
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

const struct dashboard_view rules_view = {
    .name = "Rules",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .enter = enter,
    .rules_changed = fetch,
    .release = release,
};
