#include "tui/dashboard/views/rule_editor.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/answers/rule_choices.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"

#include <sys/param.h>

enum { LIFETIMES = FOR_DURATION + 1, MIN_ROWS = 7 };

static struct rule_choices *begin(struct dashboard *dashboard, enum verdict verdict)
{
    struct rule_choices *choices = dashboard->choices = memory_new(sizeof *choices);
    choices->verdict = verdict;
    choices->lifetime = FOR_PROJECT;
    choices->duration = string_copy("1h");
    return choices;
}

void rule_editor_open(struct dashboard *dashboard, const struct selection *selection,
                      enum verdict verdict, bool masked)
{
    struct rule_choices *choices = begin(dashboard, verdict);
    choices->masked = masked;
    rule_choices_add_requests(choices, &dashboard->requests, selection);
    if (choices->sensitive && verdict == VERDICT_ALLOW && !masked)
        choices->lifetime = FOR_RUN;
    rule_choices_try(dashboard, choices);
}

void rule_editor_open_row(struct dashboard *dashboard, struct hub_link *link, int64_t row,
                          enum verdict verdict)
{
    struct rule_choices *choices = begin(dashboard, verdict);
    choices->link = link;
    choices->row = row;
    rule_choices_try(dashboard, choices);
}

void rule_editor_close(struct dashboard *dashboard)
{
    if (dashboard->choices)
        rule_choices_release(dashboard->choices);
    free(TAKE(dashboard->choices));
}

static void add_lifetime(const struct rule_choices *choices, struct page *page)
{
    const char *names[LIFETIMES] = { "once", "this run", "this project", "always",
                                     choices->duration };
    AUTO_BUFFER struct buffer text = { 0 };
    for (int i = choices->row ? FOR_RUN : FOR_ONCE; i < LIFETIMES; i++)
        buffer_add_format(&text, i == (int)choices->lifetime ? "[%s] " : " %s  ", names[i]);
    page_add(page, "For", STYLE_PLAIN, text.data);
    page_accent(page, STYLE_CHOSEN, L'[', L']');
}

static void add_rules(const struct rule_choices *choices, struct page *page)
{
    const struct rule_preview *preview = &choices->preview;
    enum draw_style style = choices->verdict == VERDICT_ALLOW ? STYLE_GOOD : STYLE_BAD;
    if (preview->error) {
        page_add(page, "Pattern", STYLE_PLAIN, rule_choices_pattern(choices));
        page_add(page, "Problem", STYLE_ALARM, preview->error);
    } else if (choices->lifetime == FOR_ONCE || choices->awaited) {
        page_add(page, "Rule", STYLE_DIM, choices->awaited ? "..." : "none: this answer only");
    } else {
        for (size_t i = 0; i < preview->lines.count; i++)
            page_add(page,
                     i                          ? ""
                     : preview->lines.count > 1 ? "Rules"
                                                : "Rule",
                     style, preview->lines.items[i]);
    }
}

static void add_warnings(const struct rule_choices *choices, struct page *page)
{
    const struct string_list *others = &choices->preview.warnings;
    for (size_t i = 0; choices->verdict == VERDICT_ALLOW && i < choices->warnings.count; i++)
        page_add(page, "Warning", STYLE_ALARM, choices->warnings.items[i]);
    for (size_t i = 0; choices->verdict == VERDICT_ALLOW && i < others->count; i++)
        if (!string_list_contains(&choices->warnings, others->items[i]))
            page_add(page, "Warning", STYLE_ALARM, others->items[i]);
    if (choices->sensitive && choices->verdict == VERDICT_ALLOW)
        page_add(page, "Warning", STYLE_WARN, "sensitive, so the rule cannot be any wider");
}

