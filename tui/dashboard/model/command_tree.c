#include "tui/dashboard/model/command_tree.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_COMMANDS = 10000, MAX_DEPTH = 63 };

/* Indices count from 1, and 0 is the root above them all. */
struct kin {
    size_t parent, first_child, next_sibling;
};

static int by_serial(const void *a, const void *b)
{
    int64_t left = ((const struct branch *)a)->serial, right = ((const struct branch *)b)->serial;
    return (left > right) - (left < right);
}

static struct branch read_branch(const struct host *host, struct json_object *command)
{
    return (struct branch){
        .serial = label_count(command, "serial"),
        .parent = label_count(command, "parent"),
        .pid = label_count(command, "pid"),
        .started_ms = host_time(host, command, "started_ms"),
        .ended_ms = host_time(host, command, "ended_ms"),
        .status = json_get(command, "status", json_type_int) ? label_count(command, "status") : -1,
        .text = label_shorten(label_command(command)),
    };
}

/* A parent is looked for among earlier commands only, so no reply can make a loop. */
static struct kin *find_kin(const struct branch *branches, size_t count)
{
    struct kin *kin = memory_new((count + 1) * sizeof *kin);
    for (size_t i = count; i > 0; i--) {
        struct branch key = { .serial = branches[i - 1].parent };
        const struct branch *parent = bsearch(&key, branches, i - 1, sizeof key, by_serial);
        kin[i].parent = parent ? (size_t)(parent - branches) + 1 : 0;
        kin[i].next_sibling = kin[kin[i].parent].first_child;
        kin[kin[i].parent].first_child = i;
    }
    return kin;
}

static void arrange(struct lineage *lineage, struct branch *branches, size_t count)
{
    AUTO_FREE struct kin *kin = find_kin(branches, count);
    lineage->branches = memory_new((count + 1) * sizeof *branches);
    for (size_t at = kin[0].first_child; at;) {
        struct branch *branch = &branches[at - 1];
        if (kin[at].parent) {
            const struct branch *parent = &branches[kin[at].parent - 1];
            branch->depth = MIN(parent->depth + 1, MAX_DEPTH);
            branch->rails = parent->rails | (uint64_t)(kin[at].next_sibling != 0) << branch->depth;
        }
        lineage->branches[lineage->count++] = *branch;
        if (kin[at].first_child) {
            at = kin[at].first_child;
            continue;
        }
        while (at && !kin[at].next_sibling)
            at = kin[at].parent;
        at = kin[at].next_sibling;
    }
}

void lineage_fill(struct lineage *lineage, const struct host *host, struct json_object *reply)
{
    struct scroller scroller = lineage->scroller;
    int64_t serial =
        scroller.cursor < lineage->count ? lineage->branches[scroller.cursor].serial : 0;
    size_t count = MIN(label_length(reply, "commands"), MAX_COMMANDS);
    AUTO_FREE struct branch *branches = memory_new((count + 1) * sizeof *branches);
    for (size_t i = 0; i < count; i++)
        branches[i] = read_branch(host, label_item(reply, "commands", i));
    qsort(branches, count, sizeof *branches, by_serial);
    lineage_release(lineage);
    arrange(lineage, branches, count);
    lineage->scroller = scroller;
    for (size_t i = 0; i < lineage->count; i++)
        if (lineage->branches[i].serial == serial)
            lineage->scroller.cursor = i;
    scroller_move(&lineage->scroller, 0, lineage->count);
}

static void draw_branch(struct pen *pen, const struct branch *branch, int64_t run_ended_ms)
{
    int64_t ended_ms = branch->ended_ms ?: run_ended_ms;
    int64_t took_ms = MAX((ended_ms ?: clock_wall_ms()) - branch->started_ms, 0);
    pen->end--;
    pen_right(pen, STYLE_DIM, (ended_ms ? duration_label(took_ms) : label_span(took_ms)).text, 5);
    if (ended_ms) {
        AUTO_FREE char *outcome = branch->status > 0
                                      ? string_format("exit %" PRId64, branch->status)
                                      : string_copy(branch->status ? "ended" : "ok");
        pen_right(pen, branch->status > 0 ? STYLE_BAD : STYLE_DIM, outcome, 0);
    }
    int first = MAX(branch->depth - (pen->end - pen->column) / 6, 0) + 1;
    for (int depth = first; depth <= branch->depth; depth++) {
        bool goes_on = branch->rails >> depth & 1;
        if (depth < branch->depth)
            pen_text(pen, STYLE_DIM, goes_on ? canvas_sign("│ ", "| ") : "  ");
        else
            pen_text(pen, STYLE_DIM, goes_on ? canvas_sign("├ ", "|-") : canvas_sign("└ ", "`-"));
    }
    /* Agents give git dozens of options, so its end says more than its start. */
    const char *text =
        branch->text + (text_starts(branch->text, "/usr/bin/") ? strlen("/usr/bin/") : 0);
    pen_cut(pen, ended_ms ? STYLE_DIM : STYLE_STRONG, text,
            text_starts(text, "git -c ") ? CUT_MIDDLE : CUT_END);
}

void lineage_draw(struct lineage *lineage, struct area inside, bool focused, int64_t run_ended_ms)
{
    if (!focused) {
        lineage->scroller.top = 0;
        lineage->scroller.cursor = lineage->count;
    }
    scroller_fit(&lineage->scroller, lineage->count, inside.rows);
    for (int row = 0; row < inside.rows && lineage->scroller.top + (size_t)row < lineage->count;
         row++) {
        size_t index = lineage->scroller.top + (size_t)row;
        bool cursor = focused && index == lineage->scroller.cursor;
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, cursor ? ">" : " ");
        draw_branch(&pen, &lineage->branches[index], run_ended_ms);
        if (cursor)
            canvas_highlight(inside, row);
    }
    canvas_scrollbar(inside, lineage->scroller.top, lineage->count);
}

void lineage_release(struct lineage *lineage)
{
    for (size_t i = 0; i < lineage->count; i++)
        free(lineage->branches[i].text);
    free(lineage->branches);
    *lineage = (struct lineage){ 0 };
}
