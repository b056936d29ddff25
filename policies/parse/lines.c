#include "policies/parse/policy_builder.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

void lines_add(struct lines *lines, const struct line *line)
{
    if ((lines->count & (lines->count - 1)) == 0)
        lines->items = memory_resize(lines->items, lines->count * 2 + 1, sizeof *lines->items);
    struct line *copy = &lines->items[lines->count++];
    *copy = *line;
    copy->text = arena_text(&lines->text, line->text);
    copy->origin = arena_text(&lines->text, line->origin);
    copy->reason = arena_text(&lines->text, line->reason);
}

void lines_add_all(struct lines *lines, const struct lines *more)
{
    for (size_t i = 0; i < more->count; i++)
        lines_add(lines, &more->items[i]);
}

void lines_release(struct lines *lines)
{
    arena_release(&lines->text);
    free(lines->items);
    *lines = (struct lines){ 0 };
}

int lines_split(struct lines *lines, const char *text, size_t size, const struct line *like,
                struct error *error)
{
    AUTO_FREE char *copy = memory_copy(text, size);
    char *at = copy + (text_starts(copy, "\xef\xbb\xbf") ? 3 : 0);
    for (size_t number = 1; at < copy + size; number++) {
        char *end = at + strcspn(at, "\r\n");
        if (!*end && end < copy + size)
            return error_message(error, EINVAL,
                                 "%s:%zu: a NUL byte; save the file as UTF-8, not UTF-16",
                                 like->origin, number);
        char *next = end + (text_starts(end, "\r\n") ? 2 : 1);
        *end = 0;
        at += strspn(at, " \t");
        if (*at && *at != '#') {
            AUTO_FREE char *place =
                like->shipped ? NULL : string_format("%s:%zu", like->origin, number);
            struct line line = *like;
            line.text = at;
            line.origin = place ? place : like->origin;
            lines_add(lines, &line);
        }
        at = next;
    }
    return 0;
}

bool line_tightens(const char *text)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(text, NULL, &tokens, &ignored);
    size_t first = tokens_have(&tokens, 0, "optional");
    return tokens_have(&tokens, first, "deny") || tokens_have(&tokens, first, "ask") ||
           tokens_have(&tokens, first, "mask") || tokens_have(&tokens, first, "network");
}
