#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/confirm.h"
#include "tui/client/control_client.h"
#include "tui/client/manage_rules.h"
#include "tui/init/proposal.h"

#include <ctype.h>

enum { MAX_LINE_COLUMN = 44, MAX_REMARKS = 10 };

static const char *source_of(const struct proposed_line *item)
{
    return item->file ?: "your environment";
}

static size_t count_offers(const struct proposal *proposal)
{
    size_t count = 0;
    for (size_t i = 0; i < proposal->count; i++)
        count += proposal_offers(&proposal->items[i]);
    return count;
}

static void print_offers(const struct proposal *proposal)
{
    size_t width = 0;
    for (size_t i = 0; i < proposal->count; i++) {
        const struct proposed_line *item = &proposal->items[i];
        size_t length = proposal_offers(item) ? strlen(item->line) : 0;
        width = length > width && length <= MAX_LINE_COLUMN ? length : width;
    }
    const char *heading = NULL;
    for (size_t i = 0; i < proposal->count; i++) {
        const struct proposed_line *item = &proposal->items[i];
        if (!proposal_offers(item))
            continue;
        const char *wanted =
            item->author == AUTHOR_USER
                ? "From your own set-up"
                : "From the project's files, which others or a run may have written";
        if (!text_equal(heading, wanted))
            printf("%s# %s:\n", heading ? "\n" : "", wanted);
        heading = wanted;
        printf("%-*s  # %s: %s\n", (int)width, item->line, source_of(item), item->reason);
        if (item->warning)
            printf("    # %c%s\n", toupper((unsigned char)*item->warning), item->warning + 1);
    }
}

/* The notes, and the lines that are left out. */
static void print_remarks(const struct proposal *proposal)
{
    size_t count = 0;
    for (size_t i = 0; i < proposal->count; i++) {
        const struct proposed_line *item = &proposal->items[i];
        if (proposal_offers(item) || count++ >= MAX_REMARKS)
            continue;
        if (count == 1)
            printf("%s# Not proposed:\n", count_offers(proposal) ? "\n" : "");
        printf("#   %s: ", source_of(item));
        if (item->line)
            printf("`%s`: ", item->line);
        else if (item->left_out)
            printf("a line that is not shown: ");
        puts(item->left_out ?: item->reason);
    }
    if (count > MAX_REMARKS)
        printf("#   and %zu more, which --json lists\n", count - MAX_REMARKS);
}

static void print_json(const struct proposal *proposal)
{
    for (size_t i = 0; i < proposal->count; i++) {
        const struct proposed_line *item = &proposal->items[i];
        AUTO_JSON struct json_object *object = json_object_new_object();
        json_set_text(object, "line", item->line);
        json_set_bool(object, "proposed", proposal_offers(item));
        json_set_text(object, "reason", item->left_out ?: item->reason);
        json_set_text(object, "file", item->file);
        json_set_bool(object, "from_project", item->author != AUTHOR_USER);
        json_set_text(object, "warning", item->warning);
        json_object_object_add(object, "id", item->id ? json_object_new_int64(item->id) : NULL);
        json_print_line(object);
    }
}

/* Leaves out the lines that the person does not want. */
static void ask(struct proposal *proposal, const char *project)
{
    size_t count = count_offers(proposal);
    enum confirmation reply =
        confirm_list("\nSave %zu line%s for %s?", count, count == 1 ? "" : "s", project);
    for (size_t i = 0; i < proposal->count && reply != CONFIRM_YES; i++) {
        struct proposed_line *item = &proposal->items[i];
        if (proposal_offers(item) && (reply == CONFIRM_NO || !confirm("%s", item->line)))
            item->left_out = "you said no";
    }
}

