#include "policies/parse/parse_settings.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/control_client.h"
#include "tui/client/live_runs.h"

#include <inttypes.h>

static void print_ports(struct json_object *ports, int64_t run_port, bool json)
{
    for (size_t i = 0; ports && i < json_object_array_length(ports); i++) {
        struct json_object *port = json_object_array_get_idx(ports, i);
        if (run_port != 0 && json_get_int(port, "run_port") != run_port)
            continue;
        if (json)
            json_print_line(port);
        else
            printf("127.0.0.1:%" PRId64 " -> %" PRId64 "\n", json_get_int(port, "host_port"),
                   json_get_int(port, "run_port"));
    }
}

static int publish(const struct arguments *arguments, struct error *error)
{
    int64_t run;
    struct publish_setting ports;
    if (!parse_publish_ports(arguments->operands.items[1], &ports))
        return arguments_refuse(arguments,
                                "%s is not PORT, HOST:PORT, auto:PORT or auto, with ports from 1 "
                                "to 65535",
                                arguments->operands.items[1]);
    int result = live_runs_find(arguments->operands.items[0], &run, error);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *message = live_runs_message("publish");
    AUTO_JSON struct json_object *reply = NULL;
    json_set_int(message, "host_port", ports.host_port);
    json_set_int(message, "run_port", ports.run_port);
    result = control_client_ask(run, message, &reply, error);
    if (result < 0)
        return result;
    print_ports(json_get(reply, "ports", json_type_array), ports.run_port,
                arguments_flag(arguments, "json"));
    return 0;
}

const struct subcommand cmd_publish = {
    .name = "publish",
    .operands = "RUN PORT",
    .summary = "Make a run's server reachable on this machine's localhost",
    .details = "PORT is one of:\n"
               "  3000        the same port on both sides\n"
               "  8080:3000   the run's port 3000 at 127.0.0.1:8080\n"
               "  auto:3000   at port 3000 if that is free, and else at any\n"
               "  auto        every port that the run starts to listen on from now",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = publish,
};
