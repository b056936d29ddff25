/* to_json.h - runs, requests and commands as the control protocol has them. Loop thread only. */
#pragma once

#include "supervisor/control/control_server.h"

/* Brings the processes, CPU and memory that run_to_json reports up to date. */
void control_measure_usage(struct control *control);

struct json_object *run_to_json(const struct control *control);
struct json_object *ports_to_json(const struct control_deps *deps);
struct json_object *question_to_json(const struct control_deps *deps,
                                     const struct question *question);
struct json_object *command_to_json(const struct command *command);