static int save(struct rule_manager *manager, struct rulebook *rulebook, struct proposal *proposal,
                struct error *error)
{
    AUTO_FREE char *who = control_client_who();
    int result = 0;
    for (size_t i = 0; result == 0 && i < proposal->count; i++)
        if (proposal_offers(&proposal->items[i]))
            result = rulebook_check(rulebook, manager->audit, proposal->items[i].line, NULL, error);
    for (size_t i = 0; result >= 0 && i < proposal->count; i++) {
        struct proposed_line *item = &proposal->items[i];
        if (!proposal_offers(item))
            continue;
        AUTO_FREE char *reason = string_format("%s: %s", source_of(item), item->reason);
        struct saved_rule rule = { .line = item->line,
                                   .lifetime = FOR_PROJECT,
                                   .project = manager->project.root,
                                   .origin = "init",
                                   .reason = reason,
                                   .who = who };
        result = saved_add(manager->audit, &rule, error);
        item->id = rule.id;
    }
    control_client_reload_all();
    return result < 0 ? result : 0;
}

static int offer(const struct arguments *arguments, struct rule_manager *manager,
                 struct rulebook *rulebook, struct proposal *proposal, struct error *error)
{
    bool agreed = arguments_flag(arguments, "yes");
    if (arguments_flag(arguments, "json")) {
        int result = agreed ? save(manager, rulebook, proposal, error) : 0;
        print_json(proposal);
        return result;
    }
    AUTO_FREE char *short_root = path_abbreviate(manager->project.root, manager->project.home);
    AUTO_FREE char *project = text_safe(short_root);
    print_offers(proposal);
    print_remarks(proposal);
    fflush(stdout);
    if (!count_offers(proposal)) {
        notice_print("nothing new to propose for %s", project);
        return 0;
    }
    if (!agreed && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))) {
        notice_print("nothing is saved without a terminal to ask on; --yes saves these lines");
        return 0;
    }
    if (!agreed)
        ask(proposal, project);
    size_t count = count_offers(proposal);
    int result = save(manager, rulebook, proposal, error);
    if (result == 0 && count)
        notice_print("saved %zu rule%s for %s; see `gatehouse rules list` and `rules remove`",
                     count, count == 1 ? "" : "s", project);
    else if (result == 0)
        notice_print("nothing is saved");
    return result;
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    int result = audit_open(&audit, error);
    if (result == 0)
        result = manage_rules_open(audit, arguments_value(arguments, "workspace"), &manager, error);
    if (result < 0)
        return result;
    if (!manager.has_project)
        return error_message(
            error, EINVAL,
            "the current folder is not in a project; go to one, or give --workspace");

    /* Claude Code's settings must not lift that profile's guards, or block its model. */
    string_list_add(&manager.sources.profiles, "claude");
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_PROPOSAL struct proposal proposal = { 0 };
    result = rulebook_open(&manager.sources, audit, &rulebook, NULL, error);
    if (result == 0)
        result = rulebook_policy(rulebook, audit, 0, &policy, NULL, error);
    if (result == 0)
        result = proposal_make(&(struct survey_subject){ &manager.project, rulebook, policy },
                               &proposal, error);
    return result < 0 ? result : offer(arguments, &manager, rulebook, &proposal, error);
}

static const struct option_spec options[] = {
    { "yes", NULL, "save the proposed lines without asking", 'y' },
    { "workspace", "DIR", "the project, if not the current one", 0 },
    { "json", NULL, "one JSON object a line; never asks", 0 },
    { 0 },
};

const struct subcommand cmd_init = {
    .name = "init",
    .summary = "Propose a policy from this home and project",
    .details = "Reads git's remotes, submodules and signing settings, package managers' settings\n"
               "and lock files, your environment variables, .env, Claude Code's settings and\n"
               "devcontainer.json. It then proposes the policy lines that are missing, each with\n"
               "its source and a reason. If you accept, they are added to the project's saved\n"
               "rules. Without a terminal nothing is saved, unless you give --yes.",
    .group = GROUP_SET_UP,
    .options = options,
    .run = run,
};
