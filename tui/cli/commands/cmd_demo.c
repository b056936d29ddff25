#include "share/base/embedded.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/dashboard/dashboard.h"
#include "tui/doctor/demo_server.h"
#include "tui/doctor/temp_home.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

struct demo {
    char *program;
    int signals; /* readable once the demo has been told to end */
    int server;  /* readable once both agents are done */
};

static int unpack(const char *folder, struct error *error)
{
    static const char *const users_own[] = {
        "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
        "GIT_DIR",        "GIT_WORK_TREE",   "GIT_INDEX_FILE", "GIT_CONFIG_GLOBAL",
        "http_proxy",     "HTTP_PROXY",      "all_proxy",      "ALL_PROXY",
    };
    for (size_t i = 0; i < COUNT_OF(users_own); i++)
        unsetenv(users_own[i]);
    int result = temp_home_set_variable(folder, "HOME", "home", error);
    if (result == 0)
        result = temp_home_set_variable(folder, "XDG_RUNTIME_DIR", "run", error);
    if (result < 0)
        return result;
    if (chdir(folder) < 0)
        return error_errno(error, errno, "cannot enter %s", folder);
    for (const struct embedded_file *file = embedded_files; file->path && result == 0; file++)
        if (text_starts(file->path, "share/demo/"))
            result = io_write_file(AT_FDCWD, path_name(file->path), file->text, file->size, 0644);
    return result < 0 ? error_errno(error, result, "cannot write in %s", folder) : 0;
}

static int run_script(const struct demo *demo, const char *name, const char *first,
                      const char *second, struct error *error)
{
    const char *const argv[] = { "/bin/sh", name, demo->program, first, second, NULL };
    int status = temp_home_run(argv, NULL, error);
    return status <= 0 ? status : error_message(error, ECANCELED, "the demo could not go on");
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

static int show_dashboard(const struct demo *demo, struct error *error)
{
    AUTO_FD int leave = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = { .events = EPOLLIN };
    epoll_ctl(leave, EPOLL_CTL_ADD, demo->signals, &readable);
    epoll_ctl(leave, EPOLL_CTL_ADD, demo->server, &readable);
    struct dashboard_options options = {
        .leave_fd = leave,
        .hint = "Demo: a allows a whole batch. Read a ! row's preview before a or d. q ends",
    };
    int result = dashboard_run(&options, error);
    if (result < 0 || is_readable(demo->signals) || !is_readable(demo->server))
        return result;
    options.leave_fd = demo->signals;
    options.hint = "Demo: done. In 2, Enter on web; U on `rm -r drafts` undoes that step. q ends";
    return dashboard_run(&options, error);
}

static int answer_by_script(const struct demo *demo, struct error *error)
{
    int result = run_script(demo, "answer.sh", NULL, NULL, error);
    struct pollfd ends[] = { { demo->server, POLLIN, 0 }, { demo->signals, POLLIN, 0 } };
    if (result == 0)
        poll(ends, COUNT_OF(ends), -1);
    return result;
}

static int run_agents(struct demo *demo, const char *isolation, struct error *error)
{
    uint16_t port = 0;
    AUTO_FD int listener = demo_server_listen(&port, error);
    if (listener < 0)
        return listener;
    AUTO_FREE char *port_text = string_format("%u", port);
    int result = run_script(demo, "start.sh", isolation, port_text, error);
    if (result < 0)
        return error_message(error, result,
                             "the demo could not start; 'gatehouse doctor' says why");
    AUTO_FD int server = demo->server = demo_server_start(listener, error);
    if (server < 0)
        return server;
    bool terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    result = terminal ? show_dashboard(demo, error) : answer_by_script(demo, error);
    demo_server_stop(server);
    return result;
}

/* Blocks the signals that would end the demo, and returns a signalfd for them. Its runs are
 * detached, so it must stay alive to stop them and remove its folder. */
static int block_signals(void)
{
    static const int held[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        sigaddset(&set, held[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int demo(const struct arguments *arguments, struct error *error)
{
    const char *isolation = arguments_value(arguments, "isolation") ?: "auto";
    if (!text_equal(isolation, "auto") && !text_equal(isolation, "namespaces") &&
        !text_equal(isolation, "flat"))
        return arguments_refuse(arguments, "--isolation is auto, namespaces or flat, not %s",
                                isolation);
    AUTO_FREE char *program = temp_home_own_program();
    AUTO_FD int signals = block_signals();
    AUTO_TEMP_HOME char *folder = NULL;
    struct demo state = { .program = program, .signals = signals };
    int result = temp_home_make("demo", &folder, error);
    if (result == 0)
        result = unpack(folder, error);
    if (result < 0)
        return result;
    result = run_agents(&state, isolation, error);
    bool whole = result == 0 && !is_readable(signals);
    struct error ignored;
    int finished =
        run_script(&state, "finish.sh", whole ? NULL : "quietly", NULL, whole ? error : &ignored);
    return whole ? finished : result < 0 ? result : EXIT_FAILURE;
}

const struct subcommand cmd_demo = {
    .name = "demo",
    .summary = "Try it: answer two stand-in agents in a throwaway project",
    .details = "The sandbox, the queue and the dashboard are the real ones. It needs no key and\n"
               "no network, and touches none of your files, rules or history. Without a terminal\n"
               "it answers from the command line, prints the timeline and undoes a step.",
    .group = GROUP_SET_UP,
    .options =
        (const struct option_spec[]){
            { "isolation", "auto|namespaces|flat", "as for `run`", 0 },
            { 0 },
        },
    .run = demo,
};
