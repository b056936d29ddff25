#include "audit/undo/line_merge.h"

#include "share/base/io.h"
#include "share/base/line_diff.h"

#include <string.h>
#include <unistd.h>

enum { MAX_TEXT_BYTES = 4 << 20 };

bool line_merge_read(int fd, struct buffer *text)
{
    return fd >= 0 && lseek(fd, 0, SEEK_END) <= MAX_TEXT_BYTES && lseek(fd, 0, SEEK_SET) == 0 &&
           io_read_all(fd, MAX_TEXT_BYTES, text) >= 0 && strlen(buffer_text(text)) == text->length;
}

static void count_line(char mark, const char *line, size_t length, void *data)
{
    struct line_counts *counts = data;
    counts->added += mark == '+';
    counts->removed += mark == '-';
}

struct line_counts line_merge_count(const struct buffer *old, const struct buffer *new)
{
    struct line_counts counts = { .known = true };
    line_diff(old, new, 0, count_line, &counts);
    return counts;
}

/* The bytes of the base from `start` to `end` become those of the other text from `from` to `to`.
 */
struct merge_hunk {
    size_t start;
    size_t end;
    size_t from;
    size_t to;
};

struct merge_side {
    const struct buffer *text;
    struct buffer hunks;  /* of struct merge_hunk */
    struct merge_hunk at; /* the one being gathered */
    size_t taken;         /* bytes of hunks */
};

static void end_hunk(struct merge_side *side, size_t equal_bytes)
{
    struct merge_hunk *at = &side->at;
    if (at->end > at->start || at->to > at->from)
        buffer_add(&side->hunks, at, sizeof *at);
    at->start = at->end += equal_bytes;
    at->from = at->to += equal_bytes;
}

static void gather_line(char mark, const char *line, size_t length, void *data)
{
    struct merge_side *side = data;
    length += line[length] == '\n';
    if (mark == '-')
        side->at.end += length;
    else if (mark == '+')
        side->at.to += length;
    else
        end_hunk(side, length);
}

static void find_hunks(const struct buffer *base, struct merge_side *side)
{

    line_diff(base, side->text, SIZE_MAX, gather_line, side);
    end_hunk(side, 0);
}

static const struct merge_hunk *next_hunk(const struct merge_side *side)
{
    return side->taken < side->hunks.length ? (void *)(side->hunks.data + side->taken) : NULL;
}

/* Two insertions at one place clash too, since their order is not known. */
static bool hunks_clash(const struct merge_hunk *a, const struct merge_hunk *b)
{
    return (a->start < b->end && b->start < a->end) || (a->start == b->start && a->end == b->end);
}

static bool hunks_equal(const struct merge_side *ours, const struct merge_side *theirs)
{
    const struct merge_hunk *a = next_hunk(ours), *b = next_hunk(theirs);
    return a->start == b->start && a->end == b->end && a->to - a->from == b->to - b->from &&
           memcmp(buffer_text(ours->text) + a->from, buffer_text(theirs->text) + b->from,
                  a->to - a->from) == 0;
}

/* A last line that has no newline gets one if more follows it. */
static void add_lines(struct buffer *out, const struct buffer *text, size_t from, size_t to)
{
    if (to > from && out->length && out->data[out->length - 1] != '\n')
        buffer_add_byte(out, '\n');
    buffer_add(out, buffer_text(text) + from, to - from);
}

static size_t line_at(const struct buffer *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text->data[i] == '\n';
    return line;
}

size_t line_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
                  struct buffer *out)
{
    struct merge_side sides[] = { { .text = ours }, { .text = theirs } };
    size_t done = 0, conflict = 0;
    find_hunks(base, &sides[0]);
    find_hunks(base, &sides[1]);
    while (!conflict && (next_hunk(&sides[0]) || next_hunk(&sides[1]))) {
        const struct merge_hunk *a = next_hunk(&sides[0]), *b = next_hunk(&sides[1]);
        if (a && b && hunks_equal(&sides[0], &sides[1])) {
            sides[1].taken += sizeof *b;
        } else if (a && b && hunks_clash(a, b)) {
            conflict = line_at(ours, a->from);
        } else {
            struct merge_side *side = &sides[!a || (b && b->end <= a->start)];
            const struct merge_hunk *hunk = next_hunk(side);
            add_lines(out, base, done, hunk->start);
            add_lines(out, side->text, hunk->from, hunk->to);
            done = hunk->end;
            side->taken += sizeof *hunk;
        }
    }
    add_lines(out, base, done, base->length);
    buffer_release(&sides[0].hunks);
    buffer_release(&sides[1].hunks);
    return conflict;
}
