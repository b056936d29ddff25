#include "supervisor/helpers/http/secrets.h"

#include "share/base/find_program.h"
#include "share/base/hash_table.h"
#include "share/base/host_name.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* A shorter value would turn up by chance in responses, and its placeholder in requests. */
enum { MIN_VALUE = 8, MAX_VALUE = 16 * 1024 };

static int spawn_into(const char *program, const struct string_list *command, int output,
                      pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    /* A terminal is for a passphrase; anything else on standard input is meant for the run. */
    if (!isatty(STDIN_FILENO))
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int code = posix_spawn(pid, program, &actions, NULL, command->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static bool run_can_write(const char *path, const void *policy)
{
    return policy_anyone_can_write(policy, path);
}

static int read_command(const struct policy *policy, const struct string_list *command,
                        struct buffer *text, struct error *error)
{
    const char *program = command->items[0];
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    struct program_search search = { .cwd = cwd, .run_can_write = run_can_write, .data = policy };
    AUTO_PROGRAM struct found_program found = { 0 };
    int searched = find_program(&search, program, &found, error);
    if (searched < 0)
        return searched;
    if (found.writable)
        return error_message(error, EPERM, "a run can write %s, so it is not run", found.path);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    pid_t pid;
    int spawned = spawn_into(found.path, command, ends[1], &pid);
    close(ends[1]);
    int result = spawned < 0 ? spawned : io_read_all(ends[0], MAX_VALUE, text);
    close(ends[0]);
    if (spawned < 0)
        return error_errno(error, spawned, "cannot run %s", program);
    if (result < 0)
        kill(pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (result < 0)
        return error_errno(error, result, "cannot read the output of %s", program);
    if (status != 0)
        return error_message(error, EIO, "%s failed with status %d", program,
                             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}

static int read_source(const struct policy *policy, const struct secret_setting *setting,
                       struct buffer *text, struct error *error)
{
    if (setting->command.count)
        return read_command(policy, &setting->command, text, error);
    if (setting->file) {
        int result = io_read_file(AT_FDCWD, setting->file, MAX_VALUE, text);
        return result < 0 ? error_errno(error, result, "cannot read %s", setting->file) : 0;
    }
    const char *value = getenv(setting->name);
    if (!value)
        return error_message(error, ENOENT, "the variable is not set in gatehouse's environment");
    buffer_add_text(text, value);
    return 0;
}

static int tidy_value(struct buffer *text, struct error *error)
{
    if (text_starts(buffer_text(text), "\xef\xbb\xbf"))
        buffer_drop(text, 3);
    while (text->length && isspace((unsigned char)text->data[text->length - 1]))
        buffer_resize(text, text->length - 1);
    if (text->length)
        buffer_drop(text, strspn(text->data, " \t\r\n"));
    for (size_t i = 0; i < text->length; i++)
        if (iscntrl((unsigned char)text->data[i]))
            return error_message(error, EINVAL,
                                 "the value has several lines or a control character, "
                                 "which no header can carry");
    if (text->length < MIN_VALUE || text->length > MAX_VALUE)
        return error_message(error, EINVAL, "the value has %zu bytes, and must have from %d to %d",
                             text->length, MIN_VALUE, MAX_VALUE);
    return 0;
}

/* The same in every run, so that a tool which has saved or approved it goes on working. */
static char *make_placeholder(const char *name, size_t size)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    AUTO_BUFFER struct buffer text = { 0 };
    if (size >= 2 * (size_t)MIN_VALUE)
        buffer_add_text(&text, "masked");
    while (text.length < size) {
        AUTO_FREE char *seed = string_format("%zu %s %zu", text.length, name, size);
        buffer_add_byte(&text, digits[stable_hash(seed, strlen(seed)) % (sizeof digits - 1)]);
    }
    return buffer_take(&text);
}

int secrets_fetch(const struct policy *policy, struct secrets *secrets, struct error *error)
{
    const struct settings *settings = policy_settings(policy);
    for (size_t i = 0; i < settings->secret_count; i++) {
        const struct secret_setting *setting = &settings->secrets[i];
        AUTO_BUFFER struct buffer text = { 0 };
        int result = read_source(policy, setting, &text, error) ?: tidy_value(&text, error);
        if (result < 0)
            return error_prefix(error, result, "secret %s", setting->name);
        char *placeholder = make_placeholder(setting->name, text.length);
        secrets->items = memory_resize(secrets->items, secrets->count + 1, sizeof(struct secret));
        secrets->items[secrets->count++] =
            (struct secret){ setting, buffer_take(&text), placeholder };
    }
    return 0;
}

bool secret_is_for(const struct secret *secret, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_policy_spellings(host, &spellings);
    for (size_t i = 0; i < secret->setting->hosts.count; i++)
        for (size_t k = 0; k < spellings.count; k++)
            if (policy_host_matches(secret->setting->hosts.items[i], spellings.items[k]))
                return true;
    return false;
}
