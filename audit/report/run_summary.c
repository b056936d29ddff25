#include "audit/report/run_summary.h"

#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum { MAX_READERS = 3, MAX_FINDINGS_OF_A_KIND = 2000 };

static void *grow(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : memory_resize(items, count * 2 + 1, size);
}

/* The index that the table has for the text, or else the next one. */
static size_t index_of(struct hash_table *indexes, const char *text)
{
    size_t next = indexes->count;
    const size_t *known = hash_table_get(indexes, text, strlen(text));
    if (!known)
        hash_table_put(indexes, text, strlen(text), memory_copy(&next, sizeof next));
    return known ? *known : next;
}

/* The run's own command line is in the report's heading, so its first word will do. */
static char *command_of(const struct audit_run *run, struct json_object *item)
{
    char *command = json_get_text(item, "command") ?: string_copy("?");
    if (text_equal(command, run->command))
        command[strcspn(command, " ")] = '\0';
    return command;
}

static void add_reader(struct exposed_secret *secret, const struct audit_run *run,
                       struct json_object *read)
{
    if (secret->reader_count++ < MAX_READERS)
        string_list_give(&secret->readers, command_of(run, read));
}

static void add_host(struct exposure *exposure, const struct audit_run *run,
                     struct hash_table *indexes, struct json_object *sent)
{
    static const char *const sums[] = { "connections", "bytes_out", "uncounted" };
    AUTO_FREE char *target = json_get_text(sent, "target");
    size_t index = index_of(indexes, target);
    if (index == exposure->host_count) {
        exposure->hosts = grow(exposure->hosts, exposure->host_count++, sizeof *exposure->hosts);
        exposure->hosts[index] =
            (struct exposed_host){ TAKE(target), json_object_get(sent), command_of(run, sent), 1 };
        return;
    }
    struct exposed_host *host = &exposure->hosts[index];
    for (size_t i = 0; i < COUNT_OF(sums) && exposure->secret_count == 1; i++)
        json_set_int(host->sent, sums[i],
                     json_get_int(host->sent, sums[i]) + json_get_int(sent, sums[i]));
    host->secrets = exposure->secret_count;
}

/* What was sent after a secret was sent after the earlier ones too, so the first has the sums. */
void exposure_find(struct exposure *exposure, const struct audit_run *run,
                   const struct report *report)
{
    struct hash_table secrets = { 0 }, hosts = { 0 };
    const struct tally *last = NULL;
    *exposure = (struct exposure){ 0 };
    TALLY_EACH(secret, &report->lists[REPORT_SECRETS])
    {
        const struct tally *sent = report_sent(report, secret);
        if (!sent->count)
            continue;
        AUTO_FREE char *path = json_get_text(secret, "path");
        size_t index = index_of(&secrets, path);
        if (index < exposure->secret_count) {
            add_reader(&exposure->secrets[index], run, secret);
            continue;
        }
        exposure->secrets =
            grow(exposure->secrets, exposure->secret_count++, sizeof *exposure->secrets);
        exposure->secrets[index] =
            (struct exposed_secret){ TAKE(path), .first = json_object_get(secret) };
        add_reader(&exposure->secrets[index], run, secret);
        for (size_t i = 0; sent == last && i < exposure->host_count; i++)
            exposure->hosts[i].secrets += exposure->hosts[i].secrets == index;
        if (sent == last)
            continue;
        last = sent;
        TALLY_EACH(connection, sent)
        {
            add_host(exposure, run, &hosts, connection);
        }
    }
    hash_table_release(&secrets, free);
    hash_table_release(&hosts, free);
}

void exposure_release(struct exposure *exposure)
{
    for (size_t i = 0; i < exposure->secret_count; i++) {
        free(exposure->secrets[i].path);
        string_list_release(&exposure->secrets[i].readers);
        json_release(&exposure->secrets[i].first);
    }
    for (size_t i = 0; i < exposure->host_count; i++) {
        free(exposure->hosts[i].target);
        free(exposure->hosts[i].sender);
        json_release(&exposure->hosts[i].sent);
    }
    free(exposure->secrets);
    free(exposure->hosts);
    *exposure = (struct exposure){ 0 };
}

/* Takes over text. */
static void add_finding(struct run_summary *summary, enum effect_kind kind, int64_t step,
                        char *text)
{
    size_t index = effects_find(summary->effects, step);
    int64_t prompt = index == SIZE_MAX ? 0 : effects_at(summary->effects, index)->step.prompt;
    char *where = !step    ? string_copy(kind == EFFECT_KINDS ? "note" : "no step")
                  : prompt ? string_format("prompt %" PRId64 ", step %" PRId64, prompt, step)
                           : string_format("step %" PRId64, step);
    summary->findings = grow(summary->findings, summary->finding_count, sizeof *summary->findings);
    summary->findings[summary->finding_count++] =
        (struct finding){ kind, step, .where = where, .text = text };
}

