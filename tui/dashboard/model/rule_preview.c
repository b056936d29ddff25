#include "tui/dashboard/model/rule_preview.h"

#include "share/base/memory.h"

#include <inttypes.h>

enum { MAX_LINES = 1000, MAX_WARNINGS = 4, MAX_EXAMPLES = 3 };

static void add_new(struct string_list *words, struct json_object *string, size_t most)
{
    AUTO_FREE char *text = json_to_text(string);
    if (text && words->count < most && !string_list_contains(words, text))
        string_list_add(words, text);
}

static void add_warning(struct effect *effect, struct json_object *object)
{
    add_new(&effect->warnings, json_get(object, "warning", json_type_string), MAX_WARNINGS);
}

void effect_add_lines(struct effect *effect, struct json_object *reply)
{
    if (!json_get_bool(reply, "ok") && !effect->error)
        effect->error = label_field(reply, "error");
    for (size_t i = 0; i < label_length(reply, "lines") && i < MAX_LINES; i++)
        add_new(&effect->lines, label_item(reply, "lines", i), MAX_LINES);
    add_warning(effect, reply);
}

void effect_add_replay(struct effect *effect, struct json_object *reply)
{
    if (!json_get_bool(reply, "ok") && !effect->replay_error)
        effect->replay_error = label_field(reply, "error");
    effect->replayed = true;
    effect->questions_saved += label_count(reply, "questions_saved");
    effect->refusals_passed += label_count(reply, "refusals_passed");
    effect->work_blocked += label_count(reply, "work_blocked");
    for (size_t i = 0; i < MAX_EXAMPLES && i < label_length(reply, "examples"); i++)
        add_new(&effect->examples, label_item(reply, "examples", i), MAX_EXAMPLES);
    add_warning(effect, reply);
}

void effect_describe_past(const struct effect *effect, struct page *page)
{
    if (effect->replay_error || !effect->replayed) {
        page_add(page, "Replay", effect->replayed ? STYLE_WARN : STYLE_DIM,
                 effect->replay_error ?: "reading the history...");
        return;
    }
    page_format(
        page, "Replay", effect->refusals_passed || effect->work_blocked ? STYLE_WARN : STYLE_PLAIN,
        "%" PRId64 " question%s saved; %" PRId64 " past refusal%s would pass; %" PRId64
        " would be blocked",
        effect->questions_saved, label_plural(effect->questions_saved), effect->refusals_passed,
        label_plural(effect->refusals_passed), effect->work_blocked);
    for (size_t i = 0; i < effect->examples.count; i++) {
        page_add(page, "", STYLE_DIM, effect->examples.items[i]);
        page_limit(page, 1);
    }
}

void effect_release(struct effect *effect)
{
    string_list_release(&effect->lines);
    string_list_release(&effect->warnings);
    string_list_release(&effect->examples);
    free(effect->error);
    free(effect->replay_error);
    *effect = (struct effect){ 0 };
}
