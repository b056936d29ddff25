#include "tui/dashboard/views/run_list.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum { STATE_WIDTH = 11, RATE_LASTS_MS = 2500, MEDIUM_COLUMNS = 70, WIDE_COLUMNS = 108 };

static void draw_state(struct pen *pen, const struct known_run *run)
{
    struct pen cell = { pen->row, pen->column, MIN(pen->column + STATE_WIDTH, pen->end) };
    if (run->ended_ms && run->status < 0)
        pen_text(&cell, STYLE_WARN, "lost");
    else if (run->ended_ms)
        pen_format(&cell, run->status ? STYLE_BAD : STYLE_DIM, "exit %" PRId64, run->status);
    else if (run->paused)
        pen_text(&cell, STYLE_KEY, "PAUSED");
    else if (run->waiting)
        pen_format(&cell, STYLE_WARN, "WAITING %" PRId64, run->waiting);
    else
        pen_text(&cell, STYLE_GOOD, "running");
    pen->column = MIN(cell.end + 1, pen->end);
}

static void draw_figure(struct pen *pen, enum draw_style style, char *figure, int width)
{
    pen_right(pen, style, figure, width);
    free(figure);
}

/* From the right, so that figures line up and the command takes what is left. */
static void draw_figures(struct pen *pen, const struct dashboard *dashboard,
                         const struct known_run *run)
{
    int columns = dashboard->screen.columns;
    bool wide = columns >= WIDE_COLUMNS, live = !run->ended_ms;
    int64_t up_ms = (run->ended_ms ?: clock_wall_ms()) - run->started_ms;
    pen->end--;
    if (columns >= MEDIUM_COLUMNS) {
        pen_right(pen, STYLE_DIM, label_span(up_ms).text, 6);
        draw_figure(pen, run->refusals ? STYLE_BAD : STYLE_DIM,
                    string_format("%" PRId64 " denied", run->refusals), 9);
    }
    if (wide) {
        bool moving = live && run->rate && dashboard->now_ms - run->rate_ms < RATE_LASTS_MS;
        struct label bytes = size_label(moving ? run->rate : run->bytes_in + run->bytes_out);
        draw_figure(pen, moving ? STYLE_NET : STYLE_DIM,
                    string_format("net %s%s", bytes.text, moving ? "/s" : ""), 10);
    }
    if (live && columns >= MEDIUM_COLUMNS) {
        pen_right(pen, STYLE_PLAIN, size_label(run->memory).text, 5);
        draw_figure(pen, STYLE_PLAIN,
                    string_format("%s%" PRId64 "%%", wide ? "cpu " : "", run->cpu), wide ? 8 : 4);
    }
    if (live && wide)
        draw_figure(
            pen, STYLE_PLAIN,
            string_format("%" PRId64 " proc%s", run->processes, label_plural(run->processes)), 9);
    if (run->read_secret)
        pen_right(pen, STYLE_ALARM, wide ? "read secret" : "secret", 0);
    for (size_t i = MIN(run->port_count, wide ? 3 : 1); i--;)
        draw_figure(pen, STYLE_NET, string_format(":%d", run->ports[i].host_port), 0);
}

void run_list_draw_row(struct pen *pen, const struct dashboard *dashboard, struct known_run *run,
                       int label_width)
{
    AUTO_FREE char *program = memory_copy(run->command, strcspn(run->command, " "));
    run->on_screen = true;
    pen_cell(pen, run->ended_ms ? STYLE_DIM : STYLE_STRONG, run->label, label_width, CUT_MIDDLE);
    draw_state(pen, run);
    draw_figures(pen, dashboard, run);
    pen_cell(pen, run->ended_ms ? STYLE_DIM : STYLE_PLAIN, path_name(program), 7, CUT_END);
    if (pen->end - pen->column >= 6)
        pen_cut(pen, STYLE_DIM, run->workspace, CUT_MIDDLE);
}

static bool is_down(const struct hub_link *link)
{
    return link->state != LINK_UP && (link->command || link->down_reason);
}

size_t run_list_links_down(const struct dashboard *dashboard)
{
    size_t count = 0;
    for (size_t i = 0; i < dashboard->link_count; i++)
        count += is_down(&dashboard->links[i]);
    return count;
}

int run_list_draw_links(const struct dashboard *dashboard, struct area inside, int row)
{
    for (size_t i = 0; i < dashboard->link_count; i++) {
        const struct hub_link *link = &dashboard->links[i];
        if (!is_down(link))
            continue;
        struct pen pen = pen_at(inside, row++);
        pen_format(&pen, STYLE_STRONG, " %s ", link->name);
        pen_text(&pen, link->down_reason ? STYLE_ALARM : STYLE_WARN,
                 link->down_reason ? "LINK DOWN " : "connecting");
        if (link->state == LINK_DOWN)
            draw_figure(&pen, STYLE_DIM,
                        string_format("retry in %s ",
                                      label_span(link->retry_ms - dashboard->now_ms + 999).text),
                        0);
        pen_cut(&pen, STYLE_PLAIN, link->down_reason, CUT_MIDDLE);
    }
    return row;
}

size_t run_list_live_rows(const struct dashboard *dashboard)
{
    return known_runs_live(&dashboard->runs) + run_list_links_down(dashboard);
}

void run_list_draw_live(struct dashboard *dashboard, struct area inside)
{
    const struct known_runs *runs = &dashboard->runs;
    int label_width = known_runs_label_width(runs), row = run_list_draw_links(dashboard, inside, 0);
    size_t live = known_runs_live(runs), waiting = 0, shown = 0;
    for (size_t i = 0; i < runs->count; i++)
        waiting += runs->items[i]->waiting > 0;
    long room_for_others = inside.rows - row - (long)waiting;
    for (size_t i = 0; i < runs->count && row < inside.rows; i++) {
        struct known_run *run = runs->items[i];
        if (run->ended_ms || (!run->waiting && room_for_others-- <= 0))
            continue;
        struct pen pen = pen_at(inside, row++);
        pen.column++;
        run_list_draw_row(&pen, dashboard, run, label_width);
        shown++;
    }
    struct pen pen = pen_at(inside, 0);
    if (!row)
        pen_text(&pen, STYLE_DIM, " none");
    struct pen title = draw_title(inside, "Runs", false);
    if (shown < live)
        pen_format(&title, STYLE_DIM, "%zu of %zu; 2 shows all ", shown, live);
}
