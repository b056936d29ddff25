#include "supervisor/broker/calls/agent_exec.h"

#include "policies/match/argv.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/exec.h"
#include "supervisor/broker/calls/runner_guard.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/broker/serve/runner_folder.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/process/initial_stack.h"
#include "supervisor/process/procfs.h"
#include "supervisor/rules/environment.h"
#include "supervisor/sandbox/plan/loader_copy.h"

#include <fcntl.h>
#include <signal.h>

enum {
    NODE_INSPECTOR_PORT = 9229,
    /* A key or placeholder of this length is recognised under any name. */
    DISTINCT_LENGTH = 13,
};

/* What an exec runs: the program, or the script that it gives to an interpreter. */
struct candidate {
    const struct call_file *program;
    const struct call_file *file;
    const char *name; /* the path that the caller gave for the file */
    size_t arguments; /* where the file's own start in argv */
};

static bool find_file(const struct candidate *candidate, const char *path, enum follow follow,
                      struct call_file *file)
{
    file->lookup = candidate->program->lookup;
    file->lookup.dir = AT_FDCWD;
    file->lookup.path = path;
    file->lookup.follow = follow;
    return resolve(&file->lookup, &file->at) == 0 && file->at.object >= 0;
}

static void use_script(const struct string_list *argv, struct candidate *candidate,
                       struct call_file *script)
{
    size_t at = 1;
    while (at < argv->count && text_starts(argv->items[at], "--"))
        at++;
    if (at < argv->count && *argv->items[at] != '-' &&
        argv_is_interpreter(path_name(candidate->program->at.path.data)) &&
        find_file(candidate, argv->items[at], FOLLOW_ALWAYS, script))
        *candidate = (struct candidate){ candidate->program, script, argv->items[at], at + 1 };
}

static bool is_trusted(struct call *call, const struct call_file *file)
{
    const char *folder = runner_folder_get(call->broker->runner_folder);
    if (system_fs_holds(&call->broker->fs, &file->at))
        return false;
    if (folder && !file->at.foreign && path_within(file->at.path.data, folder))
        return true;
    return !file->at.foreign && !exec_could_have_written(call, file);
}

/* With or without an ending, as in codex.js. */
static bool has_name(const char *path, const char *name)
{
    return text_starts(path_name(path), name) && strchr(".", path_name(path)[strlen(name)]);
}

static bool is_in_package(const char *path, const struct agent_setting *agent)
{
    AUTO_FREE char *folder = string_format("/node_modules/%s/", agent->package ?: "");
    return agent->package && strstr(path, folder);
}

/* A symlink gives a program the agent's name only if the run could not have made it. */
static const struct agent_setting *find_agent(struct call *call, const struct candidate *candidate)
{
    const struct settings *settings = call->deps->settings;
    const char *path = candidate->file->at.path.data;
    for (size_t i = 0; i < settings->agent_count; i++) {
        const struct agent_setting *agent = &settings->agents[i];
        AUTO_CALL_FILE struct call_file link = CALL_FILE_NONE;
        if (has_name(path, agent->program) ||
            (is_in_package(path, agent) && text_ends(path, "js")) ||
            (has_name(candidate->name, agent->program) &&
             find_file(candidate, candidate->name, FOLLOW_NEVER, &link) && is_trusted(call, &link)))
            return agent;
    }
    return NULL;
}

static void trust_runners_folder(struct call *call, const struct call_file *file,
                                 const struct agent_setting *agent)
{
    const char *path = file->at.path.data;
    if (is_in_package(path, agent) && !runner_guard_is_shared(call->broker->fs.plan, path) &&
        sandbox_fs_is_scratch(&call->broker->fs, path, file->at.object, false))
        runner_folder_choose(call->broker->runner_folder, path);
}

static void tell_of_no_agent(struct call *call, const char *path, const char *why)
{
    AUTO_FREE char *text =
        string_format("%s does not get the agent's login, keys or model, since %s", path, why);
    if (!atomic_exchange(&call->broker->told_of_no_agent, true))
        notices_announce(call->deps->notices, "agent", text);
}

/* The kernel takes a script's interpreter, and a usual program's loader, from the system. And a
 * symlink there could put the agent's program in the place of a tool that the agent starts. */
