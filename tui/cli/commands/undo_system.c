#include "tui/cli/commands/undo_system.h"

#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/system_upkeep.h"
#include "tui/client/control_client.h"

#include <inttypes.h>

enum { MAX_NAMED_PACKAGES = 5 };

enum undo_target { TO_START, TO_BEFORE_UNDO, TO_OTHER_POINT, TO_NO_POINT };

static enum undo_target find_target(struct audit *audit, const struct audit_run *run,
                                    const char *to)
{
    struct error ignored;
    struct restore_point point;
    if (!to || strcasecmp(to, "start") == 0)
        return TO_START;
    AUTO(journal_load_release) struct loaded_journal reading = NO_READING;
    if (journal_load_open(&reading, audit, run, &ignored) < 0 ||
        journal_load_read(&reading, false, &ignored) < 0 ||
        restore_point_find(audit, run, &reading.records, to, &point, &ignored) < 0)
        return TO_NO_POINT;
    const struct journal_record *last =
        point.index ? &reading.records.items[point.index - 1] : NULL;
    return last && last->type == RECORD_CHECKPOINT && text_equal(last->other, POINT_BEFORE_UNDO)
               ? TO_BEFORE_UNDO
               : TO_OTHER_POINT;
}

static void plan_to_leave(struct system_undo *plan, const struct undo_options *options)
{
    const struct run_layer *layer = &plan->layer;
    const char *part = options->step ? "one step"
                       : options->to ? "a point within the run"
                                     : "paths";
    plan->action = layer->only_caches ? SYSTEM_UNTOUCHED : SYSTEM_STAYS;
    if (layer->place == CHANGES_LIVE)
        error_message(&plan->reason, EBUSY, "they can be undone once the run has ended");
    else
        error_message(&plan->reason, EBUSY,
                      "they go back only as a whole and not for %s; `gatehouse undo %" PRId64
                      "` does that",
                      part, layer->run);
}

int system_undo_plan(struct audit *audit, const struct audit_run *run,
                     const struct undo_options *options, struct system_undo *plan,
                     struct error *error)
{
    struct run_layer *layer = &plan->layer;
    plan->has_files = true;
    int result = system_changes_find(run, layer, error);
    if (result < 0 && (options->skip_conflicts || options->force))
        error_print(error);
    else if (result < 0)
        return result;
    if (result <= 0)
        return 0;
    enum undo_target target = find_target(audit, run, options->to);
    bool is_whole = !options->step && !options->paths->count;
    /* An undo that changed only the system has left no checkpoint. */
    bool lacks_checkpoint = target == TO_NO_POINT && text_equal(options->to, POINT_BEFORE_UNDO);
    if (is_whole && (target == TO_BEFORE_UNDO || lacks_checkpoint) && run_layer_is_undone(layer)) {
        plan->action = SYSTEM_REDO;
        plan->has_files = !lacks_checkpoint;
        result = run_layer_redo(layer, true, &plan->reason);
    } else if (is_whole && target == TO_START && layer->place == CHANGES_IN_SYSTEM) {
        plan->action = SYSTEM_UNDO;
        result = run_layer_undo(layer, true, &plan->reason);
    } else if (layer->place == CHANGES_IN_SYSTEM || layer->place == CHANGES_LIVE) {
        plan_to_leave(plan, options);
    }
    if (result >= 0)
        return 0;
    plan->action = SYSTEM_CONFLICT;
    if (options->skip_conflicts || options->force)
        return 0;
    return error_message(
        error, EBUSY,
        "nothing %s changed, because of system %s: %s. --skip-conflicts leaves the "
        "system as it is and restores the rest",
        options->dry_run ? "would be" : "was", layer->system.reference, plan->reason.message);
}

bool system_undo_has_work(const struct system_undo *plan)
{
    return plan->action == SYSTEM_UNDO || plan->action == SYSTEM_REDO;
}

