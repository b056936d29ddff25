#include "tui/cli/print/timeline_text.h"

#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>

#define SAW "       saw: "
#define SAID "      said: "

/* A run's text is cut to the terminal's width, so that it cannot wrap and pass for a line of
 * gatehouse's own. */
static void put_fitted(const struct timeline_style *style, const char *safe, size_t taken)
{
    print_fitted(safe, style->in_full ? SIZE_MAX : print_room(taken));
}

static void put_quoted(const struct timeline_style *style, int taken, const char *text)
{
    AUTO_FREE char *safe = text_safe(text);
    putchar('"');
    put_fitted(style, safe, (size_t)taken + 2);
    puts("\"");
}

void timeline_text_run(const struct timeline_style *style)
{
    const struct audit_run *run = style->run;
    AUTO_FREE char *workspace = path_abbreviate(run->workspace, run->home);
    AUTO_FREE char *line = string_format(
        "Run %" PRId64 "%s%s, %s, in %s: %s", run->id, run->name ? " " : "", run->name ?: "",
        print_time_label(run->started_ms, "%F").text, workspace, run->command);
    AUTO_FREE char *safe = text_safe(line);
    print_fitted(safe, print_room(0));
    putchar('\n');
}

void timeline_text_prompt(const struct timeline_style *style, const struct audit_prompt *prompt)
{
    int taken = printf("Prompt %" PRId64 "  %s  ", prompt->number,
                       print_time_label(prompt->started_ms, "%T").text);
    if (*prompt->text)
        put_quoted(style, taken, prompt->text);
    else
        puts("(not recorded)");
}

void timeline_text_answer(const struct timeline_style *style, const struct audit_prompt *prompt)
{
    if (prompt->answer && *prompt->answer)
        put_quoted(style, printf("  answered: "), prompt->answer);
}

void timeline_text_step(const struct timeline_style *style, const struct step_effects *effects)
{
    const struct audit_step *step = &effects->step;
    AUTO_FREE char *title = effects_print_title(style->run, effects);
    AUTO_FREE char *status = effects_print_status(effects);
    AUTO_BUFFER struct buffer line = { 0 };
    AUTO_FREE char *tool = text_safe(step->from_hook ? step->tool : "$");
    AUTO_FREE char *subagent = text_safe(step->subagent ?: "");
    if (!step->number) {
        printf("    ?  %s  %s\n", print_time_label(step->started_ms, "%T").text, title);
        return;
    }
    if (*subagent)
        buffer_add_format(&line, "(%s) ", subagent);
    buffer_add_format(&line, "%s %s", tool, title);
    bool is_ok = text_equal(status, "ok");
    int taken =
        printf("%5" PRId64 "  %s  ", step->number, print_time_label(step->started_ms, "%T").text);
    put_fitted(style, line.data, (size_t)taken + (is_ok ? 0 : strlen(status) + 4));
    printf(is_ok ? "\n" : "  [%s]\n", status);
    if (step->intent && *step->intent)
        put_quoted(style, printf(SAID), step->intent);
}

static const char *color_of(enum effect_kind kind)
{
    if (!print_has_color())
        return "";
    return kind == EFFECT_SECRET || kind == EFFECT_REFUSAL                            ? "\033[1;31m"
           : kind == EFFECT_APPROVAL || kind == EFFECT_HOST                           ? "\033[33m"
           : kind == EFFECT_CHANGE || kind == EFFECT_BRANCH || kind == EFFECT_PACKAGE ? "\033[32m"
                                                                                      : "";
}

static void put_part(const struct timeline_style *style, enum effect_kind kind, const char *text)
{
    const char *color = color_of(kind);
    fputs(color, stdout);
    put_fitted(style, text, strlen(SAW));
    fputs(*color ? "\033[m" : "", stdout);
}

void timeline_text_saw(const struct timeline_style *style, enum effect_kind kind, const char *text)
{
    fputs(SAW, stdout);
    put_part(style, kind, text);
    putchar('\n');
}

struct saw_line {
    const struct timeline_style *style;
    size_t length;
};

static void add_part(enum effect_kind kind, const char *text, void *data)
{
    struct saw_line *line = data;
    bool fits = line->length && !line->style->in_full &&
                line->length + strlen("; ") + strlen(text) <= print_room(strlen(SAW));
    fputs(fits ? "; " : line->length ? "\n" SAW : SAW, stdout);
    put_part(line->style, kind, text);
    line->length = (fits ? line->length + strlen("; ") : 0) + strlen(text);
}

void timeline_text_effects(const struct timeline_style *style, const struct step_effects *effects)
{
    struct saw_line line = { style, 0 };
    if (style->in_full)
        effects_print_details(style->run, effects, SIZE_MAX, add_part, &line);
    else
        effects_print_parts(style->run, effects, add_part, &line);
    fputs(line.length ? "\n" : "", stdout);
}
