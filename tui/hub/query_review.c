/* query_review.c - the hub's operations for a run's diff, its report, and undoing it. */
#include "audit/undo/compare.h"
#include "audit/undo/diff.h"
#include "audit/undo/undo.h"
#include "share/base/hash.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/control_client.h"
#include "tui/client/system_changes.h"
#include "tui/hub/hub_query.h"
#include "tui/work/trial.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { MAX_FILES = 5000, MAX_PATCH = 2 << 20, MAX_OUTPUT = 64 << 20, MAX_SHOWN = 1 << 20 };

static struct json_object *describe_file(const struct audit_run *run, const struct diff *diff,
                                         const struct diff_file *file)
{
    AUTO_FREE char *name = compare_show_path(run, file->path);
    size_t end = file + 1 < diff->files + diff->count ? file[1].patch_start : diff->patch.length;
    struct json_object *object = json_object_new_object();
    json_set_text(object, "name", name);
    json_set_text(object, "path", file->path);
    json_set_text(object, "from", file->from);
    json_set_text(object, "change", file->change);
    json_set_bool(object, "directory", file->directory);
    json_set_bool(object, "changed_since", file->changed_since);
    json_set_int(object, "added", file->lines.added);
    json_set_int(object, "removed", file->lines.removed);
    /* Past the limit, the client asks for each file that it shows. */
    if (end < MAX_PATCH || file == diff->files)
        json_set_bytes(object, "patch", buffer_text(&diff->patch) + file->patch_start,
                       end - file->patch_start);
    return object;
}

static void add_remarks(const struct hub_query *query, const struct diff *diff)
{
    AUTO_STRINGS struct string_list remarks = { 0 };
    string_list_add_all(&remarks, &diff->refs);
    for (enum path_class class = PATH_GIT; class < PATH_CLASSES; class ++)
        if (diff->folded[class])
            string_list_give(&remarks,
                             string_format("%zu %s", diff->folded[class], path_class_label(class)));
    if (diff->count > MAX_FILES)
        string_list_give(&remarks, string_format("%zu more files", diff->count - MAX_FILES));
    if (diff->masked)
        string_list_add(&remarks, "credentials are hidden");
    if (diff->incomplete)
        string_list_add(&remarks, "the journal was full, so later changes are missing");
    json_set_strings(query->reply, "remarks", &remarks);
}

/* The run's system is listed like a file, whose patch is the description of its changes. */
static void add_system(const struct audit_run *run, bool all, struct json_object *files)
{
    AUTO_RUN_LAYER struct run_layer layer = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    struct error ignored;
    if (system_changes_find(run, &layer, &ignored) <= 0)
        return;
    AUTO_FREE char *name = string_format("(system %s)", layer.system.reference);
    system_changes_add_full(&layer, (struct system_changes_options){ .all = all }, &text);
    if (text.length > MAX_PATCH) {
        buffer_resize(&text, MAX_PATCH);
        buffer_add_text(&text, "\n[and more]\n");
    }
    struct json_object *object = json_object_new_object();
    json_set_text(object, "name", name);
    json_set_text(object, "change", "modified");
    json_set_text(object, "patch", text.data);
    json_object_array_add(files, object);
}

/* Of a `run` or one `step`: every file, or the `paths`. With `all`, packages and the like too.
 * Otherwise, of a run whose work waits, it is what a merge would change. */
int query_diff(const struct hub_query *query, struct error *error)
{
    struct audit_run *run;
    AUTO_DIFF struct diff diff = { 0 };
    AUTO_STRINGS struct string_list paths = { 0 };
    json_get_strings(query->message, "paths", &paths);
    const struct diff_options options = { .step = json_get_int(query->message, "step"),
                                          .paths = &paths,
                                          .count_lines = true,
                                          .all = json_get_bool(query->message, "all"),
                                          .max_bytes = MAX_PATCH };
    int64_t id = json_get_int(query->message, "run");
    if (!options.step && !options.all && !paths.count && query_work_diff(query, id, MAX_PATCH))
        return 0;
    int result = hub_query_find_run(query, id, &run, error);
    if (result < 0)
        return result;
    result = trial_diff_make(query->audit, run, &options, &diff, error);
    struct json_object *files = hub_query_add_array(query, "files");
    if (!options.step && !paths.count)
        add_system(run, options.all, files);
    for (size_t i = 0; i < MIN(diff.count, MAX_FILES); i++)
        json_object_array_add(files, describe_file(run, &diff, &diff.files[i]));
    add_remarks(query, &diff);
    audit_run_free(run);
    return result;
}

