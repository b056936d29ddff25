/* to_json.h - runs, requests and commands as the control protocol has them. Loop thread only. */
#pragma once

#include "supervisor/control/control_server.h"

/* Brings the processes, CPU and memory that describe_run reports up to date. */
void describe_measure(struct control *control);

struct json_object *describe_run(const struct control *control);
struct json_object *describe_ports(const struct parts *parts);
struct json_object *describe_question(const struct parts *parts, const struct question *question);
struct json_object *describe_command(const struct command *command);