static void describe(const struct rule_choices *choices, struct page *page)
{
    const struct rule_preview *preview = &choices->preview;
    add_warnings(choices, page);
    add_rules(choices, page);
    page_add(page, NULL, STYLE_PLAIN, "");
    add_lifetime(choices, page);
    page_add(page, "Reason", choices->reason ? STYLE_PLAIN : STYLE_DIM,
             choices->reason
                 ?: choices->verdict == VERDICT_DENY ? "none; r gives one, which the agent is told"
                                                     : "none; r gives one for the record");
    if (preview->error || choices->lifetime == FOR_ONCE)
        return;
    page_add(page, NULL, STYLE_PLAIN, "");
    if (!choices->row)
        page_format(page, "Effect", STYLE_PLAIN, "answers %zu waiting", preview->waiting);
    rule_preview_describe_replay(preview, page);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    struct rule_choices *choices = dashboard->choices;
    AUTO_PAGE struct page page = { 0 };
    describe(choices, &page);
    const char *verb = choices->masked                     ? "Mask"
                       : choices->verdict == VERDICT_ALLOW ? "Allow"
                                                           : "Deny";
    AUTO_FREE char *title =
        choices->row ? string_format("%s from now on", verb)
                     : string_format("%s %zu request%s with a rule", verb, choices->count,
                                     label_plural((int64_t)choices->count));
    dialog_draw_page(dashboard, area, title, &page, &choices->top, MIN_ROWS);
}

static void scroll_by(struct dashboard *dashboard, long rows)
{
    dashboard->choices->top = (size_t)MAX((long)dashboard->choices->top + rows, 0);
}

static void step(struct dashboard *dashboard, int direction)
{
    if (rule_choices_step(dashboard->choices, direction))
        rule_choices_try(dashboard, dashboard->choices);
    else
        state_flash(dashboard, STYLE_WARN, "That is the %s; e edits it",
                    direction > 0 ? "widest offered" : "narrowest");
}

static void narrow(struct dashboard *dashboard)
{
    step(dashboard, -1);
}

static void widen(struct dashboard *dashboard)
{
    step(dashboard, 1);
}

static void turn_lifetime(struct dashboard *dashboard, int by)
{
    struct rule_choices *choices = dashboard->choices;
    do
        choices->lifetime = (choices->lifetime + by) % LIFETIMES;
    while (choices->row && choices->lifetime == FOR_ONCE);
    rule_choices_try(dashboard, choices);
}

static void longer(struct dashboard *dashboard)
{
    turn_lifetime(dashboard, 1);
}

static void shorter(struct dashboard *dashboard)
{
    turn_lifetime(dashboard, LIFETIMES - 1);
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = *text ? string_copy(text) : NULL;
}

static void set_pattern(struct dashboard *dashboard, const char *text)
{
    set_text(&dashboard->choices->pattern, text);
    rule_choices_try(dashboard, dashboard->choices);
}

static void set_reason(struct dashboard *dashboard, const char *text)
{
    set_text(&dashboard->choices->reason, text);
}

static void set_duration(struct dashboard *dashboard, const char *text)
{
    enum lifetime lifetime;
    int64_t duration_ms;
    if (!lifetime_parse(text, &lifetime, &duration_ms) || lifetime != FOR_DURATION) {
        state_flash(dashboard, STYLE_ALARM, "A duration is such as 30m, 2h or 1d");
        return;
    }
    set_text(&dashboard->choices->duration, text);
    dashboard->choices->lifetime = FOR_DURATION;
    rule_choices_try(dashboard, dashboard->choices);
}

static void ask_pattern(struct dashboard *dashboard)
{
    prompt_open(dashboard, (struct prompt_spec){ "Pattern:", NULL, false, set_pattern },
                rule_choices_pattern(dashboard->choices));
}

static void ask_reason(struct dashboard *dashboard)
{
    prompt_open(dashboard, (struct prompt_spec){ "Reason:", NULL, false, set_reason },
                dashboard->choices->reason);
}

static void ask_duration(struct dashboard *dashboard)
{
    prompt_open(dashboard,
                (struct prompt_spec){ "For how long:", "30m, 2h, 1d", false, set_duration }, NULL);
}

static bool is_ready(const struct dashboard *dashboard)
{
    return !dashboard->choices->awaited && !dashboard->choices->preview.error;
}

static void save(struct dashboard *dashboard)
{
    if (!is_ready(dashboard))
        return;
    rule_choices_save(dashboard, dashboard->choices);
    rule_editor_close(dashboard);
}

static void explain_enter(struct dashboard *dashboard)
{
    state_flash(dashboard, STYLE_WARN, "y saves, and Esc cancels");
}

static const struct key_action actions[] = {
    { { 'y' }, "y", "save", "answer, and save the rule", save, is_ready },
    { { PRESS_ESCAPE, 'q', 'n' }, "Esc", "cancel", "cancel", rule_editor_close, NULL },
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

const struct dashboard_view rule_editor_view = {
    .name = "Rule sheet",
    .actions = actions,
    .draw = draw,
    .move = scroll_by,
};
