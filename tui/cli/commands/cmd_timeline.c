#include "audit/report/effects_print.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/timeline_text.h"
#include "tui/client/last_run.h"
#include "tui/client/system_changes.h"

static void print_json(const struct audit_run *run, struct effects *effects)
{
    for (size_t i = 0; i < effects_count(effects); i++) {
        AUTO_JSON struct json_object *object = effects_json(run, effects_at(effects, i));
        json_print_line(object);
    }
}

/* Prints the prompts up to this number, skipping the first `done`, and returns how many have now
 * been printed. A prompt may have no steps. */
static size_t print_prompts(const struct timeline_style *style, const struct audit_prompts *prompts,
                            size_t done, int64_t number)
{
    for (; done < prompts->count && prompts->items[done].number <= number; done++) {
        if (done)
            timeline_text_answer(style, &prompts->items[done - 1]);
        putchar('\n');
        timeline_text_prompt(style, &prompts->items[done]);
    }
    return done;
}

static void print_system(const struct audit_run *run)
{
    AUTO_RUN_LAYER struct run_layer layer = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    struct error error;
    int found = system_changes_find(run, &layer, &error);
    if (found < 0)
        error_print(&error);
    if (found <= 0)
        return;
    system_changes_add_brief(&layer, &text);
    printf("\n%s", text.data);
}

static void print_all(const struct timeline_style *style, struct effects *effects)
{
    const struct audit_prompts *prompts = effects_prompts(effects);
    size_t done = 0;
    bool any_claim = prompts->count;
    for (size_t i = 0; i < effects_count(effects); i++) {
        const struct step_effects *entry = effects_at(effects, i);
        AUTO_FREE char *line = entry->step.number ? NULL : effects_print_line(style->run, entry);
        if (line && !*line)
            continue;
        done = print_prompts(style, prompts, done, entry->step.prompt);
        any_claim |= entry->step.from_hook;
        timeline_text_step(style, entry);
        timeline_text_effects(style, entry);
    }
    if (print_prompts(style, prompts, done, INT64_MAX))
        timeline_text_answer(style, &prompts->items[prompts->count - 1]);
    if (!effects_count(effects) && !prompts->count)
        puts("It has no steps, and did nothing but routine; `gatehouse log` has every event.");
    if (style->in_full) {
        puts("\nRoutine, outside any step");
        timeline_text_effects(style, effects_housekeeping(effects));
    }
    print_system(style->run);
    if (any_claim)
        puts("\n\"saw\" is what the kernel saw. The rest is what the agent reported.");
}

static void print_one(const struct timeline_style *style, struct effects *effects)
{
    const struct step_effects *entry = effects_at(effects, 0);
    const struct audit_prompt *prompt = effects_prompt(effects, entry->step.prompt);
    if (prompt)
        timeline_text_prompt(style, prompt);
    timeline_text_step(style, entry);
    timeline_text_effects(style, entry);
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_RUN_OPERANDS struct run_operands operands = { 0 };
    AUTO_EFFECTS struct effects *effects = NULL;
    const char *name = arguments->operands.count ? arguments->operands.items[0] : "last";
    int64_t step = 0;
    int result =
        audit_open(&operands.audit, error)
        ?: last_run_find(operands.audit, name, LAST_OR_ELSEWHERE, &operands.run, error)
        ?: history_options_step(operands.audit, operands.run, arguments, &step, error)
        ?: effects_open(operands.audit, operands.run,
                        (struct effects_options){ step, .last_step = step }, &effects, error);
    if (result < 0)
        return result;
    if (arguments_flag(arguments, "json")) {
        print_json(operands.run, effects);
        return 0;
    }
    struct timeline_style style = { operands.run,
                                    .in_full = step || arguments_flag(arguments, "all") };
    timeline_text_run(&style);
    if (step && effects_count(effects))
        print_one(&style, effects);
    else
        print_all(&style, effects);
    return 0;
}

const struct subcommand cmd_timeline = {
    .name = "timeline",
    .operands = "[RUN]",
    .summary = "Show a run's prompts, their steps, and what each step did",
    .details = "A step is one tool call of the agent, or one command of any other program. Lines\n"
               "that start with `saw` show what the kernel saw. The agent reported the other\n"
               "lines, and could have made them up. `?` marks effects that belong to no step.\n"
               "`diff RUN --step N` shows a step's changes, and `undo RUN --step N` reverts\n"
               "them.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "step", "N", "only this step, with a line for each effect", 0 },
            { "all", NULL, "print a line for each effect, and do not shorten text", 0 },
            { "json", NULL, "one JSON object for each step", 0 },
            { 0 },
        },
    .max_operands = 1,
    .run = run,
};
