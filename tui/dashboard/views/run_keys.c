#include "tui/dashboard/views/run_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/link/lent_terminal.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/runs_view.h"

#include <inttypes.h>

struct known_run *run_keys_find_run(struct dashboard *dashboard, bool live)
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
    struct known_run *run = run_keys_find_run(dashboard, true);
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
    struct known_run *run = run_keys_find_run(dashboard, true);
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
    struct known_run *run = run_keys_find_run(dashboard, true);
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
    struct known_run *run = run_keys_find_run(dashboard, true);
    if (!run)
        return;
    dashboard->prompt_subject = run->serial;
    AUTO_FREE char *offer = run->offered_port ? string_format("auto:%d", run->offered_port) : NULL;
    prompt_open(
        dashboard,
        (struct prompt_spec){ "Publish port:", "3000, 8080:3000 or auto:3000", false, publish },
        offer);
}

void run_keys_tell_watched(struct dashboard *dashboard, bool looking)
{
    for (size_t i = 0; i < dashboard->runs.count; i++) {
        struct known_run *run = dashboard->runs.items[i];
        bool own = !run->link->command && run->id == dashboard->options->run;
        bool watched = looking && !own, measured = looking && run->on_screen;
        if (run->ended_ms || (run->watched == watched && run->measured == measured))
            continue;
        struct json_object *message = hub_link_message("watch");
        json_set_bool(message, "dashboard", run->watched = watched);
        json_set_bool(message, "usage", run->measured = measured);
        hub_link_call(run->link, message, (struct hub_call){ .run = run->id });
    }
    for (size_t i = 0; !looking && i < dashboard->link_count; i++)
        json_lines_flush(&dashboard->links[i].stream);
}

static void lend_terminal(struct dashboard *dashboard, const struct known_run *run, bool shell)
{
    struct error error;
    run_keys_tell_watched(dashboard, false);
    tty_state_leave(&dashboard->tty);
    if (shell) {
        AUTO_FREE char *label = text_safe(run->label);
        notice_print("a shell in the sandbox of %s; `exit` goes back to the dashboard", label);
    }
    int status = lent_terminal_run(run->link, run->id, shell, &dashboard->tty,
                                   &dashboard->ending_signal, &error);
    tty_state_return(&dashboard->tty);
    dashboard->now_ms = clock_steady_ms();
    if (status < 0)
        state_flash(dashboard, STYLE_ALARM, "%s", error.message);
    else if (status > 0)
        state_flash(dashboard, STYLE_WARN, "%s ended with status %d", shell ? "The shell" : "It",
                    status);
    /* What is still being typed was meant for the run. */
    dashboard->accepts_keys = !keyboard_more_follows(0);
}

void run_keys_take_over(struct dashboard *dashboard)
{
    struct known_run *run = run_keys_find_run(dashboard, true);
    if (run && !run->link->command && run->id == dashboard->options->run)
        dashboard->leaving = true;
    else if (run && !run->has_screen)
        state_flash(dashboard, STYLE_WARN,
                    "%s has no terminal: its output goes to a pipe or a file", run->label);
    else if (run)
        lend_terminal(dashboard, run, false);
}

void run_keys_shell(struct dashboard *dashboard)
{
    struct known_run *run = run_keys_find_run(dashboard, true);
    if (run && run->paused)
        state_flash(dashboard, STYLE_WARN, "%s is paused; z resumes it", run->label);
    else if (run)
        lend_terminal(dashboard, run, true);
}

static void on_marked(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct known_run *run = known_runs_by_serial(&dashboard->runs, call->token);
    if (state_check_reply(dashboard, reply, "mark it as reviewed") && run && run->ended_ms)
        known_runs_remove(&dashboard->runs, run);
}

static void mark_reviewed(const struct known_run *run)
{
    struct json_object *message = hub_link_message("mark_reviewed");
    json_set_int(message, "run", run->id);
    hub_link_call(run->link, message,
                  (struct hub_call){ .replied = on_marked, .token = run->serial, .changes = true });
}

void run_keys_mark_reviewed(struct dashboard *dashboard)
{
    struct known_run *run = run_keys_find_run(dashboard, false);
    if (run && !run->ended_ms) {
        state_flash(dashboard, STYLE_WARN, "%s is still live", run->label);
    } else if (run) {
        mark_reviewed(run);
        state_flash(dashboard, STYLE_GOOD, "%s is reviewed; History keeps it", run->label);
    }
}

static void on_mark_all_confirmed(struct dashboard *dashboard, const struct dialog *dialog)
{
    for (size_t i = 0; i < dialog->selection.count; i++) {
        const struct known_run *run =
            known_runs_by_serial(&dashboard->runs, dialog->selection.serials[i]);
        if (run)
            mark_reviewed(run);
    }
}

void run_keys_mark_all_reviewed(struct dashboard *dashboard)
{
    size_t ended = dashboard->runs.count - known_runs_live(&dashboard->runs);
    if (!ended)
        return;
    struct dialog *dialog = dialog_open(dashboard, "Mark %zu ended run%s as reviewed?", ended,
                                        label_plural((int64_t)ended));
    dialog->yes = string_copy("mark them");
    dialog->confirmed = on_mark_all_confirmed;
    for (size_t i = dashboard->runs.count; i--;) {
        const struct known_run *run = dashboard->runs.items[i];
        if (!run->ended_ms)
            continue;
        selection_add(&dialog->selection, run->serial);
        page_format(&dialog->page, NULL, STYLE_PLAIN, "%s  %s  %.60s",
                    label_clock(run->ended_ms).text, run->label,
                    *run->prompt ? run->prompt : run->command);
    }
}
