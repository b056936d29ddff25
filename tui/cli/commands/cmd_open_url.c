#include "supervisor/outside/protocol.h"
#include "supervisor/outside/web_address.h"
#include "tui/cli/options/subcommand.h"

#include <sys/prctl.h>

static int open_url(const struct arguments *arguments, struct error *error)
{
    AUTO_FREE char *url = web_address_escape(arguments->operands.items[0]);
    if (prctl(OUTSIDE_PRCTL, url, OUTSIDE_OPEN_URL, 0, 0) == 0)
        return 0;
    switch (errno) {
    case EACCES: /* The supervisor has said why. */
        return EXIT_FAILURE;
    case EPROTONOSUPPORT:
        return error_message(error, errno,
                             "a run can open only http and https URLs, with no user name in them; "
                             "ask the user to open %.200s",
                             arguments->operands.items[0]);
    case ENAMETOOLONG:
        return error_message(error, errno, "a person must read the URL, so it is at most %d bytes",
                             OUTSIDE_MAX_URL);
    case EADDRINUSE:
        return error_message(error, errno,
                             "the page was not opened: it leads back to a port of localhost that "
                             "is taken outside the sandbox; free that port, or use another");
    case ENOENT:
    case EIO:
        return error_message(
            error, errno, "%s outside the sandbox; ask the user to open %s",
            errno == EIO ? "the browser failed" : "there is no $BROWSER or xdg-open", url);
    case EINVAL:
        return error_message(error, errno, "this works only from within a run");
    default:
        return error_errno(error, errno, "cannot ask the supervisor");
    }
}

const struct subcommand cmd_open_url = {
    .name = OPENER_SUBCOMMAND,
    .operands = "URL",
    .summary = "As xdg-open within a run: ask to open a web page in the user's browser",
    .group = GROUP_HIDDEN,
    .min_operands = 1,
    .max_operands = 1,
    .run = open_url,
};
