#include "tui/dashboard/answers/rule_choices.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

#include <inttypes.h>

enum { MAX_PATTERNS = 16, MAX_BATCHES = 200 };
enum { MAX_LINES = 1000, MAX_WARNINGS = 4, MAX_EXAMPLES = 3 };

static void add_new(struct string_list *words, struct json_object *string, size_t max)
{
    AUTO_FREE char *text = json_to_text(string);
    if (text && words->count < max && !string_list_contains(words, text))
        string_list_add(words, text);
}

static void add_warning(struct rule_preview *preview, struct json_object *object)
{
    add_new(&preview->warnings, json_get(object, "warning", json_type_string), MAX_WARNINGS);
}

static void rule_preview_add_lines(struct rule_preview *preview, struct json_object *reply)
{
    if (!json_get_bool(reply, "ok") && !preview->error)
        preview->error = label_field(reply, "error");
    for (size_t i = 0; i < label_length(reply, "lines") && i < MAX_LINES; i++)
        add_new(&preview->lines, label_item(reply, "lines", i), MAX_LINES);
    add_warning(preview, reply);
}

void rule_preview_add_replay(struct rule_preview *preview, struct json_object *reply)
{
    if (!json_get_bool(reply, "ok") && !preview->replay_error)
        preview->replay_error = label_field(reply, "error");
    preview->replayed = true;
    preview->questions_saved += label_count(reply, "questions_saved");
    preview->refusals_passed += label_count(reply, "refusals_passed");
    preview->work_blocked += label_count(reply, "work_blocked");
    for (size_t i = 0; i < MAX_EXAMPLES && i < label_length(reply, "examples"); i++)
        add_new(&preview->examples, label_item(reply, "examples", i), MAX_EXAMPLES);
    add_warning(preview, reply);
}

void rule_preview_describe_replay(const struct rule_preview *preview, struct page *page)
{
    if (preview->replay_error || !preview->replayed) {
        page_add(page, "Replay", preview->replayed ? STYLE_WARN : STYLE_DIM,
                 preview->replay_error ?: "reading the history...");
        return;
    }
    page_format(page, "Replay",
                preview->refusals_passed || preview->work_blocked ? STYLE_WARN : STYLE_PLAIN,
                "%" PRId64 " question%s saved; %" PRId64 " past refusal%s would pass; %" PRId64
                " would be blocked",
                preview->questions_saved, label_plural(preview->questions_saved),
                preview->refusals_passed, label_plural(preview->refusals_passed),
                preview->work_blocked);
    for (size_t i = 0; i < preview->examples.count; i++) {
        page_add(page, "", STYLE_DIM, preview->examples.items[i]);
        page_limit(page, 1);
    }
}

void rule_preview_release(struct rule_preview *preview)
{
    string_list_release(&preview->lines);
    string_list_release(&preview->warnings);
    string_list_release(&preview->examples);
    free(preview->error);
    free(preview->replay_error);
    *preview = (struct rule_preview){ 0 };
}

static void add_offer(struct rule_choices *choices, int64_t serial, struct json_object *request)
{
    struct pattern_offer offer = { .serial = serial };
    for (size_t i = 0; i < MIN(label_length(request, "patterns"), MAX_PATTERNS); i++)
        string_list_give(&offer.patterns,
                         json_to_text(label_item(request, "patterns", i)) ?: string_copy(""));
    /* Only real access to a secret is kept to the program that asks. */
    if (choices->verdict == VERDICT_ALLOW && !choices->masked)
        offer.first = (int)MIN(label_count(request, "suggested"), MAX_PATTERNS);
    else if (json_get_bool(request, "sensitive"))
        offer.first = (int)offer.patterns.count - 1;
    choices->offers = memory_resize(choices->offers, choices->count + 1, sizeof offer);
    choices->offers[choices->count++] = offer;
    choices->sensitive |= json_get_bool(request, "sensitive");
    AUTO_FREE char *warning = label_field(request, "warning");
    if (*warning && choices->warnings.count < 4 &&
        !string_list_contains(&choices->warnings, warning))
        string_list_add(&choices->warnings, warning);
}

static const char *pattern_at(const struct pattern_offer *offer, int step)
{
    int last = (int)offer->patterns.count - 1;
    return last < 0 ? NULL : offer->patterns.items[MAX(MIN(offer->first + step, last), 0)];
}

