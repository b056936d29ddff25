#include "supervisor/helpers/screen/typed_paths.h"

#include "share/base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

enum { MAX_TYPED_LINE = 2 * PATH_MAX, MAX_FOUND = 32 << 10, DELETE = 0x7f };

/* A terminal writes a dropped file's path with quotes, with backslashes, or as a file: URL. */
static void add_paths(const char *line, struct buffer *found)
{
    const char *at = strstr(line, "/tmp/");
    if (!at || found->length > MAX_FOUND)
        return;
    at -= at >= line + strlen("/var") && text_starts(at - strlen("/var"), "/var") ? strlen("/var")
                                                                                  : 0;
    bool is_url = strstr(line, "file://");
    for (; *at; at++) {
        bool is_encoded = is_url && *at == '%' && isxdigit((unsigned char)at[1]) &&
                          isxdigit((unsigned char)at[2]);
        at += *at == '\\' && at[1];
        buffer_add_byte(found,
                        is_encoded ? (char)strtol((char[]){ at[1], at[2], 0 }, NULL, 16) : *at);
        at += is_encoded ? 2 : 0;
    }
    buffer_add_byte(found, '\n');
}

bool typed_paths_feed(struct typed_paths *typed, const char *bytes, size_t size,
                      struct buffer *found)
{
    struct buffer *line = &typed->line;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == DELETE || bytes[i] == '\b') {
            buffer_resize(line, line->length - (line->length > 0));
        } else if (iscntrl((unsigned char)bytes[i])) {
            add_paths(buffer_text(line), found);
            buffer_resize(line, 0);
        } else {
            buffer_add_byte(line, bytes[i]);
        }
        if (line->length > MAX_TYPED_LINE)
            buffer_drop(line, MAX_TYPED_LINE / 2);
    }
    if (size > 1)
        add_paths(buffer_text(line), found);
    return found->length > 0;
}
