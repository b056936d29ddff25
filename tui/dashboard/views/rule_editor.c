#include "tui/dashboard/views/rule_editor.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/model/rule_choices.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <sys/param.h>

enum { LIFETIMES = FOR_DURATION + 1, MIN_ROWS = 7 };

static struct proposal *begin(struct board *board, enum verdict verdict)
{
    struct proposal *proposal = board->proposal = memory_new(sizeof *proposal);
    proposal->verdict = verdict;
    proposal->lifetime = FOR_PROJECT;
    proposal->duration = string_copy("1h");
    return proposal;
}

void sheet_open(struct board *board, const struct choice *choice, enum verdict verdict)
{
    struct proposal *proposal = begin(board, verdict);
    proposal_add_requests(proposal, &board->inbox, choice);
    if (proposal->sensitive && verdict == VERDICT_ALLOW)
        proposal->lifetime = FOR_RUN;
    proposal_try(board, proposal);
}

void sheet_open_row(struct board *board, struct host *host, int64_t row, enum verdict verdict)
{
    struct proposal *proposal = begin(board, verdict);
    proposal->host = host;
    proposal->row = row;
    proposal_try(board, proposal);
}

void sheet_close(struct board *board)
{
    if (board->proposal)
        proposal_release(board->proposal);
    free(TAKE(board->proposal));
}

static void add_lifetime(const struct proposal *proposal, struct page *page)
{
    const char *names[LIFETIMES] = { "once", "this run", "this project", "always",
                                     proposal->duration };
    AUTO_BUFFER struct buffer text = { 0 };
    for (int i = proposal->row ? FOR_RUN : FOR_ONCE; i < LIFETIMES; i++)
        buffer_add_format(&text, i == (int)proposal->lifetime ? "[%s] " : " %s  ", names[i]);
    page_add(page, "For", STYLE_PLAIN, text.data);
    page_accent(page, STYLE_CHOSEN, L'[', L']');
}

static void add_rules(const struct proposal *proposal, struct page *page)
{
    const struct effect *effect = &proposal->effect;
    enum style style = proposal->verdict == VERDICT_ALLOW ? STYLE_GOOD : STYLE_BAD;
    if (effect->error) {
        page_add(page, "Pattern", STYLE_PLAIN, proposal_pattern(proposal));
        page_add(page, "Problem", STYLE_ALARM, effect->error);
    } else if (proposal->lifetime == FOR_ONCE || proposal->awaited) {
        page_add(page, "Rule", STYLE_DIM, proposal->awaited ? "..." : "none: this answer only");
    } else {
        for (size_t i = 0; i < effect->lines.count; i++)
            page_add(page,
                     i                         ? ""
                     : effect->lines.count > 1 ? "Rules"
                                               : "Rule",
                     style, effect->lines.items[i]);
    }
}

static void add_warnings(const struct proposal *proposal, struct page *page)
{
    const struct string_list *others = &proposal->effect.warnings;
    for (size_t i = 0; proposal->verdict == VERDICT_ALLOW && i < proposal->warnings.count; i++)
        page_add(page, "Warning", STYLE_ALARM, proposal->warnings.items[i]);
    for (size_t i = 0; proposal->verdict == VERDICT_ALLOW && i < others->count; i++)
        if (!string_list_contains(&proposal->warnings, others->items[i]))
            page_add(page, "Warning", STYLE_ALARM, others->items[i]);
    if (proposal->sensitive && proposal->verdict == VERDICT_ALLOW)
        page_add(page, "Warning", STYLE_WARN, "sensitive, so the rule cannot be any wider");
}

static void describe(const struct proposal *proposal, struct page *page)
{
    const struct effect *effect = &proposal->effect;
    add_warnings(proposal, page);
    add_rules(proposal, page);
    page_add(page, NULL, STYLE_PLAIN, "");
    add_lifetime(proposal, page);
    page_add(page, "Reason", proposal->reason ? STYLE_PLAIN : STYLE_DIM,
             proposal->reason
                 ?: proposal->verdict == VERDICT_DENY ? "none; r gives one, which the agent is told"
                                                      : "none; r gives one for the record");
    if (effect->error || proposal->lifetime == FOR_ONCE)
        return;
    page_add(page, NULL, STYLE_PLAIN, "");
    if (!proposal->row)
        page_format(page, "Effect", STYLE_PLAIN, "answers %zu waiting", effect->waiting);
    effect_describe_past(effect, page);
}

