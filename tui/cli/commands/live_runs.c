#include "tui/cli/commands/live_runs.h"

#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/control_client.h"

struct json_object *live_runs(bool quiet)
{
    AUTO_FREE int64_t *ids = NULL;
    size_t count = control_list(&ids);
    AUTO_JSON struct json_object *message = control_message("status");
    struct json_object *runs = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON struct json_object *reply = NULL;
        struct error error;
        int result = control_ask(ids[i], message, &reply, &error);
        if (result == 0)
            json_object_array_add(runs, json_object_get(json_get(reply, "run", json_type_object)));
        else if (result != -ENOENT && !quiet)
            error_print(&error);
    }
    return runs;
}

int live_find(const char *text, int64_t *run, struct error *error)
{
    AUTO_FREE int64_t *ids = NULL;
    size_t count = control_list(&ids);
    bool numeric = number_parse(text, 1, INT64_MAX, run);
    for (size_t i = count; i-- > 0;) {
        if (numeric ? ids[i] != *run : !text_equal(text, "last"))
            continue;
        AUTO_FD int socket = control_connect(ids[i], error);
        if (socket == -ENOENT)
            continue;
        *run = ids[i];
        return 0;
    }
    AUTO_JSON struct json_object *runs = live_runs(false);
    for (size_t i = json_object_array_length(runs); i-- > 0;) {
        struct json_object *status = json_object_array_get_idx(runs, i);
        AUTO_FREE char *name = json_get_text(status, "name");
        *run = json_get_int(status, "id");
        if (text_equal(name, text))
            return 0;
    }
    if (text_equal(text, "last"))
        return error_message(error, ENOENT, "no run is live");
    return error_message(error, ENOENT, "no live run is %s; 'gatehouse ps' lists them", text);
}

struct json_object *live_message(const char *op)
{
    AUTO_FREE char *who = control_who();
    struct json_object *message = control_message(op);
    json_set_text(message, "who", who);
    return message;
}

int live_tell(const char *text, const char *op, struct json_object **reply, struct error *error)
{
    int64_t run;
    int result = live_find(text, &run, error);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *message = live_message(op);
    return control_ask(run, message, reply, error);
}
