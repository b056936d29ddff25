#include "supervisor/helpers/screen/viewer_backlog.h"

#include "share/vt/viewer_protocol.h"

enum { MAX_BEHIND = 4 << 20, LONGEST_TITLE = 1024 };

static void frame_output(struct viewer_backlog *feed)
{
    if (feed->output.length)
        frame_add(&feed->frames, feed->open ? FRAME_OUTPUT_OPEN : FRAME_OUTPUT, feed->output.data,
                  feed->output.length);
    buffer_release(&feed->output);
}

static void frame_leave(struct viewer_backlog *feed, struct screen_state *display)
{
    if (feed->open)
        buffer_add_text(&feed->output, "\033\\");
    feed->open = false;
    screen_state_add_leave(display, &feed->output);
    frame_output(feed);
}

void viewer_backlog_take(struct viewer_backlog *feed, struct screen_state *display,
                         const struct token *token)
{
    /* A query has had its answer by the time that it would be replayed. */
    if (feed->lost || (!feed->shown && token_is_query(token)))
        return;
    buffer_add(&feed->output, token->bytes, token->size);
    feed->open = token->open;
    if (feed->shown && token_sets_title(token) && token->size <= LONGEST_TITLE) {
        frame_output(feed);
        frame_add(&feed->frames, FRAME_TITLE, token->bytes, token->size);
    }
    if (feed->frames.length + feed->output.length <= MAX_BEHIND)
        return;
    if (feed->shown)
        frame_leave(feed, display);
    buffer_release(&feed->output);
    feed->lost = true;
    feed->open = false;
}

static void catch_up(struct viewer_backlog *feed, struct screen_state *display)
{
    if (feed->lost)
        screen_state_add_enter(display, true, &feed->output);
    feed->lost = false;
    frame_output(feed);
}

void viewer_backlog_flush(struct viewer_backlog *feed, struct screen_state *display)
{
    if (feed->shown && !(feed->lost && feed->frames.length))
        catch_up(feed, display);
}

void viewer_backlog_show(struct viewer_backlog *feed, struct screen_state *display)
{
    feed->shown = true;
    catch_up(feed, display);
}

void viewer_backlog_hide(struct viewer_backlog *feed, struct screen_state *display)
{
    if (feed->shown && !feed->lost) {
        frame_leave(feed, display);
        screen_state_add_enter(display, false, &feed->output);
    }
    feed->shown = false;
}

void viewer_backlog_keep_column(struct viewer_backlog *feed, struct screen_state *display)
{
    int column = vterm_screen_cursor(display->emulator).col;
    if (!feed->lost && !display->modes.alternate && column)
        buffer_add_format(&feed->output, "\033[%dG", column + 1);
}

void viewer_backlog_release(struct viewer_backlog *feed)
{
    buffer_release(&feed->frames);
    buffer_release(&feed->output);
}
