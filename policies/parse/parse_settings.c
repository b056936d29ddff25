/* parse_settings.c - reads the lines that are not rules, such as `host` and `limit`. */
#include "policies/parse/parse_internal.h"

#include "policies/parse/limit_amount.h"
#include "policies/parse/parse_environment.h"
#include "policies/parse/parse_settings.h"
#include "policies/parse/setting_winner.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

/* The array element that the current line is to fill, appended if new; NULL if the line loses. */
static void *compete_for_element(struct policy_builder *builder, const char *setting,
                                 const char *name, void *array, size_t *count, size_t size)
{
    const struct setting_winner *winner = setting_compete(builder, setting, name, *count);
    char **elements = array;
    if (winner && winner->index == *count) {
        *elements = memory_resize(*elements, ++*count, size);
        memset(*elements + winner->index * size, 0, size);
    }
    return winner ? *elements + winner->index * size : NULL;
}

#define SETTING_ELEMENT(builder, setting, name, array, count)                                      \
    compete_for_element(builder, setting, name, &(builder)->policy->settings.array,                \
                        &(builder)->policy->settings.count,                                        \
                        sizeof *(builder)->policy->settings.array)

static void set_words(struct string_list *out, const struct policy_token *words, size_t count)
{
    string_list_release(out);
    for (size_t i = 0; i < count; i++)
        string_list_add(out, words[i].text);
}

static int read_default(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    int kind = kind_parse(words[0].text);
    int verdict = verdict_parse(words[1].text);
    if (kind < 0 || verdict < 0)
        return USAGE_ERROR;
    enum verdict *set = &builder->policy->defaults[kind];
    const struct setting_winner *winner = setting_compete(builder, "default", kind_name(kind), 0);
    /* Line order must not change a verdict, so at equal precedence the stricter wins. */
    if (winner && (!winner->tied || verdict < (int)*set))
        *set = (enum verdict)verdict;
    return 0;
}

static int read_host(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    struct clause name = { 0 };
    struct ip_network address;
    if (parse_host_pattern(builder, words, &name) < 0)
        return -EINVAL;
    if (name.numeric || name.port || glob_is_wild(name.pattern) || strpbrk(words[1].text, "/[]") ||
        !ip_network_parse(words[1].glob, &address))
        return USAGE_ERROR;
    struct host_setting *host =
        SETTING_ELEMENT(builder, "host", name.pattern.bytes, hosts, host_count);
    if (host)
        *host = (struct host_setting){ name.pattern.bytes, builder_copy(builder, words[1].text) };
    return 0;
}

static int read_plain_path(struct policy_builder *builder, const struct policy_token *word,
                           const char **path)
{
    struct clause clause = { .rule = builder_rule(builder, VERDICT_ALLOW, KIND_READ) };
    if (parse_path_pattern(builder, word, &clause) < 0)
        return -EINVAL;
    *path = clause.pattern.bytes;
    return glob_is_wild(clause.pattern) ? builder_error(builder, "this path takes no wildcard") : 0;
}

static int read_secret_hosts(struct policy_builder *builder, const struct policy_token *words,
                             size_t count, struct string_list *hosts)
{
    for (size_t i = 0; i < count; i++) {
        struct clause *host = builder_clause(builder, NULL, glob_of(""));
        if (parse_host_pattern(builder, &words[i], host) < 0)
            return -EINVAL;
        if (host->port || strchr(words[i].text, '/') || text_equal(words[i].text, "*"))
            return builder_error(builder, "a secret is for named hosts, with no port or range");
        builder_index(builder, &builder->policy->inspected, host);
        string_list_give(hosts, glob_text(host->pattern));
    }
    return 0;
}

