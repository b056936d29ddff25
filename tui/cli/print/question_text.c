#include "tui/cli/print/question_text.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>

enum { MAX_FIELD_BYTES = 600 };

/* Text that is printed once, and the requests that it stands for. */
struct text_block {
    char *heading; /* what the agent says of their step; may be empty */
    char *text;
    struct buffer ids;
    struct text_block *next; /* with the same heading */
};

static void add_field(struct buffer *out, struct json_object *request, const char *label,
                      const char *key, const char *quote)
{
    AUTO_FREE char *text = json_get_text(request, key);
    if (!text || !*text)
        return;
    buffer_add_format(out, "  %-9s %s", label, quote);
    text_add_safe(out, text, strnlen(text, MAX_FIELD_BYTES), false);
    buffer_add_format(out, "%s%s\n", strlen(text) > MAX_FIELD_BYTES ? "..." : "", quote);
}

static char *write_heading(struct json_object *request)
{
    AUTO_BUFFER struct buffer claims = { 0 };
    add_field(&claims, request, "You asked", "prompt", "\"");
    add_field(&claims, request, "Reason", "intent", "\"");
    AUTO_FREE char *run = json_get_text(request, "run_name");
    AUTO_FREE char *safe = text_safe(run ?: "");
    return claims.length ? string_format("\nStep %" PRId64 " of %s, as the agent tells it:\n%s",
                                         json_get_int(request, "step"), safe, claims.data)
                         : string_copy("");
}

static char *write_facts(struct json_object *request)
{
    struct buffer out = { 0 };
    add_field(&out, request, "Asked by", "command", "");
    add_field(&out, request, "Risk", "risk", "");
    if (!text_equal(json_get_name(request, "warning"), json_get_name(request, "risk")))
        add_field(&out, request, "Warning", "warning", "");
    add_field(&out, request, "Undo", "undo", "");
    add_field(&out, request, "Once is", "once", "");
    AUTO_FREE char *preview = json_get_text(request, "preview");
    const char *label = "Preview";
    for (char *rest = preview, *line; (line = strsep(&rest, "\n")) && (rest || *line); label = "") {
        AUTO_FREE char *safe = text_safe(line);
        buffer_add_format(&out, "  %-9s %s\n", label, safe);
    }
    return buffer_take(&out);
}

static void add_request(struct text_block *first, struct json_object *request)
{
    AUTO_FREE char *text = write_facts(request);
    struct text_block *block = first;
    while (block->text && !text_equal(block->text, text))
        block = block->next = block->next ?: memory_new(sizeof *block);
    block->text = block->text ?: TAKE(text);
    buffer_add_format(&block->ids, "%s%" PRId64, block->ids.length ? ", " : "",
                      json_get_int(request, "id"));
}

static void print_and_free(struct text_block *block)
{
    bool told = *block->heading;
    fputs(block->heading, stdout);
    free(block->heading);
    for (struct text_block *next; block; block = next) {
        if (*block->text)
            printf("%s%s%s:\n%s", told ? "" : "\n", block->ids.data,
                   told ? ", as gatehouse saw it" : "", block->text);
        free(block->text);
        buffer_release(&block->ids);
        next = block->next;
        free(block);
    }
}

void question_text_print(struct json_object *requests)
{
    size_t count = json_object_array_length(requests), headings = 0;
    AUTO_FREE struct text_block **firsts = memory_resize(NULL, count + 1, sizeof(void *));
    struct hash_table by_heading = { 0 };
    for (size_t i = 0; i < count; i++) {
        struct json_object *request = json_object_array_get_idx(requests, i);
        AUTO_FREE char *heading = write_heading(request);
        struct text_block *first = hash_table_get(&by_heading, heading, strlen(heading));
        if (!first) {
            first = firsts[headings++] = memory_new(sizeof *first);
            hash_table_put(&by_heading, heading, strlen(heading), first);
            first->heading = TAKE(heading);
        }
        add_request(first, request);
    }
    for (size_t i = 0; i < headings; i++)
        print_and_free(firsts[i]);
    hash_table_release(&by_heading, NULL);
}
