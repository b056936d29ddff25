#include "supervisor/broker/calls/step_files.h"

#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Whatever git removes it has, unless it cleans. */
static bool is_ordinary_git(struct process *process)
{
    struct command *command = process_command(process);
    bool git = text_equal(path_name(command->program), "git") &&
               !string_list_contains(&command->argv, "clean");
    command_unref(command);
    return git;
}

/* These hold what can be fetched or built again, and often their own .gitignore. */
static bool is_replaceable(const char *path)
{
    static const char *const folders[] = { "/.git/", "/node_modules/", "/__pycache__/", "venv/",
                                           "_cache/" };
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strstr(path, folders[i]))
            return true;
    return false;
}

/* Editors and formatters rewrite a file from what it held, and these do not. A file that has
 * changed during the run is one that the model knows of. */
static bool overwrites_older_file(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    const struct timespec *modified = &file->at.info.st_mtim;
    if (!(file->emptied || (request->op == OP_RENAME && request->replaces)) ||
        modified->tv_sec * 1000 + modified->tv_nsec / 1000000 >= call->deps->run->started_ms)
        return false;
    struct command *command = process_command(call->process);
    bool discards = value_is_one_of(path_name(command->program), "bash cp dash mv sh tee zsh");
    command_unref(command);
    return discards;
}

void step_files_note(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    const char *workspace = call->deps->run->workspace;
    bool creates = request->op == OP_CREATE ||
                   (request->op == OP_RENAME && request->arriving && !request->replaces);
    bool has_content = S_ISREG(file->at.info.st_mode) && file->at.info.st_size;
    bool destroys = has_content && (request->op == OP_DELETE || overwrites_older_file(call, file));
    if (!(creates || destroys) || call->deps->ephemeral ||
        !path_within(request->target, workspace) ||
        is_replaceable(request->target + strlen(workspace)))
        return;
    AUTO_STEP struct run_step *step = process_step(call->process, request);
    if (!step || !step->record.from_hook)
        return;
    if (creates)
        steps_note_created(call->deps->steps, step, request->target);
    else if (!is_ordinary_git(call->process))
        steps_note_destroyed(call->deps->steps, step, request->target, file->at.info.st_mtim,
                             request->op != OP_DELETE);
}
