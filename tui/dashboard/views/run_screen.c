#include "tui/dashboard/views/run_screen.h"

#include "tui/dashboard/model/label.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_ROWS = 1000 };

static size_t count_spans(struct json_object *line)
{
    return json_object_is_type(line, json_type_array) ? json_object_array_length(line) : 0;
}

static bool is_blank(struct json_object *line, size_t first_span)
{
    for (size_t i = first_span; i < count_spans(line); i++) {
        const char *text = json_get_name(json_object_array_get_idx(line, i), "text") ?: "";
        if (text[strspn(text, " ")])
            return false;
    }
    return true;
}

static int read_colour(struct json_object *span, const char *key)
{
    return json_get(span, key, json_type_int) ? (uint8_t)json_get_int(span, key) : -1;
}

static void draw_line(struct pen *pen, struct json_object *line)
{
    for (size_t i = 0; i < count_spans(line); i++) {
        struct json_object *span = json_object_array_get_idx(line, i);
        AUTO_FREE char *text = json_get_text(span, "text");
        struct look look = {
            .foreground = read_colour(span, "fg"),
            .background = read_colour(span, "bg"),
            .bold = json_get_bool(span, "bold"),
            .underline = json_get_bool(span, "underline"),
            .reverse = json_get_bool(span, "reverse"),
        };
        const char *rest = pen_look(pen, look, text ?: "");
        if (!*rest)
            continue;
        if (rest[strspn(rest, " ")] || !is_blank(line, i + 1)) {
            struct pen edge = { pen->row, pen->end, pen->end + 1 };
            pen_text(&edge, STYLE_DIM, canvas_sign("…", ">"));
        }
        return;
    }
}

void mirror_draw(struct json_object *screen, struct area inside)
{
    size_t end = MIN(label_length(screen, "lines"), MAX_ROWS);
    while (end && is_blank(label_item(screen, "lines", end - 1), 0))
        end--;
    size_t first = end - MIN(end, (size_t)inside.rows);
    for (size_t i = first; i < end; i++) {
        struct pen pen = pen_at(inside, (int)(i - first));
        draw_line(&pen, label_item(screen, "lines", i));
    }
}
