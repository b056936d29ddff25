#include "supervisor/control/run_json.h"

struct json_object *run_record_to_json(const struct audit_run *record)
{
    struct json_object *run = json_object_new_object();
    json_set_int(run, "id", record->id);
    json_set_text(run, "name", record->name);
    json_set_text(run, "command", record->command);
    json_set_text(run, "workspace", record->workspace);
    json_set_text(run, "project", record->project);
    json_set_text(run, "home", record->home);
    json_set_int(run, "pid", record->pid);
    json_set_text(run, "isolation", record->isolation);
    json_set_int(run, "started_ms", record->started_ms);
    return run;
}
