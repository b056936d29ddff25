#include "tui/dashboard/views/request_detail.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/views/dialog.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_ANCESTORS = 32, NAMES_BYTES = 1000, MAX_PREVIEWS = 40, MAX_PREVIEW_LINES = 20000 };

static char *brief_path(struct json_object *request, const char *key, const char *home)
{
    AUTO_FREE char *path = json_get_text(request, key);
    return path && path[0] == '/' && home[0] == '/' ? path_abbreviate(path, home) : TAKE(path);
}

static void limit_rows(struct page *page, enum detail_size size, size_t tight, size_t roomy)
{
    page_limit(page, size == SIZE_TIGHT ? tight : roomy);
}

static void add_claim(struct page *page, struct json_object *request, const char *label,
                      const char *key, enum detail_size size)
{
    AUTO_FREE char *text =
        size == SIZE_FULL ? json_get_text(request, key) : label_field(request, key);
    if (!text || !*text)
        return;
    page_format(page, label, STYLE_READ, "\"%s\"", text);
    limit_rows(page, size, 1, 3);
}

void request_detail_claims(struct page *page, struct json_object *request, enum detail_size size)
{
    add_claim(page, request, "You asked", "prompt", size);
    add_claim(page, request, "Reason", "intent", size);
}

static void add_target(struct page *page, const struct queued_request *entry,
                       struct json_object *request, enum detail_size size)
{
    const char *home = entry->group->run->home;
    AUTO_FREE char *target =
        size == SIZE_FULL ? json_get_text(request, "target") : string_copy(entry->target);
    page_add(page, entry->group->badge.word, STYLE_STRONG, target);
    limit_rows(page, size, 2, 5);
    AUTO_FREE char *folded = label_length(request, "argv") ? label_command(request) : NULL;
    if (size == SIZE_FULL && !text_equal(folded, target))
        page_add(page, "Inside", STYLE_STRONG, folded);
    AUTO_FREE char *other = brief_path(request, "other", home);
    AUTO_FREE char *op = label_field(request, "op");
    if (other) {
        page_format(page, "Action", STYLE_PLAIN, "%s; its other end is %s", op, other);
        limit_rows(page, size, 2, 5);
    } else if (size == SIZE_FULL && text_equal(json_get_name(request, "kind"), "write")) {
        page_add(page, "Action", STYLE_PLAIN, op);
    }
}

static void add_members(struct page *page, const struct queue_row *row, enum detail_size size)
{
    const struct request_group *group = row->group;
    AUTO_BUFFER struct buffer names = { 0 };
    for (const struct queued_request *at = NULL;
         names.length < NAMES_BYTES && (at = queue_row_next(row, at));)
        buffer_add_format(&names, "%s%s", names.length ? ", " : "", requests_short_target(at));
    page_format(page, group->badge.word, STYLE_STRONG, "%zu requests: %s", group->members,
                group->title);
    limit_rows(page, size, 1, 3);
    page_add(page, "", STYLE_PLAIN, buffer_text(&names));
    limit_rows(page, size, 1, 4);
}

static void add_step(struct page *page, const struct queue_row *row)
{
    size_t count = 0;
    for (const struct queued_request *at = NULL; (at = queue_row_next(row, at));)
        count++;
    page_format(page, "Wants", STYLE_STRONG,
                "%zu requests in %zu groups, not counting any marked !", count, row->plain_groups);
}

static void add_fact(struct page *page, const char *label, enum draw_style style,
                     struct json_object *request, const char *key, size_t rows)
{
    AUTO_FREE char *text = json_get_text(request, key);
    if (!text || !*text)
        return;
    page_add(page, label, style, text);
    page_limit(page, rows);
}

static enum draw_style risk_style(const struct request_group *group, struct json_object *request)
{
    return group->sensitive || label_length(request, "secrets_read") ? STYLE_ALARM : STYLE_WARN;
}

