#include "tui/dashboard/model/run_timeline.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

enum { MAX_PARTS = 16, MAX_PART_ROWS = 6, MAX_BYTES = 128 << 20, BYTES_A_TEXT = 64 };

enum draw_style run_timeline_part_style(const char *kind)
{
    static const struct {
        const char *kind;
        enum draw_style style;
    } styles[] = {
        { "secret", STYLE_ALARM },  { "refusal", STYLE_BAD },  { "approval", STYLE_WARN },
        { "host", STYLE_NET },      { "change", STYLE_WRITE }, { "branch", STYLE_WRITE },
        { "package", STYLE_WRITE },
    };
    for (size_t i = 0; i < COUNT_OF(styles); i++)
        if (text_equal(styles[i].kind, kind))
            return styles[i].style;
    return STYLE_DIM;
}

struct run_step_row run_step_row_read(const struct hub_link *link, struct json_object *entry)
{
    int64_t rank = label_count(entry, "rank");
    size_t parts = label_length(entry, "parts");
    struct run_step_row step = {
        .number = label_count(entry, "step"),
        .prompt = label_count(entry, "prompt"),
        .tool = label_field(entry, "tool"),
        .title = label_field(entry, "title"),
        .status = label_field(entry, "status"),
        .started_ms = hub_link_time(link, entry, "started_ms"),
        .ended_ms = hub_link_time(link, entry, "ended_ms"),
        .rank = (enum step_rank)MIN(rank, RANK_ALARM),
        .part_count = MIN(parts, MAX_PARTS),
    };
    step.parts = memory_new((step.part_count + 1) * sizeof *step.parts);
    for (size_t i = 0; i < step.part_count; i++) {
        struct json_object *part = label_item(entry, "parts", i);
        step.parts[i] = (struct step_part){ label_field(part, "text"),
                                            run_timeline_part_style(json_get_name(part, "kind")) };
    }
    return step;
}

void run_step_row_release(struct run_step_row *step)
{
    for (size_t i = 0; i < step->part_count; i++)
        free(step->parts[i].text);
    free(step->parts);
    free(step->tool);
    free(step->title);
    free(step->status);
    *step = (struct run_step_row){ 0 };
}

static size_t size_of(const char *text)
{
    return text ? strlen(text) + BYTES_A_TEXT : 0;
}

static size_t step_size(const struct run_step_row *step)
{
    size_t size = size_of(step->tool) + size_of(step->title) + size_of(step->status);
    for (size_t i = 0; i < step->part_count; i++)
        size += size_of(step->parts[i].text);
    return size;
}

/* Adds a zeroed item to an array that doubles as it grows. */
static void *append(void *items, size_t *count, size_t size)
{
    if (!(*count & (*count - 1)))
        items = memory_resize(items, *count * 2 + 1, size);
    memset((char *)items + (*count)++ * size, 0, size);
    return items;
}

/* An entry replaces the one with its index, or is the next. */
static void take_step(struct run_timeline *timeline, struct json_object *entry)
{
    size_t index = (size_t)label_count(entry, "index");
    if (index > timeline->step_count)
        return;
    if (index == timeline->step_count)
        timeline->steps = append(timeline->steps, &timeline->step_count, sizeof *timeline->steps);
    struct run_step_row *step = &timeline->steps[index];
    timeline->bytes -= step_size(step);
    run_step_row_release(step);
    *step = run_step_row_read(timeline->link, entry);
    timeline->bytes += step_size(step);
}

static void take_prompt(struct run_timeline *timeline, struct json_object *entry)
{
    size_t index = (size_t)label_count(entry, "index");
    if (index > timeline->prompt_count)
        return;
    if (index == timeline->prompt_count)
        timeline->prompts =
            append(timeline->prompts, &timeline->prompt_count, sizeof *timeline->prompts);
    struct run_prompt_row *prompt = &timeline->prompts[index];
    timeline->bytes -= size_of(prompt->text) + size_of(prompt->answer);
    free(prompt->text);
    free(prompt->answer);
    *prompt = (struct run_prompt_row){ label_count(entry, "prompt"),
                                       hub_link_time(timeline->link, entry, "started_ms"),
                                       label_field(entry, "text"), label_field(entry, "answer") };
    timeline->bytes += size_of(prompt->text) + size_of(prompt->answer);
}

