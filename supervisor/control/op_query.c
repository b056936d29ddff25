#include "supervisor/control/op_query.h"

#include "supervisor/control/to_json.h"
#include "supervisor/terminal/terminal.h"

enum { PAGE_BYTES = 1 << 20 };

int inspect_status(struct peer *peer, struct error *error)
{
    describe_measure(peer->control);
    json_object_object_add(peer->reply, "run", describe_run(peer->control));
    return 0;
}

int inspect_pending(struct peer *peer, struct error *error)
{
    const struct parts *parts = peer->control->parts;
    int64_t after = json_get_int(peer->message, "after");
    struct json_object *requests = json_object_new_array();
    const struct question *at = NULL;
    for (size_t total = 0, size; (at = queue_next(parts->queue, at)) && total < PAGE_BYTES;) {
        if (at->id <= after)
            continue;
        struct json_object *request = describe_question(parts, at);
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
    json_object_array_add(commands, describe_command(command));
}

int inspect_tree(struct peer *peer, struct error *error)
{
    struct json_object *commands = json_object_new_array();
    processes_each_command(peer->control->parts->processes, add_command, commands);
    json_object_object_add(peer->reply, "commands", commands);
    return 0;
}

int inspect_screen(struct peer *peer, struct error *error)
{
    struct terminal *terminal = peer->control->parts->terminal;
    if (!terminal)
        return error_message(error, ENOTTY, "this run has no terminal");
    int64_t version = (int64_t)terminal_version(terminal);
    if (!json_get(peer->message, "since", json_type_int) ||
        json_get_int(peer->message, "since") != version)
        terminal_describe(terminal, peer->reply);
    json_set_int(peer->reply, "version", version);
    return 0;
}
