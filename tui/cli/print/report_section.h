/* report_section.h - one list of a report, printed as text or Markdown. */
#pragma once

#include "tui/cli/print/report_text.h"

enum { MAX_SECTION_LINES = 20, MAX_SECTION_DEPTH = 16 };

struct report_section {
    const struct report_style *style;
    const struct audit_run *run;
    const char *heading; /* until it has been printed */
    int64_t room;        /* lines left; if negative, how many did not fit */
};

struct report_section report_section_open(const struct report_style *style,
                                          const struct audit_run *run, const char *heading);

/* Starts an item of the list, unless there is no room. */
bool report_section_line(struct report_section *section, int depth);

/* Says how many lines did not fit, and how many events the report itself omitted. */
void report_section_close(struct report_section *section, int64_t omitted);

/* These print `before` and then untrusted text, escaped; or nothing if the text is empty. */
void report_section_put(const struct report_section *section, const char *before, const char *text);
void report_section_path(const struct report_section *section, const char *before,
                         const char *path);
void report_section_field(const struct report_section *section, const char *before,
                          struct json_object *item, const char *key);

/* Ends a line with untrusted text, cut to the terminal's width. `taken` columns of the line are
 * already used.
 */
void report_section_fit(const struct report_section *section, int taken, const char *text);

void report_section_time(struct json_object *item);
void report_section_count(int64_t count);