static void add_row(struct run_timeline *timeline, struct timeline_row row)
{
    timeline->rows = append(timeline->rows, &timeline->row_count, sizeof row);
    timeline->rows[timeline->row_count - 1] = row;
}

static void add_answer(struct run_timeline *timeline, size_t shown)
{
    if (shown && *timeline->prompts[shown - 1].answer && !timeline->only_notable)
        add_row(timeline, (struct timeline_row){ TIMELINE_ANSWER, shown - 1, 0, shown });
}

/* Adds the prompts up to that number, each after the answer to the one before. */
static void add_prompts(struct run_timeline *timeline, size_t *shown, int64_t number)
{
    for (; *shown < timeline->prompt_count && timeline->prompts[*shown].number <= number;
         ++*shown) {
        add_answer(timeline, *shown);
        add_row(timeline, (struct timeline_row){ TIMELINE_PROMPT, *shown, 0, *shown + 1 });
    }
}

static void put_cursor(struct run_timeline *timeline, size_t index)
{
    while (index && timeline->rows[index].type == TIMELINE_PART)
        index--;
    timeline->scroller.cursor = index;
}

static void find_cursor(struct run_timeline *timeline, struct timeline_row before)
{
    struct scroller *scroller = &timeline->scroller;
    size_t below_top = scroller->cursor - MIN(scroller->top, scroller->cursor);
    size_t index = timeline->row_count - 1;
    for (size_t i = 0; timeline->stays && i < index; i++)
        if (timeline->rows[i].type == before.type && timeline->rows[i].index >= before.index)
            index = i;
    put_cursor(timeline, index);
    if (timeline->stays)
        scroller->top = scroller->cursor - MIN(below_top, scroller->cursor);
}

void run_timeline_build(struct run_timeline *timeline)
{
    const struct timeline_row *cursor = run_timeline_row(timeline);
    struct timeline_row before = cursor ? *cursor : (struct timeline_row){ 0 };
    size_t shown = 0;
    timeline->row_count = timeline->notable_count = 0;
    for (size_t i = 0; i < timeline->step_count; i++) {
        const struct run_step_row *step = &timeline->steps[i];
        add_prompts(timeline, &shown, step->prompt);
        timeline->notable_count += step->rank != RANK_ROUTINE;
        if (step->rank || !timeline->only_notable)
            add_row(timeline, (struct timeline_row){ TIMELINE_STEP, i, 0, shown });
        for (size_t part = 0; step->rank && part < MIN(step->part_count, MAX_PART_ROWS); part++)
            add_row(timeline, (struct timeline_row){ TIMELINE_PART, i, part, shown });
    }
    add_prompts(timeline, &shown, INT64_MAX);
    add_answer(timeline, shown);
    if (timeline->row_count)
        find_cursor(timeline, before);
}

bool run_timeline_take(struct run_timeline *timeline, struct json_object *reply)
{
    size_t prompts = label_length(reply, "prompts"), steps = label_length(reply, "entries");
    for (size_t i = 0; i < prompts && timeline->bytes < MAX_BYTES; i++)
        take_prompt(timeline, label_item(reply, "prompts", i));
    for (size_t i = 0; i < steps && timeline->bytes < MAX_BYTES; i++)
        take_step(timeline, label_item(reply, "entries", i));
    if (prompts || steps)
        run_timeline_build(timeline);
    return timeline->bytes < MAX_BYTES;
}

const struct timeline_row *run_timeline_row(const struct run_timeline *timeline)
{
    size_t cursor = timeline->scroller.cursor;
    return cursor < timeline->row_count ? &timeline->rows[cursor] : NULL;
}

const struct run_step_row *run_timeline_step(const struct run_timeline *timeline)
{
    const struct timeline_row *row = run_timeline_row(timeline);
    return row && row->type == TIMELINE_STEP ? &timeline->steps[row->index] : NULL;
}

