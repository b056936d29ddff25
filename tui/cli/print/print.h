/* print.h - output that several subcommands share: untrusted text, times, CSV, JSON lines, embedded
 * templates, and a progress meter. */
#pragma once

#include "audit/query/query.h"
#include "share/base/json.h"
#include "share/base/units.h"

/* A progress line on standard error. It appears only on a terminal, and only if the work is
 * slow. */
struct progress_meter {
    int64_t due_ms;
    bool shown;
};

#define AUTO_METER AUTO(progress_meter_clear)
void progress_meter_start(struct progress_meter *meter, struct audit *audit);
void progress_meter_clear(struct progress_meter *meter);

/* Prints one CSV field and its separator. Text that a spreadsheet would run as a formula gets a
 * leading apostrophe. */
void print_csv_field(const char *text, size_t size, bool number, bool last);

/* In local time, by a format of strftime. */
struct label print_time_label(int64_t wall_ms, const char *format);

/* Prints untrusted text escaped. After max bytes it is cut, and ends in "...". */
void print_escaped_text(const char *text, size_t max);

/* The columns left on a line after `taken` are used, but at least a usable minimum. A line is as
 * wide as the terminal, or 120 in a pipe. */
size_t print_room(size_t taken);

/* Prints escaped text in at most so many columns, ending in "..." if it is cut. */
void print_fitted(const char *safe, size_t columns);

/* Whether the output is a terminal that is to have colours. */
bool print_has_color(void);

/* Prints each object of the array on a line of its own. */
void print_json_array(struct json_object *array);

/* Prints an embedded file up to the marker, which it must hold, and returns the text after that. */
const char *print_template_until(const char *path, const char *marker);
