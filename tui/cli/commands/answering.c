#include "tui/cli/commands/answering.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/cli/commands/allow_missed.h"
#include "tui/client/control_client.h"
#include "tui/client/live_runs.h"
#include "tui/client/missed_requests.h"

#include <inttypes.h>

const struct option_spec answering_options[] = {
    { "missed", NULL, "offer a rule for each request that nobody answered", 0 },
    { "run", "RUN", "with --missed: only this run's requests", 0 },
    { "yes", NULL, "with --missed: save the rules without asking", 'y' },
    { "unless-sensitive", NULL, "fail for a request that is sensitive or no longer waits", 0 },
    { "masked", NULL, "give the file with its credentials replaced", 0 },
    { "for", "once|run|project|always|DURATION",
      "how long the answer holds; all but once save a rule", 0 },
    { "pattern", "PATTERN", "what the rule covers, as in a policy line", 0 },
    { "reason", "TEXT", "the reason; it is logged, and shown to a refused command", 0 },
    { 0 },
};

struct answering {
    struct json_object *message;
    const char *lifetime;
    int64_t *ids; /* 0 once dealt with */
    size_t count;
    bool unless_sensitive;
    bool saved;
    bool failed;
};

/* Marks the id as handled. Returns false if it was not asked for, or is handled already. */
static bool mark_handled(struct answering *answering, int64_t id)
{
    bool found = false;
    for (size_t i = 0; i < answering->count; i++) {
        if (answering->ids[i] == id) {
            answering->ids[i] = 0;
            found = true;
        }
    }
    return found;
}

static void report_stale(struct answering *answering, int64_t id)
{
    notice_print("request %" PRId64 " is not waiting: it was answered, timed out, or never made",
                 id);
    answering->failed = true;
}

static void report_rule(struct answering *answering, struct json_object *rule)
{
    AUTO_FREE char *line = json_get_text(rule, "line");
    AUTO_FREE char *safe = text_safe(line ?: "");
    printf("%s rule %" PRId64 " (%s): %s\n", json_get_bool(rule, "new") ? "Saved" : "Kept",
           json_get_int(rule, "id"), answering->lifetime, safe);
    answering->saved = true;
}

/* Takes over ids. */
static void answer_in_run(struct answering *answering, int64_t run, struct json_object *ids)
{
    AUTO_JSON struct json_object *reply = NULL;
    struct error error;
    json_object_object_add(answering->message, "ids", ids);
    if (control_client_ask(run, answering->message, &reply, &error) < 0) {
        error_print(&error);
        answering->failed = true;
    }
    struct json_object *rules = json_get(reply, "rules", json_type_array);
    for (size_t i = 0; rules && i < json_object_array_length(rules); i++)
        report_rule(answering, json_object_array_get_idx(rules, i));
    struct json_object *stale = json_get(reply, "stale", json_type_array);
    for (size_t i = 0; stale && i < json_object_array_length(stale); i++)
        report_stale(answering, json_object_get_int64(json_object_array_get_idx(stale, i)));
}

/* A request's sensitivity never changes: if the rules change it, the request is refused. */
static void refuse_if_sensitive(struct answering *answering, struct json_object *request)
{
    int64_t id = json_get_int(request, "id");
    if (!json_get_bool(request, "sensitive") || !mark_handled(answering, id))
        return;
    notice_print("request %" PRId64 " is sensitive, and still waits", id);
    answering->failed = true;
}

/* Sends one message to each run that holds some of the ids. A run is sent only its own, so that a
 * stopped supervisor cannot act on the others when it continues. */
