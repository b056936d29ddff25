#include "supervisor/control/op_query.h"

#include "supervisor/control/to_json.h"
#include "supervisor/terminal/terminal.h"

enum { PAGE_BYTES = 1 << 20 };

int op_status(struct peer *peer, struct error *error)
{
    control_measure_usage(peer->control);
    json_object_object_add(peer->reply, "run", run_to_json(peer->control));
    return 0;
}

int op_pending(struct peer *peer, struct error *error)
{
    const struct control_deps *deps = peer->control->deps;
    int64_t after = json_get_int(peer->message, "after");
    struct json_object *requests = json_object_new_array();
    const struct question *at = NULL;
    for (size_t total = 0, size; (at = queue_next(deps->queue, at)) && total < PAGE_BYTES;) {
        if (at->id <= after)
            continue;
        struct json_object *request = question_to_json(deps, at);
        json_object_to_json_string_length(request, JSON_C_TO_STRING_PLAIN, &size);
        json_object_array_add(requests, request);
        total += size;
    }
    json_object_object_add(peer->reply, "requests", requests);
    json_set_bool(peer->reply, "more", at != NULL);
    return 0;
}

static void add_command(const struct command *command, void *commands)
{
    if (!command->is_hook)
        json_object_array_add(commands, command_to_json(command));
}

int op_tree(struct peer *peer, struct error *error)
{
    struct json_object *commands = json_object_new_array();
    processes_each_command(peer->control->deps->processes, add_command, commands);
    json_object_object_add(peer->reply, "commands", commands);
    return 0;
}

static void on_described(struct json_object *screen, void *data)
{
    struct peer *peer = data;
    struct error error;
    if (!screen) {
        peer_finish(peer, error_message(&error, EIO, "this run's screen is not available"), &error);
        return;
    }
    json_object_put(peer->reply);
    peer->reply = json_object_get(screen);
    peer_finish(peer, 0, NULL);
}

int op_screen(struct peer *peer, struct error *error)
{
    struct terminal *terminal = peer->control->deps->terminal;
    if (!terminal)
        return error_message(error, ENOTTY, "this run has no terminal");
    terminal_describe(terminal, (uint64_t)json_get_int(peer->message, "since"), on_described, peer);
    return PEER_LATER;
}
