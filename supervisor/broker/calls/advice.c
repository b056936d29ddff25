#include "supervisor/broker/calls/advice.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"

#include <fcntl.h>
#include <fnmatch.h>

enum obstacle { NO_ROOT, NO_CONTAINERS, NO_NAMESPACES, NO_DISPLAY, NO_OBSTACLE };

static const struct {
    const char *cause;
    const char *remedy; /* a way other than `gatehouse outside`, which follows it */
} advice[] = {
    [NO_ROOT] = { "cannot work in a run, which never gains privileges",
                  "Do without it, as by installing into the project; ask the user for a system in "
                  "which sudo works (`gatehouse system create NAME`, then `run --system NAME`)" },
    [NO_CONTAINERS] = { "is out of reach, and a container engine would give a run the whole "
                        "machine",
                        "Ask the user to start the containers, and connect to their ports on "
                        "localhost" },
    [NO_NAMESPACES] = { "cannot make namespaces in a run, which is a sandbox already",
                        "Run the command directly, with the tool's own sandbox switched off" },
    [NO_DISPLAY] = { "needs a display, and a run does not get the user's",
                     "Use a headless mode or xvfb-run; show a web page with xdg-open" },
};

struct named_obstacle {
    const char *pattern;
    enum obstacle obstacle;
};

static const struct named_obstacle programs[] = {
    { "@(sudo|sudoedit|doas|su|pkexec|run0)", NO_ROOT },
    { "@(podman|buildah)", NO_CONTAINERS },
    { "@(bwrap|unshare|firejail|nsjail|flatpak)", NO_NAMESPACES },
    { "@(xclip|xsel|wl-copy|wl-paste|xdotool|wmctrl|xdpyinfo|xrandr|xwininfo|xhost|xwd|"
      "xterm|xeyes|xclock|xmessage|glxinfo|glxgears|zenity|kdialog|scrot|grim|gnome-screenshot|"
      "gitk|meld|eog|feh|evince|gedit|gvim)",
      NO_DISPLAY },
    { NULL, NO_OBSTACLE },
};

static const struct named_obstacle sockets[] = {
    { "*/@(docker|podman|containerd)*([!/]).sock", NO_CONTAINERS },
    { "*/@(.X11-unix/X|wayland-)+([0-9])", NO_DISPLAY },
    { NULL, NO_OBSTACLE },
};

static enum obstacle find_obstacle(const struct named_obstacle *row, const char *name)
{
    while (row->pattern && fnmatch(row->pattern, name, FNM_EXTMATCH) != 0)
        row++;
    return row->obstacle;
}

static void advise(struct call *call, const char *subject, enum obstacle obstacle)
{
    AUTO_FREE char *line = string_format(
        "%s %s. %s; or use `gatehouse outside -- COMMAND`%s", subject, advice[obstacle].cause,
        advice[obstacle].remedy,
        call->deps->settings->outside ? "" : ", once the user has added the line `outside ask`");
    decide_advise(call->deps->decider, call->process, line);
}

bool advice_needs_environment(const char *invoked)
{
    return find_obstacle(programs, path_name(invoked)) == NO_DISPLAY;
}

/* Tools ask these of a program to learn whether it is installed. */
static bool only_describes_itself(const struct string_list *argv)
{
    return argv->count == 2 &&
           fnmatch("@(--help|-h|--version|-version|-V)", argv->items[1], FNM_EXTMATCH) == 0;
}

static bool names_a_display(const struct string_list *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        if (fnmatch("?(WAYLAND_)DISPLAY=?*", environment->items[i], FNM_EXTMATCH) == 0)
            return true;
    return false;
}

void advice_on_exec(struct call *call, const char *invoked, const struct string_list *argv,
                    const struct string_list *environment)
{
    enum obstacle obstacle = find_obstacle(programs, path_name(invoked));
    if (obstacle == NO_ROOT && call->broker->fs.plan->has_sudo)
        return;
    if (obstacle != NO_OBSTACLE && !only_describes_itself(argv) && !names_a_display(environment))
        advise(call, path_name(invoked), obstacle);
}

void advice_on_failed_connect(struct call *call, const char *path, int result)
{
    enum obstacle obstacle = find_obstacle(sockets, path);
    if (obstacle == NO_OBSTACLE || (result != -EACCES && result != -ENOENT))
        return;
    struct command *command = process_command(call->process);
    bool names_caller = obstacle == NO_DISPLAY && command->argv.count;
    advise(call, names_caller ? path_name(command->argv.items[0]) : path, obstacle);
    command_unref(command);
}

void advice_on_declined_create(struct call *call)
{
    struct command *command = process_command(call->process);
    const struct string_list *argv = &command->argv;
    bool is_store = argv->count > 2 && text_equal(path_name(argv->items[0]), "git") &&
                    text_equal(argv->items[1], "credential-store");
    command_unref(command);
    AUTO_FD int null = is_store ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    if (null >= 0)
        install_fd_as(call, null, 0, STDERR_FILENO);
}

bool advice_is_zsh_dump(const char *path)
{
    return fnmatch(".zcompdump*.*.+([0-9])", path_name(path), FNM_EXTMATCH) == 0;
}