void request_detail_facts(struct page *page, const struct queue_row *row,
                          struct json_object *request, enum detail_size size)
{
    const struct request_group *group = row->group;
    if (row->type == ROW_STEP) {
        add_step(page, row);
        return;
    }
    if (row->type == ROW_GROUP)
        add_members(page, row, size);
    else
        add_target(page, row->entry, request, size);
    AUTO_FREE char *address = json_get_text(request, "address");
    if (address)
        page_format(page, "Address", STYLE_WARN, "%s, on this machine or a private network",
                    address);
    add_fact(page, row->type == ROW_GROUP ? "First by" : "Asked by", STYLE_PLAIN, request,
             "command", size == SIZE_TIGHT ? 1 : 3);
    add_fact(page, "Risk", risk_style(group, request), request, "risk", size == SIZE_TIGHT ? 3 : 5);
    if (!text_equal(json_get_name(request, "warning"), json_get_name(request, "risk")))
        add_fact(page, "Warning", STYLE_ALARM, request, "warning", size == SIZE_TIGHT ? 2 : 5);
    /* The request may be older than the read. */
    if (group->run->read_secret && group->badge.style == STYLE_NET &&
        !strstr(json_get_name(request, "preview") ?: "", "has read the secret"))
        page_add(page, "Warning", STYLE_WARN, "this run has read a secret");
    add_fact(page, "Undo", json_get_bool(request, "undoable") ? STYLE_GOOD : STYLE_PLAIN, request,
             "undo", 2);
    add_fact(page, "Once is", STYLE_PLAIN, request, "once", 2);
}

static enum draw_style preview_style(char mark)
{
    return mark == '+'   ? STYLE_GOOD
           : mark == '-' ? STYLE_BAD
           : mark == '!' ? STYLE_WARN
           : mark == '#' ? STYLE_STRONG
                         : STYLE_DIM;
}

static void add_preview_lines(struct page *page, char *preview, enum detail_size size)
{
    for (char *line; (line = strsep(&preview, "\n"));) {
        if (page->count >= MAX_PREVIEW_LINES) {
            page_add(page, NULL, STYLE_ALARM, "! the rest is too long to show");
            return;
        }
        if (line[0] && !(size == SIZE_TIGHT && strchr(" @", line[0])))
            page_add(page, NULL, preview_style(line[0]), line);
    }
}

static void add_heading(struct page *page, const struct queued_request *first, size_t count)
{
    const struct request_group *group = first->group;
    page_format(page, group->badge.word, STYLE_STRONG, "%s  %s (%zu)", group->run->label,
                count > 1 ? group->title : first->target, count);
    AUTO_JSON struct json_object *request = requests_parse(first);
    AUTO_FREE char *risk = json_get_text(request, "risk");
    AUTO_FREE char *warning = json_get_text(request, "warning");
    page_add(page, "", risk_style(group, request), risk);
    if (warning && !text_equal(warning, risk))
        page_format(page, "", STYLE_ALARM, "! %s", warning);
}

void request_detail_preview(struct page *page, const struct queue_row *row, enum detail_size size)
{
    const struct request_group *last = NULL;
    AUTO_FREE char *previous = NULL;
    size_t count = 0;
    for (const struct queued_request *at = NULL; (at = queue_row_next(row, at)); last = at->group) {
        bool wanted = row->type == ROW_STEP ? at->group != last : at->has_preview;
        if (!wanted || count++ >= MAX_PREVIEWS)
            continue;
        if (row->type == ROW_STEP) {
            add_heading(page, at, at->group->members);
            continue;
        }
        AUTO_JSON struct json_object *request = requests_parse(at);
        AUTO_FREE char *preview = json_get_text(request, "preview");
        if (text_equal(preview, previous))
            continue;
        free(previous);
        previous = string_copy(preview);
        if (row->type == ROW_GROUP && text_equal(json_get_name(request, "kind"), "exec"))
            page_format(page, NULL, STYLE_STRONG, "# %s", at->target);
        add_preview_lines(page, preview, size);
    }
    if (count > MAX_PREVIEWS)
        page_format(page, NULL, STYLE_WARN, "! and %zu more, each on its own row",
                    count - MAX_PREVIEWS);
}

static void add_rule(struct page *page, const struct request_group *group,
                     struct json_object *request)
{
    AUTO_FREE char *rule = json_get_text(request, "rule");
    AUTO_FREE char *origin = label_field(request, "rule_origin");
    if (rule)
        page_format(page, "Held by", STYLE_DIM, "%s%s (%s)", group->sensitive ? "sensitive: " : "",
                    rule, origin);
    else
        page_add(page, "Held", STYLE_DIM,
                 group->sensitive ? "as sensitive" : "because no rule covers it");
    page_limit(page, 2);
}

