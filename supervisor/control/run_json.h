/* run_json.h - the fields of a run that never change, as the control protocol has them. Any thread.
 */
#pragma once

#include "audit/store/audit_run.h"
#include "share/base/json.h"

struct json_object *run_record_to_json(const struct audit_run *record);
