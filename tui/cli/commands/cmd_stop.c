#include "share/base/pidfd.h"
#include "share/base/units.h"
#include "supervisor/control/control_socket.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/control_client.h"
#include "tui/client/live_runs.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

enum { TIMEOUT_MS = 30000 };

/* After exec, several commands share one pid. The last is the one that is running. */
static int find_serial(int socket, int64_t pid, int64_t *serial, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("tree");
    AUTO_JSON struct json_object *reply = NULL;
    int result = control_client_call(socket, message, &reply, error);
    if (result < 0)
        return result;
    struct json_object *commands = json_get(reply, "commands", json_type_array);
    for (size_t i = commands ? json_object_array_length(commands) : 0; i-- > 0;) {
        struct json_object *command = json_object_array_get_idx(commands, i);
        *serial = json_get_int(command, "serial");
        if (json_get_int(command, "pid") == pid && !json_get_int(command, "ended_ms"))
            return 0;
    }
    return error_message(error, ESRCH, "no command of that run has pid %" PRId64, pid);
}

static int stop_command(int socket, int64_t pid, struct error *error)
{
    int64_t serial = 0;
    int result = find_serial(socket, pid, &serial, error);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *message = live_runs_message("stop");
    json_set_int(message, "serial", serial);
    return control_client_call(socket, message, NULL, error);
}

/* Adds a descriptor that turns readable when the supervisor exits to the buffer `ends`. */
static int stop_run(int64_t run, void *ends, struct error *error)
{
    AUTO_FD int socket = control_client_connect(run, error);
    if (socket < 0)
        return socket;
    AUTO_FD int supervisor = pidfd_open(control_socket_peer(socket), 0);
    /* It may be stopped, as after Ctrl-Z. */
    pidfd_send_signal(supervisor, SIGCONT, NULL, 0);
    AUTO_JSON struct json_object *message = live_runs_message("stop");
    int result = control_client_call(socket, message, NULL, error);
    if (result < 0 && result != -ENOENT)
        return result;
    struct pollfd end = { fd_take(supervisor >= 0 ? &supervisor : &socket), POLLIN, 0 };
    buffer_add(ends, &end, sizeof end);
    return 0;
}

/* The history is complete only once a supervisor has exited. */
static int stop_runs(const struct string_list *names, struct error *error)
{
    AUTO_BUFFER struct buffer ends = { 0 };
    int status = live_runs_each(names, stop_run, &ends);
    for (size_t at = 0; at < ends.length; at += sizeof(struct pollfd)) {
        struct pollfd *end = (void *)(ends.data + at);
        if (status >= 0 && poll(end, 1, TIMEOUT_MS) == 0)
            status =
                error_message(error, ETIMEDOUT, "a run was told to stop, but has not ended yet");
        close(end->fd);
    }
    return status;
}

static int stop(const struct arguments *arguments, struct error *error)
{
    const char *pid_text = arguments_value(arguments, "pid");
    int64_t run, pid = 0;
    if (arguments_flag(arguments, "all") == (arguments->operands.count > 0))
        return arguments_refuse(arguments, "name the runs to stop, or give --all");
    if (!pid_text)
        return stop_runs(&arguments->operands, error);
    if (!number_parse(pid_text, 1, INT32_MAX, &pid))
        return arguments_refuse(arguments, "--pid takes a process id, not %s", pid_text);
    if (arguments->operands.count != 1)
        return arguments_refuse(arguments, "--pid names a command of one run");
    int result = live_runs_find(arguments->operands.items[0], &run, error);
    if (result < 0)
        return result;
    AUTO_FD int socket = control_client_connect(run, error);
    return socket < 0 ? socket : stop_command(socket, pid, error);
}

const struct subcommand cmd_stop = {
    .name = "stop",
    .operands = "RUN...",
    .summary = "End runs, or one command of a run",
    .details = "The processes get SIGTERM, and SIGKILL if they do not end soon.",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "all", NULL, "every live run", 'a' },
            { "pid", "PID", "only this command, as `log` shows it, and its descendants", 0 },
            { 0 },
        },
    .max_operands = ANY_NUMBER,
    .run = stop,
};
