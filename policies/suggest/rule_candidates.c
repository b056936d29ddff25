/* rule_candidates.c - the rules that would answer a request. */
#include "policies/match/actor.h"
#include "policies/match/argv.h"
#include "policies/match/command_names.h"
#include "policies/match/policy_internal.h"
#include "policies/match/shell_unwrap.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { MAX_PATTERNS = 6 };

#define SSH_AGENT "$SSH_AUTH_SOCK"

static void add_path(const struct policy *policy, const char *path, const char *end,
                     struct string_list *patterns)
{
    struct buffer pattern = { 0 };
    token_quote_path(&pattern, path, policy->home);
    buffer_add_text(&pattern, end);
    string_list_give(patterns, buffer_take(&pattern));
}

bool policy_is_too_wide(const struct policy *policy, const char *folder)
{
    static const char *const shared[] = { ".config", ".local", ".local/share", ".local/state" };
    if (!strchr(folder + 1, '/') || path_within(policy->home, folder))
        return true;
    AUTO_FREE char *parent = path_parent(folder);
    if (text_equal(parent, "/home") || text_equal(folder, "/var/tmp"))
        return true;
    for (size_t i = 0; i < COUNT_OF(shared) && path_within(folder, policy->home); i++)
        if (text_equal(folder + strlen(policy->home) + 1, shared[i]))
            return true;
    return false;
}

static size_t file_patterns(const struct policy *policy, const struct request *request,
                            bool sensitive, struct string_list *patterns)
{
    bool moves = request->directory && (request->op == OP_RENAME || request->op == OP_LINK);
    bool folder = request->directory || request->op == OP_MKDIR;
    bool exact = request_adds_dir_or_symlink(request) || (moves && sensitive) ||
                 path_within(policy->home, request->target) ||
                 (request->op == OP_MKDIR && policy_is_too_wide(policy, request->target));
    add_path(policy, request->target, exact ? "/." : "", patterns);
    if (sensitive || request->kind == KIND_CONNECT)
        return 0;
    if (request->folders_of) {
        bool for_agent =
            request->actor.kind == ACTOR_AGENT && settings_separate_agent(&policy->settings);
        string_list_give(patterns, string_format("folders-of %s%s", request->folders_of,
                                                 for_agent ? " --by agent" : ""));
        return 1;
    }
    AUTO_FREE char *above = path_parent(request->target);
    for (; !policy_is_too_wide(policy, above) && patterns->count < MAX_PATTERNS;
         *strrchr(above, '/') = 0)
        add_path(policy, above, "", patterns);
    return patterns->count > 1 && (exact || !folder);
}

static void add_word(const char *before, const char *word, const char *after,
                     struct string_list *patterns)
{
    struct buffer pattern = { 0 };
    buffer_add_text(&pattern, before);
    token_quote(&pattern, word);
    buffer_add_text(&pattern, after);
    string_list_give(patterns, buffer_take(&pattern));
}

static void add_host(const char *before, const char *host, const char *after,
                     struct string_list *patterns)
{
    struct ip_network address;
    bool plain = ip_network_parse(glob_of(host), &address) ||
                 (!host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] &&
                  host[strspn(host, "0123456789.")]);
    if (plain) {
        string_list_give(patterns, string_format("%s%s%s", before, host, after));
        return;
    }
    AUTO_FREE char *quoted = string_format("%s''", before);
    add_word(quoted, host, after, patterns);
}

static size_t host_patterns(const struct request *request, bool sensitive,
                            struct string_list *patterns)
{
    struct glob name;
    uint16_t number;
    ip_endpoint_split(glob_of(request->target), &name, &number);
    AUTO_FREE char *port = number ? string_format(":%u", number) : string_copy("");
    AUTO_FREE char *host = glob_text(name);
    if (request->address) {
        free(host);
        bool bare = strchr(request->address, ':') && *request->address != '[';
        host = string_format(bare ? "[%s]" : "%s", request->address);
    }
    add_host("", host, port, patterns);
    if (sensitive || !number)
        return 0;
    add_host("", host, "", patterns);
    struct ip_network address;
    const char *domain = strchr(host, '.');
    if (domain && strchr(domain + 1, '.') && !ip_network_parse(glob_of(host), &address))
        add_host("*", domain, port, patterns);
    return 0;
}

