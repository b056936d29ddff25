#include "audit/query/user_sql.h"
#include "share/base/columns.h"
#include "share/base/io.h"
#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"

#include <math.h>

/* Text is aligned a part at a time, so that a long result takes no more memory than a short one. */
enum { CELLS_AT_ONCE = 20000, MAX_QUERY = 1 << 20 };

struct sql_listing {
    bool json;
    bool csv;
    struct string_list names;
    struct columns table;
    struct progress_meter meter;
};

static struct json_object *cell_json(const struct cell *cell)
{
    if (cell->type == CELL_NULL)
        return NULL;
    if (cell->type == CELL_INTEGER)
        return json_object_new_int64(strtoll(cell->text, NULL, 10));
    if (cell->type == CELL_REAL && isfinite(strtod(cell->text, NULL)))
        return json_object_new_double_s(strtod(cell->text, NULL), cell->text);
    AUTO_BUFFER struct buffer escaped = { 0 };
    text_add_escaped(&escaped, cell->text, cell->size);
    return json_object_new_string(buffer_text(&escaped));
}

static void print_json(struct sql_listing *listing, const struct cell *cells, size_t count)
{
    if (!listing->names.count) {
        for (size_t i = 0; i < count; i++) {
            struct buffer name = { 0 };
            text_add_escaped(&name, cells[i].text, cells[i].size);
            /* A join can give two columns one name, and JSON would keep only the second. */
            while (string_list_contains(&listing->names, buffer_text(&name)))
                buffer_add_byte(&name, '_');
            string_list_give(&listing->names, buffer_take(&name));
        }
        return;
    }
    AUTO_JSON struct json_object *object = json_object_new_object();
    for (size_t i = 0; i < count; i++)
        json_object_object_add(object, listing->names.items[i], cell_json(&cells[i]));
    json_print_line(object);
}

static void flush_table(struct columns *table)
{
    if (table->cells.count)
        columns_print(table);
    columns_release(table);
}

static int print_cells(const struct cell *cells, size_t count, void *data)
{
    struct sql_listing *listing = data;
    progress_meter_clear(&listing->meter);
    if (listing->json) {
        print_json(listing, cells, count);
        return 0;
    }
    listing->table.columns = count;
    for (size_t i = 0; i < count; i++)
        if (listing->csv)
            print_csv_field(cells[i].text, cells[i].size, cells[i].type != CELL_TEXT,
                            i + 1 == count);
        else
            columns_add(&listing->table, "%s", cells[i].text);
    if (listing->table.cells.count >= CELLS_AT_ONCE)
        flush_table(&listing->table);
    return 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
    struct sql_listing listing = { .json = arguments_flag(arguments, "json"),
                                   .csv = arguments_flag(arguments, "csv") };
    if (listing.json && listing.csv)
        return arguments_refuse(arguments, "choose one of --json and --csv");
    AUTO_BUFFER struct buffer query = { 0 };
    int result = 0;
    if (!text_equal(arguments->operands.items[0], "-"))
        buffer_add_text(&query, arguments->operands.items[0]);
    else if ((result = io_read_all(STDIN_FILENO, MAX_QUERY, &query)) < 0)
        return error_errno(error, result, "cannot read the query");
    if (strlen(buffer_text(&query)) != query.length)
        return error_message(error, EINVAL, "the query has NUL bytes; save it as UTF-8");
    AUTO_AUDIT struct audit *audit = NULL;
    if ((result = audit_open(&audit, error)) < 0)
        return result;
    progress_meter_start(&listing.meter, audit);
    result = audit_sql(audit, buffer_text(&query), print_cells, &listing, error);
    progress_meter_clear(&listing.meter);
    flush_table(&listing.table);
    string_list_release(&listing.names);
    return result;
}

const struct subcommand cmd_sql = {
    .name = "sql",
    .operands = "QUERY",
    .summary = "Query the history with SQL",
    .details =
        "Queries are read-only. A QUERY of - is read from standard input. The views are:\n"
        "  runs      id name command workspace project started ended state status policy\n"
        "  events    id time run step pid serial command kind op target verdict \"by\" rule\n"
        "            result count secret who reason argv status address bytes_out bytes_in\n"
        "  commands  run serial parent pid time command program cwd step\n"
        "  prompts   run number time prompt answer ended\n"
        "  steps     run step time prompt tool summary intent subagent source result\n"
        "            status changed hosts refused\n"
        "  rules     id rule lifetime project who reason created removed hits last_used\n"
        "'PRAGMA table_info(events)' lists all of a view's columns.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "json", NULL, "one JSON object a line", 0 },
            { "csv", NULL, "for a spreadsheet", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
