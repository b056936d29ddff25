#include "audit/undo/diff.h"
#include "audit/undo/git_files.h"
#include "audit/undo/undo.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/options/history_options.h"
#include "tui/client/control_client.h"

#include <fcntl.h>
#include <inttypes.h>

static const char *const fate_names[] = {
    [OUTCOME_RESTORED] = "restored", [OUTCOME_HELD] = "held",     [OUTCOME_KEPT] = "kept",
    [OUTCOME_LOST] = "lost",         [OUTCOME_FAILED] = "failed",
};

/* The run stays paused until the connection closes, also if this process is killed. */
static int hold_run(int64_t run, int *socket, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("pause");
    json_set_bool(message, "hold", true);
    *socket = control_client_connect(run, error);
    int result = *socket < 0 ? *socket : control_client_call(*socket, message, NULL, error);
    if (result < 0)
        fd_close(socket);
    return result == -ENOENT ? 0 : result;
}

static int ask_for_checkpoint(const char *name, void *socket, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("checkpoint");
    AUTO_JSON struct json_object *reply = NULL;
    json_set_text(message, "name", name);
    int result = control_client_call(*(int *)socket, message, &reply, error);
    return result < 0 ? result : (int)json_get_int(reply, "checkpoint");
}

static void print_json(const struct difference *difference, const struct step *step)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "path", difference->path);
    json_set_text(object, "change", review_word(difference));
    json_set_text(object, "result", fate_names[step->outcome]);
    json_set_text(object, "reason", step->reason);
    json_print_line(object);
}

static void print_step(const struct audit_run *run, const struct difference *difference,
                       const struct step *step, bool dry_run)
{
    AUTO_FREE char *shown = diff_show_path(run, difference->path);
    AUTO_FREE char *path = text_safe(shown);
    AUTO_FREE char *reason = text_safe(step->reason ? step->reason : "");
    const char *slash = S_ISDIR(difference->wanted.facts.mode ?: difference->disk.mode) ? "/" : "";
    if (step->outcome != OUTCOME_RESTORED)
        printf("%s %s%s: %s\n",
               dry_run                           ? "would keep"
               : step->outcome == OUTCOME_FAILED ? "failed"
                                                 : "kept",
               path, slash, reason);
    else if (dry_run)
        printf("would %s %s%s\n", difference->then ? "restore" : "remove", path, slash);
    else
        printf("%s %s%s\n", difference->then ? "restored" : "removed", path, slash);
}

/* Paths restored inside .git are counted, not listed. */
static void print_steps(const struct audit_run *run, const struct undo *undo, bool dry_run,
                        bool json, size_t *counts)
{
    size_t in_git = 0;
    for (size_t i = 0; i < undo->review.count; i++) {
        const struct difference *difference = &undo->review.items[i];
        const struct step *step = &undo->restore.steps[i];
        counts[step->outcome]++;
        if (step->outcome != OUTCOME_SKIPPED && json)
            print_json(difference, step);
        else if (step->outcome == OUTCOME_RESTORED && git_is_internal(difference->path))
            in_git++;
        else if (step->outcome != OUTCOME_SKIPPED && step->outcome != OUTCOME_HELD)
            print_step(run, difference, step, dry_run);
    }
    if (in_git)
        printf("%s %zu within .git\n", dry_run ? "would restore" : "restored", in_git);
}

static void print_total(const struct audit_run *run, const struct undo *undo, bool dry_run,
                        const size_t *counts)
{
    AUTO_FREE char *label = text_safe(undo->point.label);
    size_t done = counts[OUTCOME_RESTORED];
    if (counts[OUTCOME_HELD])
        puts("New git objects stay, since somebody else has used the repository.");
    if (done)
        printf("%zu path%s %s back to %s.\n", done, done == 1 ? "" : "s",
               dry_run ? "would go" : "went", label);
    else if (!counts[OUTCOME_KEPT] && !counts[OUTCOME_LOST] && !counts[OUTCOME_FAILED])
        printf("Nothing to undo since %s.\n", label);
    if (undo->before)
        printf("To take this back: gatehouse undo %" PRId64 " --to %d\n", run->id, undo->before);
}

