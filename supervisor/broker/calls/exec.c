#include "supervisor/broker/calls/exec.h"

#include "policies/match/argv.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/calls/advice.h"
#include "supervisor/broker/calls/agent_exec.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/exec_git.h"
#include "supervisor/broker/calls/exec_step.h"
#include "supervisor/broker/calls/hook_call.h"
#include "supervisor/broker/calls/host_temporary.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/plan/host_programs.h"

#include <fcntl.h>
#include <string.h>

enum {
    /* The kernel's own. */
    MAX_ARGUMENT = 128 << 10,
    MAX_ARGUMENTS = 6 << 20,
    MAX_INTERPRETERS = 5,
    SCRIPT_HEAD = 256,
    EXECVE_CHECK = 0x10000,
};

enum { POINTERS_A_READ = 64 };

struct command *exec_new_command(void)
{
    struct command *command = memory_new(sizeof *command);
    command->references = 1;
    command->status = -1;
    return command;
}

static int read_argument(struct call *call, struct caller_page *page, uint64_t address,
                         size_t *total, struct string_list *argv)
{
    AUTO_BUFFER struct buffer word = { 0 };
    int result = call_read_text_by_page(call, page, address, MAX_ARGUMENT, &word);
    *total += word.length + 1 + sizeof address;
    if (result == -ENAMETOOLONG || *total > MAX_ARGUMENTS)
        return -E2BIG;
    if (result == 0)
        string_list_give(argv, buffer_take(&word));
    return result;
}

static int read_argv(struct call *call, uint64_t address, struct string_list *argv)
{
    uint64_t pointers[POINTERS_A_READ];
    struct caller_page page = { 0 };
    size_t total = 0;
    for (bool ended = !address; !ended;) {
        size_t count = call_page_rest(address) / sizeof *pointers;
        count = count < 1 ? 1 : count > COUNT_OF(pointers) ? COUNT_OF(pointers) : count;
        int result = call_read(call, address, pointers, count * sizeof *pointers);
        for (size_t i = 0; result == 0 && i < count && !(ended = !pointers[i]); i++)
            result = read_argument(call, &page, pointers[i], &total, argv);
        if (result < 0)
            return result;
        address += count * sizeof *pointers;
    }
    if (!argv->count)
        string_list_add(argv, "");
    return call_is_valid(call) ? 0 : CALL_GONE;
}

static int check_runnable(const struct resolved *at)
{
    if (at->object < 0)
        return -ENOENT;
    if (!S_ISREG(at->info.st_mode))
        return S_ISLNK(at->info.st_mode) ? -ELOOP : -EACCES;
    return result_of(faccessat(at->object, "", X_OK, AT_EMPTY_PATH | AT_EACCESS));
}

int exec_authorise_read(struct call *call, struct call_file *file)
{
    file_describe(call, file, KIND_READ, OP_READ);
    /* The run's xdg-open is this binary, wherever that is installed. */
    const struct plan *plan = call->broker->fs.plan;
    const char *own = file->at.on_host && plan->own_program
                          ? host_programs_origin(plan, plan->own_program)
                          : plan->own_program;
    if (!file->at.foreign && text_equal(file->at.path.data, own))
        return 0;
    int result = file_authorise(call, file, 0);
    /* The exec's own record says all that there is to say of an ordinary program. */
    if (result == 0 && (file->ruling.decision.secret || file->ruling.by > BY_DEFAULT))
        file_record(call, file, 0);
    return result;
}

/* Splits "#!INTERPRETER ARGUMENT" as the kernel does. */
static bool read_script_line(const struct resolved *at, struct string_list *line)
{
    char head[SCRIPT_HEAD] = { 0 };
    AUTO_FD int fd = open(fd_path(at->object).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 2 || memcmp(head, "#!", 2) != 0)
        return false;
    char *end = strchrnul(head, '\n');
    while (end[-1] == ' ' || end[-1] == '\t')
        end--;
    *end = '\0';
    const char *name = head + 2 + strspn(head + 2, " \t");
    size_t length = strcspn(name, " \t");
    if (!length)
        return false;
    string_list_give(line, memory_copy(name, length));
    if (name[length])
        string_list_add(line, name + length + strspn(name + length, " \t"));
    return true;
}