static int read_secret(struct policy_builder *builder, const struct policy_token *words,
                       size_t count)
{
    size_t end = 1;
    while (end < count && *words[end].text != '-')
        end++;
    bool from_file = end + 2 == count && text_equal(words[end].text, "--file");
    bool from_command = end + 2 <= count && text_equal(words[end].text, "--command");
    if (!parse_is_variable(words->text) || end == 1 || (end < count && !from_file && !from_command))
        return USAGE_ERROR;
    const char *file = NULL;
    AUTO_STRINGS struct string_list hosts = { 0 };
    if (read_secret_hosts(builder, words + 1, end - 1, &hosts) < 0 ||
        (from_file && read_plain_path(builder, &words[end + 1], &file) < 0))
        return -EINVAL;
    if (file) {
        struct rule *guard = builder_rule(builder, VERDICT_DENY, KIND_READ);
        parse_path_index(builder, builder_clause(builder, guard, glob_of(file)));
    }
    struct secret_setting *secret =
        SETTING_ELEMENT(builder, "secret", words->text, secrets, secret_count);
    if (!secret)
        return 0;
    secret->name = builder_copy(builder, words->text);
    secret->file = file;
    string_list_release(&secret->hosts);
    string_list_add_all(&secret->hosts, &hosts);
    set_words(&secret->command, words + end + from_command, from_command ? count - end - 1 : 0);
    return 0;
}

static bool parse_port(const char *text, uint16_t *port)
{
    int64_t number = 0;
    bool good = strcasecmp(text, "auto") == 0 || number_parse(text, 1, UINT16_MAX, &number);
    *port = (uint16_t)number;
    return good;
}

bool parse_publish_ports(const char *text, struct publish_setting *ports)
{
    AUTO_FREE char *copy = string_copy(text);
    char *run = copy;
    const char *host = strsep(&run, ":");
    return parse_port(host, &ports->host_port) && parse_port(run ? run : host, &ports->run_port) &&
           (!run || ports->run_port != 0);
}

static int read_publish(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    struct publish_setting ports;
    if (!parse_publish_ports(words->text, &ports))
        return USAGE_ERROR;
    AUTO_FREE char *name = string_format("%u", ports.run_port);
    struct publish_setting *published =
        SETTING_ELEMENT(builder, "publish", name, published, published_count);
    if (published)
        *published = ports;
    return 0;
}

static int read_private(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    const char *path;
    if (read_plain_path(builder, words, &path) < 0)
        return -EINVAL;
    bool if_possible = count == 2 && text_equal(words[1].text, "--if-possible");
    const char *variable = count == 2 && !if_possible ? words[1].text : NULL;
    if (variable && !parse_is_variable(variable))
        return USAGE_ERROR;
    if (path_within(builder->policy->home, path))
        return builder_error(builder, "a private folder cannot contain home");
    struct private_setting *folder =
        SETTING_ELEMENT(builder, "private", path, privates, private_count);
    if (folder)
        *folder = (struct private_setting){
            path, variable ? builder_copy(builder, variable) : folder->variable, if_possible
        };
    return 0;
}

static int read_limit(struct policy_builder *builder, const struct policy_token *words,
                      size_t count)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        int64_t amount = 0;
        if (strcasecmp(words->text, limit_name(limit)) != 0)
            continue;
        if (strcasecmp(words[1].text, "none") != 0 &&
            !limit_amount_parse(limit, words[1].text, &amount))
            return builder_error(builder,
                                 "`%.200s` is not a %s limit; write an amount such as %s, or none",
                                 words[1].text, limit_name(limit),
                                 limit == LIMIT_PROCESSES ? "500"
                                 : limit == LIMIT_CPU     ? "1.5 (cores) or 50%"
                                 : limit == LIMIT_TIME    ? "30m"
                                                          : "512M");
        if (setting_compete(builder, "limit", limit_name(limit), 0))
            builder->policy->settings.limits[limit] = amount;
        return 0;
    }
    return USAGE_ERROR;
}

static int read_notify(struct policy_builder *builder, const struct policy_token *words,
                       size_t count)
{
    if (setting_compete(builder, "notify", "", 0))
        set_words(&builder->policy->settings.notify, words, count);
    return 0;
}

