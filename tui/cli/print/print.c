#include "tui/cli/print/print.h"

#include "share/base/embedded.h"
#include "share/base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { METER_DELAY_MS = 500, METER_STEP_MS = 200 };

static void show_meter(const char *what, int64_t done, int64_t total, void *data)
{
    struct progress_meter *meter = data;
    int64_t now_ms = clock_steady_ms();
    if (now_ms < meter->due_ms)
        return;
    meter->due_ms = now_ms + METER_STEP_MS;
    meter->shown = true;
    if (total > 0)
        fprintf(stderr, "\r\033[K%s: %.0f%%\r", what, 100.0 * (double)done / (double)total);
    else
        fprintf(stderr, "\r\033[K%s %c\r", what, "|/-\\"[now_ms / METER_STEP_MS % 4]);
}

void progress_meter_start(struct progress_meter *meter, struct audit *audit)
{
    *meter = (struct progress_meter){ .due_ms = clock_steady_ms() + METER_DELAY_MS };
    if (isatty(STDERR_FILENO))
        audit_set_progress(audit, (struct audit_progress){ show_meter, meter });
}

void progress_meter_clear(struct progress_meter *meter)
{
    if (meter->shown)
        fputs("\033[K", stderr);
    meter->shown = false;
}

/* In some locales a spreadsheet splits fields at semicolons, even within quotes, so a formula can
 * start after one too. */
static bool starts_formula(const char *field, const char *at)
{
    const char *first = at + strspn(at, " \"");
    return (at == field || at[-1] == ';') && *first && strchr("=+-@", *first);
}

void print_csv_field(const char *text, size_t size, bool number, bool last)
{
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, text, size, false);
    const char *field = buffer_text(&safe);
    bool quoted = strpbrk(field, "\",;");
    fputs(quoted ? "\"" : "", stdout);
    for (const char *at = field; *at; at++) {
        if (!number && starts_formula(field, at))
            putchar_unlocked('\'');
        if (*at == '"')
            putchar_unlocked('"');
        putchar_unlocked(*at);
    }
    printf("%s%s", quoted ? "\"" : "", last ? "\r\n" : ",");
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
struct label print_time_label(int64_t wall_ms, const char *format)
{
    struct label label = { "" };
    struct tm parts = { 0 };
    time_t seconds = wall_ms / 1000;
    localtime_r(&seconds, &parts);
    strftime(label.text, sizeof label.text, format, &parts);
    return label;
}
#pragma GCC diagnostic pop

void print_escaped_text(const char *text, size_t max)
{
    size_t length = strnlen(text, max);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, text, length, false);
    printf("%s%s", buffer_text(&safe), text[length] ? "..." : "");
}

void print_json_array(struct json_object *array)
{
    for (size_t i = 0; i < json_object_array_length(array); i++)
        json_print_line(json_object_array_get_idx(array, i));
}

const char *print_template_until(const char *path, const char *marker)
{
    const struct embedded_file *file = embedded_find(path);
    const char *found = strstr(file->text, marker);
    printf("%.*s", (int)(found - file->text), file->text);
    return found + strlen(marker);
}

size_t print_room(size_t taken)
{
    enum { PIPE_COLUMNS = 120, LEAST_ROOM = 20 };
    struct winsize size = { 0 };
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    size_t columns = size.ws_col ?: PIPE_COLUMNS;
    return columns > taken + LEAST_ROOM ? columns - taken : LEAST_ROOM;
}

/* No character is wider than it is long in UTF-8. */
void print_fitted(const char *safe, size_t columns)
{
    size_t length = strlen(safe);
    bool cut = length > columns;
    if (cut)
        for (length = columns - strlen("..."); length && (safe[length] & 0xc0) == 0x80;)
            length--;
    fwrite(safe, 1, length, stdout);
    fputs(cut ? "..." : "", stdout);
}

bool print_has_color(void)
{
    return isatty(STDOUT_FILENO) && !getenv("NO_COLOR") && !text_equal(getenv("TERM"), "dumb");
}
