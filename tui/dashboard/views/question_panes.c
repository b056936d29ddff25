#include "tui/dashboard/views/question_panes.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/request_detail.h"

#include <inttypes.h>
#include <sys/param.h>

enum { LEAST_PREVIEW_ROWS = 4, LABEL_WIDTH = 11, MARGINS = 4, MAX_HEIGHT = 1 << 20 };

static void clear_pages(struct question_panes *panes)
{
    page_release(&panes->claims);
    page_release(&panes->facts);
    page_release(&panes->preview);
}

void question_panes_release(struct question_panes *panes)
{
    clear_pages(panes);
    json_release(&panes->request);
}

static int height_of(const struct question_panes *panes, const struct page *page)
{
    size_t rows = page_brief_rows(page, panes->columns);
    return rows ? (int)MIN(rows, MAX_HEIGHT) + 1 : 0;
}

int question_panes_height(const struct question_panes *panes)
{
    return height_of(panes, &panes->claims) + height_of(panes, &panes->facts) +
           height_of(panes, &panes->preview);
}

int question_panes_least_height(const struct question_panes *panes)
{
    int preview = height_of(panes, &panes->preview);
    return question_panes_height(panes) - preview + MIN(preview, LEAST_PREVIEW_ROWS + 1);
}

void question_panes_fill(struct question_panes *panes, const struct queue_row *row, int columns,
                         int height)
{
    static const struct {
        enum detail_size text, preview;
        bool background;
    } wordings[] = { { SIZE_ROOMY, SIZE_ROOMY, true },
                     { SIZE_ROOMY, SIZE_ROOMY, false },
                     { SIZE_TIGHT, SIZE_ROOMY, false },
                     { SIZE_TIGHT, SIZE_TIGHT, false } };
    *panes = (struct question_panes){ row, requests_parse(row->entry),
                                      .columns = MAX(columns - MARGINS, 1) };
    for (size_t i = 0; i < COUNT_OF(wordings) && (!i || question_panes_height(panes) > height);
         i++) {
        clear_pages(panes);
        panes->claims.label_width = panes->facts.label_width = LABEL_WIDTH;
        request_detail_claims(&panes->claims, panes->request, wordings[i].text);
        request_detail_facts(&panes->facts, row, panes->request, wordings[i].text);
        if (wordings[i].background)
            request_detail_background(&panes->facts, row, panes->request, wordings[i].text);
        request_detail_preview(&panes->preview, row, wordings[i].preview);
    }
}

/* Takes a pane of that height off the top of the area, and returns its inside. */
static struct area take_pane(struct area *area, int height)
{
    struct area pane = { area->top, area->left, height + 1, area->columns };
    area->top += height;
    area->rows -= height;
    return draw_frame(pane, STYLE_DIM);
}

static struct area with_margins(struct area inside)
{
    return (struct area){ inside.top, inside.left + 1, inside.rows, inside.columns - 2 };
}

static void draw_claims(const struct question_panes *panes, struct area inside)
{
    AUTO_FREE char *title = string_format("Step %" PRId64 ", as the agent tells it",
                                          label_count(panes->request, "step"));
    draw_title(inside, title, false);
    page_draw_brief(&panes->claims, with_margins(inside));
}

static void draw_facts(const struct question_panes *panes, struct area inside)
{
    const struct queue_row *row = panes->row;
    struct pen title = draw_title(inside, "As gatehouse saw it", false);
    if (row->type == ROW_SINGLE || row->type == ROW_MEMBER)
        pen_format(&title, STYLE_DIM, "#%" PRId64 " ", row->entry->id);
    if (row->group->late)
        pen_format(&title, STYLE_WARN, "without %zu new ", row->group->late);
    AUTO_FREE char *deadline = request_detail_deadline(row, panes->request);
    AUTO_FREE char *padded = string_format(" %s ", deadline ?: "");
    if (deadline)
        pen_right(&title, STYLE_DIM, padded, 0);
    page_draw_brief(&panes->facts, with_margins(inside));
}

static void draw_preview(const struct question_panes *panes, struct preview_scroll *scroll,
                         struct area inside)
{
    size_t total = page_rows(&panes->preview, panes->columns), room = (size_t)inside.rows;
    size_t hidden = total > room ? total - room : 0;
    scroll->top = MIN(scroll->top, hidden);
    scroll->rows = hidden ? inside.rows : 0;
    struct pen title = draw_title(inside, "Preview", false);
    if (hidden > scroll->top)
        pen_format(&title, STYLE_ALARM, "%zu more line%s below ", hidden - scroll->top,
                   label_plural((int64_t)(hidden - scroll->top)));
    if (scroll->top)
        pen_format(&title, STYLE_WARN, "(%zu above) ", scroll->top);
    if (hidden)
        pen_right(&title, STYLE_KEY, " J/K scroll ", 0);
    page_draw(&panes->preview, with_margins(inside), scroll->top);
    draw_scrollbar(inside, scroll->top, total);
}

void question_panes_draw(const struct question_panes *panes, struct preview_scroll *scroll,
                         struct area area)
{
    const struct queue_row *row = panes->row;
    int64_t subject = row->type == ROW_STEP    ? -row->group->serial
                      : row->type == ROW_GROUP ? row->group->serial
                                               : row->entry->serial;
    *scroll =
        (struct preview_scroll){ subject, .top = subject == scroll->subject ? scroll->top : 0 };

    /* Where not all fit, the preview keeps a row, the facts come next, and the claims go first. */
    int left = area.rows - 1 - (panes->preview.count ? 2 : 0);
    int facts = MAX(MIN(height_of(panes, &panes->facts), left), 1);
    int claims = MIN(height_of(panes, &panes->claims), left - facts);
    struct area none = { 0 };
    struct area claims_inside = claims > 1 ? take_pane(&area, claims) : none;
    struct area facts_inside = take_pane(&area, panes->preview.count ? facts : area.rows - 1);
    struct area preview_inside = area.rows > 1 ? take_pane(&area, area.rows - 1) : none;
    if (claims_inside.rows)
        draw_claims(panes, claims_inside);
    draw_facts(panes, facts_inside);
    if (preview_inside.rows)
        draw_preview(panes, scroll, preview_inside);
}
