#include "tui/cli/sudo.h"

#include "share/base/find_program.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/string_list.h"
#include "share/base/text.h"
#include "share/base/version.h"
#include "supervisor/outside/protocol.h"
#include "supervisor/sandbox/system_root.h"

#include <ctype.h>
#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <stdarg.h>
#include <sys/prctl.h>

static const char usage[] =
    "usage: sudo [-EHnS] [-u USER] [-g GROUP] [-D FOLDER] [VAR=VALUE]... [-i | -s] [COMMAND...]\n"
    "       sudo -v | -k | -K | -l [COMMAND...] | -V | -h\n\n"
    "This is gatehouse's sudo. The command is told that it is root, and has no more rights than\n"
    "any other in the run. No password is asked for, and the environment is kept.\n";

static const struct option long_options[] = {
    { "askpass", no_argument, NULL, 'A' },
    { "background", no_argument, NULL, 'b' },
    { "bell", no_argument, NULL, 'B' },
    { "chdir", required_argument, NULL, 'D' },
    { "group", required_argument, NULL, 'g' },
    { "help", no_argument, NULL, 'h' },
    { "list", no_argument, NULL, 'l' },
    { "login", no_argument, NULL, 'i' },
    { "no-update", no_argument, NULL, 'N' },
    { "non-interactive", no_argument, NULL, 'n' },
    { "preserve-env", optional_argument, NULL, 'E' },
    { "preserve-groups", no_argument, NULL, 'P' },
    { "prompt", required_argument, NULL, 'p' },
    { "remove-timestamp", no_argument, NULL, 'K' },
    { "reset-timestamp", no_argument, NULL, 'k' },
    { "set-home", no_argument, NULL, 'H' },
    { "shell", no_argument, NULL, 's' },
    { "stdin", no_argument, NULL, 'S' },
    { "user", required_argument, NULL, 'u' },
    { "validate", no_argument, NULL, 'v' },
    { "version", no_argument, NULL, 'V' },
    { 0 },
};

struct sudo_options {
    const char *user;
    const char *group;
    const char *folder;
    bool keeps_home, sets_home, login, shell, lists, background;
    bool needs_no_command; /* it is about the password, of which there is none */
    struct string_list variables;
    char **command;
};

struct sudo_user {
    uid_t id;
    gid_t group;
    char *name;
    char *home;
    char *shell;
};

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("sudo: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static void take_option(int letter, struct sudo_options *options)
{
    switch (letter) {
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("Sudo version " GATEHOUSE_VERSION " (gatehouse)");
        exit(EXIT_SUCCESS);
    case '?':
        fputs(usage, stderr);
        exit(EXIT_FAILURE);
    case 'u':
        options->user = optarg;
        break;
    case 'g':
        options->group = optarg;
        break;
    case 'D':
        options->folder = optarg;
        break;
    case 'E':
        options->keeps_home |= !optarg || strstr(optarg, "HOME");
        break;
    default:
        options->sets_home |= letter == 'H';
        options->login |= letter == 'i';
        options->shell |= letter == 's';
        options->lists |= letter == 'l';
        options->background |= letter == 'b';
        options->needs_no_command |= letter == 'v' || letter == 'k' || letter == 'K';
    }
}

static bool is_assignment(const char *word)
{
    return *word != '=' && word[strcspn(word, "=/")] == '=';
}

/* Variables and options may come in any order. */
static void read_options(int argc, char **argv, struct sudo_options *options)
{
    for (;;) {
        int letter = getopt_long(argc, argv, "+AbBD:Eg:hHiKklNnPp:Ssu:Vv", long_options, NULL);
        if (letter != -1)
            take_option(letter, options);
        else if (optind < argc && is_assignment(argv[optind]))
            string_list_add(&options->variables, argv[optind++]);
        else
            break;
    }
    options->command = argv + optind;
}

/* "#1000" names an id. */
static bool names_id(const char *text, unsigned *id)
{
    char *end;
    if (text[0] != '#' || !isdigit((unsigned char)text[1]))
        return false;
    unsigned long number = strtoul(text + 1, &end, 10);
    *id = (unsigned)number;
    return !*end && number < UINT32_MAX;
}

/* The files are read directly: the system's name service modules may be for another C library. */
static bool find_user(const char *name, struct sudo_user *user)
{
    bool by_id = names_id(name, &user->id);
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)))
        if (by_id ? entry->pw_uid == user->id : text_equal(entry->pw_name, name))
            break;
    if (entry)
        *user = (struct sudo_user){ entry->pw_uid, entry->pw_gid, string_copy(entry->pw_name),
                                    string_copy(entry->pw_dir), string_copy(entry->pw_shell) };
    if (file)
        fclose(file);
    return entry || by_id;
}

