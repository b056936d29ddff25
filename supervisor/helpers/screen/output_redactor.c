#include "supervisor/helpers/screen/output_redactor.h"

#include "policies/redact/redact.h"
#include "share/base/memory.h"

#include <string.h>

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

/* The first line of a key can be printed alone, as by grep, and must not hide all that follows. */
enum { MAX_KEY_LINES = 200, MIN_KEY_TEXT = 16 };

/* A key's lines may have something in front, such as line numbers or a diff's sign. */
static void add_key_line(const char *line, struct buffer *out)
{
    while (*line) {
        size_t length = strspn(line, BASE64) ?: 1;
        if (length >= MIN_KEY_TEXT)
            buffer_add_text(out, REDACTED);
        else
            buffer_add(out, line, length);
        line += length;
    }
}

static void add_line(struct output_redactor *redactor, const char *line, struct buffer *out)
{
    AUTO_BUFFER struct buffer without_key = { 0 };
    bool begins_key = strstr(line, "-----BEGIN ") && strstr(line, "PRIVATE KEY");
    if (redactor->key_lines_left) {
        redactor->key_lines_left--;
        add_key_line(line, &without_key);
    }
    if (strstr(line, "-----END "))
        redactor->key_lines_left = 0;
    else if (begins_key)
        redactor->key_lines_left = MAX_KEY_LINES;

    const char *text = without_key.data ?: line;
    AUTO_FREE struct redact_span *spans = NULL;
    size_t count = redact_find(text, &spans), at = 0;
    for (size_t i = 0; i < count; i++) {
        buffer_add(out, text + at, spans[i].start - at);
        buffer_add_text(out, REDACTED);
        at = spans[i].start + spans[i].length;
    }
    buffer_add_text(out, text + at);
}

void output_redactor_apply(struct output_redactor *redactor, struct buffer *text)
{
    AUTO_FREE char *lines = buffer_take(text);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        if (*line)
            add_line(redactor, line, text);
        buffer_add_text(text, rest ? "\n" : "");
    }
}
