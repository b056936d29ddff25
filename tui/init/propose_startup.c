/* propose_startup.c - the `copy` and `setup` lines for a new worktree, and the project's servers.
 * Every command comes from the tables here: a project's files only choose among them. */
#include "tui/init/proposer.h"

#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fnmatch.h>
#include <glob.h>

static const char *const local_files[] = {
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.test",
    ".env.test.local",
    ".dev.vars",
    ".npmrc",
    ".claude/settings.local.json",
    "CLAUDE.local.md",
    "config/database.yml",
};

/* Of those with the same manifest, the first whose file is there counts. */
static const struct installer {
    const char *manifest;
    const char *file;
    const char *command;
} installers[] = {
    { "package.json", "pnpm-lock.yaml", "pnpm install --frozen-lockfile" },
    { "package.json", "yarn.lock", "yarn install --frozen-lockfile" },
    { "package.json", "bun.lock", "bun install --frozen-lockfile" },
    { "package.json", "bun.lockb", "bun install --frozen-lockfile" },
    { "package.json", "package-lock.json", "npm ci" },
    { "pyproject.toml", "uv.lock", "uv sync --frozen" },
    { "pyproject.toml", "poetry.lock", "poetry install" },
    { "requirements.txt", ".venv/bin/pip",
      "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt" },
    { "composer.json", "composer.lock", "composer install" },
    { "mix.exs", "mix.lock", "mix deps.get" },
};

#define COMPOSE_FILES "compose.yaml compose.yml docker-compose.yaml docker-compose.yml "
#define EXAMPLE_FILES ".env.example .env.sample .env.template "

static const struct known_server {
    const char *name;
    const char *line;
    const char *program;
    const char *elsewhere; /* a pattern for where it may be when it is not on PATH */
    const char *files;
    const char *sign; /* a pattern for a line of one of those */
    const char *warning;
} servers[] = {
    { "PostgreSQL", "include postgres", "initdb", "/usr/{lib/postgresql/,pgsql-}*/bin/initdb",
      COMPOSE_FILES EXAMPLE_FILES "prisma/schema.prisma config/database.yml",
      "@(image:*( )?([\"'])?(*/)postgres?([:\"' ]*)|*_URL=?([\"'])postgres?(ql)?(+*)://*|"
      "provider*( )=*( )\"postgresql\"|adapter:*( )postgresql)",
      "Every run gets an empty database, and DATABASE_URL leads there." },
    { "Redis", "service redis-server --save ''", "redis-server", NULL, COMPOSE_FILES EXAMPLE_FILES,
      "@(image:*( )?([\"'])?(*/)redis?([:\"' ]*)|*_URL=?([\"'])redis://@(localhost|127.0.0.1)*)",
      "Every run starts an empty server on port 6379." },
};

bool propose_is_startup_line(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        if (text_equal(line, servers[i].line))
            return true;
    if (!text_starts(line, "setup "))
        return false;
    const char *command = line + strlen("setup ");
    if (text_starts(command, "cd ./") && strstr(command, " && ")) {
        const char *name = command + strlen("cd ./"), *end = strstr(command, " && ");
        AUTO_FREE char *folder = memory_copy(name, (size_t)(end - name));
        command = value_is_made_of(folder, "._-") ? end + strlen(" && ") : "";
    }
    for (size_t i = 0; i < COUNT_OF(installers); i++)
        if (text_equal(command, installers[i].command))
            return true;
    return false;
}

static bool has_file(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

static void add_for_file(struct survey *survey, const char *folder, const char *name,
                         const char *line, const char *reason)
{
    AUTO_SURVEYED struct surveyed_file file = { path_join(folder, name), .author = AUTHOR_PROJECT };
    survey_add(survey, &file, line, reason, NULL);
}

static void propose_for_folder(struct survey *survey, const char *folder)
{
    const char *below = folder + strlen(survey->project->workspace);
    for (size_t i = 0; i < COUNT_OF(local_files); i++) {
        AUTO_FREE char *line =
            string_format("copy %s%s%s", below + !!*below, *below ? "/" : "", local_files[i]);
        if (has_file(folder, local_files[i]))
            add_for_file(survey, folder, local_files[i], line,
                         "for a new worktree, with its credentials masked");
    }
    const char *done = NULL;
    for (const struct installer *at = installers; at < installers + COUNT_OF(installers); at++) {
        if (text_equal(at->manifest, done) || !has_file(folder, at->manifest) ||
            !has_file(folder, at->file))
            continue;
        done = at->manifest;
        AUTO_FREE char *line = *below ? string_format("setup cd .%s && %s", below, at->command)
                                      : string_format("setup %s", at->command);
        add_for_file(survey, folder, strchr(at->file, '/') ? at->manifest : at->file, line,
                     "installs the packages in a new worktree");
    }
}

static bool has_line(char *text, const char *pattern)
{
    enum { MAX_LINE = 200 };
    for (char *line; (line = strsep(&text, "\r\n"));) {
        line += strspn(line, " \t");
        if (*line != '#' && strlen(line) <= MAX_LINE && fnmatch(pattern, line, FNM_EXTMATCH) == 0)
            return true;
    }
    return false;
}

static bool is_installed(const struct known_server *server)
{
    AUTO_FREE char *folders = string_copy(getenv("PATH"));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (*folder == '/' && has_file(folder, server->program))
            return true;
    glob_t found = { 0 };
    bool elsewhere = server->elsewhere && glob(server->elsewhere, GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    return elsewhere;
}

static void propose_server(struct survey *survey, const struct known_server *server)
{
    AUTO_FREE char *names = string_copy(server->files);
    for (char *rest = names, *name; (name = strsep(&rest, " ")) && *name;) {
        AUTO_SURVEYED struct surveyed_file file = { 0 };
        if (!survey_read(survey, survey->project->workspace, name, &file) ||
            !has_line(file.text.data, server->sign))
            continue;
        bool installed = is_installed(server);
        AUTO_FREE char *reason =
            installed ? string_format("the project uses %s", server->name)
                      : string_format("the project uses %s, which is not installed; with it, `%s` "
                                      "would start one in each run",
                                      server->name, server->line);
        survey_add(survey, &file, installed ? server->line : NULL, reason, server->warning);
        return;
    }
}

void propose_startup(struct survey *survey)
{
    for (size_t i = 0; survey->project->git_dir && i < survey->folders.count; i++)
        propose_for_folder(survey, survey->folders.items[i]);
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        propose_server(survey, &servers[i]);
}
