#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/log_text.h"
#include "tui/cli/print/print.h"

static const char *const columns[] = {
    "id",     "time",    "run",       "pid",      "command",     "kind",  "op",
    "target", "verdict", "by",        "rule",     "result",      "count", "other",
    "status", "address", "bytes_out", "bytes_in", "duration_ms", "who",   "reason",
};

struct log_listing {
    bool json;
    bool csv;
    struct log_text text;
    struct progress_meter meter;
    struct error *error;
    int64_t rows;
};

static void print_csv(struct json_object *object)
{
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        struct json_object *value = json_object_object_get(object, columns[i]);
        const char *text = value ? json_object_get_string(value) : "";
        print_csv_field(text, strlen(text), json_object_is_type(value, json_type_int),
                        i + 1 == COUNT_OF(columns));
    }
}

static int check_output(struct log_listing *listing)
{
    return ferror(stdout) ? error_errno(listing->error, errno, "cannot write the output") : 0;
}

static int print_row(const struct audit_row *row, void *data)
{
    struct log_listing *listing = data;
    AUTO_JSON struct json_object *object =
        listing->json || listing->csv ? audit_row_json(row) : NULL;
    if (listing->json)
        json_print_line(object);
    else if (listing->csv)
        print_csv(object);
    else
        log_text_add(&listing->text, row);
    listing->rows++;
    return check_output(listing);
}

static int flush(int64_t newest_id, void *data)
{
    struct log_listing *listing = data;
    progress_meter_clear(&listing->meter);
    log_text_flush(&listing->text);
    fflush(stdout);
    return check_output(listing);
}

static int start_before(const struct audit_row *row, void *data)
{
    *(int64_t *)data = row->id - 1;
    return 0;
}

/* Narrows the filter to its last `count` rows, by reading backwards to the first of them. */
static int keep_last(struct audit *audit, struct audit_filter *filter, int64_t count,
                     struct error *error)
{
    struct audit_filter backwards = *filter;
    backwards.backwards = backwards.no_command = true;
    backwards.limit = (size_t)count;
    return audit_query(audit, &backwards, start_before, &filter->after_id, error);
}

/* Output to a terminal or a pager shows progress by itself. */
static bool goes_to_file(void)
{
    return !isatty(STDOUT_FILENO) && lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
    struct log_listing listing = { .json = arguments_flag(arguments, "json"),
                                   .csv = arguments_flag(arguments, "csv"),
                                   .error = error };
    const char *last = arguments_value(arguments, "last");
    int64_t count = 0;
    if (listing.json && listing.csv)
        return arguments_refuse(arguments, "choose one of --json and --csv");
    if (last && !number_parse(last, 1, INT32_MAX, &count))
        return arguments_refuse(arguments, "--last takes a number of rows, not '%s'", last);
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_filter filter = { .notable = arguments_flag(arguments, "notable"),
                                   .secret = arguments_flag(arguments, "secrets"),
                                   .no_command = !listing.json && !listing.csv };
    int result = audit_open(&audit, error);
    if (result || (result = history_options_filter(audit, arguments, &filter, error)) ||
        (count && (result = keep_last(audit, &filter, count, error))))
        return result;

    listing.text.whole = arguments_flag(arguments, "all") || filter.match;
    for (size_t i = 0; listing.csv && i < COUNT_OF(columns); i++)
        print_csv_field(columns[i], strlen(columns[i]), false, i + 1 == COUNT_OF(columns));
    if (goes_to_file())
        progress_meter_start(&listing.meter, audit);
    struct history_reader reader = { print_row, flush, &listing, STDOUT_FILENO };
    result =
        history_options_read(audit, filter, arguments_flag(arguments, "follow"), &reader, error);
    progress_meter_clear(&listing.meter);
    log_text_flush(&listing.text);
    if (result == 0 && !listing.rows && !listing.json && isatty(STDOUT_FILENO))
        notice_print("nothing in the history matches");
    return result;
}

const struct subcommand cmd_log = {
    .name = "log",
    .summary = "Show the history, oldest first",
    .details = "--kind, --op, --verdict and --by take several values, with commas between.\n"
               "Reads that a rule allowed outside home and the project are folded into counts,\n"
               "except with --all, --match, --json or --csv.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            HISTORY_FILTER_OPTIONS,
            { "secrets", NULL, "only reads of secrets", 0 },
            { "notable", NULL, "leave out reads that a rule allowed, unless of secrets", 0 },
            { "last", "N", "only the last N rows", 'n' },
            { "follow", NULL, "keep printing new rows as they arrive", 'f' },
            { "all", NULL, "show every row, and do not shorten text", 0 },
            { "json", NULL, "one JSON object a line", 0 },
            { "csv", NULL, "for a spreadsheet", 0 },
            { 0 },
        },
    .run = run,
};
