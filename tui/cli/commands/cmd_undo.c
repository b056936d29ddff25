#include "audit/undo/path_class.h"
#include "audit/undo/undo.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/cli/commands/undo_system.h"
#include "tui/cli/options/history_options.h"
#include "tui/client/control_client.h"

#include <fcntl.h>
#include <inttypes.h>

static const char *const outcome_names[] = {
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

struct undo_printer {
    const struct audit_run *run;
    const struct undo *undo;
    const struct undo_options *options;
    bool json;
    const struct system_undo *system;
};

static bool is_conflict(const struct step *step)
{
    return step->outcome == OUTCOME_KEPT || step->outcome == OUTCOME_LOST;
}

/* When an undo is refused nothing is restored, so only its conflicts are reported. */
static bool is_reported(const struct undo_printer *printer, const struct step *step)
{
    if (printer->undo->refused && !printer->options->dry_run)
        return is_conflict(step);
    return step->outcome != OUTCOME_SKIPPED && (printer->json || step->outcome != OUTCOME_HELD);
}

static struct json_object *step_json(const char *path, const char *change, const struct step *step)
{
    struct json_object *object = json_object_new_object();
    json_set_text(object, "path", path);
    json_set_text(object, "change", change);
    json_set_text(object, "result", outcome_names[step->outcome]);
    json_set_text(object, "reason", step->reason);
    return object;
}

/* verb is restore, remove or move. detail is printed after the name of the file or ref. */
static void print_step(const struct undo_printer *printer, const struct step *step,
                       const char *verb, const char *subject, const char *detail)
{
    bool dry_run = printer->options->dry_run;
    AUTO_FREE char *reason = text_safe(step->reason ?: "");
    if (step->outcome == OUTCOME_RESTORED)
        printf("%s%s%s %s%s%s%s%s\n", dry_run ? "would " : "", verb, dry_run ? "" : "d", subject,
               *detail ? " " : "", detail, *reason ? ", " : "", reason);
    else
        printf("%s %s: %s\n",
               step->outcome == OUTCOME_FAILED ? "failed"
               : printer->undo->refused        ? "conflict"
               : dry_run                       ? "would keep"
                                               : "kept",
               subject, reason);
}

/* Restored files of a folded class, such as packages, are counted and not listed. */
static void print_files(const struct undo_printer *printer)
{
    const struct undo *undo = printer->undo;
    struct path_classifier classifier = path_classifier_of(printer->run);
    size_t folded[PATH_CLASSES] = { 0 };
    for (size_t i = 0; i < undo->review.count; i++) {
        const struct difference *file = &undo->review.items[i];
        const struct step *step = &undo->restore.steps[i];
        if (!is_reported(printer, step))
            continue;
        enum path_class class = path_class_of(&classifier, file->path);
        if (printer->json) {
            AUTO_JSON struct json_object *object = step_json(file->path, review_word(file), step);
            json_print_line(object);
        } else if (step->outcome == OUTCOME_RESTORED && path_class_is_folded(class)) {
            folded[class]++;
        } else {
            AUTO_FREE char *shown = compare_show_path(printer->run, file->path);
            AUTO_FREE char *safe = text_safe(shown);
            bool is_folder = S_ISDIR(file->wanted.facts.mode ?: file->disk.mode);
            AUTO_FREE char *path = string_format("%s%s", safe, is_folder ? "/" : "");
            print_step(printer, step, file->then ? "restore" : "remove", path,
                       file->merged ? "(merged with later changes)" : "");
        }
    }
    for (enum path_class class = 0; class < PATH_CLASSES; class ++)
        if (folded[class])
            printf("%s %zu %s\n", printer->options->dry_run ? "would restore" : "restored",
                   folded[class], path_class_label(class));
}

static void print_git_change(const struct undo_printer *printer, const struct git_change *change)
{
    bool is_ref = !git_change_is_index(change) && (change->now || change->wanted);
    bool moves = is_ref && change->now && change->wanted;
    if (printer->json) {
        const char *word = is_ref ? git_move_word(change) : "modified";
        AUTO_JSON struct json_object *object = step_json(change->path, word, &change->step);
        if (is_ref)
            git_change_add_json(object, change->name, change->now, change->wanted);
        return json_print_line(object);
    }
    AUTO_FREE char *title = git_change_title(change, printer->run);
    AUTO_FREE char *move = is_ref ? git_move_label(change->now, change->wanted) : NULL;
    print_step(printer, &change->step,
               moves            ? "move"
               : change->wanted ? "restore"
                                : "remove",
               title, move ?: "");
}

static size_t count_agent_state(const struct undo_printer *printer)
{
    const struct comparison *review = &printer->undo->review;
    const struct string_list *paths = printer->options->paths;
    size_t count = 0;
    for (const struct difference *file = review->items; file < review->items + review->count;
         file++)
        count += compare_selects(paths, file->path) &&
                 compare_leaves_out(printer->run, paths, file->path, file->by);
    return count;
}

static void print_total(const struct undo_printer *printer)
{
    const struct undo *undo = printer->undo;
    AUTO_FREE char *label = text_safe(undo->point.label);
    size_t done = undo_count(undo, OUTCOME_RESTORED), state = count_agent_state(printer);
    size_t left = undo_count(undo, OUTCOME_KEPT) + undo_count(undo, OUTCOME_LOST) +
                  undo_count(undo, OUTCOME_FAILED);
    if (undo->git.objects_stay && done)
        puts("New git objects stay, since other work in the repository may need them.");
    if (state)
        printf("Left out unless named: %zu in the agent's own state.\n", state);
    if (undo->reading.ephemeral)
        puts("Left out: the workspace, which was --ephemeral.");
    if (done)
        printf("%zu path%s %s back to %s.\n", done, done == 1 ? "" : "s",
               printer->options->dry_run ? "would go" : "went", label);
    bool is_empty =
        !done && !left && !undo->reading.full_ms && !system_undo_has_work(printer->system);
    if (is_empty && printer->options->step)
        printf(NOTHING_TO_UNDO " in step %" PRId64 ".\n", printer->options->step);
    else if (is_empty)
        printf(NOTHING_TO_UNDO " since %s.\n", label);
    if (!printer->options->dry_run && system_undo_print_way_back(printer->system, undo))
        return;
    if (undo->before)
        printf("To take this back: gatehouse undo %" PRId64 " --to %d\n", printer->run->id,
               undo->before);
}

static void print_steps(const struct undo_printer *printer)
{
    const struct undo *undo = printer->undo;
    AUTO_FREE char *shown = path_abbreviate(printer->run->workspace, printer->run->home);
    AUTO_FREE char *workspace = text_safe(shown);
    if (!printer->json)
        printf("Run %" PRId64 ", in %s\n", printer->run->id, workspace);
    print_files(printer);
    for (size_t i = 0; i < undo->git.count; i++)
        if (is_reported(printer, &undo->git.changes[i].step))
            print_git_change(printer, &undo->git.changes[i]);
}

static void print_end(const struct undo_printer *printer)
{
    const struct undo *undo = printer->undo;
    if (!printer->json && !undo->refused)
        print_total(printer);
    fflush(stdout);
    if (undo->reading.full_ms)
        notice_print("the journal was full from %s on, so the run's later changes stay",
                     time_label(undo->reading.full_ms).text);
}

static int check_paths(const struct undo *undo, const struct string_list *paths,
                       struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        bool known = faccessat(AT_FDCWD, paths->items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        for (size_t j = 0; j < undo->review.count && !known; j++)
            known = path_within(undo->review.items[j].path, paths->items[i]);
        for (size_t j = 0; j < undo->git.count && !known; j++)
            known = path_within(undo->git.changes[j].path, paths->items[i]);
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
    AUTO_FREE char *text =
        string_format("%s took %zu path%s of run %" PRId64 " back to %s", who, done,
                      done == 1 ? "" : "s", operands->run->id, undo->point.label);
    if (audit_note(operands->audit, operands->run->id, "undo", text, &error) < 0)
        error_print(&error);
}

static int conclude(const struct undo *undo, const struct undo_options *options,
                    struct error *error)
{
    size_t conflicts = undo_count(undo, OUTCOME_KEPT) + undo_count(undo, OUTCOME_LOST);
    size_t left = undo_count(undo, OUTCOME_FAILED) + (options->skip_conflicts ? 0 : conflicts);
    if (undo->refused)
        return error_message(
            error, EBUSY,
            "nothing %s changed, because not all of it can go back. Name the paths "
            "to restore, or use --skip-conflicts to restore the rest, or --force to "
            "overwrite what %s has changed",
            options->dry_run ? "would be" : "was", options->step ? "later work" : "somebody else");
    if (left)
        return error_message(error, EIO, "%zu path%s not restored", left,
                             left == 1 ? " is" : "s are");
    return check_paths(undo, options->paths, error);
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
        .skip_conflicts = arguments_flag(arguments, "skip-conflicts"),
        .data = &socket,
    };
    if (options.to && arguments_value(arguments, "step"))
        return arguments_refuse(arguments, "give --step or --to, not both");
    int result =
        run_operands_read(arguments, ANY_NUMBER, &operands, error)
            ?: history_options_step(operands.audit, operands.run, arguments, &options.step, error);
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
    AUTO_SYSTEM_UNDO struct system_undo system = { 0 };
    if ((result = system_undo_plan(operands.audit, operands.run, &options, &system, error)) < 0)
        return result;
    if (system.has_files &&
        (result = undo_run(operands.audit, operands.run, &options, &undo, error)) < 0)
        result = system_undo_without_journal(&system, &options, result, error);
    if (result < 0)
        return result;
    fd_close(&socket);
    struct undo_printer printer = { operands.run, &undo, &options,
                                    arguments_flag(arguments, "json"), &system };
    print_steps(&printer);
    if (!undo.refused)
        result = system_undo_apply(&system, operands.audit, &options, printer.json, error);
    print_end(&printer);
    if (undo.before && !undo.refused)
        note_undo(&operands, &undo, undo_count(&undo, OUTCOME_RESTORED));
    return result ?: conclude(&undo, &options, error);
}

const struct subcommand cmd_undo = {
    .name = "undo",
    .operands = "RUN [PATH...]",
    .summary = "Take back what a run has changed",
    .details = "POINT is `start`, a checkpoint's name or number, a time, or the id of an event\n"
               "in `log`. That event and all later ones are undone. A number that could be both\n"
               "a checkpoint and an event means the checkpoint; write event:N for the event.\n"
               "\n"
               "--step undoes one step and keeps later changes, even those to other lines of the\n"
               "same file. A later change to the same lines is a conflict.\n"
               "\n"
               "If somebody else has changed one of the files or branches, undo changes nothing\n"
               "and exits with status 1. The agent's own state files are left alone unless you\n"
               "name them. A live run is paused during the undo. `--to before-undo` reverts the\n"
               "last undo.\n"
               "\n"
               "A run's changes to its system are undone all together, and only after the run\n"
               "has ended. --step, --to and paths leave the system alone. It is a conflict if a\n"
               "later run has built on those changes.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "to", "POINT", "how far back to go (default: start)", 0 },
            { "step", "N", "only this step of `timeline`; later work stays", 0 },
            { "dry-run", NULL, "say what would be done, and change nothing", 'n' },
            { "skip-conflicts", NULL, "restore the rest, and keep what somebody else has changed",
              0 },
            { "force", NULL, "also overwrite what somebody else has changed", 'f' },
            { "json", NULL, "one JSON object for each path", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run,
};