static int read_system(struct policy_builder *builder, const struct policy_token *words,
                       size_t count)
{
    if (setting_compete(builder, "system", "", 0))
        builder->policy->settings.system = builder_copy(builder, words->text);
    return 0;
}

/* A shipped profile and the user's file that extends it have the same name. */
static const char *current_profile(struct policy_builder *builder)
{
    const char *name = path_name(builder->line->origin);
    const char *ending = strstr(name, ".policy");
    AUTO_FREE char *profile =
        memory_copy(name, ending ? (size_t)(ending - name) : strcspn(name, ":"));
    return builder_copy(builder, profile);
}

static int read_agent(struct policy_builder *builder, const struct policy_token *words,
                      size_t count)
{
    size_t names = 0;
    while (names < count && !text_equal(words[names].text, "--except"))
        names++;
    if (names < 1 || names > 2 || names + 1 == count || strchr(words->text, '/') ||
        *words[names - 1].text == '-')
        return USAGE_ERROR;
    struct agent_setting *agent =
        SETTING_ELEMENT(builder, "agent", words->text, agents, agent_count);
    if (!agent)
        return 0;
    agent->profile = current_profile(builder);
    agent->program = builder_copy(builder, words->text);
    agent->package = names == 2 ? builder_copy(builder, words[1].text) : NULL;
    size_t first = names < count ? names + 1 : count;
    set_words(&agent->excepted, words + first, count - first);
    return 0;
}

static void set_arguments(struct policy_builder *builder, bool automatic,
                          const struct policy_token *words, size_t count)
{
    size_t variables = 0;
    while (automatic && variables < count && parse_is_assignment(words[variables].text))
        variables++;
    const char *profile = current_profile(builder);
    struct arguments_setting *setting = SETTING_ELEMENT(builder, automatic ? "auto" : "arguments",
                                                        profile, arguments, arguments_count);
    if (!setting)
        return;
    setting->profile = profile;
    setting->automatic = automatic;
    setting->rank = setting_line_rank(builder->line);
    set_words(&setting->variables, words, variables);
    set_words(&setting->words, words + variables, count - variables);
}

static int read_arguments(struct policy_builder *builder, const struct policy_token *words,
                          size_t count)
{
    set_arguments(builder, false, words, count);
    return 0;
}

static int read_auto(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    set_arguments(builder, true, words, count);
    return 0;
}

static int read_switch(struct policy_builder *builder, const char *setting, const char *word,
                       const char *on, const char *off, bool *value)
{
    if (strcasecmp(word, on) != 0 && strcasecmp(word, off) != 0)
        return USAGE_ERROR;
    if (setting_compete(builder, setting, "", 0))
        *value = strcasecmp(word, on) == 0;
    return 0;
}

#define SWITCH_READER(function, setting, on, off, field)                                           \
    static int function(struct policy_builder *builder, const struct policy_token *words,          \
                        size_t count)                                                              \
    {                                                                                              \
        return read_switch(builder, setting, words->text, on, off,                                 \
                           &builder->policy->settings.field);                                      \
    }

SWITCH_READER(read_refusals, "refusals", "quiet", "told", quiet_refusals)
SWITCH_READER(read_prompts, "prompts", "off", "on", no_prompts)
SWITCH_READER(read_hooks, "hooks", "off", "on", no_hooks)
SWITCH_READER(read_agent_only, "agent-only", "off", "on", all_are_agent)

static int read_undo(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    struct settings *settings = &builder->policy->settings;
    const char *path;
    if (count == 1)
        return read_switch(builder, "undo", words->text, "off", "on", &settings->no_undo);
    if (strcasecmp(words->text, "skip") != 0)
        return USAGE_ERROR;
    if (read_plain_path(builder, &words[1], &path) < 0)
        return -EINVAL;
    string_list_add(&settings->undo_skipped, path);
    return 0;
}