/* The nearest comes first, so that only the far ones can be cut off. */
static void add_parents(struct page *page, struct json_object *request)
{
    AUTO_BUFFER struct buffer chain = { 0 };
    size_t count = MIN(label_length(request, "ancestry"), MAX_ANCESTORS);
    for (size_t i = count - (count && json_get_name(request, "command")); i-- > 0;) {
        struct json_object *ancestor = label_item(request, "ancestry", i);
        AUTO_FREE char *command = label_shorten(label_command(ancestor));
        /* The first command's parent is gatehouse itself. */
        if (json_get_int(ancestor, "pid"))
            buffer_add_format(&chain, "%s%s", chain.length ? draw_symbol(" ← ", " < ") : "",
                              command);
    }
    if (!chain.length)
        return;
    page_add(page, "Under", STYLE_DIM, chain.data);
    page_limit(page, 1);
}

static void add_ancestry(struct page *page, struct json_object *request)
{
    size_t count = MIN(label_length(request, "ancestry"), MAX_ANCESTORS);
    size_t first = count > 1 && !json_get_int(label_item(request, "ancestry", 0), "pid");
    for (size_t i = first; i < count; i++) {
        struct json_object *ancestor = label_item(request, "ancestry", i);
        AUTO_FREE char *command = label_command(ancestor);
        AUTO_FREE char *whole = label_words(ancestor);
        page_format(page, i == first ? "Processes" : "", i + 1 == count ? STYLE_PLAIN : STYLE_DIM,
                    "%*s%s%" PRId64 " %s", (int)MAX(i - first, 1) - 1, "",
                    i == first ? "" : draw_symbol("└ ", "`- "), label_count(ancestor, "pid"),
                    command);
        if (!text_equal(whole, command))
            page_add(page, "", STYLE_DIM, whole);
    }
}

void request_detail_background(struct page *page, const struct queue_row *row,
                               struct json_object *request, enum detail_size size)
{
    const struct known_run *run = row->group->run;
    if (row->type == ROW_STEP)
        return;
    add_rule(page, row->group, request);
    if (size == SIZE_FULL) {
        AUTO_FREE char *cwd = brief_path(request, "cwd", run->home);
        AUTO_FREE char *program = brief_path(request, "program", run->home);
        add_ancestry(page, request);
        page_add(page, "Program", STYLE_PLAIN, program);
        page_add(page, "Cwd", STYLE_PLAIN, cwd);
        page_format(page, "Run", STYLE_PLAIN, "%s: %s", run->label, run->command);
    } else {
        add_parents(page, request);
    }
    add_fact(page, "A saves", STYLE_DIM, request, "suggestion", 2);
}

char *request_detail_deadline(const struct queue_row *row, struct json_object *request)
{
    int64_t deadline_ms = hub_link_time(row->group->run->link, request, "deadline_ms");
    return deadline_ms ? string_format("waiting; denied in %s if unanswered",
                                       label_span(deadline_ms - clock_wall_ms()).text)
                       : NULL;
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

static void start_section(struct page *page, const char *title)
{
    if (page->count)
        page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_KEY, title);
}

void request_detail_inspect(struct dashboard *dashboard, const struct queue_row *row)
{
    AUTO_JSON struct json_object *request = requests_parse(row->entry);
    bool several = row->type == ROW_GROUP || row->type == ROW_STEP;
    struct dialog *dialog = row->type == ROW_STEP
                                ? dialog_open(dashboard, "Step %" PRId64, row->group->step)
                            : several ? dialog_open(dashboard, "%zu requests", row->group->members)
                                      : dialog_open(dashboard, "Request #%" PRId64, row->entry->id);
    struct page *page = &dialog->page;
    if (*(json_get_name(request, "prompt") ?: "") || json_get_name(request, "intent")) {
        start_section(page, "As the agent tells it");
        request_detail_claims(page, request, SIZE_FULL);
        start_section(page, "As gatehouse saw it");
    }
    request_detail_facts(page, row, request, SIZE_FULL);
    if (several)
        start_section(page, "In full");
    for (const struct queued_request *at = NULL; several && (at = queue_row_next(row, at));)
        add_listed(page, at, at->group->badge.word);
    if (row->entry->has_preview || row->type == ROW_STEP)
        start_section(page, "Preview");
    request_detail_preview(page, row, SIZE_FULL);
    page_add(page, NULL, STYLE_PLAIN, "");
    request_detail_background(page, row, request, SIZE_FULL);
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
        add_heading(page, entry, last->marked ?: last->members);
    }
    page_add(page, NULL, STYLE_PLAIN, "");
    page_add(page, NULL, STYLE_DIM, "In full:");
    for (size_t i = 0; i < selection->count; i++) {
        const struct queued_request *entry = requests_by_serial(requests, selection->serials[i]);
        if (entry)
            add_listed(page, entry, entry->group->badge.word);
    }
}
