#include "supervisor/outside/browser.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/rules/environment.h"

#include <stdlib.h>

/* A browser that was not running yet stays in the foreground, so after this it counts as open. */
enum { START_MS = 1000 };

struct browser_start {
    uv_timer_t *timer; /* NULL once the caller has been told */
    void (*opened)(int result, void *data);
    void *data;
};

void browser_plan(struct plan *plan)
{
    plan->own_program = realpath("/proc/self/exe", NULL);
    if (!plan->own_program)
        return;
    AUTO_FREE char *folder = path_join(plan->folder, "bin");
    AUTO_FREE char *browser = path_join(folder, OPENER_AS_BROWSER);
    string_list_give(&plan->own_links, path_join(folder, OPENER_ON_PATH));
    string_list_add(&plan->own_links, browser);
    if (plan->has_sudo)
        string_list_give(&plan->own_links, path_join(folder, SUDO_ON_PATH));
    AUTO_FREE char *path = string_format(
        "%s:%s", folder, environment_get(&plan->environment, "PATH") ?: "/bin:/usr/bin");
    environment_set(&plan->environment, "PATH", path);
    if (!environment_get(&plan->environment, "BROWSER"))
        environment_set(&plan->environment, "BROWSER", browser);
}

/* One entry of $BROWSER is a command's words, in which %s stands for the URL. The URL may only be a
 * word of its own, since a longer one could be a script. */
static void add_words(struct string_list *argv, char *command, const char *url)
{
    bool placed = false;
    for (const char *word; (word = strsep(&command, " \t"));) {
        bool is_url = argv->count && (text_equal(word, "%s") || text_equal(word, "'%s'") ||
                                      text_equal(word, "\"%s\""));
        if (*word)
            string_list_add(argv, is_url ? url : word);
        placed |= is_url;
    }
    if (argv->count && !placed)
        string_list_add(argv, url);
}

/* The caller frees the program's path. NULL if there is none. */
static char *find_browser(const struct outside *outside, const char *url, struct string_list *argv)
{
    AUTO_FREE char *commands = string_format("%s:xdg-open", getenv("BROWSER") ?: "");
    for (char *rest = commands, *command; (command = strsep(&rest, ":"));) {
        AUTO_PROGRAM struct found_program program = { 0 };
        struct error ignored;
        add_words(argv, command, url);
        if (argv->count &&
            outside_find_program(outside, argv->items[0], NULL, &program, &ignored) == 0 &&
            !program.writable)
            return TAKE(program.path);
        string_list_release(argv);
    }
    return NULL;
}

static void tell_caller(struct browser_start *start, int result)
{
    if (!start->timer)
        return;
    timer_close(&start->timer);
    start->opened(result, start->data);
}

static void on_still_running(uv_timer_t *timer)
{
    tell_caller(timer->data, 0);
}

static void on_ended(int result, int status, void *data)
{
    AUTO_FREE struct browser_start *start = data;
    tell_caller(start, result < 0 || status ? -EIO : 0);
}

void browser_open(const struct outside *outside, const char *url,
                  void (*opened)(int result, void *data), void *data)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_FREE char *program = find_browser(outside, url, &argv);
    if (!program) {
        opened(-ENOENT, data);
        return;
    }
    struct browser_start *start = memory_new(sizeof *start);
    *start = (struct browser_start){ timer_new(outside->loop, start), opened, data };
    uv_timer_start(start->timer, on_still_running, START_MS, 0);
    launcher_spawn(outside->launcher, &(struct launch){ .program = program, .argv = &argv },
                   on_ended, start);
}
