#include "tui/cli/report_section.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/table.h"
#include "share/base/text.h"
#include "tui/cli/past.h"

#include <inttypes.h>

enum { MOST_COMMAND_LINES = 200, MOST_TEXT = 200 };

struct section section_open(const struct report_style *style, const struct audit_run *run,
                            const char *heading)
{
    return (struct section){ style, run, heading, style->all ? INT64_MAX : MOST_SECTION_LINES };
}

bool section_line(struct section *section, int depth)
{
    bool markdown = section->style->markdown;
    if (section->heading)
        printf(markdown ? "\n### %s\n\n" : "\n%s\n", TAKE(section->heading));
    if (section->room-- <= 0)
        return false;
    printf("%*s%s", 2 * (depth < MOST_SECTION_DEPTH ? depth : MOST_SECTION_DEPTH), "",
           markdown ? "- " : "  ");
    return true;
}

void section_close(struct section *section, int64_t omitted)
{
    int64_t hidden = section->room < 0 ? -section->room : 0;
    section->room = 2;
    if (hidden && section_line(section, 0))
        printf("and %" PRId64 " more, which --all shows\n", hidden);
    if (omitted && section_line(section, 0))
        printf("and %" PRId64 " events beyond what a report holds, which `gatehouse log` shows\n",
               omitted);
}

/* In Markdown hostile text is a code span, fenced with more backticks than it has in a row. */
void section_put(const struct section *section, const char *before, const char *text)
{
    if (!text || !*text)
        return;
    size_t fence = section->style->markdown;
    for (const char *at = text; fence && (at = strchr(at, '`')); at += strspn(at, "`"))
        fence = strspn(at, "`") >= fence ? strspn(at, "`") + 1 : fence;
    fputs(before, stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
    fputs(fence > 1 ? " " : "", stdout);
    past_print(text, section->style->all ? SIZE_MAX : MOST_TEXT);
    fputs(fence > 1 ? " " : "", stdout);
    for (size_t i = 0; i < fence; i++)
        putchar('`');
}

void section_path(const struct section *section, const char *before, const char *path)
{
    bool short_form = path && *path == '/' && *section->run->home;
    AUTO_FREE char *shown = short_form ? path_abbreviate(path, section->run->home) : NULL;
    section_put(section, before, shown ? shown : path);
}

void section_field(const struct section *section, const char *before, struct json_object *item,
                   const char *key)
{
    AUTO_FREE char *text = json_get_text(item, key);
    section_path(section, before, text);
}

void section_time(struct json_object *item)
{
    printf("%s  ", past_time(json_get_int(item, "time_ms"), "%T").text);
}

void section_count(int64_t count)
{
    if (count > 1)
        printf("  x%" PRId64, count);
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
 * left out. Returns the number of lines, and prints them unless section is NULL. */
static size_t walk_commands(struct section *section, struct json_object *commands,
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
        if (!section || !section_line(section, level->depth))
            continue;
        struct json_object *command = json_object_array_get_idx(commands, at - 1);
        section_field(section, "", command, "command");
        section_count(repeats);
        if (json_get_int(command, "status"))
            printf("  (status %" PRId64 ")", json_get_int(command, "status"));
        puts(child && level->depth >= most_depth ? "  (and what that started)" : "");
    }
    return lines;
}

/* A tree that is too long loses its deepest levels, not its latest commands. */
void section_commands(struct section *section, struct json_object *commands)
{
    AUTO_FREE struct node *nodes = link_commands(commands);
    int depth = INT32_MAX;
    while (!section->style->all && depth > 1 &&
           walk_commands(NULL, commands, nodes, depth) > MOST_COMMAND_LINES)
        depth = depth > MOST_SECTION_DEPTH ? MOST_SECTION_DEPTH : depth - 1;
    section->room = section->style->all ? INT64_MAX : MOST_COMMAND_LINES;
    walk_commands(section, commands, nodes, depth);
}
