#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/rules/project.h"
#include "supervisor/system/system_store.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/system_list.h"

struct system_task {
    const struct arguments *arguments;
    const struct project *project;
    const char *name;  /* the first operand after the action, or NULL */
    const char *label; /* the second */
    struct error *error;
};

static int create(const struct system_task *task)
{
    AUTO_SYSTEM_DRAFT struct system_draft draft = { 0 };
    int result = system_begin_create(task->name, task->project->root, &draft, task->error);
    if (result == 0)
        result = system_finish_create(&draft, SYSTEM_BASE_HOST, "host", NULL, task->error);
    if (result == 0)
        printf("Created system %s. Use it with `gatehouse run --system %s -- COMMAND`.\n",
               task->name, task->name);
    return result;
}

static int list(const struct system_task *task)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    system_list_folders(task->project->root, &folders);
    return system_list_print(&folders, arguments_flag(task->arguments, "json"), task->error);
}

static const struct system_action {
    const char *name;
    const char *operands;
    size_t min_operands;
    size_t max_operands;
    int (*run)(const struct system_task *task);
} actions[] = {
    { "create", " NAME", 1, 1, create },
    { "list", "", 0, 0, list },
};

static int run(const struct arguments *arguments, struct error *error)
{
    const struct string_list *given = &arguments->operands;
    const char *name = given->count ? given->items[0] : "list";
    size_t count = given->count ? given->count - 1 : 0;
    const struct system_action *action = actions;
    while (action < actions + COUNT_OF(actions) && !text_equal(action->name, name))
        action++;
    if (action == actions + COUNT_OF(actions))
        return arguments_refuse(arguments, "there is no `system %s`", name);
    if (count < action->min_operands || count > action->max_operands)
        return arguments_refuse(arguments, "write `system %s%s`", name, action->operands);
    AUTO(project_release) struct project project = { 0 };
    int result = project_find(arguments_value(arguments, "workspace"), &project, error);
    if (result < 0)
        return result;
    return action->run(&(struct system_task){ arguments, &project,
                                              count > 0 ? given->items[1] : NULL,
                                              count > 1 ? given->items[2] : NULL, error });
}

static const struct option_spec options[] = {
    { "workspace", "DIR", "the project, if not the current one", 0 },
    { "json", NULL, "list: one JSON object a line", 0 },
    { 0 },
};

const struct subcommand cmd_system = {
    .name = "system",
    .operands = "create|list [NAME]",
    .summary = "Make and manage systems, in which runs can install packages",
    .details = "  create NAME             make a writable layer over the host's system\n"
               "  list                    this project's systems",
    .group = GROUP_RUNS,
    .options = options,
    .max_operands = ANY_NUMBER,
    .run = run,
};
