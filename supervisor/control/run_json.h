/* run_json.h - the fields of a run that never change, as the control protocol has them. Any thread.
 */
#pragma once

#include "audit/store/runs.h"
#include "share/base/json.h"

struct json_object *record_describe(const struct audit_run *record);
