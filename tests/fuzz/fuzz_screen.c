/* The first two bytes are the size of the screen, and 0xff with the next two resizes it. */
#include "supervisor/helpers/screen/clipboard_filter.h"
#include "supervisor/helpers/screen/transcript.h"

#include <assert.h>
#include <string.h>

struct trial {
    struct screen_state display;
    struct transcript transcript;
    struct buffer joined;
    struct clipboard_filter clipboard;
    struct buffer filtered;
};

static void take(const struct token *token, void *data)
{
    struct trial *trial = data;
    assert(token->size > 0);
    buffer_add(&trial->joined, token->bytes, token->size);
    clipboard_filter_take(&trial->clipboard, token, false, &trial->filtered);
    transcript_take(&trial->transcript, &trial->display, token);
    const struct vterm_screen *emulator = trial->display.emulator;
    VTermPos cursor = vterm_screen_cursor(emulator);
    assert(cursor.row >= 0 && cursor.row < emulator->rows);
    assert(cursor.col >= 0 && cursor.col < emulator->columns);
    assert(emulator->alternate == trial->display.modes.alternate);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct trial trial = { 0 };
    struct escape_scanner scanner = { 0 };
    AUTO_BUFFER struct buffer fed = { 0 };
    screen_state_init(&trial.display, 1 + data[0] % 12, 1 + data[1] % 20);
    for (size_t at = 2; at < size; at++) {
        if (data[at] == 0xff && at + 2 < size) {
            screen_state_resize(&trial.display, 1 + data[at + 1] % 12, 1 + data[at + 2] % 20);
            at += 2;
        } else {
            buffer_add_byte(&fed, (char)data[at]);
            escape_scanner_feed(&scanner, (const char *)data + at, 1, take, &trial);
        }
    }
    escape_scanner_flush(&scanner, take, &trial);
    assert(trial.joined.length == fed.length);
    assert(memcmp(buffer_text(&trial.joined), buffer_text(&fed), fed.length) == 0);

    AUTO_JSON struct json_object *reply = json_object_new_object();
    screen_state_describe(&trial.display, reply);
    screen_state_add_leave(&trial.display, &fed);
    screen_state_add_enter(&trial.display, true, &fed);
    struct buffer *text = &trial.transcript.text;
    transcript_add_rest(&trial.transcript, &trial.display, text);
    assert(!memchr(buffer_text(text), '\033', text->length));
    transcript_release(&trial.transcript);
    screen_state_release(&trial.display);
    assert(!memmem(buffer_text(&trial.filtered), trial.filtered.length, "\033]52;", 5));
    buffer_release(&trial.filtered);
    buffer_release(&trial.joined);
    return 0;
}
