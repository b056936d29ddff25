#include "supervisor/rules/toolchains.h"

#include "policies/parse/tokens.h"
#include "share/base/find_program.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/run_command.h"

#include <fcntl.h>
#include <sys/stat.h>

struct toolchain_scan {
    const struct policy_env *info;
    struct lines *lines;
    struct string_list seen;
};

static bool is_worth_a_rule(const struct policy_env *info, const char *path)
{
    static const char *const system[] = {
        "/usr", "/bin", "/sbin", "/opt", "/etc", "/proc", "/dev"
    };
    for (size_t i = 0; i < COUNT_OF(system); i++)
        if (path_within(path, system[i]) && !path_within(path, info->home))
            return false;
    return *path == '/' && !path_within(info->home, path) && !path_within(path, info->workspace) &&
           !path_within(info->workspace, path) && !text_equal(path, "/tmp");
}

static void allow(struct toolchain_scan *scan, const char *path, const char *origin)
{
    if (!is_worth_a_rule(scan->info, path) || string_list_contains(&scan->seen, path))
        return;
    string_list_add(&scan->seen, path);
    AUTO_FREE char *real = access(path, F_OK) == 0 ? io_real_path(path) : NULL;
    if (!real || path_within(scan->info->home, real))
        return;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "allow read ");
    token_quote_path(&text, path, scan->info->home);
    lines_add(scan->lines,
              &(struct line){
                  .text = text.data, .origin = origin, .layer = LAYER_BASE, .shipped = true });
}

static bool is_toolchain(const char *prefix)
{
    static const char *const marks[] = { "pyvenv.cfg",  "conda-meta",  "include/node", "pkg/tool",
                                         "lib/modules", "lib/rustlib", "bin/m2.conf" };
    AUTO_FD int folder = open(prefix, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; folder >= 0 && i < COUNT_OF(marks); i++)
        if (faccessat(folder, marks[i], F_OK, 0) == 0)
            return true;
    return false;
}

/* A package may look upwards for the package.json of the folder that it was installed in. */
static void allow_packages(struct toolchain_scan *scan, const char *modules, const char *origin)
{
    AUTO_FREE char *manifest = path_clean(modules, "../package.json");
    allow(scan, modules, origin);
    allow(scan, manifest, origin);
}

/* The folder above a bin may be a whole toolchain, or a project that merely has one. */
static void allow_programs(struct toolchain_scan *scan, const char *folder, const char *origin)
{
    static const char *const beside[] = { "lib", "lib64", "libexec", "include", "share" };
    if (!is_worth_a_rule(scan->info, folder))
        return;
    allow(scan, folder, origin);
    AUTO_FREE char *prefix = path_parent(folder);
    AUTO_FREE char *local = path_join(scan->info->home, ".local");
    if (text_equal(path_name(prefix), "node_modules"))
        allow_packages(scan, prefix, origin);
    if (!text_equal(path_name(folder), "bin") || text_equal(prefix, local) ||
        !is_worth_a_rule(scan->info, prefix))
        return;
    if (is_toolchain(prefix)) {
        allow(scan, prefix, origin);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(beside); i++) {
        AUTO_FREE char *path = path_join(prefix, beside[i]);
        allow(scan, path, origin);
    }
}

static void split_path(struct string_list *folders)
{
    const char *path = getenv("PATH");
    AUTO_FREE char *copy = string_copy(path ? path : "/usr/local/bin:/usr/bin:/bin");
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *clean = *folder == '/' ? path_clean("/", folder) : NULL;
        if (clean && !string_list_contains(folders, clean))
            string_list_give(folders, TAKE(clean));
    }
}

char *toolchains_find(const char *name)
{
    AUTO_FREE char *cwd = strchr(name, '/') ? getcwd(NULL, 0) : NULL;
    AUTO_PROGRAM struct found_program program = { 0 };
    struct error ignored;
    find_program(&(struct program_search){ .cwd = cwd }, name, &program, &ignored);
    return TAKE(program.path);
}

static void allow_command(struct toolchain_scan *scan, const char *program)
{
    AUTO_FREE char *found = toolchains_find(program);
    /* A link in the workspace leads wherever an earlier run liked. */
    AUTO_FREE char *real =
        found && !path_within(found, scan->info->workspace) ? realpath(found, NULL) : NULL;
    if (!real)
        return;
    char *packages = strstr(real, "/node_modules/");
    if (packages) {
        packages[strlen("/node_modules")] = 0;
        allow_packages(scan, real, "the command");
    } else {
        allow(scan, real, "the command");
    }
}

void toolchains_add(const struct policy_env *info, const struct string_list *argv,
                    struct lines *lines)
{
    static const char *const variables[] = {
        "JAVA_HOME",
        "GOROOT",
        "RUSTUP_HOME",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "PYENV_ROOT",
        "NVM_DIR",
        "MAVEN_HOME",
        "GRADLE_HOME",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "CURL_CA_BUNDLE",
        "REQUESTS_CA_BUNDLE",
        "NODE_EXTRA_CA_CERTS",
    };
    struct toolchain_scan scan = { .info = info, .lines = lines };
    AUTO_STRINGS struct string_list folders = { 0 };
    split_path(&folders);
    for (size_t i = 0; i < folders.count; i++)
        allow_programs(&scan, folders.items[i], "PATH");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        AUTO_FREE char *path = value && *value == '/' ? path_clean("/", value) : NULL;
        if (path)
            allow(&scan, path, variables[i]);
    }
    size_t started = argv ? run_command_find_program(argv) : 0;
    if (argv)
        allow_command(&scan, argv->items[0]);
    if (started)
        allow_command(&scan, argv->items[started]);
    string_list_release(&scan.seen);
}
