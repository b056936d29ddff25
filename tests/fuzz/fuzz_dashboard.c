/* What a hub sends: however it is malformed, the queue stays in order and its text is printable. */
#include "share/base/memory.h"
#include "tui/dashboard/link/hub_events.h"
#include "tui/dashboard/model/command_tree.h"
#include "tui/dashboard/views/request_detail.h"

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

static void check_queue(struct board *board)
{
    size_t count = 0;
    lineup_build(&board->lineup, &board->inbox, 10, 0);
    for (const struct entry *entry = NULL; (entry = inbox_next(&board->inbox, entry)); count++) {
        assert(!entry->group->run->ended_ms);
        assert(!entry->group->sensitive || entry->group->first == entry->group->last);
        check_printable(entry_name(entry));
    }
    assert(count == board->inbox.count && count == board->hosts->requests);
    AUTO_PAGE struct page page = { 0 };
    detail_list(&board->inbox, &board->lineup.choice, &page);
    assert(page_rows(&page, 30) >= page.count);
}

static void check_lineage(const struct host *host, struct json_object *message)
{
    AUTO(lineage_release) struct lineage lineage = { 0 };
    lineage_fill(&lineage, host, message);
    assert(lineage.count == label_length(message, "commands") || lineage.count >= 10000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct host host;
    AUTO_FREE struct board *board = memory_new(sizeof *board);
    host_init(&host, "ssh far", &news_handlers, board);
    board->hosts = &host;
    buffer_add(&host.wire.in, data, size);
    for (struct json_lines_line line; json_lines_next(&host.wire, &line);) {
        news_handlers.event(board, &host, &line);
        check_queue(board);
        check_lineage(&host, line.message);
        json_release(&line.message);
    }
    for (size_t i = 0; i < board->activity_count; i++)
        json_object_put(board->activity[i].row);
    lineup_release(&board->lineup);
    inbox_release(&board->inbox);
    roster_release(&board->roster);
    host_release(&host);
    free(board->flash);
    return 0;
}
