/* What a hub sends: however it is malformed, the queue stays in order and its text is printable. */
#include "share/base/memory.h"
#include "tui/dashboard/hub_events.h"
#include "tui/dashboard/views/command_tree.h"
#include "tui/dashboard/views/request_detail.h"
#include "tui/dashboard/widgets/patch_pane.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_printable(const char *text)
{
    struct glyphs glyphs = glyphs_from(text, strlen(text));
    for (size_t i = 0; i < glyphs.count; i++)
        assert(glyphs.items[i] >= L' ' && wcwidth(glyphs.items[i]) >= 0);
    free(glyphs.items);
}

static void check_queue(struct dashboard *dashboard)
{
    size_t count = 0;
    queue_cursor_build(&dashboard->queue, &dashboard->requests, 10, 0);
    for (const struct queued_request *entry = NULL;
         (entry = requests_next(&dashboard->requests, entry)); count++) {
        assert(!entry->group->run->ended_ms);
        assert(!entry->group->sensitive || entry->group->first == entry->group->last);
        check_printable(requests_short_target(entry));
    }
    assert(count == dashboard->requests.count && count == dashboard->links->request_count);
    AUTO_PAGE struct page page = { 0 };
    request_detail_list(&dashboard->requests, &dashboard->queue.selection, &page);
    assert(page_rows(&page, 30) >= page.count);
}

static void check_command_tree(const struct hub_link *link, struct json_object *message)
{
    AUTO(command_tree_release) struct command_tree tree = { 0 };
    command_tree_fill(&tree, link, message);
    assert(tree.count == label_length(message, "commands") || tree.count >= 10000);
}

static void check_timeline(struct run_timeline *timeline, struct json_object *message)
{
    run_timeline_take(timeline, message);
    run_timeline_next_notable(timeline, 1);
    run_timeline_move(timeline, (long)label_count(message, "from") - 2);
    const struct timeline_row *row = run_timeline_row(timeline);
    assert(!row == !timeline->row_count && (!row || row->type != TIMELINE_PART));
}

static void check_patch(struct json_object *message)
{
    AUTO(patch_pane_release) struct patch_pane pane = { .area = { 0, 0, 5, 12 } };
    AUTO_FREE char *patch = json_get_text(message, "patch");
    patch_pane_fill(&pane, patch ?: "");
    patch_pane_find(&pane, "b", -1);
    patch_pane_scroll(&pane, 7);
    assert(!pane.count || pane.top < pane.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE struct dashboard *dashboard = memory_new(sizeof *dashboard);
    struct hub_link *link = dashboard->links = memory_new(sizeof *link);
    dashboard->link_count = 1;
    dashboard->timeline.link = link;
    hub_link_init(link, "ssh far", &hub_events_handlers, dashboard);

    buffer_add(&link->stream.in, data, size);
    for (struct json_lines_line line; json_lines_next(&link->stream, &line);) {
        hub_events_handlers.event(dashboard, link, &line);
        check_queue(dashboard);
        check_command_tree(link, line.message);
        check_timeline(&dashboard->timeline, line.message);
        check_patch(line.message);
        json_release(&line.message);
    }
    state_release(dashboard);
    return 0;
}
