#include "share/base/line_diff.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_TABLE_CELLS = 25 * 1000 * 1000, MAX_SPLITS = 64 };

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
                                  true };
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

/* Two ranges of lines that are still to be compared. */
struct diff_ranges {
    struct diff_side old;
    struct diff_side new;
};

/* Maps each line's text to the line, or to `repeated` if there are several. */
static void index_lines(struct hash_table *table, struct diff_side side, void *repeated)
{
    for (struct diff_line *line = side.lines; line < side.lines + side.count; line++)
        if (hash_table_put(table, line->text, line->size, line))
            hash_table_put(table, line->text, line->size, repeated);
}

/* Splits the ranges at a line near the middle that occurs exactly once in both, if there is one. */
static bool split(struct diff_ranges whole, struct diff_ranges *halves)
{
    struct hash_table in_old = { 0 }, in_new = { 0 };
    struct diff_line repeated, *old = NULL, *new = NULL;
    index_lines(&in_old, whole.old, &repeated);
    index_lines(&in_new, whole.new, &repeated);
    for (size_t i = 0; i < whole.old.count && !new; i++) {
        old = &whole.old
                   .lines[i % 2 ? whole.old.count / 2 - (i + 1) / 2 : whole.old.count / 2 + i / 2];
        new = hash_table_get(&in_new, old->text, old->size);
        if (new == &repeated || hash_table_get(&in_old, old->text, old->size) == &repeated)
            new = NULL;
    }
    hash_table_release(&in_old, NULL);
    hash_table_release(&in_new, NULL);
    if (!new)
        return false;
    size_t i = (size_t)(old - whole.old.lines), j = (size_t)(new - whole.new.lines);
    old->changed = new->changed = false;
    halves[0] = (struct diff_ranges){ { whole.old.lines, i }, { whole.new.lines, j } };
    halves[1] = (struct diff_ranges){ { old + 1, whole.old.count - i - 1 },
                                      { new + 1, whole.new.count - j - 1 } };
    return true;
}

static void unmark_equal_ends(struct diff_side *old, struct diff_side *new)
{
    for (; old->count && new->count &&lines_equal(old->lines, new->lines);
         old->count--, new->count--)
        old->lines++->changed = new->lines++->changed = false;
    while (old->count && new->count &&
           lines_equal(&old->lines[old->count - 1], &new->lines[new->count - 1]))
        old->lines[--old->count].changed = new->lines[--new->count].changed = false;
}

static void mark_changes(struct diff_side old, struct diff_side new)
{
    struct diff_ranges waiting[MAX_SPLITS + 1] = { { old, new } };
    size_t cells = MAX_TABLE_CELLS, splits = 0;
    for (size_t count = 1; count;) {
        struct diff_ranges at = waiting[--count];
        unmark_equal_ends(&at.old, &at.new);
        if (!at.old.count || !at.new.count)
            continue;
        /* After a split each part gets a smaller table, to bound the total cost. */
        if (at.old.count <= (splits ? cells / 8 : cells) / at.new.count) {
            cells -= at.old.count * at.new.count;
            unmark_common_lines(at.old, at.new);
        } else if (splits++ < MAX_SPLITS && split(at, &waiting[count])) {
            count += 2;
        }
    }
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
