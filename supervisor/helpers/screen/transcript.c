#include "supervisor/helpers/screen/transcript.h"

#include "share/base/memory.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_LINE_BYTES = 64 << 10, MAX_SPACES = 200 };

static void add_cells(const VTermScreenCell *cells, int count, struct buffer *out)
{
    size_t start = out->length;
    for (int column = 0; column < count; column += MAX(cells[column].width, 1))
        vterm_screen_add_cell_text(&cells[column], out);
    while (out->length > start && out->data[out->length - 1] == ' ')
        buffer_resize(out, out->length - 1);
    buffer_add_byte(out, '\n');
}

static void add_rows(const struct vterm_screen *emulator, int first, int end, struct buffer *out)
{
    AUTO_FREE VTermScreenCell *cells = memory_new(emulator->columns * sizeof *cells);
    for (int row = first; row < end; row++)
        add_cells(cells, vterm_screen_read_row(emulator, row, cells), out);
}

/* Without the blank rows at the bottom. */
static void add_screen(const struct transcript *transcript, const struct vterm_screen *emulator,
                       struct buffer *out)
{
    AUTO_BUFFER struct buffer rows = { 0 };
    add_rows(emulator, emulator->alternate ? 0 : transcript->taken_rows, emulator->rows, &rows);
    while (rows.length && rows.data[rows.length - 1] == '\n')
        buffer_resize(&rows, rows.length - 1);
    if (rows.length)
        buffer_add_format(out, "%s\n", rows.data);
}

static void take_scrolled_row(const VTermScreenCell *cells, int count, void *data)
{
    struct transcript *transcript = data;
    if (transcript->taken_rows)
        transcript->taken_rows--;
    else
        add_cells(cells, count, &transcript->text);
}

static void flush_line(struct transcript *transcript)
{
    buffer_add(&transcript->text, buffer_text(&transcript->line), transcript->line.length);
    buffer_resize(&transcript->line, 0);
}

static void put_byte(struct transcript *transcript, char byte)
{
    if (transcript->returned)
        buffer_resize(&transcript->line, 0);
    transcript->returned = false;
    if (transcript->line.length == MAX_LINE_BYTES)
        flush_line(transcript);
    buffer_add_byte(&transcript->line, byte);
}

static void remove_last_character(struct buffer *line)
{
    size_t length = line->length;
    while (length && (line->data[--length] & 0xc0) == 0x80)
        continue;
    buffer_resize(line, length);
}

static void take_text(struct transcript *transcript, const struct token *token)
{
    for (size_t i = 0; i < token->size; i++) {
        char byte = token->bytes[i];
        if (byte == '\n') {
            flush_line(transcript);
            buffer_add_byte(&transcript->text, '\n');
        } else if (byte == '\r') {
            transcript->returned = true;
        } else if (byte == '\b') {
            remove_last_character(&transcript->line);
        } else if (byte == '\t' || (unsigned char)byte >= ' ') {
            put_byte(transcript, byte);
        }
    }
}

static void put_spaces(struct transcript *transcript, int count)
{
    for (int i = 0; i < MIN(count, MAX_SPACES); i++)
        put_byte(transcript, ' ');
}

static void take_in_line(struct transcript *transcript, const struct token *token)
{
    int value = token->type == TOKEN_CSI ? token_value(token, 0, 0) : 0;
    if (token->type == TOKEN_TEXT)
        take_text(transcript, token);
    else if (token_is_csi(token, 0, 0, 'K') && (value || transcript->returned))
        buffer_resize(&transcript->line, 0);
    else if (token_is_csi(token, 0, 0, 'C'))
        put_spaces(transcript, MAX(value, 1));
    else if (token_is_csi(token, 0, 0, 'G') && value <= 1)
        transcript->returned = true;
    else if (token_is_csi(token, 0, 0, 'G'))
        put_spaces(transcript, MAX(value - 1 - (int)transcript->line.length, 1));
}

static bool switches_screen(const struct token *token)
{
    bool sets_modes = token_is_csi(token, '?', 0, 'h') || token_is_csi(token, '?', 0, 'l');
    for (int i = 0; sets_modes && i < token->count; i++)
        if (modes_is_alternate_screen(token->values[i]))
            return true;
    return false;
}

