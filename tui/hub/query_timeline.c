/* query_timeline.c - the hub's operations for a run's prompts and steps. */
#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "tui/hub/followed_runs.h"
#include "tui/hub/hub_query.h"

enum { MAX_ENTRIES_A_REPLY = 250, MAX_DETAILS_OF_A_KIND = 200 };

static void add_prompts(const struct hub_query *query, struct followed_run *followed)
{
    const struct audit_prompts *prompts = effects_prompts(followed->effects);
    struct json_object *array = hub_query_add_array(query, "prompts");
    for (size_t i = 0; i < prompts->count; i++) {
        AUTO_JSON struct json_object *prompt = json_object_new_object();
        json_set_int(prompt, "index", (int64_t)i);
        json_set_int(prompt, "prompt", prompts->items[i].number);
        json_set_int(prompt, "started_ms", prompts->items[i].started_ms);
        step_json_set_brief(prompt, "text", prompts->items[i].text);
        step_json_set_brief(prompt, "answer", prompts->items[i].answer);
        if (followed_runs_is_news(&followed->sent_prompts, i, prompt))
            json_object_array_add(array, TAKE(prompt));
    }
}

/* The reply has only what differs from the replies before it, back to the one that was `fresh`.
 * After a reply with `more`, the next goes on from there. */
int query_timeline(const struct hub_query *query, struct error *error)
{
    int64_t run = json_get_int(query->message, "run");
    if (json_get_bool(query->message, "fresh"))
        followed_runs_keep(query->worker, 0);
    struct followed_run *followed = followed_runs_find(query->worker, run);
    if (!followed || followed->unsent == effects_count(followed->effects)) {
        int result = followed_runs_update(query->worker, run, (struct effects_options){ 0 },
                                          &followed, error);
        if (result < 0)
            return result;
        add_prompts(query, followed);
    }
    size_t count = effects_count(followed->effects);
    struct json_object *entries = hub_query_add_array(query, "entries");
    while (followed->unsent < count && json_object_array_length(entries) < MAX_ENTRIES_A_REPLY) {
        size_t index = followed->unsent++;
        AUTO_JSON struct json_object *entry = step_json(
            followed->run, effects_at(followed->effects, index), index, &followed->context);
        if (followed_runs_is_news(&followed->sent_entries, index, entry))
            json_object_array_add(entries, TAKE(entry));
    }
    json_set_bool(query->reply, "more", followed->unsent < count);
    return 0;
}

/* All of a `prompt`, or of the entry with that `index`, in the timeline that was last sent. */
int query_step(const struct hub_query *query, struct error *error)
{
    struct json_object *reply = query->reply;
    struct followed_run *followed =
        followed_runs_find(query->worker, json_get_int(query->message, "run"));
    size_t index = (size_t)json_get_int(query->message, "index");
    int64_t number = json_get_int(query->message, "prompt");
    if (!followed || (!number && index >= effects_count(followed->effects)))
        return error_message(error, ENOENT, "the timeline has changed");
    if (number) {
        const struct audit_prompt *prompt = effects_prompt(followed->effects, number);
        json_set_text(reply, "prompt", prompt ? prompt->text : NULL);
        json_set_text(reply, "answer", prompt ? prompt->answer : NULL);
        return 0;
    }
    const struct step_effects *effects = effects_at(followed->effects, index);
    json_set_text(reply, "prompt", effects->prompt);
    json_set_text(reply, "intent", effects->step.intent);
    json_set_text(reply, "subagent", effects->step.subagent);
    json_set_text(reply, "tool", effects->step.tool);
    json_set_text(reply, "summary", effects->step.summary);
    json_set_bool(reply, "claimed", effects->step.from_hook);
    effects_print_details(followed->run, effects, MAX_DETAILS_OF_A_KIND, step_json_add_part,
                          hub_query_add_array(query, "parts"));
    return 0;
}
