#include "supervisor/startup/startup.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/process/process_table.h"
#include "supervisor/startup/background_command.h"
#include "supervisor/startup/service_state.h"

#include <stdarg.h>

enum {
    POLL_INTERVAL_MS = 20,
    DEFAULT_TIMEOUT_MS = 60 * 1000,
    SHOWN_COMMAND_BYTES = 100,

    /* A service is idle once it has used less than QUIET_CPU_MS of CPU time in QUIET_MS. */
    QUIET_MS = 10 * 1000,
    QUIET_CPU_MS = 200,
};

/* Exit status 127 means that the check's program is missing, so waiting would not help. Every
 * attempt is logged, so the interval grows after the first 20. */
static const char repeat_check[] = "n=0; until (eval \"$1\"); do [ $? != 127 ] || exit 127; "
                                   "[ $((n += 1)) -gt 20 ] && sleep 0.25 || sleep 0.05; done";

struct started_line {
    struct startup *startup;
    const struct startup_setting *setting;
    struct background_command *command; /* NULL until it is started */
    struct background_command *check;   /* or NULL */
};

struct startup {
    struct broker *broker;
    const struct broker_deps *deps;
    const struct audit_writer *writer;
    struct startup_plan plan;
    struct started_line *lines;
    size_t count;
    size_t next;

    /* The service that is not ready yet, or NULL. Its clock stands still during a pause and while
     * a question waits. */
    struct started_line *awaited;
    uv_timer_t *timer;
    uint64_t polled_ms;
    int64_t waited_ms;
    int64_t busy_ms;
    uint64_t busy_cpu_ms;

    bool stopped;
    bool failed;
};

static void start_next(struct startup *startup);

static bool is_released(const struct startup *startup)
{
    return startup->deps->sandbox->released;
}

/* Safe on a terminal. The caller frees it. */
static char *title_of(const struct started_line *line)
{
    const struct startup_setting *setting = line->setting;
    if (setting->name)
        return string_format("the service %s", setting->name);
    AUTO_FREE char *command =
        audit_redact(line->startup->writer, setting->command, SHOWN_COMMAND_BYTES);
    AUTO_FREE char *safe = text_safe(command);
    return string_format("`%s %s`", setting->is_service ? "service" : "setup", safe);
}

static void announce_fault(struct started_line *line, const char *fault, const char *outcome)
{
    struct startup *startup = line->startup;
    AUTO_FREE char *title = title_of(line);
    AUTO_FREE char *origin = text_safe(line->setting->origin);
    AUTO_BUFFER struct buffer text = { 0 }, output = { 0 };
    buffer_add_text(&text, title);
    if (!text_equal(origin, line->setting->name))
        buffer_add_format(&text, " (%s)", origin);
    buffer_add_format(&text, " %s%s", fault, outcome);
    if (line->command && background_command_add_output(line->command, &output))
        buffer_add_format(&text, "; its last output:%s", output.data);
    buffer_release(&output);
    if (line == startup->awaited && line->check &&
        background_command_add_output(line->check, &output))
        buffer_add_format(&text, "\n  the last output of its --ready check:%s", output.data);
    notices_announce(startup->deps->notices,
                     line->setting->is_service ? NOTICE_SERVICE : NOTICE_SETUP, text.data);
}