static bool may_move_up(const struct token *token)
{
    if (token->type == TOKEN_ESCAPE)
        return !token->intermediate && token->final == 'M';
    return token->type == TOKEN_CSI && !token->leader && !token->intermediate &&
           strchr("AFHfd", token->final);
}

static bool clears_screen(const struct vterm_screen *emulator, const struct token *token)
{
    if (emulator->alternate)
        return switches_screen(token) && token->final == 'l';
    VTermPos cursor = vterm_screen_cursor(emulator);
    int extent = token_is_csi(token, 0, 0, 'J') ? token_value(token, 0, 0) : -1;
    return extent == 2 || (extent == 0 && !cursor.row && !cursor.col) ||
           (token->type == TOKEN_ESCAPE && !token->intermediate && token->final == 'c');
}

void transcript_begin_with_screen(struct transcript *transcript, struct screen_state *screen)
{
    screen_state_flush(screen);
    transcript->from_screen = true;
    buffer_resize(&transcript->line, 0);
}

static void return_to_lines(struct transcript *transcript, const struct vterm_screen *emulator)
{
    int row = vterm_screen_cursor(emulator).row;
    add_rows(emulator, transcript->taken_rows, row, &transcript->text);
    add_rows(emulator, row, row + 1, &transcript->line);
    buffer_resize(&transcript->line, transcript->line.length - 1);
    put_spaces(transcript, vterm_screen_cursor(emulator).col - (int)transcript->line.length);
    transcript->from_screen = false;
}

static void take_on_screen(struct transcript *transcript, struct screen_state *screen,
                           const struct token *token)
{
    struct vterm_screen *emulator = screen->emulator;
    if (clears_screen(emulator, token)) {
        add_screen(transcript, emulator, &transcript->text);
        transcript->taken_rows = emulator->alternate ? transcript->taken_rows : 0;
    }
    emulator->scrolled_off = take_scrolled_row;
    emulator->scrolled_off_data = transcript;
    screen_state_take(screen, token);
    emulator->scrolled_off = NULL;
    if (emulator->alternate || token->type != TOKEN_TEXT)
        return;
    int row = vterm_screen_cursor(emulator).row;
    transcript->plain_lines += token->bytes[token->size - 1] == '\n';
    if (transcript->plain_lines > emulator->rows && row >= transcript->taken_rows)
        return_to_lines(transcript, emulator);
}

static void take_piece(struct transcript *transcript, struct screen_state *screen,
                       const struct token *token)
{
    bool redraws = may_move_up(token) || switches_screen(token);
    if (redraws && !transcript->from_screen) {
        transcript_begin_with_screen(transcript, screen);
        transcript->taken_rows = vterm_screen_cursor(screen->emulator).row;
        transcript->returned = false;
    }
    if (redraws)
        transcript->plain_lines = 0;
    if (!transcript->from_screen) {
        take_in_line(transcript, token);
        screen_state_take(screen, token);
        return;
    }
    /* A row that has been taken is taken again if the program writes there. */
    if (token->type == TOKEN_TEXT && !screen->emulator->alternate)
        transcript->taken_rows =
            MIN(transcript->taken_rows, vterm_screen_cursor(screen->emulator).row);
    take_on_screen(transcript, screen, token);
}

/* Text goes to the screen a line at a time, since each line may end the redrawing. */
void transcript_take(struct transcript *transcript, struct screen_state *screen,
                     const struct token *token)
{
    struct token piece = *token;
    for (const char *end = token->bytes + token->size; piece.bytes < end;
         piece.bytes += piece.size) {
        size_t left = (size_t)(end - piece.bytes);
        const char *newline = transcript->from_screen && token->type == TOKEN_TEXT
                                  ? memchr(piece.bytes, '\n', left)
                                  : NULL;
        piece.size = newline ? (size_t)(newline - piece.bytes) + 1 : left;
        take_piece(transcript, screen, &piece);
    }
}

void transcript_add_rest(const struct transcript *transcript, struct screen_state *screen,
                         struct buffer *out)
{
    if (transcript->from_screen)
        add_screen(transcript, screen->emulator, out);
    else if (transcript->line.length)
        buffer_add_format(out, "%s\n", transcript->line.data);
}

void transcript_release(struct transcript *transcript)
{
    buffer_release(&transcript->text);
    buffer_release(&transcript->line);
}
