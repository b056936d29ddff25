#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/privileges.h"
#include "supervisor/process/role.h"
#include "supervisor/rules/environment.h"
#include "supervisor/sandbox/init.h"
#include "supervisor/sandbox/join.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { MAX_WORDS_BYTES = 8 << 20 };

static bool is_agent_key(const struct plan *plan, const char *entry)
{
    for (size_t i = 0; i < plan->agent_keys.count; i++)
        if (strncmp(entry, plan->agent_keys.items[i], strcspn(entry, "=") + 1) == 0)
            return true;
    return false;
}

static void plan_words(const struct plan *run, const struct string_list *words, struct plan *plan)
{
    plan->environment = plan->argv = (struct string_list){ 0 };
    for (size_t i = 0; i < run->environment.count; i++)
        if (!is_agent_key(run, run->environment.items[i]) &&
            !plan_names_runner_cache(run, run->environment.items[i]))
            string_list_add(&plan->environment, run->environment.items[i]);
    environment_set_all(&plan->environment, &run->command_environment);
    if (*words->items[JOIN_CWD])
        plan->cwd = words->items[JOIN_CWD];
    environment_set(&plan->environment, "PWD", plan->cwd);
    if (*words->items[JOIN_TERM])
        environment_set(&plan->environment, "TERM", words->items[JOIN_TERM]);
    for (size_t i = JOIN_ARGUMENTS; i < words->count; i++)
        string_list_add(&plan->argv, words->items[i]);
    if (!plan->argv.count)
        string_list_add(&plan->argv, environment_get(&plan->environment, "SHELL") ?: "/bin/sh");
}

static int take_streams(const struct join_request *request, const int *fds, struct plan *plan,
                        struct error *error)
{
    plan->terminal = false;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat info;
        plan->terminal |= plan->terminal_streams[fd] = request->terminal_streams[fd];
        if (request->terminal_streams[fd])
            continue;
        if (fstat(fds[fd], &info) == 0 && S_ISDIR(info.st_mode))
            return error_message(error, EISDIR,
                                 "standard stream %d is a directory, which would be a way out of "
                                 "the sandbox: redirect it from a file or /dev/null",
                                 fd);
        if (dup2(fds[fd], fd) < 0)
            return error_errno(error, errno, "cannot give the command its streams");
    }
    plan->size = request->size;
    plan->has_modes = request->has_modes;
    plan->modes = request->modes;
    return 0;
}

static int read_request(int socket, const struct plan *run, struct plan *plan, struct error *error)
{
    struct join_request request;
    int fds[JOIN_FDS];
    size_t count = JOIN_FDS;
    AUTO_BUFFER struct buffer block = { 0 };
    struct string_list words = { 0 };
    /* The request was sent before the order, so there is nothing to wait for. */
    shutdown(socket, SHUT_RD);
    if (io_receive_fds(socket, &request, sizeof request, fds, &count) == sizeof request &&
        count == JOIN_FDS && io_read_all(fds[JOIN_WORDS], MAX_WORDS_BYTES, &block) == 0)
        string_list_add_block(&words, block.data, block.length);
    if (words.count < JOIN_ARGUMENTS)
        return error_message(error, EPROTO, "use the gatehouse that started the run");
    plan_words(run, &words, plan);
    return take_streams(&request, fds, plan, error);
}

void join_command(const struct init_setup *setup, int ruleset, int request)
{
    struct plan plan = *setup->plan;
    struct init_setup own = *setup;
    struct error error;
    own.plan = &plan;
    /* Were it to keep init's sockets while its exec waits, nobody would see them close. */
    dup2(ruleset, STDIN_FILENO);
    privileges_close_all_but(setup->reports, request);
    ruleset = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    setsid();
    int result = read_request(request, setup->plan, &plan, &error);
    if (result == 0 && plan.has_agent && (result = role_set(0, ROLE_COMMAND)) < 0)
        error_errno(&error, result, "cannot tell the command from the agent");
    int terminal = result == 0 && plan.terminal ? init_open_terminal(&own, &error) : -1;
    if (result == 0 && plan.terminal && terminal < 0)
        result = terminal;
    if (result < 0)
        init_fail(&own, result, &error);
    exec_command(&own, ruleset, terminal);
}