static int answer_waiting(struct answering *answering, struct error *error)
{
    AUTO_JSON struct json_object *requests = NULL;
    int result = live_runs_waiting(&(struct waiting_filter){ .kind = -1 }, false, &requests, error);
    size_t count = result < 0 ? 0 : json_object_array_length(requests);
    for (size_t i = 0; i < count && answering->unless_sensitive; i++)
        refuse_if_sensitive(answering, json_object_array_get_idx(requests, i));
    for (size_t first = 0; first < count; first++) {
        struct json_object *leader = json_object_array_get_idx(requests, first);
        int64_t run = json_get_int(leader, "run");
        if (!mark_handled(answering, json_get_int(leader, "id")))
            continue;
        struct json_object *ids = json_object_new_array();
        for (size_t i = first; i < count; i++) {
            struct json_object *request = json_object_array_get_idx(requests, i);
            int64_t id = json_get_int(request, "id");
            if (i == first || (json_get_int(request, "run") == run && mark_handled(answering, id)))
                json_object_array_add(ids, json_object_new_int64(id));
        }
        answer_in_run(answering, run, ids);
    }
    return result;
}

/* The remaining ids are not waiting, but may have timed out. For those, only a rule can be
 * saved. */
static void answer_missed(struct answering *answering, enum verdict verdict, const char *pattern,
                          struct saved_rule rule)
{
    for (size_t i = 0; i < answering->count; i++) {
        int64_t id = answering->ids[i];
        if (!id || !mark_handled(answering, id))
            continue;
        AUTO_JSON struct json_object *saved = NULL;
        struct error error;
        int result =
            answering->unless_sensitive
                ? -ESTALE
                : missed_requests_answer(id, verdict, json_get_bool(answering->message, "masked"),
                                         pattern, rule, &saved, &error);
        if (result == 0)
            report_rule(answering, saved);
        else if (result == -ESTALE)
            report_stale(answering, id);
        else
            error_print(&error);
        answering->failed |= result < 0;
    }
}

int answering_run(const struct arguments *arguments, enum verdict verdict, struct error *error)
{
    bool allows = verdict == VERDICT_ALLOW;
    bool missed = allows && arguments_flag(arguments, "missed");
    const char *lifetime_text = arguments_value(arguments, "for") ?: missed ? "project" : "once";
    enum lifetime lifetime;
    int64_t duration_ms;
    if (!lifetime_parse(lifetime_text, &lifetime, &duration_ms))
        return arguments_refuse(
            arguments, "--for is once, run, project, always or a duration such as 30m, not %s",
            lifetime_text);
    if (lifetime == FOR_ONCE && arguments_flag(arguments, "pattern"))
        return arguments_refuse(arguments, "--pattern makes a rule, so say how long with --for");
    AUTO_STRINGS struct string_list chosen = { 0 };
    int result = missed ? allow_missed_choose(arguments, &chosen, error) : 0;
    const struct string_list *operands = missed ? &chosen : &arguments->operands;
    if (!operands->count)
        return result;
    AUTO_FREE int64_t *ids = memory_new(operands->count * sizeof *ids);
    for (size_t i = 0; i < operands->count; i++) {
        const char *text = operands->items[i];
        if (!number_parse(text + (text[0] == '#'), 1, INT64_MAX, &ids[i]))
            return arguments_refuse(arguments,
                                    "%s is not a request id; 'gatehouse pending' lists them", text);
    }

    AUTO_JSON struct json_object *message = live_runs_message("answer");
    json_set_text(message, "verdict", verdict_name(verdict));
    json_set_text(message, "for", lifetime_text);
    json_set_text(message, "pattern", arguments_value(arguments, "pattern"));
    json_set_text(message, "reason", arguments_value(arguments, "reason"));
    json_set_bool(message, "named", true);
    json_set_bool(message, "masked", allows && arguments_flag(arguments, "masked"));
    struct answering answering = { .message = message,
                                   .lifetime = lifetime_text,
                                   .ids = ids,
                                   .count = operands->count,
                                   .unless_sensitive =
                                       allows && arguments_flag(arguments, "unless-sensitive") };
    result = answer_waiting(&answering, error);
    if (result < 0)
        return result;
    AUTO_FREE char *who = control_client_who();
    struct saved_rule rule = { .lifetime = lifetime,
                               .expires_ms = duration_ms ? clock_wall_ms() + duration_ms : 0,
                               .reason = arguments_value(arguments, "reason"),
                               .who = who };
    answer_missed(&answering, verdict, arguments_value(arguments, "pattern"), rule);
    if (answering.saved)
        control_client_reload_all();
    return answering.failed ? EXIT_FAILURE : 0;
}