static bool needs_system(struct call *call, const struct candidate *candidate)
{
    const struct plan *plan = call->broker->fs.plan;
    if (!plan->system)
        return false;
    const char *invoked = candidate->program->lookup.path;
    if (*invoked == '/' && plan_in_system(plan, invoked))
        return true;
    AUTO_FD int program = open(fd_path(candidate->program->at.object).text, O_RDONLY | O_CLOEXEC);
    return !loader_copy_stands_alone(program, plan->folder);
}

static void tell_of_system(struct call *call, const struct candidate *candidate)
{
    tell_of_no_agent(
        call, candidate->file->at.path.data,
        "the system's files could steer it; make the agent's real program the run's command");
}

/* A launcher there is made of the system's files, and would choose the agent's environment. */
static bool starts_agent_in_system(struct call *call, const struct candidate *candidate)
{
    if (call->broker->fs.plan->agent_file && call->process->is_first &&
        !process_command_serial(call->process))
        return !needs_system(call, candidate);
    if (find_agent(call, candidate))
        tell_of_system(call, candidate);
    return false;
}

static bool starts_agent(struct call *call, const struct candidate *candidate)
{
    if (call->broker->fs.plan->system)
        return starts_agent_in_system(call, candidate);
    const struct agent_setting *agent = find_agent(call, candidate);
    if (!agent)
        return false;
    trust_runners_folder(call, candidate->file, agent);
    const struct call_file *writable = !is_trusted(call, candidate->file)      ? candidate->file
                                       : !is_trusted(call, candidate->program) ? candidate->program
                                                                               : NULL;
    /* A runner's shim lies in the run's own folders, and goes on to the package. */
    if (writable && !strstr(writable->at.path.data, "/node_modules/.bin/"))
        tell_of_no_agent(call, writable->at.path.data,
                         "a run can write that file; install it elsewhere, or guard its folder "
                         "with `ask write`");
    return !writable;
}

/* Whether argv has all the arguments with which the agent was first started, in their order. */
static bool keeps_arguments(const struct command *starter, const struct string_list *argv)
{
    while (starter->parent && starter->parent->agent_file)
        starter = starter->parent;
    size_t wanted = starter->agent_arguments;
    for (size_t i = 1; i < argv->count && wanted < starter->argv.count; i++)
        wanted += text_equal(argv->items[i], starter->argv.items[wanted]);
    return wanted >= starter->argv.count;
}

static bool mentions_agent(const struct settings *settings, const struct candidate *candidate,
                           const struct string_list *argv, size_t own_words)
{
    for (size_t i = 0; i < settings->agent_count; i++) {
        const char *name = settings->agents[i].program;
        bool found = strstr(candidate->file->at.path.data, name);
        for (size_t j = 0; !found && j < own_words; j++)
            found = strstr(argv->items[j], name) && !strchr(argv->items[j], ' ');
        if (found)
            return true;
    }
    return false;
}

/* A shim may go on by any program, as in `asdf exec claude` or Nix's .claude-wrapped. */
static bool replaces_itself(struct call *call, const struct candidate *candidate,
                            const struct command *starter, const struct string_list *argv)
{
    size_t passed_on = starter->argv.count - starter->agent_arguments;
    size_t own_words = argv->count > passed_on ? argv->count - passed_on : 1;
    return find_agent(call, candidate) ||
           (keeps_arguments(starter, argv) &&
            mentions_agent(call->deps->settings, candidate, argv, own_words));
}

/* A wrapper starts another file with the agent's name. The same file again is another copy of the
 * agent, and so a command; but a Node program may restart once, to give Node other options. */
static bool is_handed_on(struct call *call, const struct candidate *candidate,
                         const struct command *starter, const struct string_list *argv)
{
    bool restarts_node =
        text_starts(path_name(candidate->program->at.path.data), "node") &&
        argv->count - candidate->arguments == starter->argv.count - starter->agent_arguments;
    for (const struct command *at = starter; at && at->agent_file; at = at->parent)
        if (text_equal(at->agent_file, candidate->file->at.path.data) &&
            (!restarts_node || at->pid != starter->pid))
            return false;
    return find_agent(call, candidate) && keeps_arguments(starter, argv);
}

