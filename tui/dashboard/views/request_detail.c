#include "tui/dashboard/views/request_detail.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/views/dialog.h"

#include <inttypes.h>
#include <sys/param.h>

enum detail_size { SIZE_COMPACT, SIZE_PANE, SIZE_FULL };
enum { PANE_PREVIEW_LINES = 8, PANE_FROM_ROWS = 9, MAX_ANCESTORS = 32, NAMES_BYTES = 1000 };

static char *brief_path(struct json_object *request, const char *key, const char *home)
{
    AUTO_FREE char *path = json_get_text(request, key);
    return path && path[0] == '/' && home[0] == '/' ? path_abbreviate(path, home) : TAKE(path);
}

static void add_target(struct page *page, const struct queued_request *entry,
                       struct json_object *request, enum detail_size size)
{
    const char *home = entry->group->run->home;
    AUTO_FREE char *target =
        size == SIZE_FULL ? json_get_text(request, "target") : string_copy(entry->target);
    page_add(page, entry->group->badge.word, STYLE_STRONG, target);
    page_limit(page, size == SIZE_COMPACT ? 2 : 5);
    AUTO_FREE char *folded = label_length(request, "argv") ? label_command(request) : NULL;
    if (size == SIZE_FULL && !text_equal(folded, target))
        page_add(page, "Inside", STYLE_STRONG, folded);
    AUTO_FREE char *other = brief_path(request, "other", home);
    AUTO_FREE char *op = label_field(request, "op");
    if (other)
        page_format(page, "Action", STYLE_PLAIN, "%s; its other end is %s", op, other);
    else if (size != SIZE_COMPACT && text_equal(json_get_name(request, "kind"), "write"))
        page_add(page, "Action", STYLE_PLAIN, op);
    page_limit(page, size == SIZE_COMPACT ? 2 : 5);
    AUTO_FREE char *address = json_get_text(request, "address");
    if (address)
        page_format(page, "Address", STYLE_WARN, "%s, on this machine or a private network",
                    address);
}

static void add_members(struct page *page, const struct queue_row *row, enum detail_size size)
{
    const struct request_group *group = row->group;
    AUTO_BUFFER struct buffer names = { 0 };
    for (const struct queued_request *at = row->entry; at && names.length < NAMES_BYTES;
         at = at->next)
        if (at->shown && !at->late)
            buffer_add_format(&names, "%s%s", names.length ? ", " : "", requests_short_target(at));
    page_format(page, group->badge.word, STYLE_STRONG, "%zu requests: %s", group->members,
                group->title);
    page_limit(page, size == SIZE_COMPACT ? 1 : 3);
    page_add(page, "", STYLE_PLAIN, buffer_text(&names));
    page_limit(page, size == SIZE_COMPACT ? 1 : 4);
}

static void add_why(struct page *page, const struct queued_request *entry,
                    struct json_object *request)
{
    AUTO_FREE char *warning = json_get_text(request, "warning");
    AUTO_FREE char *rule = json_get_text(request, "rule");
    AUTO_FREE char *origin = label_field(request, "rule_origin");
    AUTO_BUFFER struct buffer why = { 0 };
    if (text_equal(json_get_name(request, "op"), "outside"))
        page_add(page, "Warning", STYLE_ALARM, "it would run outside the sandbox");
    page_add(page, "Warning", STYLE_ALARM, warning);
    if (rule)
        buffer_add_format(&why, "%s%s (%s)", entry->group->sensitive ? "sensitive: " : "", rule,
                          origin);
    else
        buffer_add_text(&why, entry->group->sensitive ? "sensitive" : "no rule covers it");
    int64_t deadline_ms = hub_link_time(entry->group->run->link, request, "deadline_ms");
    if (deadline_ms) {
        int64_t left_ms = deadline_ms - clock_wall_ms();
        buffer_add_format(&why, "; refused in %s", label_span(left_ms).text);
    }
    page_add(page, "Why", entry->group->sensitive ? STYLE_WARN : STYLE_PLAIN, why.data);
    page_limit(page, 3);
}

static void add_ancestry(struct page *page, struct json_object *request, enum detail_size size)
{
    size_t count = MIN(label_length(request, "ancestry"), MAX_ANCESTORS);
    size_t first = size == SIZE_FULL ? 0 : count - MIN(count, size == SIZE_PANE ? 5 : 3);
    /* The first command's parent is gatehouse itself. */
    first += first + 1 < count && !json_get_int(label_item(request, "ancestry", first), "pid");
    AUTO_BUFFER struct buffer chain = { 0 };
    for (size_t i = first; i < count; i++) {
        /* On one line the requesting command comes first, so that only its ancestors can be cut
         * off. */
        struct json_object *ancestor =
            label_item(request, "ancestry", size == SIZE_COMPACT ? count - 1 - (i - first) : i);
        AUTO_FREE char *command = label_command(ancestor);
        if (size == SIZE_COMPACT) {
            buffer_add_format(&chain, "%s%s", chain.length ? draw_symbol(" ← ", " < ") : "",
                              command);
            continue;
        }
        page_format(page, i == first ? "Asked by" : "", i + 1 == count ? STYLE_PLAIN : STYLE_DIM,
                    "%*s%s%" PRId64 " %s", (int)MAX(i - first, 1) - 1, "",
                    i == first ? "" : draw_symbol("└ ", "`- "), label_count(ancestor, "pid"),
                    command);
        page_limit(page, i + 1 == count ? 2 : 1);
        AUTO_FREE char *whole = size == SIZE_FULL ? label_words(ancestor) : NULL;
        if (!text_equal(whole, command))
            page_add(page, "", STYLE_DIM, whole);
    }
    if (!chain.length)
        return;
    page_add(page, "Asked by", STYLE_PLAIN, chain.data);
    page_limit(page, 1);
}

