/* report_text.h - prints a report as plain text or Markdown. */
#pragma once

#include "audit/report/run_summary.h"

struct report_style {
    bool markdown;
    bool all;    /* every list follows the summary, and nothing is cut short */
    bool alerts; /* the heading for exposed secrets has been printed */
};

/* Prints the secrets that were read before data was sent, and where that went; nothing if there are
 * none. */
void report_text_print_exposed(struct report_style *style, const struct audit_run *run,
                               const struct report *report);

/* Call this after the last run's secrets. It says so if there were none. */
void report_text_print_verdict(const struct report_style *style);

void report_text_print_run(const struct report_style *style, const struct run_summary *summary,
                           const struct report *report);
