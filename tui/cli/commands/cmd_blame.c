#include "audit/report/effects_print.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/timeline_text.h"

struct blame_job {
    struct audit *audit;
    const char *path;
    int64_t only_run; /* or 0 */
    bool json;
    bool changes;           /* only */
    struct hash_table runs; /* the ids of those with an event at the path */
    size_t printed;
    struct error *error;
};

static int note_run(const struct audit_row *row, void *data)
{
    struct blame_job *job = data;
    if (path_within(row->target, job->path))
        hash_table_put(&job->runs, &row->run, sizeof row->run, job);
    return 0;
}

static void print_effects(const struct timeline_style *style, const struct step_effects *entry)
{
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        EFFECTS_EACH (effect, entry, kind) {
            AUTO_FREE char *what = effects_print_effect(style->run, kind, effect);
            AUTO_FREE char *command = text_safe(effect->command ?: "");
            AUTO_FREE char *line = string_format("%s%s%s", what, *command ? ", by " : "", command);
            timeline_text_saw(style, kind, line);
        }
}

static int print_steps(struct blame_job *job, const struct audit_run *run, const char *path)
{
    AUTO_EFFECTS struct effects *effects = NULL;
    struct timeline_style style = { .run = run };
    struct effects_options options = { .path = path, .no_reads = job->changes };
    int result = effects_open(job->audit, run, options, &effects, job->error);
    int64_t last_prompt = -1;
    for (size_t i = 0; result == 0 && i < effects_count(effects); i++) {
        const struct step_effects *entry = effects_at(effects, i);
        const struct audit_prompt *prompt = effects_prompt(effects, entry->step.prompt);
        if (job->changes ? !entry->lists[EFFECT_CHANGE].count : step_effects_is_quiet(entry))
            continue;
        if (job->json) {
            AUTO_JSON struct json_object *object = effects_json(run, entry);
            json_print_line(object);
            continue;
        }
        if (last_prompt < 0) {
            fputs(job->printed++ ? "\n" : "", stdout);
            timeline_text_run(&style);
        }
        if (prompt && prompt->number != last_prompt)
            timeline_text_prompt(&style, prompt);
        last_prompt = entry->step.prompt;
        timeline_text_step(&style, entry);
        print_effects(&style, entry);
    }
    return result;
}

/* The name that a path of the project had in the run's worktree; NULL if it was the same. */
static char *path_in_worktree(const struct audit_run *run, const char *path)
{
    if (!run->project || !path_within(path, run->project) || path_within(path, run->workspace) ||
        path_within(run->workspace, run->project))
        return NULL;
    return string_format("%s%s", run->workspace, path + strlen(run->project));
}

static int print_run(const struct audit_run *run, void *data)
{
    struct blame_job *job = data;
    if (job->only_run && job->only_run != run->id)
        return 0;
    AUTO_FREE char *in_worktree = path_in_worktree(run, job->path);
    int result = in_worktree ? print_steps(job, run, in_worktree) : 0;
    if (result == 0 && hash_table_get(&job->runs, &run->id, sizeof run->id))
        result = print_steps(job, run, job->path);
    return result;
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_FREE char *folder = getcwd(NULL, 0);
    AUTO_FREE char *clean = path_clean(folder ?: "/", arguments->operands.items[0]);
    AUTO_FREE char *path = io_real_path(clean);
    struct blame_job job = { .path = path,
                             .json = arguments_flag(arguments, "json"),
                             .changes = arguments_flag(arguments, "changes"),
                             .error = error };
    struct audit_filter filter = { .kinds = 1U << KIND_WRITE | (job.changes ? 0 : 1U << KIND_READ),
                                   .match = path,
                                   .no_command = true };
    int result = audit_open(&audit, error);
    if (result || (result = history_options_filter(audit, arguments, &filter, error)))
        return result;
    job.audit = audit;
    job.only_run = filter.run;
    result = audit_query(audit, &filter, note_run, &job, error)
                 ?: audit_run_each(audit, print_run, &job, error);
    hash_table_release(&job.runs, NULL);
    if (result == 0 && !job.printed && !job.json)
        notice_print("no run in the history has %s %s", job.changes ? "changed" : "read or changed",
                     path);
    return result;
}

const struct subcommand cmd_blame = {
    .name = "blame",
    .operands = "PATH",
    .summary = "Show which runs, prompts and steps read or changed a file",
    .details = "Lists the oldest first, and includes refused attempts. A folder stands for\n"
               "everything in it, and runs in the project's worktrees are included. The file\n"
               "does not have to exist any more.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "run", "RUN", "only this run: an id, a name or last", 0 },
            { "changes", NULL, "only the steps that changed it", 0 },
            { "json", NULL, "one JSON object for each step, as `timeline` prints it", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
