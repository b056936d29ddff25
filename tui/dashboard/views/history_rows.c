#include "tui/dashboard/views/history_rows.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/timeline_pane.h"

#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

enum { WIDE_COLUMNS = 70, DECIDER_WIDTH = 12 };

static const char *const text_fields[] = { "run_name", "home",   "kind", "op",    "target",
                                           "verdict",  "result", "by",   "origin" };
static const char *const number_fields[] = { "id", "time_ms", "run", "count" };

struct json_object *history_rows_copy(struct json_object *row)
{
    struct json_object *kept = json_object_new_object();
    for (size_t i = 0; i < COUNT_OF(text_fields); i++) {
        AUTO_FREE char *text = label_field(row, text_fields[i]);
        if (*text)
            json_set_text(kept, text_fields[i], text);
    }
    for (size_t i = 0; i < COUNT_OF(number_fields); i++)
        json_set_int(kept, number_fields[i], label_count(row, number_fields[i]));
    json_set_bool(kept, "sensitive", json_get_bool(row, "sensitive"));
    return kept;
}

static void draw_time(struct pen *pen, int64_t time_ms, bool with_date)
{
    time_t seconds = time_ms / 1000;
    struct tm local = { 0 };
    char text[64] = "";
    localtime_r(&seconds, &local);
    strftime(text, sizeof text, with_date ? " %b %d %H:%M:%S " : " %H:%M:%S ", &local);
    pen_text(pen, STYLE_DIM, text);
}

static void draw_decider(struct pen *pen, struct json_object *row)
{
    const char *by = json_get_name(row, "by"), *origin = json_get_name(row, "origin");
    struct pen cell = { pen->row, pen->end - DECIDER_WIDTH - 1, pen->end - 1 };
    bool missed = text_equal(by, "timeout") || text_equal(by, "withdrawn");
    enum draw_style style = text_equal(by, "person") ? STYLE_STRONG
                            : missed                 ? STYLE_WARN
                                                     : STYLE_DIM;
    pen_cut(&cell, style, text_equal(by, "rule") && origin ? origin : by, CUT_MIDDLE);
    pen->end -= DECIDER_WIDTH + 2;
}

void history_rows_draw(struct pen *pen, const struct hub_link *link, struct json_object *row,
                       int run_width, bool with_date)
{
    AUTO_FREE char *name = label_field(row, "run_name");
    AUTO_FREE char *home = label_field(row, "home");
    AUTO_FREE char *run = known_runs_label(link, name);
    AUTO_FREE char *target = label_target(row, home);
    const char *verdict = json_get_name(row, "verdict");
    struct badge badge = label_badge(row);
    bool wide = pen->end - pen->column >= WIDE_COLUMNS;
    if (wide)
        draw_time(pen, hub_link_time(link, row, "time_ms"), with_date);
    pen_text(pen, STYLE_ALARM, json_get_bool(row, "sensitive") ? "!" : " ");
    if (pen->end - pen->column >= WIDE_COLUMNS / 2)
        pen_cell(pen, STYLE_PLAIN, run, run_width, CUT_MIDDLE);
    pen_cell(pen, text_equal(verdict, "allow") ? STYLE_GOOD : STYLE_ALARM, verdict, 5, CUT_END);
    pen_cell(pen, badge.style, badge.word, BADGE_WIDTH, CUT_END);
    if (wide && verdict)
        draw_decider(pen, row);
    else
        pen->end--;
    if (json_get_int(row, "count") > 1) {
        AUTO_FREE char *count = string_format("x%" PRId64, json_get_int(row, "count"));
        pen_right(pen, STYLE_DIM, count, 0);
    }
    const char *result = json_get_name(row, "result");
    if (wide && text_equal(verdict, "allow") && result && !text_equal(result, "ok"))
        pen_right(pen, STYLE_DIM, result, 0);
    if (wide && badge.style == STYLE_WRITE)
        pen_right(pen, STYLE_DIM, json_get_name(row, "op") ?: "", 0);
    if (!verdict)
        pen_format(pen, STYLE_DIM, "%s ", json_get_name(row, "op") ?: "");
    pen_cut(pen, STYLE_PLAIN, target, badge.cut);
}

static void draw_step(struct pen *pen, const struct activity_row *row, int run_width)
{
    AUTO_FREE char *run = known_runs_label(row->link, row->run_name);
    if (pen->end - pen->column >= WIDE_COLUMNS)
        draw_time(pen, row->time_ms, false);
    pen_text(pen, STYLE_PLAIN, " ");
    if (pen->end - pen->column >= WIDE_COLUMNS / 2)
        pen_cell(pen, STYLE_PLAIN, run, run_width, CUT_MIDDLE);
    timeline_pane_draw_mark(pen, &row->step);
    pen_text(pen, STYLE_PLAIN, "   ");
    timeline_pane_draw_step(pen, &row->step, true);
}

void history_rows_draw_activity(const struct dashboard *dashboard, struct area outer)
{
    struct area inside = draw_frame(outer, STYLE_DIM);
    size_t shown = MIN(dashboard->activity_count, (size_t)inside.rows);
    int run_width = MAX(known_runs_label_width(&dashboard->runs), 7);
    for (size_t i = 0; i < shown; i++) {
        const struct activity_row *row =
            &dashboard->activity[dashboard->activity_count - shown + i];
        struct pen pen = pen_at(inside, (int)i);
        if (row->row)
            history_rows_draw(&pen, row->link, row->row, run_width, false);
        else
            draw_step(&pen, row, run_width);
    }
    struct pen title = draw_title(inside, "Activity", false);
    pen_right(&title, STYLE_DIM, " e: every event ", 0);
}