static int check_paths(const struct undo *undo, const struct string_list *paths,
                       struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        bool known = faccessat(AT_FDCWD, paths->items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        for (size_t j = 0; j < undo->review.count && !known; j++)
            known = path_within(undo->review.items[j].path, paths->items[i]);
        if (!known)
            return error_message(error, ENOENT, "%s does not exist, and did not at %s",
                                 paths->items[i], undo->point.label);
    }
    return 0;
}

static void note_undo(const struct run_operands *operands, const struct undo *undo, size_t done)
{
    struct error error;
    AUTO_FREE char *who = control_client_who();
    AUTO_FREE char *text = string_format("%s took %zu paths of run %" PRId64 " back to %s", who,
                                         done, operands->run->id, undo->point.label);
    if (audit_note(operands->audit, operands->run->id, "undo", text, &error) < 0)
        error_print(&error);
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_RUN_OPERANDS struct run_operands operands = { 0 };
    AUTO_UNDO struct undo undo = { .reading = NO_READING };
    AUTO_FD int socket = -1;
    struct undo_options options = {
        .to = arguments_value(arguments, "to"),
        .paths = &operands.paths,
        .dry_run = arguments_flag(arguments, "dry-run"),
        .force = arguments_flag(arguments, "force"),
        .data = &socket,
    };
    int result = run_operands_read(arguments, ANY_NUMBER, &operands, error);
    if (result < 0 || (result = hold_run(operands.run->id, &socket, error)) < 0)
        return result;
    if (socket >= 0)
        options.checkpoint = ask_for_checkpoint;
    else if (text_equal(operands.run->state, "running") && !options.dry_run)
        return error_message(error, EBUSY,
                             "run %" PRId64
                             " is running but cannot be reached to pause it; try again, "
                             "with the XDG_RUNTIME_DIR that it has",
                             operands.run->id);
    if ((result = undo_run(operands.audit, operands.run, &options, &undo, error)) < 0)
        return result;
    fd_close(&socket);
    size_t counts[OUTCOME_FAILED + 1] = { 0 };
    bool json = arguments_flag(arguments, "json");
    print_steps(operands.run, &undo, options.dry_run, json, counts);
    if (!json)
        print_total(operands.run, &undo, options.dry_run, counts);
    if (undo.before)
        note_undo(&operands, &undo, counts[OUTCOME_RESTORED]);
    size_t left = counts[OUTCOME_KEPT] + counts[OUTCOME_LOST] + counts[OUTCOME_FAILED];
    if (left)
        return error_message(error, EIO, "%zu path%s %s not restored%s", left, left == 1 ? "" : "s",
                             left == 1 ? "is" : "are",
                             counts[OUTCOME_KEPT] && !options.force
                                 ? "; --force overwrites what somebody else has changed"
                                 : "");
    return check_paths(&undo, &operands.paths, error);
}

const struct subcommand cmd_undo = {
    .name = "undo",
    .operands = "RUN [PATH...]",
    .summary = "Take back what a run has changed",
    .details = "POINT is `start`, a checkpoint's name or number, a time, or the id of an event\n"
               "in `log`, which is undone with all that followed. Where a number could be both,\n"
               "it is the checkpoint's; write event:N for the event.\n\n"
               "A file that somebody else has changed is kept, and the exit status is 1.\n"
               "A live run is paused meanwhile. `--to before-undo` takes the last undo back.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "to", "POINT", "how far back to go (default: start)", 0 },
            { "dry-run", NULL, "say what would be done, and change nothing", 'n' },
            { "force", NULL, "also overwrite what somebody else has changed", 'f' },
            { "json", NULL, "one JSON object for each path", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run,
};