/* Works out what /proc will show once the exec is done. name is what the kernel calls the file. */
static int expect_image(struct call *call, const struct call_file *file, const char *name,
                        const struct string_list *argv, unsigned depth, struct image *image)
{
    AUTO_STRINGS struct string_list line = { 0 };
    if (!read_script_line(&file->at, &line)) {
        image->device = file->at.info.st_dev;
        image->inode = file->at.info.st_ino;
        for (size_t i = 0; i < argv->count; i++)
            buffer_add(&image->command_line, argv->items[i], strlen(argv->items[i]) + 1);
        return 0;
    }
    if (depth == MAX_INTERPRETERS)
        return -ELOOP;
    string_list_add(&line, name);
    for (size_t i = 1; i < argv->count; i++)
        string_list_add(&line, argv->items[i]);
    AUTO_CALL_FILE struct call_file interpreter = CALL_FILE_NONE;
    interpreter.lookup = file->lookup;
    interpreter.lookup.dir = AT_FDCWD;
    interpreter.lookup.path = line.items[0];
    interpreter.lookup.follow = FOLLOW_ALWAYS;
    int result = resolve(&interpreter.lookup, &interpreter.at);
    if (result == 0)
        result = check_runnable(&interpreter.at);
    if (result == 0)
        result = exec_authorise_read(call, &interpreter);
    if (result < 0)
        return result;
    return expect_image(call, &interpreter, line.items[0], &line, depth + 1, image);
}

static char *read_cwd(const struct call_file *file)
{
    struct lookup lookup = file->lookup;
    lookup.dir = AT_FDCWD;
    AUTO_FD int fd = resolve_open_base(&lookup);
    struct buffer cwd = { 0 };
    sandbox_fs_name(lookup.fs, fd, &cwd);
    return buffer_take(&cwd);
}

/* A file that is newer than the run counts too: a person may have let the run write it once. */
bool exec_could_have_written(struct call *call, const struct call_file *program)
{
    struct policy *policy = decider_policy(call->deps->decider);
    const char *path = program->at.path.data;
    bool allowed = policy_anyone_can_write(policy, path);
    policy_unref(policy);
    const struct timespec *changed = &program->at.info.st_ctim;
    return allowed || program->at.anonymous || system_fs_is_own(&call->broker->fs, &program->at) ||
           sandbox_fs_is_scratch(&call->broker->fs, path, program->at.object, false) ||
           changed->tv_sec * 1000 + changed->tv_nsec / 1000000 >= call->deps->run->started_ms;
}

/* Any program can call itself a shell, so this takes only the system's. And a shell runs
 * what its environment names, so it takes only the agent's. In a system the shell is
 * whatever the system has, and serve_hook_at_exec keeps the hook from it. */
static bool is_plain_hook(const struct call *call, const struct command *command)
{
    static const char *const shells[] = { "bash", "dash", "zsh", "fish" };
    bool plain = command->is_hook && process_is_agent(call->process);
    if (plain && plan_in_system(call->broker->fs.plan, command->program))
        return true;
    plain &= !command->writable;
    for (size_t i = 0; plain && i < COUNT_OF(shells); i++)
        if (text_equal(path_name(command->program), shells[i]))
            return true;
    return false;
}

/* Spares the person a question that they have in effect answered: by typing the run's own command,
 * or by allowing the script or shim that now goes on to its interpreter or program. Nor are they
 * asked about gatehouse's own hook. */
static bool is_implied(struct call *call, const struct command *command, struct ruling *ruling)
{
    const struct command *before = command->parent;
    if (ruling->decision.verdict == VERDICT_ALLOW || ruling->by == BY_PERSON ||
        (ruling->decision.verdict == VERDICT_DENY && ruling->by != BY_UNATTENDED))
        return false;
    if (before->approval && before->pid == call->process->pid &&
        argv_continues(&before->argv, &command->argv)) {
        ruling->by = BY_PERSON;
        ruling->request_id = before->approval;
    } else if (is_plain_hook(call, command) ||
               (call->process->is_first && !before->serial && !ruling->decision.sensitive)) {
        ruling->by = BY_DEFAULT;
        ruling->request_id = 0;
    } else {
        return false;
    }
    ruling->decision.verdict = VERDICT_ALLOW;
    return true;
}

static void take_checkpoint(struct call *call, const struct string_list *argv)
{
    struct error error;
    AUTO_STRINGS struct string_list redacted = { 0 };
    redact_words(argv, &redacted);
    AUTO_FREE char *line = shell_join(&redacted);
    AUTO_FREE char *name = string_format("before %.60s", line);
    if (call->deps->journal && journal_checkpoint(call->deps->journal, name, &error) < 0)
        notices_announce(call->deps->notices, "undo", error.message);
}

