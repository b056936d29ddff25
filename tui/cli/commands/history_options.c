#include "tui/cli/commands/history_options.h"

#include "audit/store/runs.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <poll.h>
#include <time.h>

enum { METER_DELAY_MS = 500, METER_STEP_MS = 200 };

int past_filter(struct audit *audit, const struct arguments *arguments, struct audit_filter *filter,
                struct error *error)
{
    static const struct option_spec options[] = { PAST_FILTER_OPTIONS };
    audit_settle(audit);
    for (size_t given = 0; given < arguments->names.count; given++)
        for (size_t i = 0; i < COUNT_OF(options); i++) {
            if (!text_equal(options[i].name, arguments->names.items[given]))
                continue;
            const char *value = arguments->values.items[given];
            int result = audit_filter_set(audit, filter, options[i].name, value, error);
            if (result < 0)
                return result == -EINVAL ? arguments_refuse(arguments, "%s", error->message)
                                         : result;
        }
    return 0;
}

/* Returns whether the output still has a reader. */
static bool await_change(int watch, int output)
{
    struct pollfd fds[] = { { .fd = watch, .events = POLLIN }, { .fd = output } };
    TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1));
    char events[4096];
    while (read(watch, events, sizeof events) > 0)
        continue;
    return !fds[1].revents;
}

int past_read(struct audit *audit, struct audit_filter filter, bool follow,
              const struct past_reader *reader, struct error *error)
{
    AUTO_FD int watch = follow ? audit_watch(audit, error) : -1;
    if (follow && watch < 0)
        return watch;
    int result;
    do {
        int64_t newest = audit_newest_id(audit, error);
        if (newest < 0)
            return (int)newest;
        filter.before_id = newest + 1;
        result = audit_query(audit, &filter, reader->visit, reader->data, error);
        if (result == 0)
            result = reader->caught_up(newest, reader->data);
        filter.after_id = newest;
        audit_set_progress(audit, (struct audit_progress){ 0 });
    } while (follow && result == 0 && await_change(watch, reader->output));
    return result;
}

static void show_meter(const char *what, int64_t done, int64_t total, void *data)
{
    struct meter *meter = data;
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

void meter_start(struct meter *meter, struct audit *audit)
{
    *meter = (struct meter){ .due_ms = clock_steady_ms() + METER_DELAY_MS };
    if (isatty(STDERR_FILENO))
        audit_set_progress(audit, (struct audit_progress){ show_meter, meter });
}

void meter_clear(struct meter *meter)
{
    if (meter->shown)
        fputs("\033[K", stderr);
    meter->shown = false;
}

/* Some locales' spreadsheets split at semicolons, and then pay no heed to the quotes. */
static bool starts_formula(const char *field, const char *at)
{
    const char *first = at + strspn(at, " \"");
    return (at == field || at[-1] == ';') && *first && strchr("=+-@", *first);
}

void csv_print(const char *text, size_t size, bool number, bool last)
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
struct label past_time(int64_t wall_ms, const char *format)
{
    struct label label = { "" };
    struct tm parts = { 0 };
    time_t seconds = wall_ms / 1000;
    localtime_r(&seconds, &parts);
    strftime(label.text, sizeof label.text, format, &parts);
    return label;
}
#pragma GCC diagnostic pop

void past_print(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, text, length, false);
    printf("%s%s", buffer_text(&safe), text[length] ? "..." : "");
}