static bool all_agree(const struct rule_choices *choices, int step)
{
    for (size_t i = 1; i < choices->count; i++)
        if (!text_equal(pattern_at(&choices->offers[i], step),
                        pattern_at(&choices->offers[0], step)))
            return false;
    return true;
}

void rule_choices_add_requests(struct rule_choices *choices, const struct request_list *requests,
                               const struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++) {
        const struct queued_request *entry = requests_by_serial(requests, selection->serials[i]);
        AUTO_JSON struct json_object *request = entry ? requests_parse(entry) : NULL;
        if (request)
            add_offer(choices, entry->serial, request);
    }
    /* Widen by one step if that gives the whole group a single rule. Any more is up to the user. */
    if (!all_agree(choices, 0) && all_agree(choices, 1))
        choices->step = 1;
}

bool rule_choices_step(struct rule_choices *choices, int direction)
{
    bool changes = choices->pattern != NULL;
    for (size_t i = 0; i < choices->count && !changes; i++)
        changes = pattern_at(&choices->offers[i], choices->step) !=
                  pattern_at(&choices->offers[i], choices->step + direction);
    if (changes && !choices->pattern)
        choices->step += direction;
    free(TAKE(choices->pattern));
    return changes;
}

const char *rule_choices_pattern(const struct rule_choices *choices)
{
    if (choices->pattern || !choices->count)
        return choices->pattern;
    return pattern_at(&choices->offers[0], choices->step);
}

static const char *lifetime_text(const struct rule_choices *choices)
{
    const char *names[] = { [FOR_ONCE] = "once",
                            [FOR_RUN] = "run",
                            [FOR_PROJECT] = "project",
                            [FOR_ALWAYS] = "always",
                            [FOR_DURATION] = choices->duration };
    return names[choices->lifetime];
}

/* The choices that a reply is for; NULL if they have changed or the editor has closed. */
static struct rule_choices *choices_for(struct dashboard *dashboard, const struct hub_call *call)
{
    return dashboard->choices && dashboard->choices->token == call->token ? dashboard->choices
                                                                          : NULL;
}

static void on_covers(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    if (choices_for(dashboard, call))
        dashboard->choices->preview.waiting += label_length(reply, "covers");
}

static void on_replay(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    if (choices_for(dashboard, call))
        rule_preview_add_replay(&dashboard->choices->preview, reply);
}

/* Whether a rule saved through the run `from` would apply to the run `to`. */
static bool rule_applies(const struct rule_choices *choices, const struct known_run *from,
                         const struct known_run *to)
{
    if (!from || from->link != to->link || choices->lifetime == FOR_RUN)
        return from == to;
    return choices->lifetime == FOR_ALWAYS || text_equal(from->project, to->project);
}

static struct json_object *lines_message(const struct dashboard *dashboard,
                                         const struct rule_choices *choices,
                                         const struct known_run *run, const char *op)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    for (size_t i = 0; i < choices->batches.count; i++) {
        const struct run_batch *batch = &choices->batches.items[i];
        if (rule_applies(choices, known_runs_by_serial(&dashboard->runs, batch->run), run))
            string_list_add_all(&lines, &batch->lines);
    }
    if (!lines.count)
        return NULL;
    struct json_object *message = hub_link_message(op);
    json_set_strings(message, "lines", &lines);
    return message;
}

static void ask_replay(struct hub_link *link, struct json_object *message, int64_t run,
                       const struct rule_choices *choices)
{
    json_set_int(message, "run", run);
    json_set_text(message, "for", lifetime_text(choices));
    json_set_int(message, "round", choices->token);
    hub_link_call(link, message,
                  (struct hub_call){ .replied = on_replay, .token = choices->token });
}

static void ask_preview(struct dashboard *dashboard, const struct rule_choices *choices)
{
    for (size_t i = 0; i < dashboard->runs.count; i++) {
        const struct known_run *run = dashboard->runs.items[i];
        struct json_object *message =
            run->waiting ? lines_message(dashboard, choices, run, "covers") : NULL;
        if (message)
            hub_link_call(
                run->link, message,
                (struct hub_call){ .replied = on_covers, .run = run->id, .token = choices->token });
    }
    /* Replay once for each set of runs that share rules, through the first run of the set. */
    const struct run_batch *batches = choices->batches.items;
    for (size_t i = 0; i < choices->batches.count; i++) {
        const struct known_run *run = known_runs_by_serial(&dashboard->runs, batches[i].run);
        bool first = run != NULL;
        for (size_t before = 0; first && before < i; before++)
            first = !rule_applies(choices,
                                  known_runs_by_serial(&dashboard->runs, batches[before].run), run);
        struct json_object *message =
            first ? lines_message(dashboard, choices, run, "replay") : NULL;
        if (message)
            ask_replay(run->link, message, run->id, choices);
    }
}

