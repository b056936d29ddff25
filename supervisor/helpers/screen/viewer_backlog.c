#include "supervisor/helpers/screen/viewer_backlog.h"

#include "share/vt/viewer_protocol.h"

enum { MAX_BEHIND = 4 << 20, MAX_TITLE_BYTES = 1024, COPY_AFTER_KEY_MS = 1000 };

static void frame_output(struct viewer_backlog *backlog)
{
    if (backlog->output.length)
        frame_add(&backlog->frames, backlog->open ? FRAME_OUTPUT_OPEN : FRAME_OUTPUT,
                  backlog->output.data, backlog->output.length);
    buffer_release(&backlog->output);
}

static void frame_leave(struct viewer_backlog *backlog, struct screen_state *screen)
{
    if (backlog->open)
        buffer_add_text(&backlog->output, "\033\\");
    backlog->open = false;
    clipboard_filter_interrupt(&backlog->clipboard, &backlog->output);
    screen_state_add_leave(screen, &backlog->output);
    frame_output(backlog);
}

void viewer_backlog_take(struct viewer_backlog *backlog, struct screen_state *screen,
                         const struct token *token, int64_t now_ms)
{
    /* A query has had its answer by the time that it would be replayed. */
    if (backlog->lost || (!backlog->shown && token_is_query(token)))
        return;
    size_t start = backlog->output.length;
    bool may_copy = backlog->shown && now_ms < backlog->may_copy_until_ms;
    clipboard_filter_take(&backlog->clipboard, token, may_copy, &backlog->output);
    size_t passed = backlog->output.length - start;
    if (passed)
        backlog->open = token->open;
    /* The viewer sends a title again later, so it gets none that the filter had to change. */
    if (backlog->shown && token_sets_title(token) && token->size <= MAX_TITLE_BYTES &&
        passed == token->size) {
        frame_output(backlog);
        frame_add(&backlog->frames, FRAME_TITLE, token->bytes, token->size);
    }
    if (backlog->frames.length + backlog->output.length <= MAX_BEHIND)
        return;
    if (backlog->shown)
        frame_leave(backlog, screen);
    buffer_release(&backlog->output);
    backlog->lost = true;
    backlog->open = false;
}

void viewer_backlog_note_key(struct viewer_backlog *backlog, int64_t now_ms)
{
    backlog->may_copy_until_ms = now_ms + COPY_AFTER_KEY_MS;
}

static void catch_up(struct viewer_backlog *backlog, struct screen_state *screen)
{
    if (backlog->lost)
        screen_state_add_enter(screen, true, &backlog->output);
    backlog->lost = false;
    frame_output(backlog);
}

void viewer_backlog_flush(struct viewer_backlog *backlog, struct screen_state *screen)
{
    if (backlog->shown && !(backlog->lost && backlog->frames.length))
        catch_up(backlog, screen);
}

void viewer_backlog_show(struct viewer_backlog *backlog, struct screen_state *screen)
{
    backlog->shown = true;
    catch_up(backlog, screen);
}

void viewer_backlog_hide(struct viewer_backlog *backlog, struct screen_state *screen)
{
    if (backlog->shown && !backlog->lost) {
        frame_leave(backlog, screen);
        screen_state_add_enter(screen, false, &backlog->output);
    }
    backlog->shown = false;
}

void viewer_backlog_keep_column(struct viewer_backlog *backlog, struct screen_state *screen)
{
    int column = vterm_screen_cursor(screen->emulator).col;
    if (!backlog->lost && !screen->modes.alternate && column)
        buffer_add_format(&backlog->output, "\033[%dG", column + 1);
}

void viewer_backlog_release(struct viewer_backlog *backlog)
{
    buffer_release(&backlog->frames);
    buffer_release(&backlog->output);
}
