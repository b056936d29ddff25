#include "tui/cli/report_text.h"

#include "audit/report.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/table.h"
#include "share/base/text.h"
#include "tui/cli/past.h"

#include <inttypes.h>

enum { MOST_LINES = 40, MOST_COMMAND_LINES = 200, MOST_TEXT = 200, MOST_DEPTH = 16 };

#define EACH(item, list)                                                                           \
    for (size_t item##_at = 0; item##_at < json_object_array_length(list); item##_at++)            \
        for (struct json_object *item = json_object_array_get_idx(list, item##_at); item;          \
             (item) = NULL)

/* One section as it is being printed. */
struct page {
    const struct report_style *style;
    const struct audit_run *run;
    const char *heading; /* until it has been printed */
    int64_t room;        /* for lines; below 0, how many did not fit */
};

static struct page open_section(const struct report_style *style, const struct audit_run *run,
                                const char *heading)
{
    return (struct page){ style, run, heading, style->all ? INT64_MAX : MOST_LINES };
}

/* Starts an item of the list, unless there is no room. */
static bool start_line(struct page *page, int depth)
{
    bool markdown = page->style->markdown;
    if (page->heading)
        printf(markdown ? "\n### %s\n\n" : "\n%s\n", TAKE(page->heading));
    if (page->room-- <= 0)
        return false;
    printf("%*s%s", 2 * (depth < MOST_DEPTH ? depth : MOST_DEPTH), "", markdown ? "- " : "  ");
    return true;
}

static void close_section(struct page *page, int64_t omitted)
{
    int64_t hidden = page->room < 0 ? -page->room : 0;
    page->room = 2;
    if (hidden && start_line(page, 0))
        printf("and %" PRId64 " more, which --all shows\n", hidden);
    if (omitted && start_line(page, 0))
        printf("and %" PRId64 " events beyond what a report holds, which `gatehouse log` shows\n",
               omitted);
}

/* In Markdown hostile text is a code span, fenced with more backticks than it has in a row. */
static void put(const struct page *page, const char *before, const char *text)
{
    if (!text || !*text)
        return;
    size_t fence = page->style->markdown;
    for (const char *at = text; fence && (at = strchr(at, '`')); at += strspn(at, "`"))
        fence = strspn(at, "`") >= fence ? strspn(at, "`") + 1 : fence;
    fputs(before, stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
    fputs(fence > 1 ? " " : "", stdout);
    past_print(text, page->style->all ? SIZE_MAX : MOST_TEXT);
    fputs(fence > 1 ? " " : "", stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
}

static void put_path(const struct page *page, const char *before, const char *path)
{
    bool short_form = path && *path == '/' && *page->run->home;
    AUTO_FREE char *shown = short_form ? path_abbreviate(path, page->run->home) : NULL;
    put(page, before, shown ? shown : path);
}

static void put_field(const struct page *page, const char *before, struct json_object *item,
                      const char *key)
{
    AUTO_FREE char *text = json_get_text(item, key);
    put_path(page, before, text);
}

static void put_time(struct json_object *item)
{
    printf("%s  ", past_time(json_get_int(item, "time_ms"), "%T").text);
}

static void put_count(int64_t count)
{
    if (count > 1)
        printf("  x%" PRId64, count);
}

static void put_traffic(struct json_object *item)
{
    int64_t count = json_get_int(item, "connections");
    int64_t uncounted = json_get_int(item, "uncounted");
    printf("  %" PRId64 " connection%s", count, count == 1 ? "" : "s");
    if (uncounted < count)
        printf(", %s%s sent", uncounted ? "at least " : "",
               size_label(json_get_int(item, "bytes_out")).text);
    else
        fputs(", bytes not counted", stdout);
    if (uncounted < count && json_get(item, "bytes_in", json_type_int))
        printf(", %s received", size_label(json_get_int(item, "bytes_in")).text);
}

static void put_secret(const struct page *page, struct json_object *secret)
{
    put_time(secret);
    put_field(page, "", secret, "path");
    put_field(page, "  read by ", secret, "command");
    const char *by = json_get_name(secret, "by");
    printf("  (allowed%s", text_equal(by, "unattended") ? " unattended" : "");
    put_field(page, " by ", secret, text_equal(by, "person") ? "who" : "rule");
    puts(")");
}

void report_print_exposed(struct report_style *style, const struct audit_run *run,
                          struct json_object *secrets)
{
    bool named = false;
    EACH(secret, secrets)
    {
        struct json_object *sent = json_get(secret, "sent", json_type_array);
        if (!json_object_array_length(sent))
            continue;
        if (!style->alerts)
            puts(style->markdown ? "## Secrets read before data was sent\n"
                                 : "SECRETS READ BEFORE DATA WAS SENT");
        style->alerts = true;
        struct page page = open_section(style, run, NULL);
        if (!named && start_line(&page, 0)) {
            printf("Run %" PRId64, run->id);
            put(&page, " ", run->name);
            printf(", %s\n", past_time(json_get_int(secret, "time_ms"), "%F").text);
        }
        named = true;
        start_line(&page, 1);
        put_secret(&page, secret);
        EACH(connection, sent)
        {
            if (!start_line(&page, 2))
                continue;
            put_time(connection);
            put_field(&page, "to ", connection, "target");
            put_traffic(connection);
            put_field(&page, ", by ", connection, "command");
            puts(json_get_bool(connection, "open_before") ? "  (open already)" : "");
        }
        close_section(&page, 0);
    }
}

void report_print_verdict(const struct report_style *style)
{
    if (!style->alerts)
        puts("No secret was read before data was sent.");
}

static void print_heading(const struct report_style *style, const struct audit_run *run)
{
    struct page page = open_section(style, run, NULL);
    printf("\n%s %" PRId64, style->markdown ? "## Run" : "RUN", run->id);
    put(&page, " ", run->name);
    puts(style->markdown ? "\n" : "");
    start_line(&page, 0);
    put(&page, "", run->command);
    put_path(&page, "  in ", run->workspace);
    putchar('\n');
    start_line(&page, 0);
    printf("Started %s; ", past_time(run->started_ms, "%F %T %Z").text);
    if (text_equal(run->state, "died")) {
        puts("its supervisor died, so the last moments may be missing");
    } else if (run->ended_ms) {
        put(&page, "", run->state);
        printf(" after %s, status %d\n", duration_label(run->ended_ms - run->started_ms).text,
               run->status);
    } else {
        puts("still running");
    }
    if (text_equal(run->reads, "walled") && start_line(&page, 0))
        puts("Reads were walled, not traced: those inside the walls are not on record");
}

/* The commands' tree, as indexes into their list plus 1; node 0 is the root. */
struct node {
    size_t first_child;
    size_t next;
    int depth;
};

static struct node *link_commands(struct json_object *commands)
{
    size_t count = json_object_array_length(commands);
    struct node *nodes = memory_new((count + 1) * sizeof *nodes);
    AUTO_FREE size_t *parents = memory_new((count + 1) * sizeof *parents);
    struct table by_serial = { 0 };
    for (size_t i = 1; i <= count; i++) {
        struct json_object *command = json_object_array_get_idx(commands, i - 1);
        int64_t serial = json_get_int(command, "serial");
        int64_t above = json_get_int(command, "parent");
        const struct node *parent = table_get(&by_serial, &above, sizeof above);
        parents[i] = parent ? (size_t)(parent - nodes) : 0;
        nodes[i].depth = parent ? parent->depth + 1 : 0;
        table_put(&by_serial, &serial, sizeof serial, &nodes[i]);
    }
    table_release(&by_serial, NULL);
    for (size_t i = count; i > 0; i--) {
        nodes[i].next = nodes[parents[i]].first_child;
        nodes[parents[i]].first_child = i;
    }
    return nodes;
}

static bool are_alike(struct json_object *commands, size_t a, size_t b)
{
    struct json_object *first = json_object_array_get_idx(commands, a - 1);
    struct json_object *second = json_object_array_get_idx(commands, b - 1);
    return text_equal(json_get_name(first, "command"), json_get_name(second, "command")) &&
           json_get_int(first, "status") == json_get_int(second, "status");
}

/* Repeats are counted, and a wrapper stands for the one command in it. Levels below most_depth are
 * left out. Returns the number of lines, and prints them unless page is NULL. */
static size_t walk_commands(struct page *page, struct json_object *commands,
                            const struct node *nodes, int most_depth)
{
    AUTO_FREE struct node *stack =
        memory_new((json_object_array_length(commands) + 2) * sizeof *stack);
    size_t height = 0;
    size_t lines = 0;
    stack[height++] = (struct node){ .next = nodes[0].first_child };
    while (height) {
        struct node *level = &stack[height - 1];
        size_t at = level->next;
        if (!at) {
            height--;
            continue;
        }
        int64_t repeats = 1;
        for (level->next = nodes[at].next;
             level->next && !nodes[at].first_child && !nodes[level->next].first_child &&
             are_alike(commands, at, level->next);
             repeats++)
            level->next = nodes[level->next].next;
        size_t child = nodes[at].first_child;
        while (child && !nodes[child].next && are_alike(commands, at, child))
            child = nodes[child].first_child;
        if (child && level->depth < most_depth)
            stack[height++] = (struct node){ .next = child, .depth = level->depth + 1 };
        lines++;
        if (!page || !start_line(page, level->depth))
            continue;
        struct json_object *command = json_object_array_get_idx(commands, at - 1);
        put_field(page, "", command, "command");
        put_count(repeats);
        if (json_get_int(command, "status"))
            printf("  (status %" PRId64 ")", json_get_int(command, "status"));
        puts(child && level->depth >= most_depth ? "  (and what that started)" : "");
    }
    return lines;
}

/* A tree that is too long loses its deepest levels, not its latest commands. */
static void print_commands(struct page *page, struct json_object *commands)
{
    AUTO_FREE struct node *nodes = link_commands(commands);
    int depth = INT32_MAX;
    while (!page->style->all && depth > 1 &&
           walk_commands(NULL, commands, nodes, depth) > MOST_COMMAND_LINES)
        depth = depth > MOST_DEPTH ? MOST_DEPTH : depth - 1;
    page->room = page->style->all ? INT64_MAX : MOST_COMMAND_LINES;
    walk_commands(page, commands, nodes, depth);
}

/* Git's own bookkeeping would bury the rest. Its hooks and configuration are not that. */
static bool is_bookkeeping(const char *path)
{
    const char *git = strstr(path, "/.git/");
    return git && !strstr(git, "/hooks/") && !text_ends(git, "/config");
}

static void print_files(struct page *page, struct json_object *files, const char *change)
{
    int64_t bookkeeping = 0;
    EACH(file, files)
    {
        if (!text_equal(json_get_name(file, "change"), change))
            continue;
        if (!page->style->all && is_bookkeeping(json_get_name(file, "path"))) {
            bookkeeping++;
        } else if (start_line(page, 0)) {
            put_field(page, "", file, "path");
            put_field(page, "  moved from ", file, "from");
            put_field(page, "  moved to ", file, "to");
            put_field(page, "  by ", file, "command");
            putchar('\n');
        }
    }
    if (bookkeeping && start_line(page, 0))
        printf("%" PRId64 " in .git\n", bookkeeping);
}

static void print_created(struct page *page, struct json_object *files)
{
    print_files(page, files, "created");
}

static void print_changed(struct page *page, struct json_object *files)
{
    print_files(page, files, "changed");
}

static void print_deleted(struct page *page, struct json_object *files)
{
    print_files(page, files, "deleted");
}

static void print_temporary(struct page *page, struct json_object *files)
{
    page->room = page->style->all ? INT64_MAX : MOST_LINES / 4;
    print_files(page, files, "temporary");
}

static void print_secrets(struct page *page, struct json_object *secrets)
{
    EACH(secret, secrets)
    {
        if (start_line(page, 0))
            put_secret(page, secret);
    }
}

static void print_hosts(struct page *page, struct json_object *hosts)
{
    EACH(host, hosts)
    {
        if (!start_line(page, 0))
            continue;
        put_field(page, "", host, "target");
        put_traffic(host);
        put_field(page, ", at ", host, "address");
        putchar('\n');
    }
}

static void print_rows(struct page *page, struct json_object *rows)
{
    EACH(row, rows)
    {
        if (!start_line(page, 0))
            continue;
        const char *verdict = json_get_name(row, "verdict");
        const char *by = json_get_name(row, "by");
        put_time(row);
        fputs(verdict ? verdict : json_get_name(row, "kind"), stdout);
        put_field(page, " ", row, "op");
        put_field(page, " ", row, "target");
        put_count(json_get_int(row, "count"));
        if (by && !text_equal(by, "person") && !text_equal(by, "rule"))
            printf("  (%s)", by);
        put_field(page, "  by ", row, text_equal(by, "rule") ? "rule" : "who");
        put_field(page, " for ", row, "lifetime");
        put_field(page, ": ", row, "reason");
        putchar('\n');
    }
}

void report_print_run(const struct report_style *style, const struct audit_run *run,
                      struct json_object *report)
{
    static const struct {
        const char *heading;
        const char *key;
        void (*print)(struct page *page, struct json_object *list);
    } sections[] = {
        { "Secrets read", "secrets", print_secrets },
        { "Hosts", "hosts", print_hosts },
        { "Refusals", "refusals", print_rows },
        { "Answers", "answers", print_rows },
        { "Files created", "files", print_created },
        { "Files changed", "files", print_changed },
        { "Files deleted", "files", print_deleted },
        { "Files created and removed again", "files", print_temporary },
        { "Notes and changes to rules", "notes", print_rows },
        { "Commands", "commands", print_commands },
    };
    print_heading(style, run);
    struct json_object *omitted = json_get(report, "omitted", json_type_object);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct page page = open_section(style, run, sections[i].heading);
        sections[i].print(&page, json_get(report, sections[i].key, json_type_array));
        close_section(&page, json_get_int(omitted, sections[i].key));
    }
}
