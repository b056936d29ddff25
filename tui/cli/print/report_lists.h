/* report_lists.h - prints a report's whole lists, for `report --all`. */
#pragma once

#include "tui/cli/print/report_section.h"

void report_lists_print(const struct report_style *style, const struct audit_run *run,
                        const struct report *report);
