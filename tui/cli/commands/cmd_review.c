#include "audit/undo/journal_dir.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/client/last_run.h"
#include "tui/client/worktree_record.h"
#include "tui/work/work_review.h"

#include <inttypes.h>
#include <sys/param.h>

enum { RECENT_MS = 24 * 3600 * 1000 };

static void print_review(struct audit *audit, const struct arguments *arguments, int64_t run,
                         struct work *work)
{
    bool diff = arguments_flag(arguments, "diff");
    const struct work_view view = { diff ? SIZE_MAX : 0, arguments_flag(arguments, "credentials"),
                                    .is_for_review = true,
                                    .no_journal = !arguments->operands.count };
    AUTO_JSON struct json_object *review = work_review_make(audit, run, work, &view);
    if (arguments_flag(arguments, "json"))
        return json_print_line(review);
    AUTO_BUFFER struct buffer text = { 0 };
    unsigned whole = diff || arguments->operands.count ? REVIEW_WHOLE : 0;
    work_review_text(review, whole | (print_has_color() ? REVIEW_COLOR : 0), print_room(0), &text);
    fputs(buffer_text(&text), stdout);
    fflush(stdout);
}

static int review_one(struct audit *audit, const struct arguments *arguments,
                      const struct work_list *list, struct error *error)
{
    const char *text = arguments->operands.items[0];
    struct work *work = NULL;
    struct audit_run *run = NULL;
    int result = work_find(audit, list, text, &work, error);
    if (result == -ENOENT)
        result = last_run_find(audit, text, LAST_HERE_ONLY, &run, error);
    if (result < 0)
        return result;
    print_review(audit, arguments, run ? run->id : work->run, work);
    audit_run_free(run);
    if (!work || !work_waits(work) || work->live || arguments_flag(arguments, "json") ||
        arguments_flag(arguments, "diff"))
        return 0;
    AUTO_FREE char *operand = work_operand(work);
    putchar('\n');
    work_say("Next: gatehouse review %s --diff, gatehouse merge %s, or gatehouse drop %s", operand,
             operand, operand);
    return 0;
}

struct worktree_run {
    int64_t id, ended_ms;
};

struct empty_runs {
    const struct work_list *list;
    char *worktrees;
    struct buffer runs; /* of struct worktree_run */
    int64_t newest_ms;  /* when the last run in any worktree ended */
};

/* A run that changed nothing leaves no worktree, and may be the one that needs a look. */
static int note_if_empty(const struct audit_run *run, void *data)
{
    struct empty_runs *empty = data;
    if (!run->ended_ms || !path_within(run->workspace, empty->worktrees))
        return 0;
    empty->newest_ms = MAX(empty->newest_ms, run->ended_ms);
    if (!work_of_run(empty->list, run->id) && clock_wall_ms() - run->ended_ms < JOURNAL_AGE_MS)
        buffer_add(&empty->runs, &(struct worktree_run){ run->id, run->ended_ms },
                   sizeof(struct worktree_run));
    return 0;
}

/* A day is counted back from the last run and not from now, so that Monday shows Friday's. */
static int review_empty(struct audit *audit, const struct arguments *arguments,
                        const struct work_list *list, struct error *error)
{
    AUTO_FREE char *worktrees = worktree_record_worktrees();
    struct empty_runs empty = { list, .worktrees = worktrees };
    int result = audit_run_each(audit, note_if_empty, &empty, error);
    const struct worktree_run *runs = (const void *)empty.runs.data;
    for (size_t i = 0; i < empty.runs.length / sizeof *runs; i++) {
        if (empty.newest_ms - runs[i].ended_ms > RECENT_MS)
            continue;
        print_review(audit, arguments, runs[i].id, NULL);
        fputs(arguments_flag(arguments, "json") ? "" : "\n", stdout);
    }
    buffer_release(&empty.runs);
    return result;
}

static int review_all(struct audit *audit, const struct arguments *arguments,
                      const struct work_list *list, struct error *error)
{
    bool json = arguments_flag(arguments, "json");
    enum work_state wanted = arguments_flag(arguments, "dropped") ? WORK_DROPPED : WORK_WAITING;
    size_t shown = 0;
    for (struct work *work = list->items; work < list->items + list->count; work++) {
        if (work->live || (work_waits(work) ? WORK_WAITING : work->state) != wanted)
            continue;
        print_review(audit, arguments, work->run, work);
        shown++;
        fputs(json ? "" : "\n", stdout);
    }
    int result = wanted == WORK_WAITING ? review_empty(audit, arguments, list, error) : 0;
    if (json || result < 0)
        return result;
    if (wanted == WORK_DROPPED) {
        puts(shown ? "To bring one back: gatehouse drop --undo RUN" : "No dropped work is kept.");
        return 0;
    }
    for (struct work *work = list->items; work < list->items + list->count; work++)
        if (work->live)
            work_say("Run %" PRId64 " is still working on %s.", work->later_run ?: work->run,
                     work->name);
    puts(shown ? "Next: gatehouse review RUN --diff, gatehouse merge RUN, or gatehouse drop RUN"
               : "No work waits to be merged or dropped.");
    return 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_WORK_LIST struct work_list list = { 0 };
    int result = audit_open(&audit, error) ?: work_list_all(audit, &list, error);
    if (result < 0)
        return result;
    return arguments->operands.count ? review_one(audit, arguments, &list, error)
                                     : review_all(audit, arguments, &list, error);
}

const struct subcommand cmd_review = {
    .name = "review",
    .operands = "[RUN]",
    .summary = "Show the work that waits to be merged or dropped",
    .details = "Shows each finished run's prompt, last answer, refusals, limits and changes.\n"
               "Changed files that you would run later, such as build scripts and CI settings,\n"
               "come first. With RUN, that run is shown in full. `merge` refuses work that has\n"
               "changed since it was shown.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "diff", NULL, "also show what a merge would change, line by line", 0 },
            { "credentials", NULL, "show credentials in the diff instead of REDACTED", 0 },
            { "dropped", NULL, "list the dropped work that can be brought back", 0 },
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .max_operands = 1,
    .run = run,
};