static enum draw_style preview_style(char mark)
{
    return mark == '+'   ? STYLE_GOOD
           : mark == '-' ? STYLE_ALARM
           : mark == '!' ? STYLE_WARN
           : mark == '#' ? STYLE_STRONG
                         : STYLE_DIM;
}

/* The pane leaves out the lines around a change, and says how many changed ones do not fit. */
static void add_preview(struct page *page, struct json_object *request, enum detail_size size)
{
    AUTO_FREE char *preview = json_get_text(request, "preview");
    size_t most = size == SIZE_FULL ? SIZE_MAX : size == SIZE_PANE ? PANE_PREVIEW_LINES : 2;
    size_t count = 0;
    for (char *rest = preview, *line; (line = strsep(&rest, "\n"));) {
        if (!line[0] || (size != SIZE_FULL && strchr(" @", line[0])) || count++ >= most)
            continue;
        page_add(page, count == 1 ? "Preview" : "", preview_style(line[0]), line);
        page_limit(page, size == SIZE_COMPACT ? 1 : 2);
    }
    if (count > most)
        page_format(page, "", STYLE_WARN, "and %zu more lines; Enter shows all", count - most);
}

static void add_context(struct page *page, const struct queued_request *entry,
                        struct json_object *request, enum detail_size size)
{
    const struct known_run *run = entry->group->run;
    add_preview(page, request, size);
    add_why(page, entry, request);
    if (run->read_secret && entry->group->badge.style == STYLE_NET)
        page_add(page, "Warning", STYLE_WARN, "this run has read a secret");
    add_ancestry(page, request, size);
    AUTO_FREE char *cwd = brief_path(request, "cwd", run->home);
    AUTO_FREE char *program = brief_path(request, "program", run->home);
    AUTO_FREE char *suggestion = json_get_text(request, "suggestion");
    if (size != SIZE_COMPACT) {
        page_add(page, "Program", STYLE_PLAIN, program);
        page_add(page, "Cwd", STYLE_PLAIN, cwd);
        page_limit(page, 2);
        page_format(page, "Run", STYLE_PLAIN, "%s: %s", run->label, run->command);
        page_limit(page, 1);
    }
    page_add(page, "A saves", STYLE_GOOD, suggestion);
    page_limit(page, 3);
}

void request_detail_draw(const struct queue_row *row, struct area inside)
{
    enum detail_size size = inside.rows >= PANE_FROM_ROWS ? SIZE_PANE : SIZE_COMPACT;
    AUTO_JSON struct json_object *request = requests_parse(row->entry);
    AUTO_PAGE struct page page = { 0 };
    if (row->type == ROW_GROUP)
        add_members(&page, row, size);
    else
        add_target(&page, row->entry, request, size);
    add_context(&page, row->entry, request, size);
    page_draw_brief(&page, inside);
}

static void add_listed(struct page *page, const struct queued_request *entry, const char *label)
{
    AUTO_JSON struct json_object *request = requests_parse(entry);
    AUTO_FREE char *target = label_target(request, entry->group->run->home);
    AUTO_FREE char *warning = json_get_text(request, "warning");
    AUTO_FREE char *address = json_get_text(request, "address");
    page_format(page, label, STYLE_PLAIN, "%s%s%s", target, address ? " at " : "", address ?: "");
    AUTO_FREE char *other = brief_path(request, "other", entry->group->run->home);
    if (other)
        page_format(page, "", STYLE_DIM, "  its other end is %s", other);
    if (warning)
        page_format(page, "", STYLE_ALARM, "! %s", warning);
}

void request_detail_inspect(struct dashboard *dashboard, const struct queue_row *row)
{
    AUTO_JSON struct json_object *request = requests_parse(row->entry);
    struct page *page;
    if (row->type == ROW_GROUP) {
        page = &dialog_open(dashboard, "%zu requests", row->group->members)->page;
        for (const struct queued_request *at = row->entry; at; at = at->next)
            if (at->shown && !at->late)
                add_listed(page, at, at == row->entry ? row->group->badge.word : "");
        page_add(page, NULL, STYLE_PLAIN, "");
        page_add(page, NULL, STYLE_DIM, "The first of them:");
    } else {
        page = &dialog_open(dashboard, "Request #%" PRId64, row->entry->id)->page;
        add_target(page, row->entry, request, SIZE_FULL);
    }
    add_context(page, row->entry, request, SIZE_FULL);
}

static void add_heading(struct page *page, const struct queued_request *first, size_t count)
{
    const struct request_group *group = first->group;
    page_format(page, group->badge.word, STYLE_STRONG, "%3zu  %s  %s", count, group->run->label,
                count > 1 ? group->title : first->target);
}

void request_detail_list(const struct request_list *requests, const struct selection *selection,
                         struct page *page)
{
    const struct request_group *last = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        const struct queued_request *entry = requests_by_serial(requests, selection->serials[i]);
        if (!entry || entry->group == last)
            continue;
        last = entry->group;
        add_heading(page, entry, last->marked);
        AUTO_JSON struct json_object *request = requests_parse(entry);
        AUTO_FREE char *warning = json_get_text(request, "warning");
        if (warning)
            page_format(page, "", STYLE_ALARM, "     ! %s", warning);
    }
    page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_DIM, "In full:");
    for (size_t i = 0; i < selection->count; i++) {
        const struct queued_request *entry = requests_by_serial(requests, selection->serials[i]);
        if (entry)
            add_listed(page, entry, entry->group->badge.word);
    }
}