static gid_t find_group(const char *name)
{
    gid_t id;
    if (names_id(name, &id))
        return id;
    FILE *file = fopen("/etc/group", "re");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)))
        if (text_equal(entry->gr_name, name))
            break;
    if (!entry)
        fail("unknown group %s", name);
    id = entry->gr_gid;
    fclose(file);
    return id;
}

/* An image may list neither root nor the caller. */
static struct sudo_user choose_user(const struct sudo_options *options)
{
    const char *name = options->user ?: "root";
    struct sudo_user user = { .group = getgid() };
    if (text_equal(name, "root") || text_equal(name, "#0")) {
        user = (struct sudo_user){ 0, 0, string_copy("root"), string_copy("/root"), NULL };
        find_user("root", &user);
    } else if (!find_user(name, &user)) {
        if (!text_equal(name, getenv("USER")))
            fail("unknown user %s", name);
        user.id = getuid();
    }
    if (options->group)
        user.group = find_group(options->group);
    return user;
}

static void set_number(const char *variable, unsigned number)
{
    AUTO_FREE char *text = string_format("%u", number);
    setenv(variable, text, true);
}

/* git trusts a folder that SUDO_UID owns. Files are the real user's, so an inner sudo keeps it. */
static void describe_caller(const struct sudo_options *options)
{
    AUTO_BUFFER struct buffer command = { 0 };
    for (char **word = options->command; *word; word++)
        buffer_add_format(&command, "%s%s", command.length ? " " : "", *word);
    setenv("SUDO_COMMAND", buffer_text(&command), true);
    if (getuid() == 0 && getenv("SUDO_UID"))
        return;
    AUTO_FREE char *id = string_format("#%u", getuid());
    struct sudo_user caller = { 0 };
    find_user(id, &caller);
    setenv("SUDO_USER", caller.name ?: getenv("USER") ?: id, true);
    set_number("SUDO_UID", getuid());
    set_number("SUDO_GID", getgid());
    free(caller.name);
    free(caller.home);
    free(caller.shell);
}

static void add_administration_to_path(void)
{
    static const char *const folders[] = { "/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                           "/usr/bin",        "/sbin",          "/bin" };
    AUTO_BUFFER struct buffer path = { 0 };
    const char *old = getenv("PATH") ?: "";
    AUTO_FREE char *enclosed = string_format(":%s:", old);
    buffer_add_text(&path, old);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_FREE char *entry = string_format(":%s:", folders[i]);
        if (!strstr(enclosed, entry))
            buffer_add_format(&path, "%s%s", path.length ? ":" : "", folders[i]);
    }
    setenv("PATH", path.data, true);
}

/* The library goes last in the list, because it passes no call on to a later one. It is not needed
 * if root started the run, since root then owns the run's files anyway. */
static void preload_library(void)
{
    const char *others = getenv("LD_PRELOAD") ?: "";
    if (strstr(others, SUDO_LIBRARY) || text_equal(getenv("SUDO_UID"), "0"))
        return;
    AUTO_FREE char *list = string_format("%s%s" SUDO_LIBRARY, others, *others ? ":" : "");
    setenv("LD_PRELOAD", list, true);
}

