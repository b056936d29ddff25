#include "supervisor/sandbox/plan/host_programs.h"

#include "share/base/find_program.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/sandbox/plan/loader_copy.h"
#include "supervisor/sandbox/plan/system_plan.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/x509.h>
#include <sys/stat.h>

#define MIRROR "/host"
#define PACKAGES "/node_modules/"

enum { SCRIPT_HEAD = 256 };

const char *host_programs_origin(const struct plan *plan, const char *path)
{
    if (!plan->host_targets.count || !path_within(path, plan->folder))
        return NULL;
    const char *rest = path + strlen(plan->folder);
    return text_starts(rest, MIRROR "/") ? rest + strlen(MIRROR) : NULL;
}

static char *mirrored(const struct plan *plan, const char *path)
{
    return string_format("%s" MIRROR "%s", plan->folder, path);
}

static void add_mount(struct plan *plan, const char *source, const char *target)
{
    if (string_list_contains(&plan->host_targets, target))
        return;
    string_list_add(&plan->host_sources, source);
    string_list_add(&plan->host_targets, target);
}

/* Node looks for a package's dependencies in each node_modules above it. NULL if there is none. */
static char *outermost_packages(const char *path)
{
    const char *found = strstr(path, PACKAGES);
    return found ? memory_copy(path, (size_t)(found - path) + strlen(PACKAGES) - 1) : NULL;
}

/* Gives the path by which the run reaches the program. A script or a static program that the run
 * sees anyway stays where it is, beside its own files. */
static int bring(struct plan *plan, const char *program, const char *label, char **in_run,
                 struct error *error)
{
    AUTO_LOADER_COPY struct loader_copy copy = { 0 };
    int result = loader_copy_get(program, label, plan->folder, &copy, error);
    if (result < 0)
        return result;
    AUTO_FREE char *packages = outermost_packages(program);
    bool stays = !copy.path && !packages && !plan_in_system(plan, program);
    *in_run = stays ? string_copy(program) : mirrored(plan, program);
    if (packages) {
        AUTO_FREE char *target = mirrored(plan, packages);
        add_mount(plan, packages, target);
    }
    if (copy.path) {
        add_mount(plan, copy.path, *in_run);
        add_mount(plan, copy.loader, copy.loader_name);
    } else if (!stays && !packages) {
        add_mount(plan, program, *in_run);
    }
    return 0;
}

/* A program such as conda's node finds its libraries by its own path. */
static void bring_libraries(struct plan *plan, const char *in_run)
{
    const char *program = host_programs_origin(plan, in_run);
    AUTO_FREE char *folder = program ? path_parent(program) : NULL;
    if (!folder || !text_ends(folder, "/bin") || text_equal(folder, "/usr/bin") ||
        text_equal(folder, "/bin") || strstr(folder, PACKAGES))
        return;
    AUTO_FREE char *libraries = path_clean(folder, "../lib");
    AUTO_FREE char *target = mirrored(plan, libraries);
    struct stat info;
    if (lstat(libraries, &info) == 0 && S_ISDIR(info.st_mode))
        add_mount(plan, libraries, target);
}

static bool run_can_write(const char *path, const void *policy)
{
    return policy_anyone_can_write(policy, path);
}

static int find_on_host(const struct policy *policy, const struct plan *plan, const char *name,
                        struct found_program *program, struct error *error)
{
    const struct program_search search = { .cwd = plan->cwd,
                                           .run_can_write = run_can_write,
                                           .data = policy };
    return find_program(&search, name, program, error);
}

/* The interpreter and its arguments. What env would do is done here, since the system has its own
 * env and its own programs on PATH. Adds nothing for a file that is no script. */
static void read_interpreter(const char *script, struct string_list *words)
{
    char head[SCRIPT_HEAD] = { 0 };
    AUTO_FD int fd = open(script, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 0 || !text_starts(head, "#!"))
        return;
    head[strcspn(head, "\n")] = '\0';
    bool after_env = false;
    for (char *rest = head + strlen("#!"), *word; (word = strsep(&rest, " \t"));) {
        bool is_env = !words->count && text_equal(path_name(word), "env");
        bool splits = !words->count && after_env && text_equal(word, "-S");
        after_env |= is_env;
        if (*word && !is_env && !splits)
            string_list_add(words, word);
    }
}

/* A Node wrapper starts the real program from a package for this platform. */
static int bring_native_programs(struct plan *plan, const char *script,
                                 const struct agent_setting *agent, struct error *error)
{
    AUTO_FREE char *packages = outermost_packages(script);
    if (!packages || !agent->package)
        return 0;
    AUTO_FREE char *pattern =
        string_format("%s{/%s/node_modules,}/{%s,%s}-linux-*/{,bin/}%s", packages, agent->package,
                      agent->package, agent->program, agent->program);
    glob_t found;
    int result = 0;
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && result == 0; i++) {
            AUTO_FREE char *program = io_real_path(found.gl_pathv[i]);
            AUTO_FREE char *in_run = NULL;
            result = bring(plan, program, agent->program, &in_run, error);
        }
    globfree(&found);
    return result;
}