int exec_authorise(struct call *call, struct call_file *program, const char *invoked,
                   struct command *command)
{
    AUTO_RULING struct ruling ruling = { 0 };
    AUTO_FREE char *line = shell_join(&command->argv);
    command->program = string_copy(program->at.path.data);
    command->cwd = read_cwd(program);
    command->invoked = string_copy(invoked);
    command->writable = exec_could_have_written(call, program);
    struct request request = { .kind = KIND_EXEC,
                               .op = OP_EXEC,
                               .target = line,
                               .argv = command->argv,
                               .invoked = invoked,
                               .program = command->program,
                               .cwd = command->cwd,
                               .writable = command->writable };
    command->parent = process_command(call->process);
    AUTO_WORK_LOSS struct work_loss loss = { 0 };
    AUTO_STRINGS struct string_list environment = { 0 };
    /* Once the program runs, as when exec_check calls this, it is too late to look. */
    if (exec_git_needs_a_look(call, &request) && call->shape->serve == serve_exec &&
        read_argv(call, call_value(call, 1), &environment) == 0)
        exec_git_look(call, program, &environment, &request, &loss);
    call_decide(call, &request, &ruling);
    bool implied = is_implied(call, command, &ruling);
    int result = call_ask_or_refuse(call, &request, &ruling);
    if (result < 0)
        return result;
    lost_work_accept(call->deps->lost_work, &loss);
    command->approval = ruling.by == BY_PERSON ? ruling.request_id : 0;
    if (command->approval && !implied)
        take_checkpoint(call, &command->argv);
    if (!ruling.started)
        ruling.started = processes_next_serial(call->deps->processes);
    command->serial = ruling.started;
    command->pid = call->process->pid;
    command->started_ms = clock_wall_ms();
    command->step = command->agent_file ? NULL : process_step(call->process, &request);
    /* Two of these for every step would bury the commands that matter. */
    if (!is_plain_hook(call, command) || ruling.event)
        command->event = decide_record_allowed(call->deps->decider, call->process, &request,
                                               &ruling, RESULT_PENDING);
    processes_add_command(call->deps->processes, command);
    return 0;
}

static char *kernel_name(const struct lookup *lookup)
{
    if (lookup->dir == AT_FDCWD || lookup->path[0] == '/')
        return string_copy(lookup->path);
    return string_format("/dev/fd/%d%s%s", lookup->dir, lookup->path[0] ? "/" : "", lookup->path);
}

static int resolve_program(struct call *call, struct call_file *file)
{
    int flags = call_flags(call);
    if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | EXECVE_CHECK))
        return -EINVAL;
    int result = file_read_path(call, call->shape->dir, call->shape->path, file);
    file->lookup.follow = flags & AT_SYMLINK_NOFOLLOW ? FOLLOW_WITH_SLASH : FOLLOW_ALWAYS;
    file->lookup.empty_is_dir = flags & AT_EMPTY_PATH;
    file->lookup.host_view = false; /* the kernel finds the program */
    if (result == 0)
        result = resolve(&file->lookup, &file->at);
    return result < 0 ? result : check_runnable(&file->at);
}

static void advise(struct call *call, const struct command *command)
{
    AUTO_STRINGS struct string_list environment = { 0 };
    if (advice_needs_environment(command->invoked))
        read_argv(call, call_value(call, 1), &environment);
    advice_on_exec(call, command->invoked, &command->argv, &environment);
}

/* Finds out whether the command belongs to a step, or is a hook. */
static int classify(struct call *call, struct command *command)
{
    AUTO_STRINGS struct string_list environment = { 0 };
    bool by_agent = call->process->role == ROLE_AGENT && !command->agent_file;
    int result = by_agent || exec_step_needs_environment(call)
                     ? read_argv(call, call_value(call, 1), &environment)
                     : 0;
    if (result < 0)
        return result;
    exec_step_assign(call, command, &environment);
    command->may_be_hook = by_agent && (command->is_hook ||
                                        hook_call_may_be_users(call, &command->argv, &environment));
    return 0;
}

static int relay_users_hook(struct call *call, const struct command *command)
{
    bool is_relayed = call->broker->fs.plan->system && command->may_be_hook && !command->is_hook;
    return is_relayed ? hook_call_relay(call) : 0;
}

int serve_exec(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    int result = resolve_program(call, &file);
    if (result < 0 || (call_flags(call) & EXECVE_CHECK))
        return result;
    AUTO_FREE char *name = kernel_name(&file.lookup);
    struct pending_exec *pending = memory_new(sizeof *pending);
    struct command *command = pending->command = exec_new_command();
    pending->thread = call->tid;
    result = read_argv(call, call_value(call, 0), &command->argv);
    if (result == 0)
        result = exec_authorise_read(call, &file);
    if (result == 0)
        result = expect_image(call, &file, name, &command->argv, 0, &command->image);
    if (result == 0)
        result = image_read(call->tid, &pending->before);
    if (result == 0)
        result = agent_exec_prepare(call, &file, name, command);
    if (result == 0)
        result = classify(call, command);
    if (result == 0)
        result = exec_authorise(call, &file, name, command) ?: relay_users_hook(call, command);
    if (result < 0) {
        pending_exec_free(pending);
        return result;
    }
    advise(call, command);
    pretended_ids_before_exec(call);
    if (command->agent_file && call->broker->fs.plan->has_agent_layout)
        agent_layout_lift_limit(call->process);
    bool takes_hook = command->is_hook && call->broker->fs.plan->system;
    host_temporary_place(call, &command->argv);
    struct process *process = call->process;
    pthread_mutex_lock(&process->lock);
    pending->next = process->pending;
    process->pending = pending;
    process->needs_check = true;
    pthread_mutex_unlock(&process->lock);
    return takes_hook ? serve_hook_at_exec(call) : CALL_CONTINUE;
}
