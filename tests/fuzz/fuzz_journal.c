/* Whatever parses as a journal's log is written back the same, and replays into a tree. */
#include "audit/undo/step_changes.h"
#include "audit/undo/timeline.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void format_all(const struct journal_records *records, struct buffer *out)
{
    for (size_t i = 0; i < records->count; i++)
        record_format(out, &records->items[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_RECORDS struct journal_records first = { 0 };
    AUTO_RECORDS struct journal_records second = { 0 };
    AUTO_BUFFER struct buffer once = { 0 };
    AUTO_BUFFER struct buffer twice = { 0 };
    AUTO_TIMELINE struct timeline timeline = { 0 };
    size_t line;
    buffer_add(&first.text, data, size);
    if (records_parse(&first, &line) < 0)
        return 0;
    format_all(&first, &once);
    buffer_add(&second.text, once.data, once.length);
    int result = records_parse(&second, &line);
    assert(result == 0 && second.count == first.count);
    format_all(&second, &twice);
    assert(strcmp(buffer_text(&once), buffer_text(&twice)) == 0);

    AUTO_STEP_CHANGES struct step_changes changes = { 0 };
    uint64_t step = first.count ? first.items[first.count / 2].step : 0;
    step_changes_add(&changes, &first);
    for (const struct step_change *change = step_changes_of(&changes, step); change;
         change = change->next)
        assert(step_changes_origin(&changes, change) != change);

    timeline_replay_span(&timeline, &first, (struct journal_span){ first.count / 2, .step = step });
    timeline_locate(&timeline);
    for (const struct timeline_node *node = timeline.nodes; node; node = node->next)
        assert(!node->path || timeline_lookup(&timeline, node->path) == node);
    return 0;
}