/* Codex starts each command through a helper of its own, and sends that its whole environment. So
 * the helper is still the agent, and whatever it starts is not. */
static bool is_helper(const char *invoked)
{
    return text_equal(invoked, "/proc/self/exe");
}

static bool stays_agent(struct call *call, const struct candidate *candidate,
                        const struct string_list *argv)
{
    struct command *starter = process_command(call->process);
    bool stays;
    if (!starter->agent_file || is_helper(starter->invoked))
        stays = false;
    else if (is_helper(candidate->name))
        stays = text_equal(candidate->file->at.path.data, starter->agent_file);
    else if (starter->pid == call->process->pid)
        stays = replaces_itself(call, candidate, starter, argv);
    else
        stays = is_handed_on(call, candidate, starter, argv);
    command_unref(starter);
    if (stays && needs_system(call, candidate)) {
        tell_of_system(call, candidate);
        return false;
    }
    return stays && is_trusted(call, candidate->file) && is_trusted(call, candidate->program);
}

int agent_exec_prepare(struct call *call, const struct call_file *program, const char *invoked,
                       struct command *command)
{
    enum role role = call->process->role;
    if (role == ROLE_COMMAND)
        return 0;
    AUTO_CALL_FILE struct call_file script = CALL_FILE_NONE;
    struct candidate candidate = { program, program, invoked, 1 };
    use_script(&command->argv, &candidate, &script);
    bool agent = role == ROLE_AGENT ? stays_agent(call, &candidate, &command->argv)
                                    : starts_agent(call, &candidate);
    if ((agent || role == ROLE_AGENT) && !tracer_follow_exec(call->deps->tracer, call->tid)) {
        if (role == ROLE_AGENT)
            return -EPERM;
        tell_of_no_agent(call, candidate.file->at.path.data, "a debugger traces it");
    } else if (agent) {
        command->agent_file = string_copy(candidate.file->at.path.data);
        command->agent_arguments = candidate.arguments;
    }
    return 0;
}

static bool has_same_name(const char *entry, const char *key)
{
    return strncmp(entry, key, strcspn(key, "=") + 1) == 0;
}

/* A launcher may have copied a placeholder to another variable. */
static bool fill_in_keys(char *entry, const void *data)
{
    const struct string_list *keys = &((const struct broker *)data)->fs.plan->agent_keys;
    char *value = strchr(entry, '=');
    for (size_t i = 0; value && i < keys->count; i++) {
        AUTO_FREE char *placeholder = environment_placeholder(keys, i);
        size_t length = strlen(placeholder);
        char *found = strstr(value + 1, placeholder);
        if (found && (length >= DISTINCT_LENGTH || has_same_name(entry, keys->items[i])))
            memcpy(found, strchr(keys->items[i], '=') + 1, length);
    }
    return true;
}

/* By name too, since the agent may have a key from its own settings. */
static bool holds_no_key(char *entry, const void *data)
{
    const struct broker *broker = data;
    const struct string_list *keys = &broker->fs.plan->agent_keys;
    for (size_t i = 0; i < keys->count; i++) {
        const char *value = strchr(keys->items[i], '=') + 1;
        if (strlen(value) >= DISTINCT_LENGTH && strstr(entry, value))
            return false;
    }
    return !environment_is_agent_only(broker->deps.settings, entry);
}

static bool is_for_commands(char *entry, const void *data)
{
    const struct plan *plan = ((const struct broker *)data)->fs.plan;
    return holds_no_key(entry, data) && !plan_names_runner_cache(plan, entry);
}

/* Another thread may have changed the exec's arguments after they were judged. */
static bool runs_agent(struct process *process)
{
    AUTO(image_release) struct image image = { 0 };
    bool agent = false;
    pthread_mutex_lock(&process->lock);
    for (const struct pending_exec *at = process->pending; at && !agent; at = at->next)
        agent = at->command->agent_file && (image.inode || image_read(process->pid, &image) == 0) &&
                image_equal(&image, &at->command->image);
    pthread_mutex_unlock(&process->lock);
    return agent;
}

