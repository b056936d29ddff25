#include "supervisor/rules/run_command.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/codex_sandbox.h"

/* Programs that start the program named in their arguments. Lists have a space around each word. */
static const struct wrapper {
    const char *name;
    const char *subcommands; /* it needs one of these first, if there are any */
    const char *with_value;  /* options whose value is the next word */
    size_t operands;         /* before the program */
} wrappers[] = {
    { "npx", NULL, " -p --package -c --call -w --workspace --prefix --cache --registry ", 0 },
    { "npm", " exec x ", " --package -c --call -w --workspace --prefix --cache --registry ", 0 },
    { "pnpm", " dlx exec ", " --package -C --dir -F --filter ", 0 },
    { "pnpx", NULL, " --package ", 0 },
    { "yarn", " dlx exec ", " -p --package --cwd ", 0 },
    { "bun", " x ", " -p --package ", 0 },
    { "bunx", NULL, " -p --package ", 0 },
    { "env", NULL, " -u --unset -C --chdir -S --split-string ", 0 },
    { "nice", NULL, " -n --adjustment ", 0 },
    { "nohup", NULL, "", 0 },
    { "timeout", NULL, " -k --kill-after -s --signal ", 1 },
};

static bool lists(const char *list, const char *word)
{
    AUTO_FREE char *spaced = string_format(" %s ", word);
    return strstr(list, spaced);
}

/* The index of the program that the word at `at` starts, or `at` if that is no wrapper. */
static size_t skip_wrapper(const struct string_list *argv, size_t at)
{
    const struct wrapper *wrapper = wrappers;
    while (!text_equal(wrapper->name, path_name(argv->items[at])))
        if (++wrapper == wrappers + COUNT_OF(wrappers))
            return at;
    const char *subcommands = wrapper->subcommands;
    size_t operands = wrapper->operands;
    for (size_t i = at + 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (*word == '-' || strchr(word, '='))
            i += lists(wrapper->with_value, word);
        else if (subcommands && !lists(subcommands, word))
            return at;
        else if (subcommands)
            subcommands = NULL;
        else if (operands-- == 0)
            return i;
    }
    return at;
}

size_t run_command_find_program(const struct string_list *argv)
{
    size_t at = 0;
    for (size_t next; (next = skip_wrapper(argv, at)) != at;)
        at = next;
    return at;
}

/* `pnpm exec` and yarn fetch nothing, or need the project's own files to start at all. */
static enum package_runner find_runner(const struct string_list *argv, size_t program)
{
    for (size_t at = 0; at < program; at = skip_wrapper(argv, at)) {
        const char *name = path_name(argv->items[at]);
        if (lists(" npx npm ", name))
            return RUNNER_NPM;
        if (lists(" bunx bun ", name))
            return RUNNER_BUN;
        if (text_equal(name, "pnpx") ||
            (text_equal(name, "pnpm") && string_list_contains(argv, "dlx")))
            return RUNNER_PNPM;
    }
    return RUNNER_NONE;
}

char *run_command_program_name(const struct string_list *argv)
{
    size_t at = run_command_find_program(argv);
    const char *word = argv->items[at];
    const char *name = at && *word == '@' ? word : path_name(word);
    return at && *name ? memory_copy(name, 1 + strcspn(name + 1, "@")) : string_copy(name);
}

static const struct agent_setting *find_agent(const struct settings *settings,
                                              const struct string_list *argv)
{
    AUTO_FREE char *name = run_command_program_name(argv);
    for (size_t i = 0; i < settings->agent_count; i++) {
        const struct agent_setting *agent = &settings->agents[i];
        if (text_equal(name, agent->program) || text_equal(name, agent->package))
            return agent;
    }
    return NULL;
}

/* The agent that a line is meant for, or NULL if it is for any program. */
static const struct agent_setting *owner_of(const struct settings *settings,
                                            const struct arguments_setting *line)
{
    for (size_t i = 0; i < settings->agent_count; i++)
        if (text_equal(settings->agents[i].profile, line->profile))
            return &settings->agents[i];
    return NULL;
}

static const struct arguments_setting *
choose_line(const struct settings *settings, const struct agent_setting *agent, bool automatic)
{
    const struct arguments_setting *best = NULL;
    for (size_t i = 0; i < settings->arguments_count; i++) {
        const struct arguments_setting *line = &settings->arguments[i];
        bool applies =
            !owner_of(settings, line) || (agent && text_equal(agent->profile, line->profile));
        if (applies && line->automatic == automatic && (!best || line->rank <= best->rank))
            best = line;
    }
    return best;
}

/* The command may be a script that starts the agent. Variables reach it there; arguments cannot. */
static void add_for_absent_agents(const struct settings *settings, const char *program,
                                  struct run_command *command)
{
    for (size_t i = 0; i < settings->arguments_count; i++) {
        const struct arguments_setting *line = &settings->arguments[i];
        const struct agent_setting *owner = owner_of(settings, line);
        if (!owner || !line->automatic)
            continue;
        string_list_add_all(&command->variables, &line->variables);
        AUTO_FREE char *words = shell_join(&line->words);
        if (line->words.count && !command->warning)
            command->warning =
                string_format("--auto adds no arguments, since the command is %s and not %s; where "
                              "it starts %s, add: %s",
                              program, owner->program, owner->program, words);
    }
}

/* npm takes every option before a `--` for its own. Returns the index after which they can go. */
static size_t get_past_npm(const struct string_list *typed, size_t program,
                           struct string_list *argv)
{
    bool needs_dashes = false;
    for (size_t i = 0; i < program; i++)
        needs_dashes = text_equal(path_name(typed->items[i]), "npm") ||
                       (needs_dashes && !text_equal(typed->items[i], "--"));
    if (!needs_dashes)
        return program;
    size_t dashes = program + 1;
    while (dashes < typed->count && !text_equal(typed->items[dashes], "--"))
        string_list_add(argv, typed->items[dashes++]);
    string_list_add(argv, "--");
    return dashes;
}

void run_command_build(const struct settings *settings, const struct string_list *typed,
                       bool automatic, struct run_command *command)
{
    const struct agent_setting *agent = find_agent(settings, typed);
    command->agent = agent;
    size_t program = agent ? run_command_find_program(typed) : 0;
    command->runner = find_runner(typed, program);
    const struct arguments_setting *always = choose_line(settings, agent, false);
    const struct arguments_setting *when_automatic =
        automatic ? choose_line(settings, agent, true) : NULL;
    if (when_automatic)
        string_list_add_all(&command->variables, &when_automatic->variables);
    else if (automatic && !agent)
        add_for_absent_agents(settings, typed->items[0], command);

    size_t first = program + 1 + text_equal(typed->items[program + 1], "--");
    if (agent && first < typed->count &&
        string_list_contains(&agent->excepted, typed->items[first])) {
        string_list_add_all(&command->argv, typed);
        return;
    }
    for (size_t i = 0; i <= program; i++)
        string_list_add(&command->argv, typed->items[i]);
    size_t last = get_past_npm(typed, program, &command->argv);
    if (always)
        string_list_add_all(&command->argv, &always->words);
    if (when_automatic)
        string_list_add_all(&command->argv, &when_automatic->words);
    size_t rest = command->argv.count;
    command->options_at = agent ? rest : 0;
    for (size_t i = last + 1; i < typed->count; i++)
        string_list_add(&command->argv, typed->items[i]);
    if (agent && text_equal(agent->program, "codex"))
        codex_sandbox_switch_off(&command->argv, rest);
}

void run_command_release(struct run_command *command)
{
    string_list_release(&command->argv);
    string_list_release(&command->variables);
    free(command->warning);
}