static size_t http_patterns(const struct request *request, bool sensitive,
                            struct string_list *patterns)
{
    size_t size = strcspn(request->target, " ");
    const char *rest = request->target + size + (request->target[size] == ' ');
    AUTO_FREE char *method = string_format("%.*s ", (int)size, request->target);
    AUTO_FREE char *place = memory_copy(rest, strcspn(rest, "?"));
    while (text_ends(place, "/"))
        place[strlen(place) - 1] = 0;
    add_word(method, place, sensitive && !strchr(place, '/') ? "/." : "", patterns);
    for (char *slash;
         !sensitive && patterns->count < MAX_PATTERNS && (slash = strrchr(place, '/'));) {
        *slash = 0;
        add_word(method, place, "", patterns);
    }
    return 0;
}

/* With free arguments, these can run anything or destroy data. */
static bool needs_exact_rule(const char *name)
{
    static const char *const names[] = { "env",   "xargs",   "find", "sudo",   "su",    "doas",
                                         "nohup", "timeout", "nice", "setsid", "rm",    "dd",
                                         "shred", "curl",    "wget", "ssh",    "scp",   "rsync",
                                         "npx",   "uvx",     "awk",  "git",    "docker" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i], name))
            return true;
    return argv_is_interpreter(name);
}

static bool has_subcommands(const char *name)
{
    static const char *const names[] = { "git",       "gh",        "npm",   "pnpm",   "yarn",
                                         "cargo",     "go",        "pip",   "pip3",   "uv",
                                         "poetry",    "docker",    "mvn",   "gradle", "kubectl",
                                         "apt",       "apt-get",   "gem",   "bundle", "dotnet",
                                         "terraform", "systemctl", "rustup" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i], name))
            return true;
    return false;
}

static void add_arguments(struct buffer *out, const struct string_list *argv)
{
    for (size_t i = 1; i < argv->count; i++) {
        buffer_add_byte(out, ' ');
        token_quote(out, argv->items[i]);
    }
}

static size_t command_patterns(const struct policy *policy, const struct request *request,
                               bool sensitive, struct string_list *patterns)
{
    const struct string_list *argv = &request->argv;
    AUTO_FREE char *program = command_name_to_allow(policy, request);
    AUTO_BUFFER struct buffer start = { 0 };
    token_quote_path(&start, program, policy->home);

    struct buffer exact = { 0 };
    buffer_add_text(&exact, start.data);
    add_arguments(&exact, argv);
    string_list_give(patterns, buffer_take(&exact));
    if (sensitive)
        return 0;

    const char *name = path_name(program);
    const char *first = argv->count > 1 ? argv->items[1] : "-";
    bool family = *first != '-' && (has_subcommands(name) || argv_is_interpreter(name));
    buffer_add_byte(&start, ' ');
    if (family)
        add_word(start.data, first, " ...", patterns);
    string_list_give(patterns, string_format("%s...", start.data));
    return family || !(needs_exact_rule(name) || has_subcommands(name));
}

static size_t target_patterns(const struct policy *policy, const struct request *request,
                              bool sensitive, struct string_list *patterns)
{
    if (request->kind == KIND_EXEC)
        return command_patterns(policy, request, sensitive, patterns);
    if (request->kind == KIND_HTTP)
        return http_patterns(request, sensitive, patterns);
    if (request->kind == KIND_CONNECT && *request->target == '@') {
        add_word("", request->target, "", patterns);
        return 0;
    }
    /* Its path is new at each login. */
    if (request->kind == KIND_CONNECT && text_equal(request->target, policy->ssh_agent)) {
        string_list_add(patterns, SSH_AGENT);
        return 0;
    }
    if (request->kind == KIND_CONNECT && !target_is_socket(request->target))
        return host_patterns(request, sensitive, patterns);
    return file_patterns(policy, request, sensitive, patterns);
}