static void on_tried(struct dashboard *dashboard, const struct hub_call *call,
                     struct json_object *reply)
{
    struct rule_choices *choices = choices_for(dashboard, call);
    if (!choices)
        return;
    rule_preview_add_lines(&choices->preview, reply);
    json_get_strings(reply, "lines", &choices->batches.items[call->index].lines);
    if (!--choices->awaited && !choices->preview.error)
        ask_preview(dashboard, choices);
}

static struct json_object *row_message(const struct rule_choices *choices, const char *op)
{
    struct json_object *message = hub_link_message(op);
    json_set_int(message, "id", choices->row);
    json_set_text(message, "verdict", verdict_name(choices->verdict));
    json_set_text(message, "pattern", rule_choices_pattern(choices));
    json_set_text(message, "for", lifetime_text(choices));
    json_set_text(message, "reason", choices->reason);
    return message;
}

static void on_row_tried(struct dashboard *dashboard, const struct hub_call *call,
                         struct json_object *reply)
{
    struct rule_choices *choices = choices_for(dashboard, call);
    if (!choices)
        return;
    choices->awaited = 0;
    if (!choices->count && json_get_bool(reply, "ok"))
        add_offer(choices, 0, reply);
    rule_preview_add_lines(&choices->preview, reply);
    if (choices->preview.error)
        return;
    struct json_object *message = hub_link_message("replay");
    json_set_strings(message, "lines", &choices->preview.lines);
    ask_replay(call->link, message, json_get_int(reply, "run"), choices);
}

static void make_batches(struct dashboard *dashboard, struct rule_choices *choices)
{
    run_batches_release(&choices->batches);
    for (size_t i = 0; i < choices->count && choices->batches.count <= MAX_BATCHES; i++) {
        const struct pattern_offer *offer = &choices->offers[i];
        const struct queued_request *entry =
            requests_by_serial(&dashboard->requests, offer->serial);
        const char *pattern = choices->pattern ?: pattern_at(offer, choices->step);
        if (entry)
            run_batches_add(&choices->batches, entry,
                            choices->lifetime == FOR_ONCE ? NULL : pattern);
    }
    if (choices->batches.count > MAX_BATCHES)
        choices->preview.error = string_format("that is over %d rules; ] widens", MAX_BATCHES);
    else if (!choices->batches.count)
        choices->preview.error = string_copy("it no longer waits");
}

void rule_choices_try(struct dashboard *dashboard, struct rule_choices *choices)
{
    struct hub_call call = { .replied = on_row_tried,
                             .token = choices->token = ++dashboard->last_token };
    rule_preview_release(&choices->preview);
    choices->awaited = choices->row != 0;
    if (choices->row) {
        hub_link_call(choices->link, row_message(choices, "try_row"), call);
        return;
    }
    make_batches(dashboard, choices);
    if (choices->preview.error || choices->lifetime == FOR_ONCE)
        return;
    call.replied = on_tried;
    for (; call.index < choices->batches.count; call.index++) {
        const struct run_batch *batch = &choices->batches.items[call.index];
        const struct known_run *run = known_runs_by_serial(&dashboard->runs, batch->run);
        call.run = run->id;
        struct json_object *message = run_batch_message(dashboard, batch, "try", choices->verdict);
        json_set_bool(message, "masked", choices->masked);
        hub_link_call(run->link, message, call);
        choices->awaited++;
    }
}

void rule_choices_save(struct dashboard *dashboard, struct rule_choices *choices)
{
    if (choices->row)
        send_answers_save_rule(dashboard, choices->link, row_message(choices, "save_row"));
    else
        send_answers(dashboard, &choices->batches,
                     (struct answer_fields){ choices->verdict, choices->masked,
                                             lifetime_text(choices), choices->reason });
}

void rule_choices_release(struct rule_choices *choices)
{
    for (size_t i = 0; i < choices->count; i++)
        string_list_release(&choices->offers[i].patterns);
    free(choices->offers);
    free(choices->duration);
    free(choices->reason);
    free(choices->pattern);
    string_list_release(&choices->warnings);
    run_batches_release(&choices->batches);
    rule_preview_release(&choices->preview);
}