static int demote(struct process *process)
{
    bool may_be_hook = false;
    pthread_mutex_lock(&process->lock);
    for (const struct pending_exec *at = process->pending; at; at = at->next)
        may_be_hook |= at->command->may_be_hook;
    pthread_mutex_unlock(&process->lock);
    return may_be_hook ? role_set_hook(process->pid) : role_set(process->pid, ROLE_COMMAND);
}

/* The process has the agent's role for as long as it has the keys, so no command can read them. */
static int change_role(struct broker *broker, struct process *process)
{
    enum role role = runs_agent(process) ? ROLE_AGENT : ROLE_COMMAND;
    int result = 0;
    agent_layout_restore_limit(process);
    if (role == ROLE_AGENT && broker->fs.plan->has_agent_layout &&
        !agent_layout_holds(process->pid)) {
        notices_announce(broker->deps.notices, "agent",
                         "the agent cannot start under a hard limit on its stack that was set in "
                         "the run; use `ulimit -S -s`, or set the limit before gatehouse starts");
        return -EPERM;
    }
    if (process->role == ROLE_LAUNCHER && role == ROLE_AGENT) {
        result = role_set(process->pid, role)
                     ?: initial_stack_edit_environment(process->pid, fill_in_keys, broker);
        process->role = role;
    } else if (process->role == ROLE_AGENT && role == ROLE_COMMAND) {
        runner_folder_close(broker->runner_folder);
        process->role = role;
        result = initial_stack_edit_environment(process->pid, is_for_commands, broker)
                     ?: initial_stack_add_environment(process->pid, &broker->fs.plan->command_environment, &broker->fs.plan->environment)
                     ?: demote(process);
    }
    return result;
}

void agent_exec_finish(pid_t pid, void *data)
{
    struct broker *broker = data;
    struct process *process =
        broker->fs.plan->has_agent ? processes_find(broker->deps.processes, pid) : NULL;
    if (process && process->role != ROLE_COMMAND && change_role(broker, process) < 0)
        pidfd_send_signal(process->pidfd, SIGKILL, NULL, 0);
    process_unref(process);
}

bool agent_exec_is_tampering(const struct call *call, const struct request *request)
{
    return call->broker->fs.plan->has_agent && call->process->role == ROLE_COMMAND &&
           request->kind == KIND_WRITE &&
           !runner_folder_admits(call->broker->runner_folder, request);
}

/* A link or a rename above the path would put other files there. */
static bool changes_any(const struct request *request, const struct string_list *paths)
{
    bool redirects =
        request->op == OP_RENAME || request->op == OP_SYMLINK || request->op == OP_LINK;
    for (size_t i = 0; request->kind == KIND_WRITE && request->scratch && i < paths->count; i++)
        if (path_within(request->target, paths->items[i]) ||
            (redirects && path_within(paths->items[i], request->target)))
            return true;
    return false;
}

int agent_exec_guard_cache(struct call *call, const struct request *request)
{
    /* Copilot CLI lets a second process try to unpack its code, and then does that itself. */
    static const struct rule for_agent = { VERDICT_DENY,
                                           KIND_WRITE,
                                           .text = "only the agent changes the code in its cache",
                                           .origin = "built in",
                                           .declines = true,
                                           .shipped = true };
    const struct plan *plan = call->broker->fs.plan;
    if (changes_any(request, &plan->others_code))
        return call_refuse(call, request,
                           "an agent loads code from there, and this run lacks its profile");
    if (!plan->has_agent || process_is_agent(call->process) ||
        !changes_any(request, &plan->agents_code))
        return 0;
    const struct ruling ruling = { .decision = { .verdict = VERDICT_DENY, .rule = &for_agent },
                                   .by = BY_RULE };
    decide_record_refused(call->deps->decider, call->process, request, &ruling);
    return -EACCES;
}

bool agent_exec_opens_inspector(const struct call *call, uint16_t port)
{
    if (call->process->role == ROLE_COMMAND || port != NODE_INSPECTOR_PORT)
        return false;
    struct command *command = process_command(call->process);
    bool asked_for = false;
    for (size_t i = 1; i < command->argv.count; i++)
        asked_for |= text_starts(command->argv.items[i], "--inspect");
    command_unref(command);
    return !asked_for || process_is_agent(call->process);
}
