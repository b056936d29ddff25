#include "supervisor/helpers/git/loss_job.h"

#include "share/base/memory.h"
#include "supervisor/helpers/git/git_confine.h"
#include "supervisor/helpers/git/loss_search.h"
#include "supervisor/helpers/git/push_preview.h"

#include <signal.h>
#include <string.h>

static void split_input(const struct buffer *bytes, struct buffer parts[LOSS_PART_COUNT])
{
    size_t offset = 0;
    for (size_t i = 0; i < LOSS_PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &parts[i]))
            abort();
}

static int confine(const struct buffer *input, int unused, struct error *error)
{
    struct buffer parts[LOSS_PART_COUNT];
    split_input(input, parts);
    AUTO_STRINGS struct string_list readable = { 0 };
    string_list_add_block(&readable, parts[LOSS_PART_READABLE].data,
                          parts[LOSS_PART_READABLE].length);
    AUTO_FD int ruleset = git_confine_begin();
    git_confine_grant_program(ruleset, parts[LOSS_PART_PROGRAM].data);
    for (size_t i = 0; i < readable.count; i++)
        git_confine_grant(ruleset, readable.items[i]);
    if (chdir(parts[LOSS_PART_COMMON_DIR].data) == 0)
        git_confine_grant_alternates(ruleset);
    return git_confine_apply(ruleset, error);
}

static void add_option(struct git_command *git, const char *name, const struct buffer *value)
{
    if (value->length)
        string_list_give(&git->options, string_format("%s=%s", name, value->data));
}

/* git fails if the user's settings include a file that this job may not read. */
static void preview_push(struct git_command *git, const struct git_discard *command,
                         const struct buffer *variables, struct buffer *output)
{
    AUTO_BUFFER struct buffer preview = { 0 }, risk = { 0 }, ignored = { 0 };
    string_list_add_all(&git->options, &command->settings);
    string_list_add(&git->options, "--no-replace-objects"); /* as the push itself has it */
    string_list_add_block(&git->variables, variables->data, variables->length);
    if (!git_try(git, GIT_WORDS("config", "--list"), NULL, &ignored)) {
        string_list_add(&git->variables, "GIT_CONFIG_GLOBAL=/dev/null");
        buffer_add_text(&preview,
                        "! your own git settings could not be read, and may change this\n");
    }
    if (!push_preview(git, command->push, &preview, &risk))
        return;
    job_add_part(output, preview.data, preview.length);
    job_add_part(output, risk.data, risk.length);
}

static void run(const struct buffer *input, int unused, struct buffer *output)
{
    struct buffer parts[LOSS_PART_COUNT];
    split_input(input, parts);
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    string_list_add_block(&argv, parts[LOSS_PART_ARGV].data, parts[LOSS_PART_ARGV].length);
    git_discard_parse(&argv, &discard);

    struct loss_search search = { .git.program = parts[LOSS_PART_PROGRAM].data };
    memcpy(&search.started_ms, parts[LOSS_PART_STARTED].data, sizeof search.started_ms);
    string_list_add_all(&search.git.options, &discard.pathspec_modes);
    add_option(&search.git, "--git-dir", &parts[LOSS_PART_GIT_DIR]);
    add_option(&search.git, "--work-tree", &parts[LOSS_PART_WORK_TREE]);
    signal(SIGCHLD, SIG_DFL);
    if (chdir(parts[LOSS_PART_FOLDER].data) < 0)
        return;
    if (discard.push)
        preview_push(&search.git, &discard, &parts[LOSS_PART_VARIABLES], output);
    if (discard.push || !loss_search_run(&search, &discard))
        return;
    job_add_text(output, search.top);
    job_add_part(output, search.kept.data, search.kept.length);
    job_add_part(output, search.lost.data, search.lost.length);
}

const struct job_spec loss_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "a git command is asked about without a preview",
    .max_output = 64 << 20,
    .timeout_ms = 20000,
    .confine = confine,
    .run = run,
};