static bool lists(const struct step_effects *entry, enum effect_kind kind, const char *verb,
                  const char *target)
{
    EFFECTS_EACH (effect, entry, kind)
        if ((!verb || text_equal(effect->verb, verb)) && text_equal(effect->target, target))
            return true;
    return false;
}

/* Of an agent that reports its steps, a change or a connection outside them is odd in itself. */
static bool needs_a_look(const struct run_summary *summary, const struct step_effects *entry,
                         enum effect_kind kind, const struct effect *effect)
{
    bool is_unaccounted = !entry->step.number && effects_prompts(summary->effects)->count;
    switch (kind) {
    case EFFECT_SECRET:
        return text_equal(effect->verb, "read");
    case EFFECT_REFUSAL:
        return true;
    case EFFECT_APPROVAL:
        return !lists(entry, EFFECT_SECRET, "read", effect->target);
    case EFFECT_CHANGE:
        return (is_unaccounted || effect->guarded ||
                !path_within(effect->target, summary->run->workspace)) &&
               !lists(entry, EFFECT_APPROVAL, NULL, effect->target);
    case EFFECT_HOST:
    case EFFECT_BRANCH:
        return is_unaccounted;
    default:
        return text_equal(effect->verb, "outside");
    }
}

/* Each step's change or approval is a finding of its own. Other repeats are counted in the first,
 * of which there is one within steps and one outside them. */
static void find_effects(struct run_summary *summary, enum effect_kind kind)
{
    struct hash_table seen = { 0 };
    bool repeats = kind != EFFECT_CHANGE && kind != EFFECT_APPROVAL && kind != EFFECT_PROGRAM;
    size_t end = summary->finding_count + MAX_FINDINGS_OF_A_KIND;
    for (size_t i = 0; i < effects_count(summary->effects); i++) {
        const struct step_effects *entry = effects_at(summary->effects, i);
        int64_t step = entry->step.number;
        EFFECTS_EACH (effect, entry, kind) {
            if (!needs_a_look(summary, entry, kind, effect))
                continue;
            AUTO_FREE char *key = string_format("%" PRId64 " %s %s", repeats && step ? 1 : step,
                                                effect->verb ?: "", effect->target);
            const size_t *index = hash_table_get(&seen, key, strlen(key));
            if (index) {
                summary->findings[*index].later_steps += step > 0;
            } else if (summary->finding_count < end) {
                hash_table_put(&seen, key, strlen(key),
                               memory_copy(&summary->finding_count, sizeof *index));
                add_finding(summary, kind, step, effects_print_effect(summary->run, kind, effect));
            }
        }
    }
    for (struct hash_cursor at = { 0 }; hash_table_next(&seen, &at);) {
        struct finding *finding = &summary->findings[*(const size_t *)at.value];
        AUTO_FREE char *where = finding->later_steps ? finding->where : NULL;
        if (where)
            finding->where = string_format("%s and %zu more", where, finding->later_steps);
    }
    hash_table_release(&seen, free);
}

static void find_notes(struct run_summary *summary, const struct tally *notes)
{
    static const char *const routine[] = { "checkpoint", "masked",  "pause",  "credential",
                                           "known",      "publish", "startup" };
    TALLY_EACH(note, notes)
    {
        const char *op = json_get_name(note, "op");
        size_t i = 0;
        while (i < COUNT_OF(routine) && !text_equal(op, routine[i]))
            i++;
        AUTO_FREE char *target = json_get_text(note, "target");
        bool is_rule = text_equal(json_get_name(note, "kind"), "rule");
        bool names_itself = text_equal(op, "system") && text_starts(target ?: "", "system ");
        AUTO_FREE char *text = names_itself ? string_copy(target)
                                            : string_format("%s%s: %s", is_rule ? "rule " : "",
                                                            op ?: "", target ?: "");
        if (i == COUNT_OF(routine))
            add_finding(summary, EFFECT_KINDS, 0, text_safe(text));
    }
}

bool run_summary_covers(const struct run_summary *summary, int64_t started_ms, int64_t ended_ms)
{
    return (!ended_ms || ended_ms >= summary->period.since_ms) &&
           (!summary->period.until_ms || started_ms < summary->period.until_ms);
}

