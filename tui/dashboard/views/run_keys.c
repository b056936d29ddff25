#include "tui/dashboard/views/run_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/runs_view.h"

#include <inttypes.h>

enum { MAX_DIFF_LINES = 50000 };

static struct known_run *find_run(struct dashboard *dashboard, bool live)
{
    struct known_run *run = runs_view_current_run(dashboard, NULL);
    bool ambiguous = dashboard->view == &queue_view && !dashboard->queue.count &&
                     known_runs_live(&dashboard->runs) > 1 && !dashboard->options->run;
    if (!run || ambiguous)
        state_flash(dashboard, STYLE_WARN,
                    run ? "Choose a run first: 2 lists them" : "There is no run");
    else if (live && run->ended_ms)
        state_flash(dashboard, STYLE_WARN, "%s has ended", run->label);
    else
        return run;
    return NULL;
}

static void call_run(struct known_run *run, struct json_object *message,
                     void (*replied)(struct dashboard *, const struct hub_call *,
                                     struct json_object *))
{
    hub_link_call(run->link, message,
                  (struct hub_call){ .replied = replied, .run = run->id, .changes = true });
}

static const char *label_of(const struct dashboard *dashboard, const struct hub_call *call)
{
    const struct known_run *run = known_runs_find(&dashboard->runs, call->link, call->run);
    return run ? run->label : "the run";
}

static void on_paused(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    if (state_check_reply(dashboard, reply, "pause"))
        state_flash(dashboard, STYLE_GOOD, "Paused %s; z resumes it", label_of(dashboard, call));
}

static void on_resumed(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    if (state_check_reply(dashboard, reply, "resume"))
        state_flash(dashboard, STYLE_GOOD, "Resumed %s", label_of(dashboard, call));
}

void run_keys_pause(struct dashboard *dashboard)
{
    struct known_run *run = find_run(dashboard, true);
    if (run)
        call_run(run, hub_link_message(run->paused ? "resume" : "pause"),
                 run->paused ? on_resumed : on_paused);
}

static void on_stopped(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    if (state_check_reply(dashboard, reply, "stop it"))
        state_flash(dashboard, STYLE_GOOD, "Stopped");
}

static void on_stop_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    struct known_run *run = known_runs_by_serial(&dashboard->runs, dialog->subject);
    if (!run)
        return;
    struct json_object *message = hub_link_message("stop");
    if (dialog->detail)
        json_set_int(message, "serial", dialog->detail);
    call_run(run, message, on_stopped);
}

void run_keys_stop(struct dashboard *dashboard)
{
    struct known_run *run = find_run(dashboard, true);
    if (!run)
        return;
    const struct command_node *command = runs_view_command(dashboard);
    struct dialog *dialog =
        dialog_open(dashboard, "Stop %s%s?", command ? "a command of " : "the run ", run->label);
    page_add(&dialog->page, NULL, STYLE_STRONG, command ? command->text : run->command);
    page_add(&dialog->page, NULL, STYLE_PLAIN,
             command ? "It ends, with all that it started. The run goes on."
                     : "Every process of the run ends.");
    dialog->yes = string_copy("stop it");
    dialog->confirmed = on_stop_confirmed;
    dialog->subject = run->serial;
    dialog->detail = command ? command->serial : 0;
}

static void on_checkpoint(struct dashboard *dashboard, const struct hub_call *call,
                          struct json_object *reply)
{
    int64_t number = label_count(reply, "checkpoint");
    if (state_check_reply(dashboard, reply, "take a checkpoint"))
        state_flash(dashboard, STYLE_GOOD,
                    "Checkpoint %" PRId64 ": `gatehouse undo %" PRId64 " --to %" PRId64
                    "` goes back",
                    number, call->run, number);
}

void run_keys_checkpoint(struct dashboard *dashboard)
{
    struct known_run *run = find_run(dashboard, true);
    if (run)
        call_run(run, hub_link_message("checkpoint"), on_checkpoint);
}

/* The run announces where the port went. */
static void on_published(struct dashboard *dashboard, const struct hub_call *call,
                         struct json_object *reply)
{
    state_check_reply(dashboard, reply, "publish");
}

static void publish(struct dashboard *dashboard, const char *text)
{
    struct known_run *run = known_runs_by_serial(&dashboard->runs, dashboard->prompt_subject);
    const char *colon = strchr(text, ':');
    AUTO_FREE char *first = memory_copy(text, strcspn(text, ":"));
    int64_t host_port = 0, run_port;
    if (!number_parse(colon ? colon + 1 : text, 1, UINT16_MAX, &run_port) ||
        (!text_equal(first, "auto") && !number_parse(first, 0, UINT16_MAX, &host_port))) {
        state_flash(dashboard, STYLE_ALARM,
                    "A port is 3000, HOST:RUN such as 8080:3000, or auto:3000");
        return;
    }
    if (!run)
        return;
    struct json_object *message = hub_link_message("publish");
    json_set_int(message, "run_port", run_port);
    json_set_int(message, "host_port", host_port);
    call_run(run, message, on_published);
}

void run_keys_publish(struct dashboard *dashboard)
{
    struct known_run *run = find_run(dashboard, true);
    if (!run)
        return;
    dashboard->prompt_subject = run->serial;
    AUTO_FREE char *offer = run->offered_port ? string_format("auto:%d", run->offered_port) : NULL;
    prompt_open(
        dashboard,
        (struct prompt_spec){ "Publish port:", "3000, 8080:3000 or auto:3000", false, publish },
        offer);
}

static enum draw_style diff_style(const char *line)
{
    if (text_starts(line, "diff ") || text_starts(line, "+++ ") || text_starts(line, "--- "))
        return STYLE_STRONG;
    return *line == '+'   ? STYLE_GOOD
           : *line == '-' ? STYLE_BAD
           : *line == '@' ? STYLE_READ
                          : STYLE_PLAIN;
}

static void on_diff(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    AUTO_FREE char *text = json_get_text(reply, "text");
    if (!dialog)
        return;
    char *rest = text && *text ? text : NULL;
    for (size_t count = 0; rest && *rest && count < MAX_DIFF_LINES; count++) {
        AUTO_BUFFER struct buffer line = { 0 };
        for (const char *at = strsep(&rest, "\n"); *at; at++)
            buffer_add(&line, *at == '\t' ? "    " : at, *at == '\t' ? 4 : 1);
        page_add(&dialog->page, NULL, diff_style(buffer_text(&line)), buffer_text(&line));
    }
    if ((rest && *rest) || json_get_bool(reply, "cut"))
        page_add(&dialog->page, NULL, STYLE_WARN, "There is more: `gatehouse diff` prints it all.");
}

void run_keys_show_diff(struct dashboard *dashboard, struct hub_link *link, int64_t run,
                        const char *label)
{
    struct dialog *dialog = dialog_open(dashboard, "What %s changed", label);
    struct json_object *message = hub_link_message("diff");
    page_add(&dialog->page, NULL, STYLE_DIM, "Comparing...");
    json_set_int(message, "run", run);
    hub_link_call(link, message, (struct hub_call){ .replied = on_diff, .token = dialog->token });
}

void run_keys_diff(struct dashboard *dashboard)
{
    struct known_run *run = find_run(dashboard, false);
    if (run)
        run_keys_show_diff(dashboard, run->link, run->id, run->label);
}
