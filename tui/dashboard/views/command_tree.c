#include "tui/dashboard/views/command_tree.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_COMMANDS = 10000, MAX_DEPTH = 63 };

/* A command's place in the tree. Indices count from 1, and 0 is the root. */
struct node_links {
    size_t parent, first_child, next_sibling;
};

static int by_serial(const void *a, const void *b)
{
    int64_t left = ((const struct command_node *)a)->serial,
            right = ((const struct command_node *)b)->serial;
    return (left > right) - (left < right);
}

static struct command_node read_node(const struct hub_link *link, struct json_object *command)
{
    return (struct command_node){
        .serial = label_count(command, "serial"),
        .parent = label_count(command, "parent"),
        .pid = label_count(command, "pid"),
        .started_ms = hub_link_time(link, command, "started_ms"),
        .ended_ms = hub_link_time(link, command, "ended_ms"),
        .status = json_get(command, "status", json_type_int) ? label_count(command, "status") : -1,
        .text = label_shorten(label_command(command)),
    };
}

/* A parent is looked for among earlier commands only, so no reply can make a loop. */
static struct node_links *link_nodes(const struct command_node *nodes, size_t count)
{
    struct node_links *places = memory_new((count + 1) * sizeof *places);
    for (size_t i = count; i > 0; i--) {
        struct command_node key = { .serial = nodes[i - 1].parent };
        const struct command_node *parent = bsearch(&key, nodes, i - 1, sizeof key, by_serial);
        places[i].parent = parent ? (size_t)(parent - nodes) + 1 : 0;
        places[i].next_sibling = places[places[i].parent].first_child;
        places[places[i].parent].first_child = i;
    }
    return places;
}

/* Copies the commands into the tree in depth-first order, without recursion. */
static void arrange(struct command_tree *tree, struct command_node *nodes, size_t count)
{
    AUTO_FREE struct node_links *places = link_nodes(nodes, count);
    tree->nodes = memory_new((count + 1) * sizeof *nodes);
    for (size_t at = places[0].first_child; at;) {
        struct command_node *node = &nodes[at - 1];
        if (places[at].parent) {
            const struct command_node *parent = &nodes[places[at].parent - 1];
            node->depth = MIN(parent->depth + 1, MAX_DEPTH);
            node->sibling_bits = parent->sibling_bits | (uint64_t)(places[at].next_sibling != 0)
                                                            << node->depth;
        }
        tree->nodes[tree->count++] = *node;
        if (places[at].first_child) {
            at = places[at].first_child;
            continue;
        }
        while (at && !places[at].next_sibling)
            at = places[at].parent;
        at = places[at].next_sibling;
    }
}

void command_tree_fill(struct command_tree *tree, const struct hub_link *link,
                       struct json_object *reply)
{
    struct scroller scroller = tree->scroller;
    int64_t serial = scroller.cursor < tree->count ? tree->nodes[scroller.cursor].serial : 0;
    size_t count = MIN(label_length(reply, "commands"), MAX_COMMANDS);
    AUTO_FREE struct command_node *nodes = memory_new((count + 1) * sizeof *nodes);
    for (size_t i = 0; i < count; i++)
        nodes[i] = read_node(link, label_item(reply, "commands", i));
    qsort(nodes, count, sizeof *nodes, by_serial);
    command_tree_release(tree);
    arrange(tree, nodes, count);
    tree->scroller = scroller;
    for (size_t i = 0; i < tree->count; i++)
        if (tree->nodes[i].serial == serial)
            tree->scroller.cursor = i;
    scroller_move(&tree->scroller, 0, tree->count);
}

static void draw_node(struct pen *pen, const struct command_node *node, int64_t run_ended_ms)
{
    int64_t ended_ms = node->ended_ms ?: run_ended_ms;
    int64_t took_ms = MAX((ended_ms ?: clock_wall_ms()) - node->started_ms, 0);
    pen->end--;
    pen_right(pen, STYLE_DIM, (ended_ms ? duration_label(took_ms) : label_span(took_ms)).text, 5);
    if (ended_ms) {
        AUTO_FREE char *outcome = node->status > 0 ? string_format("exit %" PRId64, node->status)
                                                   : string_copy(node->status ? "ended" : "ok");
        pen_right(pen, node->status > 0 ? STYLE_BAD : STYLE_DIM, outcome, 0);
    }
    int first = MAX(node->depth - (pen->end - pen->column) / 6, 0) + 1;
    for (int depth = first; depth <= node->depth; depth++) {
        bool goes_on = node->sibling_bits >> depth & 1;
        if (depth < node->depth)
            pen_text(pen, STYLE_DIM, goes_on ? draw_symbol("│ ", "| ") : "  ");
        else
            pen_text(pen, STYLE_DIM, goes_on ? draw_symbol("├ ", "|-") : draw_symbol("└ ", "`-"));
    }
    /* Agents give git dozens of options, so its end says more than its start. */
    const char *text =
        node->text + (text_starts(node->text, "/usr/bin/") ? strlen("/usr/bin/") : 0);
    pen_cut(pen, ended_ms ? STYLE_DIM : STYLE_STRONG, text,
            text_starts(text, "git -c ") ? CUT_MIDDLE : CUT_END);
}

void command_tree_draw(struct command_tree *tree, struct area inside, bool focused,
                       int64_t run_ended_ms)
{
    if (!focused) {
        tree->scroller.top = 0;
        tree->scroller.cursor = tree->count;
    }
    scroller_fit(&tree->scroller, tree->count, inside.rows);
    for (int row = 0; row < inside.rows && tree->scroller.top + (size_t)row < tree->count; row++) {
        size_t index = tree->scroller.top + (size_t)row;
        bool cursor = focused && index == tree->scroller.cursor;
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, cursor ? ">" : " ");
        draw_node(&pen, &tree->nodes[index], run_ended_ms);
        if (cursor)
            draw_highlight(inside, row);
    }
    draw_scrollbar(inside, tree->scroller.top, tree->count);
}

void command_tree_release(struct command_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        free(tree->nodes[i].text);
    free(tree->nodes);
    *tree = (struct command_tree){ 0 };
}