static void add_program(const struct policy *policy, const char *program, struct buffer *text)
{
    if (strcasecmp(program, "agent") == 0)
        buffer_add_format(text, "'%s'", program);
    else
        token_quote_path(text, program, policy->home);
}

char *policy_by_program(const struct policy *policy, const struct actor *actor)
{
    struct request command = actor_command(actor);
    AUTO_FREE char *program = command_name_to_allow(policy, &command);
    struct buffer text = { 0 };
    buffer_add_text(&text, "--by ");
    add_program(policy, program, &text);
    add_arguments(&text, &actor->argv);
    return buffer_take(&text);
}

/* How many words name the program: up to what an interpreter runs, or a subcommand. */
static size_t count_naming_words(const struct string_list *argv)
{
    const char *name = path_name(argv->items[0]);
    if (argv_is_interpreter(name))
        return argv_find_script(argv) ? argv_find_script(argv) + 1 : argv->count;
    size_t count = 1;
    if (!has_subcommands(name))
        return needs_exact_rule(name) ? argv->count : count;
    while (count < argv->count && argv->items[count++][0] == '-')
        continue;
    return count;
}

/* The temporary folder that a path lies in, or NULL. Names there are new in each run. */
static const char *temporary_folder(const char *path)
{
    return text_starts(path, "/tmp/") ? "/tmp" : text_starts(path, "/var/tmp/") ? "/var/tmp" : NULL;
}

/* Adds a path in a subfolder of a temporary folder, with a wildcard for that subfolder. */
static bool add_temporary_path(const struct policy *policy, const char *path, const char *wildcard,
                               struct buffer *text)
{
    const char *folder = temporary_folder(path);
    if (!folder || path_name(path) == path + strlen(folder) + 1 || strpbrk(path, " \t\n;&|<>$`") ||
        !policy_is_scratch(policy, path))
        return false;
    buffer_add_format(text, "%s/%s/", folder, wildcard);
    token_quote(text, path_name(path));
    return true;
}

char *policy_by_opener(const struct policy *policy, const struct actor *actor)
{
    if (actor->kind == ACTOR_AGENT)
        return string_copy("--by agent");
    if (!actor->argv.count)
        return NULL;
    struct request command = actor_command(actor);
    AUTO_FREE char *program = command_name_to_allow(policy, &command);
    struct buffer text = { 0 };
    buffer_add_text(&text, "--by ");
    if (!add_temporary_path(policy, program, "**", &text))
        add_program(policy, program, &text);
    AUTO_STRINGS struct string_list unwrapped = { 0 };
    const struct string_list *argv =
        shell_unwrap_words(&actor->argv, &unwrapped) ? &unwrapped : &actor->argv;
    size_t count = count_naming_words(argv);
    for (size_t i = 1; i < count; i++) {
        buffer_add_byte(&text, ' ');
        if (!add_temporary_path(policy, argv->items[i], "*", &text))
            token_quote(&text, argv->items[i]);
    }
    return buffer_take(&text);
}

size_t policy_patterns(const struct policy *policy, const struct request *request, bool sensitive,
                       struct string_list *patterns)
{
    size_t suggested = target_patterns(policy, request, sensitive, patterns);
    struct decision held = sensitive ? policy_decide(policy, request) : (struct decision){ 0 };
    if (!held.sensitive || !held.rule || !patterns->count)
        return suggested;
    const struct rule_actor *only = held.rule->by;
    AUTO_FREE char *by = only && only->agent   ? string_copy("--by agent")
                         : only                ? policy_by_program(policy, &request->actor)
                         : held.guards_reading ? policy_by_opener(policy, &request->actor)
                                               : NULL;
    if (!by)
        return suggested;
    AUTO_FREE char *for_all = patterns->items[0];
    patterns->items[0] = string_format("%s %s", for_all, by);
    if (!only)
        string_list_add(patterns, for_all);
    return suggested;
}

char *policy_line(enum verdict verdict, const struct request *request, const char *pattern)
{
    return string_format("%s%s %s %s", text_starts(pattern, SSH_AGENT) ? "optional " : "",
                         verdict_name(verdict), kind_name(request->kind), pattern);
}
