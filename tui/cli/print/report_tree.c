#include "tui/cli/print/report_tree.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>

_Static_assert(MAX_TALLIED < UINT16_MAX, "nodes are numbered in 16 bits");

/* Nodes are numbered as the commands in their list, plus 1; node 0 is the root. */
struct report_node {
    uint16_t first_child;
    uint16_t last_child;
    uint16_t next;
    bool like_next; /* the same command line and status */
    bool like_child;
};

static bool is_like(const struct tally *commands, size_t node, struct json_object *command)
{
    AUTO_JSON struct json_object *other = tally_get(commands, node - 1);
    return text_equal(json_get_name(other, "command"), json_get_name(command, "command")) &&
           json_get_int(other, "status") == json_get_int(command, "status");
}

static int compare_serials(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static struct report_node *link_commands(const struct tally *commands)
{
    struct report_node *nodes = memory_new((commands->count + 1) * sizeof *nodes);
    AUTO_FREE int64_t *serials = memory_new((commands->count + 1) * sizeof *serials);
    uint16_t at = 0;
    TALLY_EACH(command, commands)
    {
        int64_t above = json_get_int(command, "parent");
        const int64_t *found = bsearch(&above, serials + 1, at, sizeof above, compare_serials);
        size_t parent = found ? (size_t)(found - serials) : 0;
        size_t before = nodes[parent].last_child;
        serials[++at] = json_get_int(command, "serial");
        nodes[parent].last_child = at;
        if (before) {
            nodes[before].next = at;
            nodes[before].like_next = is_like(commands, before, command);
        } else {
            nodes[parent].first_child = at;
            nodes[parent].like_child = parent && is_like(commands, parent, command);
        }
    }
    return nodes;
}

static void print_command(struct report_section *section, const struct tally *commands, size_t node,
                          int64_t repeats, bool cut)
{
    AUTO_JSON struct json_object *command = tally_get(commands, node - 1);
    report_section_field(section, "", command, "command");
    report_section_count(repeats);
    if (json_get_int(command, "status"))
        printf("  (status %" PRId64 ")", json_get_int(command, "status"));
    puts(cut ? "  (and what that started)" : "");
}

/* Walks the tree depth first; pending[depth] is the next sibling to visit at each level. Identical
 * childless siblings fold into one line with a count, and a command whose only child is identical
 * is shown once. Levels below max_depth are left out. Returns the number of lines, and prints them
 * unless section is NULL. */
static size_t walk_commands(struct report_section *section, const struct tally *commands,
                            const struct report_node *nodes, int max_depth)
{
    AUTO_FREE uint16_t *pending = memory_new((commands->count + 2) * sizeof *pending);
    size_t lines = 0;
    pending[0] = nodes[0].first_child;
    for (int depth = 0; depth >= 0;) {
        size_t at = pending[depth];
        if (!at) {
            depth--;
            continue;
        }
        int64_t repeats = 1;
        for (; nodes[at].like_next && !nodes[at].first_child && !nodes[nodes[at].next].first_child;
             repeats++)
            at = nodes[at].next;
        pending[depth] = nodes[at].next;
        size_t inner = at;
        while (nodes[inner].like_child && nodes[inner].first_child == nodes[inner].last_child)
            inner = nodes[inner].first_child;
        uint16_t child = nodes[inner].first_child;
        lines++;
        if (section && report_section_line(section, depth))
            print_command(section, commands, at, repeats, child && depth >= max_depth);
        if (child && depth < max_depth)
            pending[++depth] = child;
    }
    return lines;
}

/* A tree that is too long loses its deepest levels, not its latest commands. */
void report_tree_print(struct report_section *section, const struct tally *commands)
{
    AUTO_FREE struct report_node *nodes = link_commands(commands);
    int depth = INT32_MAX;
    while (depth > 1 && (int64_t)walk_commands(NULL, commands, nodes, depth) > section->room)
        depth = depth > MAX_SECTION_DEPTH ? MAX_SECTION_DEPTH : depth - 1;

    walk_commands(section, commands, nodes, depth);
}
