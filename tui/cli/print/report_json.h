/* report_json.h - prints a report as one JSON object, an item at a time. */
#pragma once

#include "audit/report/report.h"
#include "audit/store/audit_run.h"

/* If the report cannot be read back, the object is left unfinished. */
int report_json_print(const struct audit_run *run, const struct report *report,
                      struct error *error);