/* Says what went wrong with a line. Until the command has started, that is the end of the run. */
__attribute__((format(printf, 2, 3))) static void report_fault(struct started_line *line,
                                                               const char *format, ...)
{
    struct startup *startup = line->startup;
    char fault[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    announce_fault(line, fault, is_released(startup) ? "" : ", so the command was not started");
    if (is_released(startup))
        return;
    startup->failed = true;
    startup_stop(startup);
    sandbox_cancel(startup->deps->sandbox);
}

static struct label describe_end(int status)
{
    struct label label;
    const char *signal = status > 128 ? sigabbrev_np(status - 128) : NULL;
    if (signal)
        snprintf(label.text, sizeof label.text, "was killed by SIG%s", signal);
    else
        snprintf(label.text, sizeof label.text, "exited with status %d", status);
    return label;
}

/* A run on a terminal shows a fault only at its end, but progress at once. */
static void go_on_after(struct started_line *line, int status)
{
    struct startup *startup = line->startup;
    if (status)
        announce_fault(line, describe_end(status).text, "");
    if (status && !is_released(startup))
        notices_announce(startup->deps->notices, NOTICE_PROGRESS,
                         "a `setup` line has failed, and the run goes on without it");
    if (!line->setting->background || line == startup->awaited)
        start_next(startup);
}

static void on_line_ended(struct background_command *command, int status, void *data)
{
    struct started_line *line = data;
    struct startup *startup = line->startup;
    if (!line->setting->is_service && (status == 0 || line->setting->may_fail))
        go_on_after(line, status);
    else if (line != startup->awaited)
        report_fault(line, "%s", describe_end(status).text);
    else
        report_fault(line, "%s before it was ready%s", describe_end(status).text,
                     status ? "" : " (a service must stay in the foreground)");
}

static void on_check_ended(struct background_command *command, int status, void *data)
{
    struct started_line *line = data;
    if (status == 0)
        start_next(line->startup);
    else
        report_fault(line, "has a --ready check that %s", describe_end(status).text);
}

/* Without --ready or --timeout, the service may be a worker or a watcher, which never listens. */
static bool has_settled(struct startup *startup, const struct service_state *state)
{
    const struct startup_setting *setting = startup->awaited->setting;
    if (state->cpu_ms >= startup->busy_cpu_ms + QUIET_CPU_MS) {
        startup->busy_cpu_ms = state->cpu_ms;
        startup->busy_ms = startup->waited_ms;
    }
    if (setting->ready != READY_LISTENING || setting->timeout_ms ||
        startup->waited_ms - startup->busy_ms < QUIET_MS)
        return false;
    AUTO_FREE char *title = title_of(startup->awaited);
    AUTO_FREE char *text =
        string_format("%s is idle and listens on no socket, so it counts as ready; give it "
                      "--ready none not to wait, or --timeout to wait longer",
                      title);
    notices_announce(startup->deps->notices, "ready", text);
    return true;
}

static bool is_ready(struct startup *startup)
{
    const struct started_line *line = startup->awaited;
    pid_t leader = background_command_pid(line->command);
    if (!leader || line->setting->ready == READY_CHECK)
        return false;
    if (line->setting->ready == READY_AT_ONCE || line->setting->background)
        return true;
    struct service_state state =
        service_state_read(startup->deps->sandbox->init, leader, line->setting->port);
    return state.listens || has_settled(startup, &state);
}

static void on_timer(uv_timer_t *timer)
{
    struct startup *startup = timer->data;
    const struct startup_setting *setting = startup->awaited->setting;
    int64_t timeout_ms = setting->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    if (!pause_is_active(startup->deps->pause) && !queue_length(startup->deps->queue))
        startup->waited_ms += (int64_t)(uv_now(timer->loop) - startup->polled_ms);
    startup->polled_ms = uv_now(timer->loop);
    if (is_ready(startup))
        start_next(startup);
    else if (startup->waited_ms >= timeout_ms)
        report_fault(startup->awaited, "was not %s after %s",
                     setting->ready == READY_CHECK  ? "ready"
                     : setting->ready == READY_PORT ? "listening on its --ready port"
                                                    : "listening on any socket",
                     duration_label(timeout_ms).text);
}

static int await_service(struct started_line *line, struct error *error)
{
    struct startup *startup = line->startup;
    const char *check = line->setting->check;
    startup->awaited = line;
    startup->waited_ms = startup->busy_ms = 0;
    startup->busy_cpu_ms = 0;
    uv_update_time(startup->deps->loop);
    startup->polled_ms = uv_now(startup->deps->loop);
    uv_timer_start(startup->timer, on_timer, POLL_INTERVAL_MS, POLL_INTERVAL_MS);
    if (!check)
        return 0;
    const char *argv[] = { "/bin/sh", "-c", repeat_check, "ready", check, NULL };
    const struct background_request request = { startup->writer, argv,           "ready",
                                                check,           on_check_ended, line };
    return background_command_start(startup->broker, &request, &line->check, error);
}

static int start_line(struct started_line *line, struct error *error)
{
    const struct startup_setting *setting = line->setting;
    struct startup *startup = line->startup;
    const struct background_request request = { startup->writer,
                                                setting->argv,
                                                setting->is_service ? "service" : "setup",
                                                setting->name ?: setting->command,
                                                on_line_ended,
                                                line };
    AUTO_FREE char *title = title_of(line);
    bool keeps_running = setting->is_service || setting->background;
    AUTO_FREE char *text = string_format("%s %s", keeps_running ? "starting" : "running", title);
    notices_announce(startup->deps->notices, NOTICE_PROGRESS, text);
    int result = background_command_start(startup->broker, &request, &line->command, error);
    return result == 0 && keeps_running ? await_service(line, error) : result;
}

static void call_prepared(const struct startup *startup)
{
    if (startup->plan.prepared)
        free(launcher_call(startup->deps->launcher, startup->plan.prepared, startup->plan.data));
}

static void start_next(struct startup *startup)
{
    struct error error;
    startup->awaited = NULL;
    uv_timer_stop(startup->timer);
    if (startup->stopped)
        return;
    if (startup->next < startup->count) {
        struct started_line *line = &startup->lines[startup->next++];
        if (start_line(line, &error) < 0)
            report_fault(line, "failed (%s)", error.message);
        return;
    }
    call_prepared(startup);
    steps_end_startup(startup->deps->steps);
    if (sandbox_release(startup->deps->sandbox, &error) < 0)
        notices_stop_run(startup->deps->notices, error.message);
}

/* The process table takes the first process that it meets for the run's command. That is the only
 * one as yet, but it makes no trapped call until it is released. */
static int register_command(const struct broker_deps *deps, struct error *error)
{
    AUTO_PROC_SCAN struct proc_scan scan = { 0 };
    proc_scan_descendants(deps->sandbox->init, &scan);
    if (scan.count != 1 || processes_add_first(deps->processes, scan.items->pid) < 0)
        return error_message(error, ESRCH, "the sandbox ended while it was being set up");
    return 0;
}

int startup_begin(struct broker *broker, const struct audit_writer *writer,
                  const struct startup_plan *plan, struct startup **started, struct error *error)
{
    const struct broker_deps *deps = &broker->deps;
    const struct settings *settings = deps->settings;
    if (plan->skipped || !settings_start_any(settings, plan->new_workspace))
        return sandbox_release(deps->sandbox, error);
    int result = register_command(deps, error);
    if (result < 0)
        return result;
    struct startup *startup = *started = memory_new(sizeof *startup);
    *startup =
        (struct startup){ broker, deps, writer, *plan, .timer = timer_new(deps->loop, startup) };
    startup->lines = memory_new(settings->startup_count * sizeof *startup->lines);
    for (size_t i = 0; i < settings->startup_count; i++)
        if (startup_setting_applies(&settings->startup[i], plan->new_workspace))
            startup->lines[startup->count++] =
                (struct started_line){ startup, .setting = &settings->startup[i] };
    start_next(startup);
    return 0;
}

void startup_stop(struct startup *startup)
{
    if (!startup || startup->stopped)
        return;
    startup->stopped = true;
    uv_timer_stop(startup->timer);
    for (struct started_line *line = startup->lines; line < startup->lines + startup->next;
         line++) {
        /* A service's end may be what has ended the command, and be reported just after it. */
        if (line->command && is_released(startup))
            background_command_poll(line->command);
        if (line->command)
            background_command_dismiss(line->command, is_released(startup));
        if (line->check)
            background_command_dismiss(line->check, false);
    }
}

bool startup_has_services(const struct startup *startup)
{
    for (size_t i = 0; startup && i < startup->next; i++)
        if (startup->lines[i].setting->is_service)
            return true;
    return false;
}

bool startup_finish(struct startup *startup)
{
    if (startup && !is_released(startup))
        call_prepared(startup);
    return startup && startup->failed;
}