static void draw(struct board *board, struct area area)
{
    struct proposal *proposal = board->proposal;
    AUTO_PAGE struct page page = { 0 };
    describe(proposal, &page);
    const char *verb = proposal->verdict == VERDICT_ALLOW ? "Allow" : "Deny";
    AUTO_FREE char *title =
        proposal->row ? string_format("%s from now on", verb)
                      : string_format("%s %zu request%s with a rule", verb, proposal->count,
                                      label_plural((int64_t)proposal->count));
    dialog_draw_page(board, area, title, &page, &proposal->top, MIN_ROWS);
}

static void scroll_by(struct board *board, long rows)
{
    board->proposal->top = (size_t)MAX((long)board->proposal->top + rows, 0);
}

static void step(struct board *board, int direction)
{
    if (proposal_step(board->proposal, direction))
        proposal_try(board, board->proposal);
    else
        board_flash(board, STYLE_WARN, "That is the %s; e edits it",
                    direction > 0 ? "widest offered" : "narrowest");
}

static void narrow(struct board *board)
{
    step(board, -1);
}

static void widen(struct board *board)
{
    step(board, 1);
}

static void turn_lifetime(struct board *board, int by)
{
    struct proposal *proposal = board->proposal;
    do
        proposal->lifetime = (proposal->lifetime + by) % LIFETIMES;
    while (proposal->row && proposal->lifetime == FOR_ONCE);
    proposal_try(board, proposal);
}

static void longer(struct board *board)
{
    turn_lifetime(board, 1);
}

static void shorter(struct board *board)
{
    turn_lifetime(board, LIFETIMES - 1);
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = *text ? string_copy(text) : NULL;
}

static void set_pattern(struct board *board, const char *text)
{
    set_text(&board->proposal->pattern, text);
    proposal_try(board, board->proposal);
}

static void set_reason(struct board *board, const char *text)
{
    set_text(&board->proposal->reason, text);
}

static void set_duration(struct board *board, const char *text)
{
    enum lifetime lifetime;
    int64_t duration_ms;
    if (!lifetime_parse(text, &lifetime, &duration_ms) || lifetime != FOR_DURATION) {
        board_flash(board, STYLE_ALARM, "A duration is such as 30m, 2h or 1d");
        return;
    }
    set_text(&board->proposal->duration, text);
    board->proposal->lifetime = FOR_DURATION;
    proposal_try(board, board->proposal);
}

static void ask_pattern(struct board *board)
{
    prompt_open(board, (struct prompt_spec){ "Pattern:", NULL, false, set_pattern },
                proposal_pattern(board->proposal));
}

static void ask_reason(struct board *board)
{
    prompt_open(board, (struct prompt_spec){ "Reason:", NULL, false, set_reason },
                board->proposal->reason);
}

static void ask_duration(struct board *board)
{
    prompt_open(board, (struct prompt_spec){ "For how long:", "30m, 2h, 1d", false, set_duration },
                NULL);
}

static bool is_ready(const struct board *board)
{
    return !board->proposal->awaited && !board->proposal->effect.error;
}

static void save(struct board *board)
{
    if (!is_ready(board))
        return;
    proposal_save(board, board->proposal);
    sheet_close(board);
}

static void explain_enter(struct board *board)
{
    board_flash(board, STYLE_WARN, "y saves, and Esc cancels");
}

static const struct action actions[] = {
    { { 'y' }, "y", "save", "answer, and save the rule", save, is_ready },
    { { PRESS_ESCAPE, 'q', 'n' }, "Esc", "cancel", "cancel", sheet_close, NULL },
    { { '[' }, "[ ]", "narrow/widen", "a narrower or wider pattern", narrow, NULL },
    { { ']' }, NULL, NULL, NULL, widen, NULL },
    { { 'e' }, "e", "edit", "edit the pattern", ask_pattern, NULL },
    { { PRESS_TAB, 'l', PRESS_RIGHT }, "Tab", "for", "how long it holds; also h/l", longer, NULL },
    { { PRESS_BACK_TAB, 'h', PRESS_LEFT }, NULL, NULL, NULL, shorter, NULL },
    { { 't' }, "t", "time", "type a duration", ask_duration, NULL },
    { { 'r' }, "r", "reason", "give a reason; a refused command is told it", ask_reason, NULL },
    { { PRESS_ENTER }, NULL, NULL, NULL, explain_enter, NULL },
    { .run = NULL },
};

const struct view sheet_view = {
    .name = "Rule sheet",
    .actions = actions,
    .draw = draw,
    .move = scroll_by,
};
