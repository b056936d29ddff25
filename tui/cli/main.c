#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/version.h"
#include "supervisor/outside/protocol.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/sudo.h"
#include "tui/terminal/exit_status.h"

#include <fcntl.h>
#include <locale.h>

static const char *const headings[] = {
    [GROUP_RUNS] = "Run and watch", [GROUP_ANSWERS] = "Answer, and make rules",
    [GROUP_HISTORY] = "Look back",  [GROUP_UNDO] = "Take it back",
    [GROUP_SET_UP] = "Set up",
};

static void print_overview(void)
{
    puts("gatehouse runs a coding agent in a sandbox and asks you before it reaches outside.\n\n"
         "Usage: gatehouse run -- COMMAND...        run a command in the sandbox\n"
         "       gatehouse [--remote COMMAND]...    open the dashboard for all live runs\n"
         "       gatehouse SUBCOMMAND [--help]\n"
         "       gatehouse --version");
    for (size_t group = GROUP_RUNS; group < COUNT_OF(headings); group++) {
        printf("\n%s:\n", headings[group]);
        for (const struct subcommand *const *at = subcommands; *at; at++)
            if ((*at)->group == group)
                printf("  %-12s%s\n", (*at)->name, (*at)->summary);
    }
}

/* A closed standard stream would be taken by the next file opened, and handed to a run. */
static bool fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

static int run_subcommand(const char *name, int argc, char **argv)
{
    for (const struct subcommand *const *at = subcommands; *at; at++)
        if (text_equal((*at)->name, name))
            return subcommand_main(*at, argc, argv);
    notice_print("unknown subcommand %s; 'gatehouse --help' lists them", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (!fill_standard_streams())
        return EXIT_FAILURE;
    setlocale(LC_CTYPE, "");
    const char *invoked = path_name(argc ? argv[0] : "");
    if (text_equal(invoked, OPENER_ON_PATH) || text_equal(invoked, OPENER_AS_BROWSER))
        return run_subcommand(OPENER_SUBCOMMAND, argc, argv);
    if (text_equal(invoked, SUDO_ON_PATH))
        return sudo_main(argc, argv);
    char help[] = "--help";
    const char *first = argc > 1 ? argv[1] : "";
    if (text_equal(first, "--version")) {
        puts("gatehouse " GATEHOUSE_VERSION);
        return 0;
    }
    if (text_equal(first, "help") && argc == 3) {
        first = argv[1] = argv[2];
        argv[2] = help;
    }
    if (text_equal(first, "--help") || text_equal(first, "-h") || text_equal(first, "help")) {
        print_overview();
        return 0;
    }
    int named = argc > 1 && first[0] != '-';
    return run_subcommand(named ? first : "dashboard", argc - named, argv + named);
}
