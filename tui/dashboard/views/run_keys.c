#include "tui/dashboard/views/run_keys.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/view_runs.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <inttypes.h>

enum { MAX_DIFF_LINES = 50000 };

static struct known_run *find_run(struct board *board, bool live)
{
    struct known_run *run = board_current_run(board, NULL);
    bool ambiguous = board->view == &queue_view && !board->lineup.count &&
                     roster_live(&board->roster) > 1 && !board->options->run;
    if (!run || ambiguous)
        board_flash(board, STYLE_WARN,
                    run ? "Choose a run first: 2 lists them" : "There is no run");
    else if (live && run->ended_ms)
        board_flash(board, STYLE_WARN, "%s has ended", run->label);
    else
        return run;
    return NULL;
}

static void tell(struct known_run *run, struct json_object *message,
                 void (*replied)(struct board *, const struct call *, struct json_object *))
{
    host_call(run->host, message,
              (struct call){ .replied = replied, .run = run->id, .changes = true });
}

static const char *label_of(const struct board *board, const struct call *call)
{
    const struct known_run *run = roster_find(&board->roster, call->host, call->run);
    return run ? run->label : "the run";
}

static void on_paused(struct board *board, const struct call *call, struct json_object *reply)
{
    if (board_check(board, reply, "pause"))
        board_flash(board, STYLE_GOOD, "Paused %s; z resumes it", label_of(board, call));
}

static void on_resumed(struct board *board, const struct call *call, struct json_object *reply)
{
    if (board_check(board, reply, "resume"))
        board_flash(board, STYLE_GOOD, "Resumed %s", label_of(board, call));
}

void run_keys_pause(struct board *board)
{
    struct known_run *run = find_run(board, true);
    if (run)
        tell(run, host_message(run->paused ? "resume" : "pause"),
             run->paused ? on_resumed : on_paused);
}

static void on_stopped(struct board *board, const struct call *call, struct json_object *reply)
{
    if (board_check(board, reply, "stop it"))
        board_flash(board, STYLE_GOOD, "Stopped");
}

static void on_stop_confirmed(struct board *board, const struct dialog *dialog)
{
    struct known_run *run = roster_by_serial(&board->roster, dialog->subject);
    if (!run)
        return;
    struct json_object *message = host_message("stop");
    if (dialog->detail)
        json_set_int(message, "serial", dialog->detail);
    tell(run, message, on_stopped);
}

void run_keys_stop(struct board *board)
{
    struct known_run *run = find_run(board, true);
    if (!run)
        return;
    const struct branch *command = runs_view_command(board);
    struct dialog *dialog =
        dialog_open(board, "Stop %s%s?", command ? "a command of " : "the run ", run->label);
    page_add(&dialog->page, NULL, STYLE_STRONG, command ? command->text : run->command);
    page_add(&dialog->page, NULL, STYLE_PLAIN,
             command ? "It ends, with all that it started. The run goes on."
                     : "Every process of the run ends.");
    dialog->yes = string_copy("stop it");
    dialog->confirmed = on_stop_confirmed;
    dialog->subject = run->serial;
    dialog->detail = command ? command->serial : 0;
}

static void on_checkpoint(struct board *board, const struct call *call, struct json_object *reply)
{
    int64_t number = label_count(reply, "checkpoint");
    if (board_check(board, reply, "take a checkpoint"))
        board_flash(board, STYLE_GOOD,
                    "Checkpoint %" PRId64 ": `gatehouse undo %" PRId64 " --to %" PRId64
                    "` goes back",
                    number, call->run, number);
}

void run_keys_checkpoint(struct board *board)
{
    struct known_run *run = find_run(board, true);
    if (run)
        tell(run, host_message("checkpoint"), on_checkpoint);
}

/* The run announces where the port went. */
static void on_published(struct board *board, const struct call *call, struct json_object *reply)
{
    board_check(board, reply, "publish");
}

static void publish(struct board *board, const char *text)
{
    struct known_run *run = roster_by_serial(&board->roster, board->prompt_subject);
    const char *colon = strchr(text, ':');
    AUTO_FREE char *first = memory_copy(text, strcspn(text, ":"));
    int64_t host_port = 0, run_port;
    if (!number_parse(colon ? colon + 1 : text, 1, UINT16_MAX, &run_port) ||
        (!text_equal(first, "auto") && !number_parse(first, 0, UINT16_MAX, &host_port))) {
        board_flash(board, STYLE_ALARM, "A port is 3000, HOST:RUN such as 8080:3000, or auto:3000");
        return;
    }
    if (!run)
        return;
    struct json_object *message = host_message("publish");
    json_set_int(message, "run_port", run_port);
    json_set_int(message, "host_port", host_port);
    tell(run, message, on_published);
}

void run_keys_publish(struct board *board)
{
    struct known_run *run = find_run(board, true);
    if (!run)
        return;
    board->prompt_subject = run->serial;
    prompt_open(
        board,
        (struct prompt_spec){ "Publish port:", "3000, 8080:3000 or auto:3000", false, publish },
        NULL);
}

static enum style diff_style(const char *line)
{
    if (text_starts(line, "diff ") || text_starts(line, "+++ ") || text_starts(line, "--- "))
        return STYLE_STRONG;
    return *line == '+'   ? STYLE_GOOD
           : *line == '-' ? STYLE_BAD
           : *line == '@' ? STYLE_READ
                          : STYLE_PLAIN;
}

static void on_diff(struct board *board, const struct call *call, struct json_object *reply)
{
    struct dialog *dialog = dialog_refill(board, call, reply);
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

void run_keys_show_diff(struct board *board, struct host *host, int64_t run, const char *label)
{
    struct dialog *dialog = dialog_open(board, "What %s changed", label);
    struct json_object *message = host_message("diff");
    page_add(&dialog->page, NULL, STYLE_DIM, "Comparing...");
    json_set_int(message, "run", run);
    host_call(host, message, (struct call){ .replied = on_diff, .token = dialog->token });
}

void run_keys_diff(struct board *board)
{
    struct known_run *run = find_run(board, false);
    if (run)
        run_keys_show_diff(board, run->host, run->id, run->label);
}
