#include "share/base/line_diff.h"

#include "share/base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_TABLE_CELLS = 25 * 1000 * 1000 };

struct diff_line {
    const char *text;
    size_t size; /* with its newline, if it has one */
    bool changed;
};

struct diff_side {
    struct diff_line *lines;
    size_t count;
};

static struct diff_side split_lines(const struct buffer *text)
{
    struct buffer lines = { 0 };
    for (size_t at = 0; at < text->length;) {
        const char *start = text->data + at;
        const char *end = memchr(start, '\n', text->length - at);
        struct diff_line line = { start, end ? (size_t)(end - start) + 1 : text->length - at,
                                  false };
        buffer_add(&lines, &line, sizeof line);
        at += line.size;
    }
    size_t count = lines.length / sizeof(struct diff_line);
    return (struct diff_side){ (struct diff_line *)(void *)buffer_take(&lines), count };
}

static bool lines_equal(const struct diff_line *a, const struct diff_line *b)
{
    return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
}

/* common[i][j] is the length of the longest common subsequence of old[i..] and new[j..]. */
static void unmark_common_lines(struct diff_side old, struct diff_side new)
{
    size_t width = new.count + 1;
    AUTO_FREE uint16_t *common = memory_new((old.count + 1) * width * sizeof *common);
    for (size_t i = old.count; i--;)
        for (size_t j = new.count; j--;) {
            uint16_t *cell = &common[i * width + j];
            uint16_t without_one = cell[width] > cell[1] ? cell[width] : cell[1];
            *cell = lines_equal(&old.lines[i], &new.lines[j]) ? cell[width + 1] + 1 : without_one;
        }
    for (size_t i = 0, j = 0; i < old.count && j < new.count;) {
        if (lines_equal(&old.lines[i], &new.lines[j]))
            old.lines[i++].changed = new.lines[j++].changed = false;
        else if (common[(i + 1) * width + j] >= common[i * width + j + 1])
            i++;
        else
            j++;
    }
}

static void mark_changes(struct diff_side old, struct diff_side new)
{
    for (; old.count && new.count &&lines_equal(old.lines, new.lines); old.count--, new.count--)
        old.lines++, new.lines++;
    while (old.count && new.count &&
           lines_equal(&old.lines[old.count - 1], &new.lines[new.count - 1]))
        old.count--, new.count--;
    for (size_t i = 0; i < old.count; i++)
        old.lines[i].changed = true;
    for (size_t j = 0; j < new.count; j++)
        new.lines[j].changed = true;
    if (old.count && new.count && old.count <= MAX_TABLE_CELLS / new.count)
        unmark_common_lines(old, new);
}

static void visit_line(char mark, const struct diff_line *line, line_diff_visit *visit, void *data)
{
    visit(mark, line->text, line->size - (line->text[line->size - 1] == '\n'), data);
}

void line_diff(const struct buffer *old_text, const struct buffer *new_text, size_t context,
               line_diff_visit *visit, void *data)
{
    struct diff_side old = split_lines(old_text), new = split_lines(new_text);
    mark_changes(old, new);
    for (size_t i = 0, j = 0; i < old.count || j < new.count;) {
        bool after_change = i || j;
        size_t equal = 0;
        while (i + equal < old.count && j + equal < new.count && !old.lines[i + equal].changed &&
               !new.lines[j + equal].changed)
            equal++;
        bool before_change = i + equal < old.count || j + equal < new.count;
        size_t head = after_change ? context : 0, tail = before_change ? context : 0;
        for (size_t k = 0; k < equal; k++) {
            if (k < head || equal - k <= tail)
                visit_line(' ', &old.lines[i + k], visit, data);
            else if (k == head && before_change)
                visit('@', "", 0, data);
        }
        for (i += equal; i < old.count && old.lines[i].changed; i++)
            visit_line('-', &old.lines[i], visit, data);
        for (j += equal; j < new.count &&new.lines[j].changed; j++)
            visit_line('+', &new.lines[j], visit, data);
    }
    free(old.lines);
    free(new.lines);
}
