#include "tui/dashboard/views/prompt.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <limits.h>

enum { MAX_BYTES = 4096 };

struct prompt {
    struct prompt_spec spec;
    char *first;
    struct buffer text;
    size_t cursor;
};

void prompt_open(struct dashboard *dashboard, struct prompt_spec spec, const char *text)
{
    prompt_close(dashboard);
    struct prompt *prompt = dashboard->prompt = memory_new(sizeof *prompt);
    prompt->spec = spec;
    prompt->first = string_copy(text ?: "");
    buffer_add_text(&prompt->text, prompt->first);
    prompt->cursor = prompt->text.length;
}

void prompt_close(struct dashboard *dashboard)
{
    if (!dashboard->prompt)
        return;
    free(dashboard->prompt->first);
    buffer_release(&dashboard->prompt->text);
    free(TAKE(dashboard->prompt));
}

static size_t step(const struct prompt *prompt, size_t at, int direction)
{
    const char *text = buffer_text(&prompt->text);
    if (direction < 0 ? at == 0 : at == prompt->text.length)
        return at;
    do
        at += (size_t)direction;
    while (at && (text[at] & 0xc0) == 0x80);
    return at;
}

static size_t word_start(const struct prompt *prompt)
{
    const char *text = buffer_text(&prompt->text);
    size_t at = step(prompt, prompt->cursor, -1);
    while (at && text[at - 1] != ' ' && text[at - 1] != '/')
        at--;
    return at;
}

static void replace(struct prompt *prompt, size_t from, size_t to, const char *bytes, size_t size)
{
    AUTO_FREE char *rest = string_copy(buffer_text(&prompt->text) + to);
    buffer_room(&prompt->text, size + 1);
    buffer_resize(&prompt->text, from);
    buffer_add(&prompt->text, bytes, size);
    prompt->cursor = prompt->text.length;
    buffer_add_text(&prompt->text, rest);
}

static void edit(struct prompt *prompt, int key)
{
    size_t at = prompt->cursor;
    char bytes[MB_LEN_MAX];
    size_t size = keyboard_is_text(key) ? wcrtomb(bytes, (wchar_t)key, &(mbstate_t){ 0 }) : 0;
    if (size && size <= sizeof bytes && prompt->text.length < MAX_BYTES)
        replace(prompt, at, at, bytes, size);
    else if (key == PRESS_BACKSPACE)
        replace(prompt, step(prompt, at, -1), at, "", 0);
    else if (key == PRESS_DELETE || key == CONTROL('d'))
        replace(prompt, at, step(prompt, at, 1), "", 0);
    else if (key == CONTROL('u'))
        replace(prompt, 0, at, "", 0);
    else if (key == CONTROL('k'))
        replace(prompt, at, prompt->text.length, "", 0);
    else if (key == CONTROL('w'))
        replace(prompt, word_start(prompt), at, "", 0);
    else if (key == PRESS_LEFT || key == PRESS_RIGHT)
        prompt->cursor = step(prompt, at, key == PRESS_LEFT ? -1 : 1);
    else if (key == PRESS_HOME || key == CONTROL('a'))
        prompt->cursor = 0;
    else if (key == PRESS_END || key == CONTROL('e'))
        prompt->cursor = prompt->text.length;
}

void prompt_key(struct dashboard *dashboard, int key)
{
    struct prompt *prompt = dashboard->prompt;
    struct prompt_spec spec = prompt->spec;
    bool cancels = key == PRESS_ESCAPE || key == CONTROL('c');
    edit(prompt, key);
    AUTO_FREE char *text = string_copy(cancels ? prompt->first : buffer_text(&prompt->text));
    if (cancels || key == PRESS_ENTER)
        prompt_close(dashboard);
    if (spec.live || key == PRESS_ENTER)
        spec.done(dashboard, text);
}

void prompt_draw(struct dashboard *dashboard, struct pen *pen)
{
    const struct prompt *prompt = dashboard->prompt;
    const char *text = buffer_text(&prompt->text);
    pen_format(pen, STYLE_KEY, " %s ", prompt->spec.label);
    struct glyphs before = glyphs_from(text, prompt->cursor);
    size_t hidden = 0;
    while (hidden < before.count && before.width > pen->end - pen->column - 8)
        before.width -= wcwidth(before.items[hidden++]);
    if (hidden)
        pen_text(pen, STYLE_DIM, draw_symbol("…", "..."));
    pen_glyphs(pen, STYLE_PLAIN, before.items + hidden, before.count - hidden);
    free(before.items);
    struct pen rest = *pen;
    pen_text(&rest, *text ? STYLE_PLAIN : STYLE_DIM,
             *text ? text + prompt->cursor : prompt->spec.example);
}
