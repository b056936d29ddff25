#include "tui/cli/commands/run_arguments.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

enum { MAX_NAME = 64 };

/* The position of an option's value among those that its help lists; the first if it is absent. */
static int choose(const struct arguments *arguments, const char *name, struct error *error)
{
    const char *value = arguments_value(arguments, name);
    if (!value)
        return 0;
    const struct option_spec *option = arguments->subcommand->options;
    while (!text_equal(option->name, name))
        option++;
    AUTO_FREE char *choices = string_copy(option->value);
    char *rest = choices;
    for (int position = 0; rest; position++)
        if (strcasecmp(strsep(&rest, "|"), value) == 0)
            return position;
    return error_message(error, EINVAL, "--%s takes %s, not '%s'", name, option->value, value);
}

static int check_name(const char *name, struct error *error)
{
    int64_t number;
    AUTO_FREE char *safe = text_safe(name);
    bool printable = name[0] && strlen(name) <= MAX_NAME && text_equal(safe, name);
    bool names_another_run = text_equal(name, "last") || number_parse(name, 0, INT64_MAX, &number);
    if (!printable || names_another_run)
        return error_message(
            error, EINVAL,
            "--name takes up to %d printable characters, other than a number or 'last'", MAX_NAME);
    return 0;
}

static bool read_timeout(const char *text, int64_t *ms)
{
    return text_equal(text, "never") || (duration_parse(text, ms) && *ms);
}

static bool read_timeouts(const char *text, struct ask_timeouts *timeouts)
{
    AUTO_FREE char *first = string_copy(text);
    char *second = first;
    strsep(&second, ",");
    return read_timeout(first, &timeouts->first_ms) &&
           read_timeout(second ?: first, &timeouts->unattended_ms);
}

int run_arguments_read(const struct arguments *arguments, struct run_options *run,
                       struct error *error)
{
    int on_ask = choose(arguments, "on-ask", error);
    int isolation = choose(arguments, "isolation", error);
    int reads = choose(arguments, "reads", error);
    if (on_ask < 0 || isolation < 0 || reads < 0)
        return -EINVAL;
    *run = (struct run_options){ .name = arguments_value(arguments, "name"),
                                 .sources.argv = &arguments->operands,
                                 .sources.automatic = arguments_flag(arguments, "auto"),
                                 .argv = arguments->operands,
                                 .on_ask = (enum on_ask)on_ask,
                                 .isolation = (enum isolation)isolation,
                                 .walled = reads,
                                 .ephemeral = arguments_flag(arguments, "ephemeral"),
                                 .startup.skipped = arguments_flag(arguments, "no-setup"),
                                 .viewer = -1 };
    if (!read_timeouts(arguments_value(arguments, "ask-timeout") ?: "10m,30s", &run->ask_timeouts))
        return error_message(
            error, EINVAL,
            "--ask-timeout takes a duration such as 30s, two such as 10m,30s, or never");
    if (run->ephemeral && arguments_flag(arguments, "worktree"))
        return error_message(error, EINVAL,
                             "--ephemeral would throw away what --worktree is to keep");
    arguments_values(arguments, "profile", &run->sources.profiles);
    const char *system = arguments_value(arguments, "system");
    if (system) {
        AUTO_BUFFER struct buffer line = { 0 };
        buffer_add_text(&line, "system ");
        token_quote(&line, system);
        string_list_add(&run->sources.lines, line.data);
    }
    arguments_values(arguments, "rule", &run->sources.lines);
    return run->name ? check_name(run->name, error) : 0;
}

void run_arguments_release(struct run_options *run)
{
    string_list_release(&run->sources.profiles);
    string_list_release(&run->sources.lines);
}
