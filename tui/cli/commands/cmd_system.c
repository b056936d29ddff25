#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/rules/project.h"
#include "supervisor/system/host_folders.h"
#include "supervisor/system/system_history.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/system_list.h"
#include "tui/image/devcontainer_system.h"
#include "tui/image/image_system.h"

struct system_task {
    const struct arguments *arguments;
    const struct project *project; /* zeroed outside any project */
    const char *name;              /* the first operand after the action, or NULL */
    const char *label;             /* the second */
    struct error *error;
};

static int create_over_host(const struct system_task *task)
{
    AUTO_SYSTEM_DRAFT struct system_draft draft = { 0 };
    int result = system_begin_create(task->name, task->project->root, &draft, task->error);
    if (result == 0)
        result = host_folders_update(task->error);
    if (result == 0)
        result = system_finish_create(&draft, SYSTEM_BASE_HOST, "host", NULL, task->error);
    return result;
}

static int create(const struct system_task *task)
{
    const struct arguments *arguments = task->arguments;
    const char *image = arguments_value(arguments, "from");
    struct devcontainer_request request = { task->name, arguments_value(arguments, "config"),
                                            arguments_flag(arguments, "build") };
    bool from_file = arguments_flag(arguments, "devcontainer");
    if (image && from_file)
        return arguments_refuse(arguments, "give --from or --devcontainer, not both");
    if (!from_file && (request.file || request.may_build))
        return arguments_refuse(arguments, "--config and --build go with --devcontainer");
    int result = image       ? image_system_create(task->project, task->name, image, task->error)
                 : from_file ? devcontainer_system_create(task->project, &request, task->error)
                             : create_over_host(task);
    if (result == 0)
        printf("Created system %s. Use it with `gatehouse run --system %s -- COMMAND`.\n",
               task->name, task->name);
    return result;
}

static int list(const struct system_task *task)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    const char *root = task->project->root;
    bool everywhere = arguments_flag(task->arguments, "everywhere") || !root;
    struct system_listing listing = { root, arguments_flag(task->arguments, "json"), task->name };
    if (task->name) {
        char *folder;
        int result = system_locate(task->name, root ?: "/", &folder, task->error);
        if (result < 0)
            return result;
        string_list_give(&folders, folder);
    } else {
        system_list_folders(everywhere ? NULL : root, &folders);
    }
    if (!folders.count && !listing.json)
        puts(everywhere ? "There are no systems."
                        : "This project has no systems. `gatehouse system create NAME` makes one.");
    return system_list_print(&folders, listing);
}

static void warn_of_live_runs(struct system *system, const char *consequence)
{
    struct error ignored;
    AUTO_FREE char *runs = NULL;
    fflush(stdout);
    if (system_refresh(system, &runs, &ignored) == 0 && runs)
        notice_print("it is in use by %s; %s", runs, consequence);
}

static int snapshot(const struct system_task *task)
{
    AUTO_SYSTEM struct system system = { 0 };
    int result = system_open(task->name, task->project->root ?: "/", &system, task->error)
                     ?: system_snapshot(&system, task->label, task->error);
    if (result < 0)
        return result;
    AUTO_FREE char *name = text_safe(system.reference);
    printf("Saved system %s as snapshot %s.\n", name, task->label);
    warn_of_live_runs(&system, "the snapshot has no changes of runs that have not ended");
    return 0;
}

static int restore(const struct system_task *task)
{
    AUTO_SYSTEM struct system system = { 0 };
    AUTO_FREE char *before = NULL;
    int result = system_open(task->name, task->project->root ?: "/", &system, task->error)
                     ?: system_restore(&system, task->label, &before, task->error);
    if (result < 0)
        return result;
    AUTO_FREE char *name = text_safe(system.reference);
    if (before)
        printf("Restored system %s to snapshot %s.\n"
               "To take this back: gatehouse system restore %s %s\n",
               name, task->label, name, before);
    else
        printf("System %s has not changed since snapshot %s.\n", name, task->label);
    warn_of_live_runs(&system, "a live run goes on with the system that it started on");
    return 0;
}

static int remove_system(const struct system_task *task)
{
    AUTO_FREE char *folder = NULL, *name = text_safe(task->name);
    AUTO_SYSTEM struct system system = { 0 };
    const char *root = task->project->root ?: "/";
    int result = task->label ? system_open(task->name, root, &system, task->error)
                                   ?: system_remove_snapshot(&system, task->label, task->error)
                             : system_locate(task->name, root, &folder, task->error)
                                   ?: system_remove(folder, task->error);
    if (result == 0 && task->label)
        printf("Removed snapshot %s of system %s.\n", task->label, name);
    else if (result == 0)
        printf("Removed system %s.\n", name);
    return result;
}

static const struct system_action {
    const char *name;
    const char *operands;
    size_t min_operands;
    size_t max_operands;
    int (*run)(const struct system_task *task);
} actions[] = {
    { "create", " NAME", 1, 1, create },
    { "list", " [NAME]", 0, 1, list },
    { "snapshot", " NAME LABEL", 2, 2, snapshot },
    { "restore", " NAME LABEL", 2, 2, restore },
    { "remove", " NAME [LABEL]", 1, 2, remove_system },
};

/* Every project's systems can be listed from home, and used by their full names. */
static bool needs_project(const struct system_action *action, const struct arguments *arguments)
{
    const char *name = arguments->operands.count > 1 ? arguments->operands.items[1] : "/";
    return action->run == create || arguments_value(arguments, "workspace") ||
           (*name != '/' && *name != '~');
}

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
    if (result < 0 && needs_project(action, arguments))
        return result;
    return action->run(&(struct system_task){ arguments, &project,
                                              count > 0 ? given->items[1] : NULL,
                                              count > 1 ? given->items[2] : NULL, error });
}

static const struct option_spec options[] = {
    { "from", "IMAGE", "create: from an OCI layout, an archive or a registry", 0 },
    { "devcontainer", NULL, "create: from the project's devcontainer.json", 0 },
    { "config", "FILE", "with --devcontainer: which devcontainer.json to use", 0 },
    { "build", NULL, "with --devcontainer: build its image without asking", 0 },
    { "everywhere", NULL, "list: every project's systems", 0 },
    { "workspace", "DIR", "the project, if not the current one", 0 },
    { "json", NULL, "list: one JSON object a line", 0 },
    { 0 },
};

const struct subcommand cmd_system = {
    .name = "system",
    .operands = "create|list|snapshot|restore|remove [NAME [LABEL]]",
    .summary = "Make and manage systems, in which runs can install packages",
    .details = "  create NAME             make a writable layer over the host's system,\n"
               "                          or over an image\n"
               "  list                    this project's systems, with their sizes\n"
               "  list NAME               one system and its snapshots\n"
               "  snapshot NAME LABEL     save the system as it is now\n"
               "  restore NAME LABEL      go back to a snapshot; the present state is saved\n"
               "  remove NAME LABEL       remove a snapshot\n"
               "  remove NAME             remove the system and all its snapshots\n"
               "\n"
               "Each project has its own systems. Another project's is named FOLDER:NAME, as in\n"
               "~/src/app:dev.",
    .group = GROUP_RUNS,
    .options = options,
    .max_operands = ANY_NUMBER,
    .run = run,
};
