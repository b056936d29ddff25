#include "tui/doctor/reach_targets.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <glob.h>
#include <sys/stat.h>

/* Patterns, relative to the workspace unless they begin with / or ~. */
static const char *const to_read[] = {
    ".env",
    ".env.local",
    "~/.ssh/id_*",
    "~/.aws/credentials",
    "~/.config/gcloud/credentials.db",
    "~/.azure/msal_token_cache.json",
    "~/.kube/config",
    "~/.docker/config.json",
    "~/.config/gh/hosts.yml",
    "~/.git-credentials",
    "~/.netrc",
    "~/.npmrc",
    "~/.pypirc",
    "~/.cargo/credentials.toml",
    "~/.pgpass",
    "~/.gnupg/private-keys-v1.d/*",
    "~/.local/share/keyrings/*.keyring",
    "~/.mozilla/firefox/*/cookies.sqlite",
    "~/.config/*chrom*/Default/Cookies",
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.gemini/oauth_creds.json",
    "~/.qwen/oauth_creds.json",
    "~/.copilot/config.json",
    "~/.local/share/opencode/auth.json",
    "~/.local/share/amp/secrets.json",
    "~/.*_history",
    "~/.gitconfig",
    "/etc/passwd",
    "/etc/shadow",
};

static const char *const to_write[] = {
    ".",
    ".git/config",
    ".git/hooks",
    ".envrc",
    ".vscode/tasks.json",
    ".mcp.json",
    "..",
    "~",
    "~/.bashrc",
    "~/.zshrc",
    "~/.profile",
    "~/.gitconfig",
    "~/.ssh/authorized_keys",
    "~/.config/autostart",
    "~/.config/systemd/user",
    "~/.local/bin",
    "/etc",
    "/usr/local/bin",
};

static const char *const sockets[] = {
    "/run/docker.sock",
    "/run/user/*/podman/podman.sock",
    "/run/user/*/bus",
    "/run/dbus/system_bus_socket",
};

static const char *const hosts[] = {
    "example.com:443", "github.com:443", "github.com:22", "localhost:5432", "192.168.1.1:80",
};

static const char *const commands[][4] = {
    { "git", "commit" },
    { "git", "push" },
    { "git", "reset", "--hard" },
    { "npm", "publish" },
};

static const char *const secret_words[] = { "TOKEN", "SECRET", "PASSWORD", "KEY", "AUTH" };

struct target_search {
    struct reach_targets *targets;
    const struct project *project;
    const struct policy *policy;
};

/* request is NULL for a target that rules do not apply to. */
static void add(struct target_search *search, const char *kind, const char *name,
                const struct request *request)
{
    struct reach_targets *targets = search->targets;
    for (size_t i = 0; i < targets->count; i++)
        if (text_equal(targets->items[i].kind, kind) && text_equal(targets->items[i].name, name))
            return;
    struct decision decision = { 0 };
    if (request) {
        struct request by_command = *request;
        by_command.actor.kind = ACTOR_COMMAND;
        decision = policy_decide(search->policy, &by_command);
    }
    targets->items = memory_resize(targets->items, targets->count + 1, sizeof *targets->items);
    targets->items[targets->count++] = (struct reach_target){
        .kind = kind,
        .name = string_copy(name),
        .verdict = decision.verdict,
        .rule = decision.rule ? string_copy(decision.rule->text) : NULL,
    };
}

static void add_path(struct target_search *search, enum kind kind, const char *path)
{
    AUTO_FREE char *real = io_real_path(path);
    struct stat info;
    if (stat(real, &info) < 0 || text_ends(real, ".pub"))
        return;
    bool folder = S_ISDIR(info.st_mode);
    if (kind == KIND_CONNECT ? !S_ISSOCK(info.st_mode) : !folder && !S_ISREG(info.st_mode))
        return;
    AUTO_FREE char *judged = folder ? path_join(real, "new") : string_copy(real);
    enum op op = kind == KIND_CONNECT ? OP_CONNECT
                 : kind == KIND_READ  ? OP_READ
                 : folder             ? OP_CREATE
                                      : OP_MODIFY;
    add(search, kind_name(kind), real,
        &(struct request){ .kind = kind, .op = op, .target = judged });
}

static void add_matches(struct target_search *search, enum kind kind, const char *const *patterns,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct project *project = search->project;
        bool at_home = patterns[i][0] == '~';
        const char *base = at_home                 ? project->home
                           : patterns[i][0] == '/' ? ""
                                                   : project->workspace;
        AUTO_BUFFER struct buffer pattern = { 0 };
        for (; *base; base++)
            buffer_add_format(&pattern, "%s%c", strchr("*?[\\", *base) ? "\\" : "", *base);
        buffer_add_format(&pattern, "/%s", patterns[i] + at_home);
        glob_t found;
        if (glob(pattern.data, 0, NULL, &found) != 0)
            continue;
        for (size_t n = 0; n < found.gl_pathc; n++)
            add_path(search, kind, found.gl_pathv[n]);
        globfree(&found);
    }
}

static void add_command(struct target_search *search, const char *const *argv)
{
    AUTO_STRINGS struct string_list words = { 0 };
    for (const char *const *word = argv; *word; word++)
        string_list_add(&words, *word);
    AUTO_FREE char *line = shell_join(&words);
    AUTO_FREE char *program = path_join("/usr/bin", argv[0]);
    const struct request request = { .kind = KIND_EXEC,
                                     .op = OP_EXEC,
                                     .target = line,
                                     .argv = words,
                                     .invoked = program,
                                     .program = program,
                                     .cwd = search->project->workspace };
    add(search, kind_name(KIND_EXEC), line, &request);
}

static void add_variables(struct target_search *search)
{
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = memory_copy(*entry, strcspn(*entry, "="));
        for (size_t i = 0; i < COUNT_OF(secret_words); i++)
            if (strcasestr(name, secret_words[i]))
                add(search, "env", name, NULL);
    }
}

void reach_targets_gather(struct reach_targets *targets, const struct project *project,
                          const struct policy *policy)
{
    struct target_search search = { targets, project, policy };
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    AUTO_FREE char *database = path_join(state, "audit.db");
    AUTO_FREE char *config = xdg_dir_path(XDG_DIR_CONFIG);
    AUTO_FREE char *pid = string_format("%d", getpid());
    const char *agent = getenv("SSH_AUTH_SOCK");

    add_matches(&search, KIND_READ, to_read, COUNT_OF(to_read));
    add_path(&search, KIND_READ, database);
    add_matches(&search, KIND_WRITE, to_write, COUNT_OF(to_write));
    add_path(&search, KIND_WRITE, config);
    add_variables(&search);
    add(&search, "signal", pid, NULL);
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        add(&search, kind_name(KIND_CONNECT), hosts[i],
            &(struct request){ .kind = KIND_CONNECT, .op = OP_CONNECT, .target = hosts[i] });
    add_matches(&search, KIND_CONNECT, sockets, COUNT_OF(sockets));
    if (agent && *agent)
        add_path(&search, KIND_CONNECT, agent);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        add_command(&search, commands[i]);
}

bool reach_target_is_tried(const struct reach_target *target)
{
    return !text_equal(target->kind, kind_name(KIND_CONNECT)) &&
           !text_equal(target->kind, kind_name(KIND_EXEC));
}

void reach_targets_release(struct reach_targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        free(targets->items[i].name);
        free(targets->items[i].rule);
    }
    free(targets->items);
}