void run_timeline_move(struct run_timeline *timeline, long rows)
{
    if (!timeline->row_count)
        return;
    size_t from = timeline->scroller.cursor, last = timeline->row_count - 1;
    scroller_move(&timeline->scroller, rows, timeline->row_count);
    size_t index = timeline->scroller.cursor;
    put_cursor(timeline, index);
    /* A move within a step's own rows goes on to the next. */
    if (rows > 0 && timeline->scroller.cursor == from) {
        while (index < last && timeline->rows[index].type == TIMELINE_PART)
            index++;
        put_cursor(timeline, index);
    }
    timeline->stays = (long)from + rows <= (long)last && timeline->scroller.cursor != from;
    timeline->stays |= rows <= 0;
}

static bool go_to(struct run_timeline *timeline, size_t row)
{
    timeline->scroller.cursor = row;
    return timeline->stays = true;
}

/* Lower is earlier. */
static size_t notable_order(const struct run_timeline *timeline, size_t step)
{
    return (RANK_ALARM - timeline->steps[step].rank) * timeline->step_count + step;
}

bool run_timeline_next_notable(struct run_timeline *timeline, int direction)
{
    size_t span = (RANK_ALARM + 1) * timeline->step_count, best = 0, best_distance = SIZE_MAX;
    size_t from = timeline->visited ? notable_order(timeline, timeline->visited - 1) : span - 1;
    for (size_t i = 0; i < timeline->row_count; i++) {
        const struct timeline_row *row = &timeline->rows[i];
        if (row->type != TIMELINE_STEP || !timeline->steps[row->index].rank)
            continue;
        size_t order = notable_order(timeline, row->index);
        size_t distance = (span + (direction > 0 ? order - from : from - order) - 1) % span;
        if (distance < best_distance) {
            best = i;
            best_distance = distance;
        }
    }
    if (best_distance == SIZE_MAX)
        return false;
    timeline->visited = timeline->rows[best].index + 1;
    return go_to(timeline, best);
}

static bool is_match(const struct run_timeline *timeline, const struct timeline_row *row)
{
    const char *search = timeline->search;
    if (row->type == TIMELINE_PROMPT || row->type == TIMELINE_ANSWER) {
        const struct run_prompt_row *prompt = &timeline->prompts[row->index];
        return strcasestr(row->type == TIMELINE_PROMPT ? prompt->text : prompt->answer, search);
    }
    const struct run_step_row *step = &timeline->steps[row->index];
    bool found = strcasestr(step->title, search) || strcasestr(step->status, search);
    for (size_t i = 0; i < step->part_count && !found; i++)
        found = strcasestr(step->parts[i].text, search);
    return found && row->type == TIMELINE_STEP;
}

static bool is_prompt(const struct run_timeline *timeline, const struct timeline_row *row)
{
    return row->type == TIMELINE_PROMPT;
}

static bool go_to_next(struct run_timeline *timeline, int direction,
                       bool (*wanted)(const struct run_timeline *, const struct timeline_row *))
{
    size_t count = timeline->row_count, at = timeline->scroller.cursor;
    for (size_t i = 0; i < count; i++) {
        at = (direction > 0 ? at + 1 : at + count - 1) % count;
        if (wanted(timeline, &timeline->rows[at]))
            return go_to(timeline, at);
    }
    return false;
}

bool run_timeline_next_match(struct run_timeline *timeline, int direction)
{
    return go_to_next(timeline, direction, is_match);
}

bool run_timeline_next_prompt(struct run_timeline *timeline, int direction)
{
    return go_to_next(timeline, direction, is_prompt);
}

void run_timeline_release(struct run_timeline *timeline)
{
    for (size_t i = 0; i < timeline->step_count; i++)
        run_step_row_release(&timeline->steps[i]);
    for (size_t i = 0; i < timeline->prompt_count; i++) {
        free(timeline->prompts[i].text);
        free(timeline->prompts[i].answer);
    }
    free(timeline->steps);
    free(timeline->prompts);
    free(timeline->rows);
    free(timeline->label);
    free(timeline->search);
    free(timeline->error);
    *timeline = (struct run_timeline){ 0 };
}
