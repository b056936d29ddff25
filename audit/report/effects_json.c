#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "share/base/units.h"

static void set_known(struct json_object *object, const char *key, bool known, int64_t value)
{
    json_object_object_add(object, key, known ? json_object_new_int64(value) : NULL);
}

static void add_step(struct json_object *object, const struct step_effects *effects)
{
    const struct audit_step *step = &effects->step;
    json_set_int(object, "step", step->number);
    json_set_text(object, "time", time_label(step->started_ms).text);
    json_set_int(object, "time_ms", step->started_ms);
    json_set_int(object, "prompt_number", step->prompt);
    json_set_text(object, "prompt", effects->prompt);
    json_set_text(object, "tool", step->tool);
    json_set_text(object, "summary", step->summary);
    json_set_text(object, "intent", step->intent);
    json_set_text(object, "subagent", step->subagent);
    json_set_text(object, "source", !step->number ? NULL : step->from_hook ? "hook" : "kernel");
    json_set_text(object, "result", step_result_name(step->result));
    set_known(object, "status", step->has_status, step->status);
    set_known(object, "ended_ms", step->ended_ms, step->ended_ms);
    json_set_bool(object, "undone", effects->undone);
}

/* Both names of what was renamed have changed. */
static void add_targets(struct json_object *object, const char *key,
                        const struct step_effects *effects, enum effect_kind kind)
{
    struct json_object *array = json_object_new_array();
    EFFECTS_EACH (effect, effects, kind) {
        if (effect->from)
            json_object_array_add(array, json_from_text(effect->from));
        json_object_array_add(array, json_from_text(effect->target));
    }
    json_object_object_add(object, key, array);
}

static struct json_object *effect_json(enum effect_kind kind, const struct effect *effect)
{
    static const char *const names[EFFECT_KINDS] = {
        "secret", "refusal", "approval", "host", "change", "branch", "package", "program", "read",
    };
    struct json_object *object = json_object_new_object();
    json_set_text(object, "kind", names[kind]);
    json_set_text(object, "op", effect->verb);
    json_set_text(object, "target", effect->target);
    json_set_text(object, "command", effect->command);
    json_set_int(object, "id", effect->id);
    if (kind == EFFECT_CHANGE) {
        json_set_text(object, "from", effect->from);
        json_set_bool(object, "directory", effect->directory);
        json_set_bool(object, "guarded", effect->guarded);
        set_known(object, "added", effect->lines.known, effect->lines.added);
        set_known(object, "removed", effect->lines.known, effect->lines.removed);
    } else {
        json_set_int(object, "count", effect->count);
    }
    if (kind == EFFECT_HOST) {
        json_set_int(object, "bytes_out", effect->bytes_out);
        json_set_int(object, "bytes_in", effect->bytes_in);
    }
    if (effect->reason)
        json_set_text(object, "reason", effect->reason);
    return object;
}

struct json_object *effects_json(const struct audit_run *run, const struct step_effects *effects)
{
    struct json_object *object = json_object_new_object(), *all = json_object_new_array();
    struct json_object *folded = json_object_new_object();
    int64_t omitted = 0;
    json_set_int(object, "run", run->id);
    add_step(object, effects);
    add_targets(object, "changed", effects, EFFECT_CHANGE);
    add_targets(object, "hosts", effects, EFFECT_HOST);
    add_targets(object, "refused", effects, EFFECT_REFUSAL);
    add_targets(object, "read", effects, EFFECT_READ);
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        omitted += (int64_t)effects->lists[kind].omitted;
        EFFECTS_EACH (effect, effects, kind)
            if (kind != EFFECT_READ)
                json_object_array_add(all, effect_json(kind, effect));
    }
    for (enum path_class class = PATH_GIT; class < PATH_CLASSES; class ++)
        json_set_int(folded, path_class_name(class), effects->folded[class]);
    json_object_object_add(object, "effects", all);
    json_object_object_add(object, "folded", folded);
    json_set_int(object, "omitted", omitted);
    return object;
}
