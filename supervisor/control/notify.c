#include "supervisor/control/notify.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum {
    QUIET_MS = 2000,
    IDLE_MS = 2000, /* an agent that is about to exit ends its turn first */
    MAX_RUNNING = 8,
    MAX_TEXT = 500,
};

struct notifier {
    const struct control_deps *deps;
    uv_timer_t timer;
    int64_t notified_id; /* the newest request that waited at the last notification */
    uv_timer_t idle_timer;
    bool idle;
    unsigned running;
    bool failure_reported;
};

static void report_failure(struct notifier *notifier, const char *problem)
{
    if (notifier->failure_reported)
        return;
    notifier->failure_reported = true;
    AUTO_FREE char *text = string_format("the notify command failed: %s", problem);
    notices_announce(notifier->deps->notices, "notify", text);
}

static void on_ended(int result, int status, void *data)
{
    struct notifier *notifier = data;
    notifier->running--;
    if (result == 0 && status == 0)
        return;
    AUTO_FREE char *problem =
        result < 0 ? string_format("cannot start %s: %s", notifier->deps->settings->notify.items[0],
                                   strerror(-result))
                   : string_format("it exited with status %d", status);
    report_failure(notifier, problem);
}

/* The run's text goes into variables, never into arguments. */
static void add_text(struct string_list *variables, const char *name, const char *text)
{
    AUTO_BUFFER struct buffer variable = { 0 };
    size_t length = strnlen(text, MAX_TEXT);
    buffer_add_format(&variable, "GATEHOUSE_%s=", name);
    text_add_safe(&variable, text, length, false);
    buffer_add_text(&variable, text[length] ? "..." : "");
    string_list_give(variables, buffer_take(&variable));
}

static void add_number(struct string_list *variables, const char *name, int64_t number)
{
    string_list_give(variables, string_format("GATEHOUSE_%s=%" PRId64, name, number));
}

static int launch(struct notifier *notifier, const struct string_list *variables,
                  struct error *error)
{
    const struct control_deps *deps = notifier->deps;
    const struct string_list *argv = &deps->settings->notify;
    AUTO_PROGRAM struct found_program program = { 0 };
    AUTO_FREE char *name = text_starts(argv->items[0], "~/")
                               ? path_join(deps->run->home, argv->items[0] + 2)
                               : string_copy(argv->items[0]);
    int result = outside_find_program(deps->outside, name, deps->run->home, &program, error);
    if (result < 0)
        return result;
    if (program.writable)
        return error_message(error, EPERM, "the run can write %s, so it is not run", program.path);
    struct launch command = { .program = program.path, .argv = argv, .variables = variables };
    notifier->running++;
    launcher_spawn(deps->outside->launcher, &command, on_ended, notifier);
    return 0;
}

/* Adds the variables that every event has. */
static void notify(struct notifier *notifier, const char *event, const char *message,
                   struct string_list *variables)
{
    const struct control_deps *deps = notifier->deps;
    add_text(variables, "EVENT", event);
    add_text(variables, "MESSAGE", message);
    add_number(variables, "RUN", deps->run->id);
    add_text(variables, "RUN_NAME", deps->run->name);
    add_number(variables, "WAITING", (int64_t)queue_length(deps->queue));
    struct error error;
    if (notifier->running >= MAX_RUNNING && !text_equal(event, "end"))
        report_failure(notifier, "its earlier starts have not ended");
    else if (launch(notifier, variables, &error) < 0)
        report_failure(notifier, error.message);
}

static void notify_request(struct notifier *notifier, const struct question *question)
{
    const struct request *request = question->request;
    AUTO_STRINGS struct string_list variables = { 0 };
    add_number(&variables, "ID", question->id);
    add_text(&variables, "KIND", kind_name(request->kind));
    add_text(&variables, "TARGET", request->target);
    add_number(&variables, "SENSITIVE", question->sensitive);
    AUTO_FREE char *message =
        string_format("%s %s%s%s%s", op_name(request->op), request->target,
                      request->directory && request->op != OP_SYMLINK ? " and all in it" : "",
                      request->other ? ", with " : "", request->other ?: "");
    notify(notifier, "request", message, &variables);
}

static void on_due(uv_timer_t *timer)
{
    struct notifier *notifier = timer->data;
    const struct question *first_new = NULL;
    for (const struct question *at = NULL; (at = queue_next(notifier->deps->queue, at));) {
        if (at->id <= notifier->notified_id)
            continue;
        first_new = first_new ?: at;
        notifier->notified_id = at->id;
    }
    if (!first_new)
        return;
    notify_request(notifier, first_new);
    uv_timer_start(timer, on_due, QUIET_MS, 0);
}

static void on_queue_change(enum queue_change change, const struct question *question, void *data)
{
    struct notifier *notifier = data;
    if (change == QUEUE_ADDED && !uv_is_active((uv_handle_t *)&notifier->timer))
        uv_timer_start(&notifier->timer, on_due, 0, 0);
}

static void on_idle(uv_timer_t *timer)
{
    struct notifier *notifier = timer->data;
    AUTO_STEPS_STATUS struct steps_status status = steps_status(notifier->deps->steps);
    AUTO_STRINGS struct string_list variables = { 0 };
    AUTO_FREE char *message = string_format("waits for your next prompt%s%s",
                                            status.answer ? ": " : "", status.answer ?: "");
    if (status.idle)
        notify(notifier, "idle", message, &variables);
}

void notify_steps_changed(struct notifier *notifier)
{
    if (!notifier)
        return;
    AUTO_STEPS_STATUS struct steps_status status = steps_status(notifier->deps->steps);
    bool has_worked = status.prompt || status.step;
    if (status.idle && has_worked && !notifier->idle)
        uv_timer_start(&notifier->idle_timer, on_idle, IDLE_MS, 0);
    notifier->idle = status.idle && has_worked;
}

static char *do_nothing(void *data)
{
    return NULL;
}

void notify_end(struct notifier *notifier, const char *state, int status)
{
    if (!notifier)
        return;
    const struct audit_run *run = notifier->deps->run;
    AUTO_STRINGS struct string_list variables = { 0 };
    AUTO_BUFFER struct buffer message = { 0 };
    add_number(&variables, "STATUS", status);
    buffer_add_format(&message, "%s with status %d", state, status);
    if (run->refusals)
        buffer_add_format(&message, "; %" PRId64 " refused", run->refusals);
    if (run->waited_ms)
        buffer_add_format(&message, "; waited %s for answers", duration_label(run->waited_ms).text);
    uv_timer_stop(&notifier->timer);
    uv_timer_stop(&notifier->idle_timer);
    notify(notifier, "end", message.data, &variables);
    /* The launcher takes its messages in order, and is killed when the supervisor ends. */
    launcher_call(notifier->deps->launcher, do_nothing, NULL);
}

struct notifier *notify_start(const struct control_deps *deps)
{
    if (!deps->settings->notify.count)
        return NULL;
    struct notifier *notifier = memory_new(sizeof *notifier);
    notifier->deps = deps;
    notifier->timer.data = notifier->idle_timer.data = notifier;
    uv_timer_init(deps->loop, &notifier->timer);
    uv_timer_init(deps->loop, &notifier->idle_timer);
    queue_watch(deps->queue, on_queue_change, notifier);
    return notifier;
}