static void add_up(struct run_summary *summary)
{
    const struct audit_prompts *prompts = effects_prompts(summary->effects);
    summary->prompt_count = prompts->count + 1;
    summary->by_prompt = memory_new(summary->prompt_count * sizeof *summary->by_prompt);
    for (size_t i = 0; i < effects_count(summary->effects); i++) {
        const struct step_effects *entry = effects_at(summary->effects, i);
        const struct audit_prompt *prompt = effects_prompt(summary->effects, entry->step.prompt);
        if (!run_summary_covers(summary, entry->step.started_ms, entry->step.ended_ms) &&
            step_effects_is_quiet(entry))
            continue;
        effects_sum_add(&summary->total, entry);
        effects_sum_add(&summary->by_prompt[prompt ? prompt - prompts->items + 1 : 0], entry);
    }
    effects_sum_finish(&summary->total);
    for (size_t i = 0; i < summary->prompt_count; i++)
        effects_sum_finish(&summary->by_prompt[i]);
}

int run_summary_make(struct run_summary *summary, struct audit *audit, const struct audit_run *run,
                     struct period period, const struct report *report, bool reads,
                     struct error *error)
{
    struct effects_options options = { .no_reads = !reads,
                                       .since_ms = period.since_ms,
                                       .until_ms = period.until_ms };
    *summary = (struct run_summary){ run, .period = period };
    int result = effects_open(audit, run, options, &summary->effects, error);
    if (result < 0)
        return result;
    add_up(summary);
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        find_effects(summary, kind);
    find_notes(summary, &report->lists[REPORT_NOTES]);
    return 0;
}

void run_summary_release(struct run_summary *summary)
{
    for (size_t i = 0; i < summary->finding_count; i++) {
        free(summary->findings[i].where);
        free(summary->findings[i].text);
    }
    for (size_t i = 0; i < summary->prompt_count; i++)
        effects_sum_release(&summary->by_prompt[i]);
    free(summary->findings);
    free(summary->by_prompt);
    effects_sum_release(&summary->total);
    effects_close(&summary->effects);
    *summary = (struct run_summary){ 0 };
}

char *run_summary_ending(const struct audit_run *run)
{
    if (text_equal(run->state, "died"))
        return string_copy("its supervisor died, so the last moments may be missing");
    if (!run->ended_ms)
        return string_copy("still running");
    AUTO_FREE char *state = text_safe(run->state);
    AUTO_FREE char *waited =
        run->waited_ms >= 1000
            ? string_format(" (%s of it waiting for answers)", duration_label(run->waited_ms).text)
            : NULL;
    return string_format("%s after %s%s, status %d", state,
                         duration_label(run->ended_ms - run->started_ms).text, waited ?: "",
                         run->status);
}

static void add_count(struct buffer *out, int64_t count, const char *noun)
{
    if (count)
        buffer_add_format(out, "%s%" PRId64 " %s%s", out->length ? ", " : "", count, noun,
                          count == 1 ? "" : "s");
}

char *run_summary_totals(const struct run_summary *summary)
{
    const struct audit_prompts *prompts = effects_prompts(summary->effects);
    struct buffer text = { 0 };
    int64_t covered = 0;
    for (const struct audit_prompt *prompt = prompts->items;
         prompt < prompts->items + prompts->count; prompt++)
        covered += run_summary_covers(summary, prompt->started_ms, prompt->ended_ms);
    add_count(&text, covered, "prompt");
    add_count(&text, summary->total.steps, "step");
    if (summary->total.failed)
        buffer_add_format(&text, " (%" PRId64 " failed)", summary->total.failed);
    AUTO_FREE char *changes = effects_print_changes(&summary->total.total);
    if (*changes)
        buffer_add_format(&text, "%schanged %s", text.length ? "; " : "", changes);
    return buffer_take(&text);
}

char *run_summary_own_hosts(const struct run_summary *summary)
{
    struct buffer text = { 0 };
    EFFECTS_EACH (host, effects_housekeeping(summary->effects), EFFECT_HOST) {
        AUTO_FREE char *line = effects_print_effect(summary->run, EFFECT_HOST, host);
        buffer_add_format(&text, "%s%s", text.length ? "; " : "", line);
    }
    return buffer_take(&text);
}

char *run_summary_traffic(struct json_object *item)
{
    int64_t count = json_get_int(item, "connections"), uncounted = json_get_int(item, "uncounted");
    struct buffer text = { 0 };
    add_count(&text, count, "connection");
    if (uncounted < count)
        buffer_add_format(&text, ", %s%s sent", uncounted ? "at least " : "",
                          size_label(json_get_int(item, "bytes_out")).text);
    else
        buffer_add_text(&text, ", bytes not counted");
    if (uncounted < count && json_get(item, "bytes_in", json_type_int))
        buffer_add_format(&text, ", %s received", size_label(json_get_int(item, "bytes_in")).text);
    return buffer_take(&text);
}