int system_undo_without_journal(const struct system_undo *plan, const struct undo_options *options,
                                int failure, struct error *error)
{
    if (!system_undo_has_work(plan) || (failure != -ENOTSUP && failure != -ENOENT))
        return failure;
    const struct error cause = *error;
    if (!options->skip_conflicts)
        return error_message(error, failure,
                             "%s. --skip-conflicts takes back only its changes to system %s",
                             cause.message, plan->layer.system.reference);
    error_print(&cause);
    return 0;
}

static void print_json(const struct system_undo *plan)
{
    bool works = system_undo_has_work(plan);
    AUTO_JSON struct json_object *object = layer_changes_to_json(&plan->layer.changes);
    json_set_text(object, "path", "/");
    json_set_text(object, "change", "system");
    json_set_text(object, "system", plan->layer.system.reference);
    json_set_text(object, "result", works ? "restored" : "kept");
    json_set_text(object, "reason", works ? NULL : plan->reason.message);
    json_print_line(object);
}

static char *describe(const struct system_undo *plan, bool dry_run)
{
    const struct run_layer *layer = &plan->layer;
    const char *name = layer->system.reference;
    if (!system_undo_has_work(plan))
        return string_format("The run's changes to system %s %s: %s.", name,
                             plan->action == SYSTEM_STAYS ? "stay" : "are left as they are",
                             plan->reason.message);
    AUTO_FREE char *what = layer->is_described
                               ? layer_changes_describe(&layer->changes, MAX_NAMED_PACKAGES)
                               : string_copy("not recorded");
    const char *verb = plan->action == SYSTEM_UNDO ? (dry_run ? "would take back" : "took back")
                                                   : (dry_run ? "would put back" : "put back");
    return string_format("%s the run's changes to system %s (%s)", verb, name, what);
}

static void note(struct audit *audit, const struct system_undo *plan, const char *text)
{
    struct error error;
    AUTO_FREE char *who = control_client_who();
    AUTO_FREE char *line = string_format("%s %s", who, text);
    if (audit_note(audit, plan->layer.run, "undo", line, &error) < 0)
        error_print(&error);
}

int system_undo_apply(struct system_undo *plan, struct audit *audit,
                      const struct undo_options *options, bool json, struct error *error)
{
    if (plan->action == SYSTEM_UNTOUCHED)
        return 0;
    int result = plan->action == SYSTEM_UNDO ? run_layer_undo(&plan->layer, options->dry_run, error)
                 : plan->action == SYSTEM_REDO
                     ? run_layer_redo(&plan->layer, options->dry_run, error)
                     : 0;
    if (result < 0) {
        plan->action = SYSTEM_UNTOUCHED;
        return error_prefix(error, result, "system %s is as it was", plan->layer.system.reference);
    }
    AUTO_FREE char *text = describe(plan, options->dry_run);
    AUTO_FREE char *safe = text_safe(text);
    if (json)
        print_json(plan);
    else
        puts(safe);
    if (system_undo_has_work(plan) && !options->dry_run)
        note(audit, plan, text);
    bool falls_short = plan->action == SYSTEM_CONFLICT && !options->skip_conflicts;
    return falls_short ? error_message(error, EBUSY, "--force cannot overwrite a system") : 0;
}

bool system_undo_print_way_back(const struct system_undo *plan, const struct undo *undo)
{
    const struct run_layer *layer = &plan->layer;
    if (plan->action == SYSTEM_REDO) {
        printf("To take this back: gatehouse undo %" PRId64 "\n", layer->run);
        return true;
    }
    if (plan->action != SYSTEM_UNDO || undo->before || layer->only_caches)
        return false;
    AUTO_FREE char *name = text_safe(layer->system.reference);
    AUTO_FREE char *label = system_undo_label(layer->run);
    printf("To take this back: gatehouse system restore %s %s\n", name, label);
    return true;
}

void system_undo_release(struct system_undo *plan)
{
    run_layer_release(&plan->layer);
}
