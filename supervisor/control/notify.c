#include "supervisor/control/notify.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/outside/find_program.h"
#include "supervisor/rules/environment.h"

#include <inttypes.h>

enum { QUIET_MS = 2000, MAX_RUNNING = 8, MAX_TARGET = 500 };

struct notifier {
    struct parts *parts;
    uv_timer_t timer;
    int64_t told_id; /* the newest request that waited at the last notification */
    unsigned running;
    bool complained;
};

static void complain(struct notifier *notifier, const char *problem)
{
    if (notifier->complained)
        return;
    notifier->complained = true;
    AUTO_FREE char *text = string_format("the notify command failed: %s", problem);
    run_announce(notifier->parts, "notify", text);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void on_exited(uv_process_t *process, int64_t status, int signal)
{
    struct notifier *notifier = process->data;
    notifier->running--;
    if (status) {
        AUTO_FREE char *problem = string_format("it exited with status %" PRId64, status);
        complain(notifier, problem);
    }
    uv_close((uv_handle_t *)process, free_handle);
}

/* The run's text goes into variables, never into arguments. */
static void build_environment(const struct parts *parts, const struct question *question,
                              struct string_list *environment)
{
    const char *target = question->request->target;
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, target, strnlen(target, MAX_TARGET), false);
    const struct {
        const char *name;
        char *value;
    } variables[] = {
        { "GATEHOUSE_RUN", string_format("%" PRId64, parts->run->id) },
        { "GATEHOUSE_RUN_NAME", text_safe(parts->run->name) },
        { "GATEHOUSE_ID", string_format("%" PRId64, question->id) },
        { "GATEHOUSE_KIND", string_copy(kind_name(question->request->kind)) },
        { "GATEHOUSE_TARGET", buffer_take(&safe) },
        { "GATEHOUSE_WAITING", string_format("%zu", queue_length(parts->queue)) },
    };
    for (char **at = environ; *at; at++)
        string_list_add(environment, *at);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        environment_set(environment, variables[i].name, variables[i].value);
        free(variables[i].value);
    }
}

static int launch(struct notifier *notifier, const struct question *question, struct error *error)
{
    struct parts *parts = notifier->parts;
    char **argv = parts->settings->notify.items;
    AUTO_PROGRAM struct program program = { 0 };
    int result = program_find(parts, argv[0], parts->run->home, &program, error);
    if (result < 0)
        return result;
    if (program.writable)
        return error_message(error, EPERM, "the run can write %s, so it is not run", program.path);

    AUTO_STRINGS struct string_list environment = { 0 };
    build_environment(parts, question, &environment);
    uv_process_options_t options = { .exit_cb = on_exited,
                                     .file = program.path,
                                     .args = argv,
                                     .env = environment.items,
                                     .cwd = "/",
                                     .flags = UV_PROCESS_DETACHED };
    uv_process_t *process = memory_new(sizeof *process);
    result = uv_spawn(parts->loop, process, &options);
    process->data = notifier;
    if (result < 0) {
        uv_close((uv_handle_t *)process, free_handle);
        return error_errno(error, result, "cannot start %s", program.path);
    }
    notifier->running++;
    return 0;
}

static void on_due(uv_timer_t *timer)
{
    struct notifier *notifier = timer->data;
    const struct question *news = NULL;
    for (const struct question *at = NULL; (at = queue_next(notifier->parts->queue, at));) {
        if (at->id <= notifier->told_id)
            continue;
        news = news ?: at;
        notifier->told_id = at->id;
    }
    if (!news)
        return;
    struct error error;
    if (notifier->running == MAX_RUNNING)
        complain(notifier, "its earlier starts have not ended");
    else if (launch(notifier, news, &error) < 0)
        complain(notifier, error.message);
    uv_timer_start(timer, on_due, QUIET_MS, 0);
}

static void on_queue_change(enum queue_change change, const struct question *question, void *data)
{
    struct notifier *notifier = data;
    if (change == QUEUE_ADDED && !uv_is_active((uv_handle_t *)&notifier->timer))
        uv_timer_start(&notifier->timer, on_due, 0, 0);
}

void notify_start(struct parts *parts)
{
    if (!parts->settings->notify.count)
        return;
    struct notifier *notifier = memory_new(sizeof *notifier);
    notifier->parts = parts;
    notifier->timer.data = notifier;
    uv_timer_init(parts->loop, &notifier->timer);
    queue_watch(parts->queue, on_queue_change, notifier);
}
