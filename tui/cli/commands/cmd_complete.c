/* The shells' completion scripts call this with the words before the cursor and the one under it.
 * It prints candidates as WORD, a tab and a description; or one line that hands the job to the
 * shell: ":files", or ":command N" where the last N words are another program's command line. */
#include "audit/store/audit_run.h"
#include "share/base/embedded.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/live_runs.h"

#include <inttypes.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct completion {
    const struct subcommand *subcommand;
    const char *start; /* what has been typed of the word */
    struct string_list offered;
};

/* A word that a shell would have to quote is left out, since a run's name can be anything. */
static void offer(struct completion *completion, const char *word, const char *description)
{
    if (!text_starts(word, completion->start) || string_list_contains(&completion->offered, word) ||
        word[strspn(word, LOWER_CASE UPPER_CASE "0123456789-_.")])
        return;
    AUTO_FREE char *safe = text_safe(description ?: "");
    printf("%s\t%s\n", word, safe);
    string_list_add(&completion->offered, word);
}

static int offer_recorded_run(const struct audit_run *run, void *completion)
{
    offer(completion, run->name, run->workspace);
    return 0;
}

static void offer_runs(struct completion *completion)
{
    offer(completion, "last", "this project's newest run");
    AUTO_JSON struct json_object *runs = live_runs_list(true);
    for (size_t i = 0; runs && i < json_object_array_length(runs); i++) {
        struct json_object *run = json_object_array_get_idx(runs, i);
        AUTO_FREE char *id = string_format("%" PRId64, json_get_int(run, "id"));
        offer(completion, json_get_name(run, "name") ?: id, json_get_name(run, "command"));
        offer(completion, id, json_get_name(run, "command"));
    }
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    AUTO_AUDIT struct audit *audit = NULL;
    struct error ignored;
    enum subcommand_group group = completion->subcommand->group;
    if ((group == GROUP_HISTORY || group == GROUP_UNDO) && access(state, F_OK) == 0 &&
        audit_open(&audit, &ignored) == 0)
        audit_run_each(audit, offer_recorded_run, completion, &ignored);
}

static void offer_requests(struct completion *completion)
{
    AUTO_JSON struct json_object *requests = NULL;
    struct error ignored;
    if (live_runs_waiting(&(struct waiting_filter){ .kind = -1 }, false, &requests, &ignored) < 0)
        return;
    for (size_t i = 0; i < json_object_array_length(requests); i++) {
        struct json_object *request = json_object_array_get_idx(requests, i);
        AUTO_FREE char *id = string_format("%" PRId64, json_get_int(request, "id"));
        offer(completion, id, json_get_name(request, "target"));
    }
}

static void offer_profiles(struct completion *completion)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        const char *name = path_name(file->path);
        AUTO_FREE char *stem = memory_copy(name, strcspn(name, "."));
        if (text_ends(name, ".policy"))
            offer(completion, stem, "profile");
    }
}

/* Derives candidates from the usage text of a value or of the operands. For "a|b X|RUN" they are a,
 * b and the runs. */
static void offer_values(struct completion *completion, const char *usage)
{
    AUTO_FREE char *copy = string_copy(usage);
    for (char *rest = copy, *choice; (choice = strsep(&rest, "|"));) {
        choice += strspn(choice, "[ ");
        choice[strcspn(choice, "]. ")] = '\0';
        if (text_equal(choice, "RUN"))
            offer_runs(completion);
        else if (text_equal(choice, "ID"))
            offer_requests(completion);
        else if (*choice && strchr(LOWER_CASE, *choice))
            offer(completion, choice, NULL);
    }
}

static void offer_files_unless_offered(const struct completion *completion, const char *usage)
{
    if (!completion->offered.count &&
        (strstr(usage, "FILE") || strstr(usage, "DIR") || strstr(usage, "PATH")))
        puts(":files");
}

static void offer_options(struct completion *completion)
{
    const struct option_spec *option = completion->subcommand->options;
    for (; option && option->name; option++) {
        AUTO_FREE char *word = string_format("--%s", option->name);
        offer(completion, word, option->help);
    }
    offer(completion, "--help", "show help");
}

/* The option that this word names, if it takes the next word as its value; otherwise NULL. */
static const struct option_spec *option_with_value(const struct subcommand *subcommand,
                                                   const char *word)
{
    for (const struct option_spec *option = subcommand->options; option && option->name; option++)
        if (option->value && ((text_starts(word, "--") && text_equal(word + 2, option->name)) ||
                              (option->letter && word[1] == option->letter && !word[2])))
            return option;
    return NULL;
}

static void complete_value(struct completion *completion, const struct option_spec *option)
{
    if (text_equal(option->name, "profile"))
        offer_profiles(completion);
    offer_values(completion, option->value);
    offer_files_unless_offered(completion, option->value);
}

/* Offers files if the subcommand's help has a line "  ACTION FILE..." for this action. */
static void offer_actions_files(const struct completion *completion, const char *action)
{
    AUTO_FREE char *line = string_format("  %s FILE", action);
    if (strstr(completion->subcommand->details ?: "", line))
        puts(":files");
}

/* before: the words between the subcommand and the cursor. */
static void complete_within(struct completion *completion, char *const *before, size_t count)
{
    const struct subcommand *subcommand = completion->subcommand;
    size_t operands = 0;
    const char *first = NULL;
    /* The operands that come before a command. */
    size_t leading = text_starts(subcommand->operands ?: "", "RUN ");
    for (size_t i = 0; i < count; i++) {
        bool dashes = text_equal(before[i], "--");
        if (subcommand->takes_command && operands >= leading && (dashes || before[i][0] != '-')) {
            printf(":command %zu\n", count - i + !dashes);
            return;
        }
        const struct option_spec *option =
            before[i][0] == '-' ? option_with_value(subcommand, before[i]) : NULL;
        if (before[i][0] != '-' && !operands++)
            first = before[i];
        if (option && ++i == count) {
            complete_value(completion, option);
            return;
        }
    }
    const char *usage = subcommand->operands;
    if (completion->start[0] == '-' || !usage || operands >= subcommand->max_operands) {
        offer_options(completion);
    } else if (subcommand->takes_command && operands >= leading) {
        puts(":command 1");
    } else {
        if (!operands || text_starts(usage, "ID..."))
            offer_values(completion, usage);
        else
            offer_actions_files(completion, first);
        offer_files_unless_offered(completion, usage);
    }
}

static void complete_first(struct completion *completion)
{
    for (const struct subcommand *const *at = subcommands; *at; at++)
        if ((*at)->group != GROUP_HIDDEN)
            offer(completion, (*at)->name, (*at)->summary);
}

static int complete(const struct arguments *arguments, struct error *error)
{
    char *const *words = arguments->operands.items;
    size_t before = arguments->operands.count - 1;
    struct completion completion = { .start = words[before] };
    bool named = words[0][0] != '-';
    for (const struct subcommand *const *at = subcommands; *at; at++)
        if (text_equal((*at)->name, named ? words[0] : "dashboard"))
            completion.subcommand = *at;
    if (!before && named)
        complete_first(&completion);
    else if (completion.subcommand)
        complete_within(&completion, words + named, before - named);
    if (!before && !named)
        offer(&completion, "--version", "show the version");
    string_list_release(&completion.offered);
    return 0;
}

const struct subcommand cmd_complete = {
    .name = "complete",
    .operands = "-- WORD...",
    .summary = "List the completions of the last word, for a shell",
    .group = GROUP_HIDDEN,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = complete,
};
