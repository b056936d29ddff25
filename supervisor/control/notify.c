#include "supervisor/control/notify.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <inttypes.h>

enum { QUIET_MS = 2000, MAX_RUNNING = 8, MAX_TARGET = 500 };

struct notifier {
    const struct control_deps *deps;
    uv_timer_t timer;
    int64_t notified_id; /* the newest request that waited at the last notification */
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
static void build_environment(const struct control_deps *deps, const struct question *question,
                              struct string_list *environment)
{
    const char *target = question->request->target;
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, target, strnlen(target, MAX_TARGET), false);
    const struct {
        const char *name;
        char *value;
    } variables[] = {
        { "GATEHOUSE_RUN", string_format("%" PRId64, deps->run->id) },
        { "GATEHOUSE_RUN_NAME", text_safe(deps->run->name) },
        { "GATEHOUSE_ID", string_format("%" PRId64, question->id) },
        { "GATEHOUSE_KIND", string_copy(kind_name(question->request->kind)) },
        { "GATEHOUSE_TARGET", buffer_take(&safe) },
        { "GATEHOUSE_WAITING", string_format("%zu", queue_length(deps->queue)) },
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        string_list_give(environment,
                         string_format("%s=%s", variables[i].name, variables[i].value));
        free(variables[i].value);
    }
}

static int launch(struct notifier *notifier, const struct question *question, struct error *error)
{
    const struct control_deps *deps = notifier->deps;
    const struct string_list *argv = &deps->settings->notify;
    AUTO_PROGRAM struct found_program program = { 0 };
    int result =
        outside_find_program(deps->outside, argv->items[0], deps->run->home, &program, error);
    if (result < 0)
        return result;
    if (program.writable)
        return error_message(error, EPERM, "the run can write %s, so it is not run", program.path);

    AUTO_STRINGS struct string_list environment = { 0 };
    build_environment(deps, question, &environment);
    struct launch command = { .program = program.path, .argv = argv, .variables = &environment };
    notifier->running++;
    launcher_spawn(deps->outside->launcher, &command, on_ended, notifier);
    return 0;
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
    struct error error;
    if (notifier->running == MAX_RUNNING)
        report_failure(notifier, "its earlier starts have not ended");
    else if (launch(notifier, first_new, &error) < 0)
        report_failure(notifier, error.message);
    uv_timer_start(timer, on_due, QUIET_MS, 0);
}

static void on_queue_change(enum queue_change change, const struct question *question, void *data)
{
    struct notifier *notifier = data;
    if (change == QUEUE_ADDED && !uv_is_active((uv_handle_t *)&notifier->timer))
        uv_timer_start(&notifier->timer, on_due, 0, 0);
}

void notify_start(const struct control_deps *deps)
{
    if (!deps->settings->notify.count)
        return;
    struct notifier *notifier = memory_new(sizeof *notifier);
    notifier->deps = deps;
    notifier->timer.data = notifier;
    uv_timer_init(deps->loop, &notifier->timer);
    queue_watch(deps->queue, on_queue_change, notifier);
}
