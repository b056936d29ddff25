#include "share/vt/terminal_modes.h"

#include "share/base/memory.h"

#include <string.h>
#include <sys/param.h>

enum { CURSOR_BIT = 1 << 0 };

static const struct dec_mode {
    int number;
    bool starts_on;
} dec_modes[] = {
    { 25, true },    /* the cursor shows */
    { 7, true },     /* lines wrap */
    { 1, false },    /* application cursor keys */
    { 5, false },    /* reverse video */
    { 9, false },    /* the mouse: presses, */
    { 1000, false }, /* releases, */
    { 1002, false }, /* drags, */
    { 1003, false }, /* every move, */
    { 1005, false }, /* and its four encodings */
    { 1006, false }, { 1015, false }, { 1016, false }, { 1004, false }, /* focus reports */
    { 1007, false },                                                    /* the wheel sends arrows */
    { 2004, false },                                                    /* bracketed paste */
    { 2026, false },                                                    /* synchronised output */
    { 2031, false },                                                    /* colour scheme reports */
    { 2048, false },                                                    /* size reports */
};

bool modes_is_alternate_screen(int dec_mode)
{
    return dec_mode == 47 || dec_mode == 1047 || dec_mode == 1049;
}

static void note_dec_mode(struct terminal_modes *modes, int number, bool on)
{
    if (modes_is_alternate_screen(number))
        modes->alternate = on;
    for (size_t i = 0; i < COUNT_OF(dec_modes); i++) {
        if (dec_modes[i].number != number)
            continue;
        modes->switched &= ~(1U << i);
        modes->switched |= (uint32_t)(on != dec_modes[i].starts_on) << i;
    }
}

static void note_keyboard(struct keyboard_stack *stack, const struct token *token)
{
    int *top = &stack->flags[stack->depth];
    int flags = token_value(token, 0, 0);
    if (token->leader == '>') {
        stack->depth = MIN(stack->depth + 1, KEYBOARD_DEPTH);
        stack->flags[stack->depth] = flags;
    } else if (token->leader == '<') {
        stack->depth = MAX(stack->depth - token_value(token, 0, 1), 0);
    } else if (token->leader == '=') {
        int how = token_value(token, 1, 1);
        *top = how == 2 ? *top | flags : how == 3 ? *top & ~flags : flags;
    }
}

static void note_soft_reset(struct terminal_modes *modes)
{
    note_dec_mode(modes, 25, true);
    note_dec_mode(modes, 1, false);
    modes->insert = modes->keypad = modes->line_drawing = false;
    modes->top = modes->bottom = 0;
}

static void note_csi(struct terminal_modes *modes, const struct token *token)
{
    if (!token->intermediate && (token->final == 'h' || token->final == 'l')) {
        for (int i = 0; i < token->count; i++) {
            if (token->leader == '?')
                note_dec_mode(modes, token->values[i], token->final == 'h');
            else if (!token->leader && token->values[i] == 4)
                modes->insert = token->final == 'h';
        }
    } else if (token->final == 'u') {
        note_keyboard(&modes->keyboards[modes->alternate], token);
    } else if (token_is_csi(token, '>', 0, 'm') && token_value(token, 0, 4) == 4) {
        modes->other_keys = token_value(token, 1, 0);
    } else if (token_is_csi(token, 0, ' ', 'q')) {
        modes->cursor_shape = token_value(token, 0, 0);
    } else if (token_is_csi(token, 0, 0, 'r')) {
        modes->top = token_value(token, 0, 0);
        modes->bottom = token_value(token, 1, 0);
    } else if (token_is_csi(token, 0, '!', 'p')) {
        note_soft_reset(modes);
    }
}

void modes_note(struct terminal_modes *modes, const struct token *token)
{
    if (token->type == TOKEN_CSI)
        note_csi(modes, token);
    if (token->type != TOKEN_ESCAPE)
        return;
    if (token->intermediate == '(')
        modes->line_drawing = token->final == '0';
    else if (!token->intermediate && token->final == 'c')
        *modes = (struct terminal_modes){ 0 };
    else if (!token->intermediate && strchr("=>", token->final))
        modes->keypad = token->final == '=';
}

bool modes_show_cursor(const struct terminal_modes *modes)
{
    return !(modes->switched & CURSOR_BIT);
}

static void add_keyboard(const struct keyboard_stack *stack, struct buffer *out)
{
    if (stack->flags[0])
        buffer_add_format(out, "\033[=%du", stack->flags[0]);
    for (int i = 1; i <= stack->depth; i++)
        buffer_add_format(out, "\033[>%du", stack->flags[i]);
}

static void undo_keyboard(const struct keyboard_stack *stack, struct buffer *out)
{
    if (stack->depth)
        buffer_add_format(out, "\033[<%du", stack->depth);
    if (stack->flags[0])
        buffer_add_text(out, "\033[=0u");
}

/* Those that differ from the default: to the program's value, or back. */
static void add_switches(const struct terminal_modes *modes, bool on, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(dec_modes); i++)
        if (modes->switched & 1U << i)
            buffer_add_format(out, "\033[?%d%c", dec_modes[i].number,
                              on != dec_modes[i].starts_on ? 'h' : 'l');
    if (modes->insert)
        buffer_add_text(out, on ? "\033[4h" : "\033[4l");
    if (modes->keypad)
        buffer_add_text(out, on ? "\033=" : "\033>");
    if (modes->line_drawing)
        buffer_add_text(out, on ? "\033(0" : "\033(B");
    if (modes->cursor_shape)
        buffer_add_format(out, "\033[%d q", on ? modes->cursor_shape : 0);
    if (modes->other_keys)
        buffer_add_format(out, "\033[>4;%dm", on ? modes->other_keys : 0);
    if (!modes->top && !modes->bottom)
        return;
    /* Setting the region sends the cursor home. */
    if (on)
        buffer_add_format(out, "\0337\033[%d;%dr\0338", MAX(modes->top, 1),
                          modes->bottom ? modes->bottom : 9999);
    else
        buffer_add_text(out, "\0337\033[r\0338");
}

void modes_add_screen(const struct terminal_modes *modes, struct buffer *out)
{
    add_keyboard(&modes->keyboards[0], out);
    if (!modes->alternate)
        return;
    buffer_add_text(out, "\033[?1049h");
    add_keyboard(&modes->keyboards[1], out);
}

void modes_add_rest(const struct terminal_modes *modes, struct buffer *out)
{
    add_switches(modes, true, out);
}

void modes_add_undo(const struct terminal_modes *modes, struct buffer *out)
{
    add_switches(modes, false, out);
    if (modes->alternate) {
        undo_keyboard(&modes->keyboards[1], out);
        buffer_add_text(out, "\033[?1049l");
    }
    undo_keyboard(&modes->keyboards[0], out);
}

void modes_add_reset(struct buffer *out)
{
    const struct terminal_modes all = {
        .switched = UINT32_MAX,
        .insert = true,
        .keypad = true,
        .line_drawing = true,
        .cursor_shape = 1,
        .other_keys = 1,
        .top = 1,
        .keyboards = { { .depth = KEYBOARD_DEPTH } },
    };
    modes_add_undo(&all, out);
    /* Unlike 1049, this does not move the cursor of a terminal that is on the main screen. */
    buffer_add_text(out, "\033[?1047l\033[m");
}