static int read_outside(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    if (strcasecmp(words->text, "ask") == 0)
        builder->policy->outside = builder_rule(builder, VERDICT_ASK, KIND_EXEC);
    return read_switch(builder, "outside", words->text, "ask", "deny",
                       &builder->policy->settings.outside);
}

static int read_network(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    if (strcasecmp(words->text, "model-only") == 0)
        builder->policy->model_only = builder_rule(builder, VERDICT_DENY, KIND_CONNECT);
    else if (strcasecmp(words->text, "ask-after-secret") == 0)
        builder->policy->after_secret = builder_rule(builder, VERDICT_ASK, KIND_CONNECT);
    else
        return USAGE_ERROR;
    return 0;
}

static int read_packages(struct policy_builder *builder, const struct policy_token *words,
                         size_t count)
{
    struct clause *clause =
        builder_clause(builder, builder_rule(builder, VERDICT_ALLOW, KIND_WRITE), glob_of(""));
    if (parse_path_pattern(builder, words, clause) < 0)
        return -EINVAL;
    path_trie_add(&builder->policy->packages, clause);
    return 0;
}

static int read_include(struct policy_builder *builder, const struct policy_token *words,
                        size_t count)
{
    return 0;
}

static const struct {
    const char *name;
    const char *usage;
    size_t min_count;
    size_t max_count;
    int (*read)(struct policy_builder *builder, const struct policy_token *words, size_t count);
} readers[] = {
    { "env", "NAME[=VALUE]... [--by agent|commands]", 1, SIZE_MAX, parse_environment },
    { "default", "read|write|exec|connect|http allow|ask|deny", 2, 2, read_default },
    { "include", "PROFILE|FILE", 1, 1, read_include },
    { "host", "NAME ADDRESS", 2, 2, read_host },
    { "model", "HOST[:PORT]|URL", 1, 1, parse_model_line },
    { "network", "model-only|ask-after-secret", 1, 1, read_network },
    { "secret", "NAME HOST... [--file PATH | --command WORD...]", 2, SIZE_MAX, read_secret },
    { "publish", "PORT|HOST:RUN|auto:RUN|auto", 1, 1, read_publish },
    { "private", "FOLDER [VARIABLE|--if-possible]", 1, 2, read_private },
    { "packages", "PATH", 1, 1, read_packages },
    { "limit", "memory|processes|cpu|time|disk|bandwidth|journal AMOUNT", 2, 2, read_limit },
    { "notify", "COMMAND...", 1, SIZE_MAX, read_notify },
    { "agent", "PROGRAM [PACKAGE] [--except SUBCOMMAND...]", 1, SIZE_MAX, read_agent },
    { "agent-only", "on|off", 1, 1, read_agent_only },
    { "arguments", "WORD...", 0, SIZE_MAX, read_arguments },
    { "auto", "[NAME=VALUE]... WORD...", 0, SIZE_MAX, read_auto },
    { "hooks", "on|off", 1, 1, read_hooks },
    { "prompts", "on|off", 1, 1, read_prompts },
    { "refusals", "told|quiet", 1, 1, read_refusals },
    { "undo", "on|off|skip PATH", 1, 2, read_undo },
    { "outside", "ask|deny", 1, 1, read_outside },
    { "copy", "PATH...", 1, SIZE_MAX, parse_copy },
    { "system", "NAME", 1, 1, read_system },
};

bool parse_is_setting(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (strcasecmp(word, readers[i].name) == 0)
            return true;
    return false;
}

int parse_setting(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (strcasecmp(words->text, readers[i].name) != 0)
            continue;
        bool fits = count - 1 >= readers[i].min_count && count - 1 <= readers[i].max_count;
        int result = fits ? readers[i].read(builder, words + 1, count - 1) : USAGE_ERROR;
        if (result == USAGE_ERROR)
            return builder_error(builder, "write `%s %s`", readers[i].name, readers[i].usage);
        return result;
    }
    return 1;
}