/* The rest stays, since a run's commands need its certificates, placeholders and caches. */
static void set_environment(const struct sudo_options *options, const struct sudo_user *user)
{
    describe_caller(options);
    add_administration_to_path();
    if (user->name) {
        setenv("USER", user->name, true);
        setenv("LOGNAME", user->name, true);
    }
    if (user->home && (!options->keeps_home || options->sets_home || options->login))
        setenv("HOME", user->home, true);
    for (size_t i = 0; i < options->variables.count; i++)
        putenv(options->variables.items[i]);
    if (user->id == 0)
        preload_library();
}

static void become(const struct sudo_user *user)
{
    if (prctl(OUTSIDE_PRCTL, 0, OUTSIDE_BECOME_ROOT, 0, 0) < 0)
        fail("this is gatehouse's sudo, which works only in a run with --system");
    if (setgid(user->group) < 0 || setuid(user->id) < 0)
        fail("cannot take the user's ids: %s", strerror(errno));
}

/* As sudo does it: the shell expands variables, and nothing else. */
static char *escape_for_shell(char **words)
{
    struct buffer line = { 0 };
    for (char **word = words; *word; word++) {
        buffer_add_text(&line, word == words ? "" : " ");
        buffer_add_text(&line, **word ? "" : "''");
        for (const char *at = *word; *at; at++) {
            if (*at == '\n')
                buffer_add_text(&line, "'\n'");
            else
                buffer_add_format(&line, "%s%c",
                                  isalnum((unsigned char)*at) || strchr("_-$", *at) ? "" : "\\",
                                  *at);
        }
    }
    return buffer_take(&line);
}

static void run_shell(const struct sudo_options *options, const struct sudo_user *user)
{
    const char *shell = options->login ? user->shell : getenv("SHELL") ?: user->shell;
    if (!shell || access(shell, X_OK) < 0)
        shell = "/bin/sh";
    setenv("SHELL", shell, true);
    AUTO_FREE char *name = string_format("%s%s", options->login ? "-" : "", path_name(shell));
    AUTO_FREE char *line = escape_for_shell(options->command);
    execl(shell, name, *options->command ? "-c" : NULL, line, NULL);
    fail("cannot run %s: %s", shell, strerror(errno));
}

static int list(const struct sudo_options *options)
{
    if (!*options->command) {
        printf("User %s may run the following commands in this system:\n"
               "    (ALL : ALL) NOPASSWD: ALL\n",
               getenv("SUDO_USER"));
        return EXIT_SUCCESS;
    }
    AUTO_PROGRAM struct found_program program = { 0 };
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    struct error error;
    if (find_program(&(struct program_search){ .cwd = cwd }, *options->command, &program, &error))
        fail("%s: command not found", *options->command);
    fputs(program.path, stdout);
    for (char **word = options->command + 1; *word; word++)
        printf(" %s", *word);
    putchar('\n');
    return EXIT_SUCCESS;
}

int sudo_main(int argc, char **argv)
{
    struct sudo_options options = { 0 };
    read_options(argc, argv, &options);
    bool runs_shell = options.login || options.shell;
    if (!*options.command && !runs_shell && !options.lists) {
        if (!options.needs_no_command)
            fputs(usage, stderr);
        return options.needs_no_command ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    struct sudo_user user = choose_user(&options);
    set_environment(&options, &user);
    if (options.lists)
        exit(list(&options));
    become(&user);
    if (options.folder && chdir(options.folder) < 0)
        fail("unable to change directory to %s: %s", options.folder, strerror(errno));
    if (!options.folder && options.login && user.home && chdir(user.home) < 0)
        fprintf(stderr, "sudo: unable to change directory to %s: %s\n", user.home, strerror(errno));
    pid_t child = options.background ? fork() : 0;
    if (child)
        exit(child < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    if (runs_shell)
        run_shell(&options, &user);
    execvp(*options.command, options.command);
    if (errno == ENOENT)
        fail("%s: command not found", *options.command);
    fail("unable to execute %s: %s", *options.command, strerror(errno));
}
