#include "tui/hub/step_json.h"

#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/hub/hub.h"

enum { MAX_BRIEF = 400, MANY_DELETED = 5 };

void step_json_set_brief(struct json_object *object, const char *key, const char *text)
{
    if (!text)
        return;
    size_t length = strnlen(text, MAX_BRIEF);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    AUTO_FREE char *brief = string_format("%.*s%s", (int)length, text, text[length] ? "..." : "");
    json_set_text(object, key, brief);
}

void step_json_add_part(enum effect_kind kind, const char *text, void *array)
{
    static const char *const names[EFFECT_KINDS + 1] = {
        [EFFECT_SECRET] = "secret",   [EFFECT_REFUSAL] = "refusal", [EFFECT_APPROVAL] = "approval",
        [EFFECT_HOST] = "host",       [EFFECT_CHANGE] = "change",   [EFFECT_BRANCH] = "branch",
        [EFFECT_PACKAGE] = "package", [EFFECT_PROGRAM] = "program", [EFFECT_READ] = "read",
        [EFFECT_KINDS] = "counts",
    };
    struct json_object *part = json_object_new_object();
    json_set_text(part, "kind", names[kind]);
    json_set_text(part, "text", text);
    json_object_array_add(array, part);
}

static bool reaches_new_host(const struct step_effects *effects, size_t index,
                             struct earlier_steps *context)
{
    bool any = false;
    for (const struct effect *host = effects->lists[EFFECT_HOST].first; host; host = host->next) {
        size_t size = strlen(host->target);
        uintptr_t first = (uintptr_t)hash_table_get(&context->hosts, host->target, size);
        if (!first)
            hash_table_put(&context->hosts, host->target, size, (void *)(first = index + 1));
        any |= first == index + 1;
    }
    return any;
}

static enum step_rank rank_of(const struct audit_run *run, const struct step_effects *effects,
                              size_t index, struct earlier_steps *context)
{
    const struct effect_list *lists = effects->lists;
    bool secret = false, beyond_project = false;
    size_t deleted = 0;
    for (const struct effect *read = lists[EFFECT_SECRET].first; read; read = read->next)
        secret |= !text_equal(read->verb, "masked");
    for (const struct effect *change = lists[EFFECT_CHANGE].first; change; change = change->next) {
        beyond_project |= change->guarded || !path_within(change->target, run->workspace);
        deleted += text_equal(change->verb, "deleted");
    }
    if (secret && (!context->first_secret || index < context->first_secret))
        context->first_secret = index + 1;
    bool new_host = reaches_new_host(effects, index, context);
    bool after_secret = context->first_secret && context->first_secret <= index;
    if (secret && lists[EFFECT_HOST].count)
        return RANK_ALARM;
    if (secret || beyond_project || (new_host && after_secret))
        return RANK_RISK;
    bool asked = lists[EFFECT_REFUSAL].count || lists[EFFECT_APPROVAL].count;
    return asked || new_host || lists[EFFECT_SECRET].count || deleted >= MANY_DELETED
               ? RANK_NOTABLE
               : RANK_ROUTINE;
}

struct json_object *step_json(const struct audit_run *run, const struct step_effects *effects,
                              size_t index, struct earlier_steps *context)
{
    const struct audit_step *step = &effects->step;
    AUTO_FREE char *title = effects_print_title(run, effects);
    AUTO_FREE char *status = effects_print_status(effects);
    struct json_object *object = json_object_new_object(), *parts = json_object_new_array();
    json_set_int(object, "index", (int64_t)index);
    json_set_int(object, "step", step->number);
    json_set_int(object, "prompt", step->prompt);
    step_json_set_brief(object, "tool", step->tool);
    step_json_set_brief(object, "title", title);
    json_set_text(object, "status", status);
    json_set_int(object, "started_ms", step->started_ms);
    json_set_int(object, "ended_ms", step->ended_ms);
    json_set_int(object, "rank", rank_of(run, effects, index, context));
    effects_print_parts(run, effects, step_json_add_part, parts);
    json_object_object_add(object, "parts", parts);
    return object;
}

void earlier_steps_release(struct earlier_steps *context)
{
    hash_table_release(&context->hosts, NULL);
    *context = (struct earlier_steps){ 0 };
}
