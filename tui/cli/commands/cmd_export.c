#include "audit/query/export.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/cli/commands/export_sink.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/print.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

enum { ROWS_BETWEEN_SAVES = 10000, MAX_CURSOR = 64 };

struct export_state {
    bool syslog;
    char host[HOST_NAME_MAX + 1];
    struct export_sink sink;
    const char *cursor; /* the file, or NULL */
    int64_t saved_id;
    int64_t rows;
    struct error *error;
};

static int read_cursor(const char *path, int64_t *id, struct error *error)
{
    AUTO_BUFFER struct buffer content = { 0 };
    int result = io_read_file(AT_FDCWD, path, MAX_CURSOR, &content);
    if (result < 0 && result != -EFBIG)
        return result == -ENOENT ? 0
                                 : error_errno(error, result, "cannot read the cursor %s", path);
    const char *text = buffer_text(&content);
    text += text_starts(text, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");
    AUTO_FREE char *number = memory_copy(text, strcspn(text, " \t\r\n"));
    if (result < 0 || (*number && !number_parse(number, 0, INT64_MAX, id)))
        return error_message(error, EBADMSG,
                             "%s is not a cursor: it should hold the id of an event", path);
    return 0;
}

/* The cursor is saved only after the rows are delivered, so an interruption may repeat rows but
 * cannot lose any. */
static int save_cursor(int64_t id, void *data)
{
    struct export_state *state = data;
    bool due = state->cursor && id != state->saved_id;
    int result = export_sink_flush(&state->sink, due || state->sink.address, state->error);
    if (result < 0 || !due)
        return result;
    AUTO_FREE char *text = string_format("%" PRId64 "\n", id);
    AUTO_FREE char *fresh = string_format("%s.new", state->cursor);
    result = io_write_file(AT_FDCWD, fresh, text, strlen(text), 0600);
    if (result == 0 && rename(fresh, state->cursor) < 0)
        result = -errno;
    state->saved_id = id;
    return result < 0
               ? error_errno(state->error, result, "cannot save the cursor %s", state->cursor)
               : 0;
}

static int send_row(const struct audit_row *row, void *data)
{
    struct export_state *state = data;
    AUTO_BUFFER struct buffer message = { 0 };
    (state->syslog ? export_syslog : export_json)(&message, row, state->host);
    size_t size = message.length - !state->syslog;
    int result = export_sink_send(&state->sink, message.data, size, state->error);
    if (result == 0 && ++state->rows % ROWS_BETWEEN_SAVES == 0)
        result = save_cursor(row->id, state);
    return result;
}

static int find_start(struct audit *audit, struct export_state *state, struct audit_filter *filter)
{
    int result = state->cursor ? read_cursor(state->cursor, &filter->after_id, state->error) : 0;
    int64_t newest = result < 0 ? result : audit_newest_id(audit, state->error);
    if (newest < 0)
        return (int)newest;
    if (filter->after_id > newest)
        return error_message(state->error, ERANGE,
                             "the cursor is at %" PRId64 " but the history ends at %" PRId64
                             ": it is another history, or was cut",
                             filter->after_id, newest);
    /* Save it once now, so that an unwritable cursor fails before anything is sent. */
    state->saved_id = -1;
    return save_cursor(filter->after_id, state);
}

static int export_rows(const struct arguments *arguments, struct export_state *state,
                       struct audit_filter *filter, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    int result = audit_open(&audit, error);
    if (result || (result = history_options_filter(audit, arguments, filter, error)) ||
        (result = find_start(audit, state, filter)))
        return result;
    AUTO_METER struct progress_meter meter = { 0 };
    bool follow = arguments_flag(arguments, "follow");
    if (!follow && (state->sink.address || !isatty(STDOUT_FILENO)))
        progress_meter_start(&meter, audit);
    struct history_reader reader = { send_row, save_cursor, state,
                                     state->sink.address ? -1 : STDOUT_FILENO };
    return history_options_read(audit, *filter, follow, &reader, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
    const char *format = arguments_value(arguments, "format");
    const char *after = arguments_value(arguments, "after");
    const char *to = arguments_value(arguments, "to");
    struct export_state state = { .syslog = format ? strcasecmp(format, "syslog") == 0 : to != NULL,
                                  .cursor = arguments_value(arguments, "cursor"),
                                  .error = error };
    struct audit_filter filter = { .details = true,
                                   .notable = arguments_flag(arguments, "notable") };
    if (format && !state.syslog && strcasecmp(format, "jsonl") != 0 &&
        strcasecmp(format, "json") != 0)
        return arguments_refuse(arguments, "--format takes jsonl or syslog, not '%s'", format);
    if (after && !number_parse(after, 0, INT64_MAX, &filter.after_id))
        return arguments_refuse(arguments, "--after takes the id of an event, not '%s'", after);
    state.syslog &= !arguments_flag(arguments, "json");
    gethostname(state.host, sizeof state.host - 1);
    int result = export_sink_open(&state.sink, to, state.syslog, error);
    if (result == -EINVAL)
        result = arguments_refuse(arguments, "%s", error->message);
    else if (result == 0 && state.sink.datagrams && !state.syslog)
        result =
            arguments_refuse(arguments, "a JSON line may not fit a datagram; use --format syslog");
    else if (result == 0)
        result = export_rows(arguments, &state, &filter, error);
    export_sink_close(&state.sink);
    return result;
}

const struct subcommand cmd_export = {
    .name = "export",
    .summary = "Send the history to a log system",
    .details = "It writes every row, as JSON Lines or as RFC 5424 syslog. With --cursor each\n"
               "export starts where the last one stopped; after an interruption rows may repeat.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "format", "jsonl|syslog", "the default is jsonl, or syslog with --to", 0 },
            { "json", NULL, "the same as --format jsonl", 0 },
            { "to", "ADDRESS", "tcp://HOST:PORT, udp://HOST:PORT or unix:PATH", 0 },
            { "cursor", "FILE", "start after the id in this file, and keep it current", 0 },
            { "after", "ID", "start after this id, unless the cursor has one", 0 },
            { "follow", NULL, "keep sending new rows as they arrive", 'f' },
            { "notable", NULL, "leave out reads that a rule allowed, unless of secrets", 0 },
            HISTORY_FILTER_OPTIONS,
            { 0 },
        },
    .run = run,
};