int hub_query_run_subcommand(const struct string_list *argv, struct buffer *output,
                             struct error *error)
{
    AUTO_FD int file = memfd_create("output", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, file, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, file, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t child = 0;
    int status = 0;
    int result = file < 0 ? -errno
                          : -posix_spawn(&child, "/proc/self/exe", &files, &attributes, argv->items,
                                         environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (result < 0)
        return error_errno(error, result, "cannot start gatehouse %s", argv->items[1]);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    lseek(file, 0, SEEK_SET);
    io_read_all(file, MAX_OUTPUT, output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static void start_words(const struct hub_query *query, const char *name, struct string_list *argv)
{
    int64_t run = json_get_int(query->message, "run");
    string_list_add(argv, "gatehouse");
    string_list_add(argv, name);
    string_list_give(argv, string_format("%" PRId64, MAX(run, 0)));
}

static int reply_with_output(const struct hub_query *query, int status, const struct buffer *output)
{
    AUTO_FREE char *text = string_format("%.*s%s", MAX_SHOWN, buffer_text(output),
                                         output->length > MAX_SHOWN ? "\n[and more]" : "");
    json_set_text(query->reply, "text", text);
    json_set_int(query->reply, "status", status);
    return MIN(status, 0);
}

int query_report(const struct hub_query *query, struct error *error)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    start_words(query, "report", &argv);
    return reply_with_output(query, hub_query_run_subcommand(&argv, &output, error), &output);
}

static int run_undo(const struct hub_query *query, bool dry_run, struct buffer *output,
                    struct error *error)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    int64_t step = json_get_int(query->message, "step");
    start_words(query, "undo", &argv);
    if (step)
        string_list_give(&argv, string_format("--step=%" PRId64, step));
    if (dry_run)
        string_list_add(&argv, "--dry-run");
    return hub_query_run_subcommand(&argv, output, error);
}

static char *name_plan(const struct buffer *plan)
{
    return string_format("%016" PRIx64, stable_hash(buffer_text(plan), plan->length));
}

/* What an undo of a `run` or one `step` would do, a name for that `plan`, and whether it is
 * `empty`. */
int query_try_undo(const struct hub_query *query, struct error *error)
{
    AUTO_BUFFER struct buffer plan = { 0 };
    int status = run_undo(query, true, &plan, error);
    AUTO_FREE char *name = name_plan(&plan);
    json_set_text(query->reply, "plan", name);
    json_set_bool(query->reply, "empty", strstr(buffer_text(&plan), "\n" NOTHING_TO_UNDO));
    return reply_with_output(query, status, &plan);
}

/* Only if the `plan` is still the one that was shown. A live run is held from that check on. */
int query_undo(const struct hub_query *query, struct error *error)
{
    AUTO_JSON struct json_object *hold = control_client_message("pause");
    json_set_bool(hold, "hold", true);
    AUTO_FD int socket = control_client_connect(json_get_int(query->message, "run"), error);
    int result = socket < 0 ? socket : control_client_call(socket, hold, NULL, error);
    if (result < 0 && result != -ENOENT)
        return result;
    AUTO_BUFFER struct buffer plan = { 0 }, output = { 0 };
    if ((result = run_undo(query, true, &plan, error)) < 0)
        return result;
    AUTO_FREE char *name = name_plan(&plan);
    if (!text_equal(name, json_get_name(query->message, "plan")))
        return error_message(error, ESTALE,
                             "more has changed since it was shown; U shows it again");
    return reply_with_output(query, run_undo(query, false, &output, error), &output);
}
