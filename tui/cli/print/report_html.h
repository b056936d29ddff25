/* report_html.h - prints reports as one HTML page that loads nothing and runs no script. */
#pragma once

#include "audit/report/run_summary.h"

void report_html_begin(const struct audit_run *only);
int report_html_print_run(const struct run_summary *summary, const struct report *report,
                          struct error *error);
void report_html_end(void);