/* argv[0] is the interpreter's path on the host, from which Python finds its library. */
static int start_by_interpreter(const struct policy *policy, const struct string_list *words,
                                struct plan *plan, struct error *error)
{
    AUTO_PROGRAM struct found_program interpreter = { 0 };
    AUTO_STRINGS struct string_list its_own = { 0 };
    int result = find_on_host(policy, plan, words->items[0], &interpreter, error);
    if (result < 0)
        return error_prefix(error, result, "cannot start %s in a system", plan->argv.items[0]);
    read_interpreter(interpreter.real, &its_own);
    if (interpreter.writable || its_own.count)
        return error_message(error, EPERM,
                             "cannot start %s in a system: its interpreter %s is %s; put the real "
                             "one first on PATH",
                             plan->argv.items[0], interpreter.path,
                             its_own.count ? "itself a script" : "a file that a run can write");
    struct string_list argv = { 0 };
    string_list_add(&argv, interpreter.path);
    for (size_t i = 1; i < words->count; i++)
        string_list_add(&argv, words->items[i]);
    string_list_add(&argv, plan->agent_file);
    for (size_t i = 1; i < plan->argv.count; i++)
        string_list_add(&argv, plan->argv.items[i]);
    string_list_release(&plan->argv);
    plan->argv = argv;
    return bring(plan, interpreter.real, path_name(interpreter.real), &plan->program, error);
}

/* An agent looks for these with stat, which shows it the system. */
static void show_managed_settings(const struct agent_setting *agent, struct plan *plan)
{
    AUTO_FREE char *pattern = string_format("/etc/{%s,%s-*,%scode,*-%s}", agent->program,
                                            agent->program, agent->program, agent->program);
    glob_t found;
    if (glob(pattern, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            system_plan_keep(plan, found.gl_pathv[i]);
    globfree(&found);
}

/* Mounts a path of the host's, and names it in a variable that commands lose as they lose the keys.
 */
static void name_for_agent(struct plan *plan, const char *variable, const char *path)
{
    if (!path || !plan->has_agent || environment_get(&plan->environment, variable))
        return;
    AUTO_FREE char *target = mirrored(plan, path);
    add_mount(plan, path, target);
    string_list_give(&plan->agent_keys, string_format("%s=%s", variable, target));
    AUTO_FREE char *placeholder =
        environment_placeholder(&plan->agent_keys, plan->agent_keys.count - 1);
    environment_set(&plan->environment, variable, placeholder);
}

/* Codex looks for certificates with stat, and Python for its library. An image may have neither. */
static void name_hosts_files(struct plan *plan)
{
    AUTO_FREE char *bundle = realpath(X509_get_default_cert_file(), NULL);
    name_for_agent(plan, X509_get_default_cert_file_env(), bundle);
    const char *program = host_programs_origin(plan, plan->program);
    if (!program || !text_starts(path_name(program), "python") || !plan_in_system(plan, program))
        return;
    AUTO_FREE char *prefix = path_clean(program, "../..");
    AUTO_FREE char *expected = path_join(prefix, "bin");
    if (prefix[1] && path_within(program, expected))
        name_for_agent(plan, "PYTHONHOME", prefix);
}

/* With `agent-only off` there is nothing to keep from the system, and its own copy may run. */
static int refuse(const struct plan *plan, const struct agent_setting *agent, const char *why,
                  struct error *error)
{
    if (!plan->has_agent)
        return 0;
    return error_message(error, EPERM,
                         "in a system only this machine's own %s gets the login and keys, and %s; "
                         "or share them with every command by --rule 'agent-only off'",
                         agent->program, why);
}

/* The system's env cannot start the agent, so what `env NAME=VALUE` asks for is done here. */
static void apply_env(struct plan *plan)
{
    size_t program = run_command_find_program(&plan->argv);
    char **words = plan->argv.items;
    bool only_sets = program && text_equal(path_name(words[0]), "env");
    for (size_t i = 1; only_sets && i < program; i++)
        only_sets =
            !strchr("-=", *words[i]) && strchr(words[i], '=') && !text_starts(words[i], "PATH=");
    if (!only_sets)
        return;
    struct string_list variables = { 0 }, argv = { 0 };
    for (size_t i = 1; i < plan->argv.count; i++)
        string_list_add(i < program ? &variables : &argv, words[i]);
    environment_set_all(&plan->environment, &variables);
    string_list_release(&variables);
    string_list_release(&plan->argv);
    plan->argv = argv;
}

static int plan_agent(const struct policy *policy, const struct agent_setting *agent,
                      struct plan *plan, struct error *error)
{
    AUTO_PROGRAM struct found_program found = { 0 };
    AUTO_STRINGS struct string_list interpreter = { 0 };
    apply_env(plan);
    if (run_command_find_program(&plan->argv))
        return refuse(plan, agent, "no other program can start it: make it the command", error);
    if (find_on_host(policy, plan, plan->argv.items[0], &found, error) < 0)
        return refuse(plan, agent, "it is not on PATH: install it", error);
    if (found.writable)
        return refuse(plan, agent, "a run can write it: install it elsewhere", error);
    int result = bring(plan, found.real, agent->program, &plan->agent_file, error);
    if (result < 0)
        return result;
    show_managed_settings(agent, plan);
    read_interpreter(found.real, &interpreter);
    if (interpreter.count)
        result = bring_native_programs(plan, found.real, agent, error)
                     ?: start_by_interpreter(policy, &interpreter, plan, error);
    else
        plan->program = string_copy(plan->agent_file);
    if (result < 0)
        return result;
    bring_libraries(plan, plan->program);
    name_hosts_files(plan);
    return 0;
}

int host_programs_plan(const struct policy *policy, const struct agent_setting *agent,
                       struct plan *plan, struct error *error)
{
    AUTO_FREE char *own = TAKE(plan->own_program);
    int result = own ? bring(plan, own, "gatehouse", &plan->own_program, error) : 0;
    string_list_give(&plan->own_links, path_join(plan->folder, "bin/gatehouse"));
    return result == 0 && agent ? plan_agent(policy, agent, plan, error) : result;
}
