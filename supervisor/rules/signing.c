#include "supervisor/rules/signing.h"

#include "audit/undo/run_tool.h"
#include "policies/parse/tokens.h"
#include "share/base/find_program.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>

enum { MAX_PUBLIC_KEY = 16384 };

static bool is_true(const char *value)
{
    return value && (strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "on") == 0 || text_equal(value, "1"));
}

static bool signs_with(const struct git_settings *git, const char *format)
{
    return text_equal(git_settings_value(git, "gpg.format") ?: "openpgp", format) &&
           (git_settings_value(git, "user.signingkey") ||
            is_true(git_settings_value(git, "commit.gpgsign")) ||
            is_true(git_settings_value(git, "tag.gpgsign")));
}

static void add_line(const struct policy_env *info, struct lines *lines, const char *start,
                     const char *path)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, start);
    if (path)
        token_quote_path(&text, path, info->home);
    lines_add(lines, &(struct line){ .text = text.data,
                                     .origin = "git's signing key",
                                     .layer = LAYER_BASE,
                                     .shipped = true });
}

/* A repository may name any file, so the content must show that it is a public key. Gives the key's
 * type and data without its comment, or NULL. The caller frees the result. */
static char *read_public_key(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd < 0 || !text_ends(path, ".pub") || io_read_all(fd, MAX_PUBLIC_KEY, &text) < 0)
        return NULL;
    const char *key = buffer_text(&text);
    const char *data = key + strcspn(key, " \n");
    if (!text_starts(data, " AAAA"))
        return NULL;
    return memory_copy(key, (size_t)(data + 1 - key) + strcspn(data + 1, " \t\r\n"));
}

static bool agent_has(const char *workspace, const char *key)
{
    AUTO_BUFFER struct buffer keys = { 0 };
    struct error ignored;
    return run_tool(workspace, (const char *[]){ "ssh-add", "-L", NULL }, NULL, &keys, &ignored) ==
               0 &&
           strstr(buffer_text(&keys), key);
}

void signing_add_ssh(const struct policy_env *info, const struct git_settings *git,
                     struct lines *lines)
{
    if (!signs_with(git, "ssh"))
        return;
    const char *named = git_settings_value(git, "user.signingkey") ?: "";
    AUTO_FREE char *path = text_starts(named, "~/") ? path_clean(info->home, named + strlen("~/"))
                                                    : path_clean(info->workspace, named);
    bool names_private = !text_ends(path, ".pub");
    AUTO_FREE char *public = string_format("%s%s", path, names_private ? ".pub" : "");
    AUTO_FREE char *real = realpath(public, NULL);
    AUTO_FREE char *key = real ? read_public_key(real) : NULL;
    if (key)
        add_line(info, lines, "allow read ", real);

    /* ssh-keygen opens a private key before it turns to the public half and the agent. Where the
     * agent lacks the key, reading that file is the question. */
    if (key && names_private && !agent_has(info->workspace, key))
        return;
    if (key && names_private)
        add_line(info, lines, "decline read ", path);
    add_line(info, lines, "env SSH_AUTH_SOCK", NULL);
}

bool signing_is_default(const struct git_settings *git)
{
    return is_true(git_settings_value(git, "commit.gpgsign"));
}

bool signing_uses_gpg(const struct git_settings *git)
{
    return signs_with(git, "openpgp");
}

/* Runs can put anything in the folder, and others may be using it. */
static int replace_file(int folder, const char *name, const struct buffer *content)
{
    uint64_t unique = 0;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return -errno;
    AUTO_FREE char *temporary = string_format("%s.%" PRIx64, name, unique);
    AUTO_FD int fd =
        openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int result = fd < 0 ? -errno : io_write_all(fd, content->data, content->length);
    if (result == 0 && renameat(folder, temporary, folder, name) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(folder, temporary, 0);
    return result;
}

static bool run_can_write(const char *path, const void *policy)
{
    return policy_anyone_can_write(policy, path);
}

/* It is the one on PATH, since the system's may be too old for the user's keyring. */
static int run_gnupg(const struct policy *policy, const char *workspace, const char **argv,
                     struct buffer *output, struct error *error)
{
    struct program_search search = { .run_can_write = run_can_write, .data = policy };
    AUTO_PROGRAM struct found_program found = { 0 };
    int status = find_program(&search, argv[0], &found, error);
    if (status < 0)
        return status;
    if (found.writable)
        return error_message(error, EPERM, "a run can write %s, so it is not run", found.path);
    argv[0] = found.path;
    status = run_tool(workspace, argv, NULL, output, error);
    argv[0] = NULL;
    return status > 0 ? -EIO : status;
}

int signing_make_gpg_home(const struct policy *policy, const char *workspace,
                          const struct git_settings *git, const char *folder, struct error *error)
{
    const char *key = git_settings_value(git, "user.signingkey") ?: getenv("GIT_COMMITTER_EMAIL") ?: git_settings_value(git, "user.email");
    if (!key || !*key)
        return error_message(error, ENOENT, "git has neither user.signingkey nor user.email");

    /* On its extra socket the agent signs and decrypts, but will not export or change a key. */
    AUTO_BUFFER struct buffer keys = { 0 }, link = { 0 }, settings = { 0 }, unused = { 0 };
    buffer_add_text(&link, "%Assuan%\nsocket=");
    buffer_add_text(&settings, "no-autostart\n");
    const char *export[] = { "gpg", "--batch", "--export", "--", key, NULL };
    const char *locate[] = { "gpgconf", "--list-dirs", "agent-extra-socket", NULL };
    const char *launch[] = { "gpgconf", "--launch", "gpg-agent", NULL };
    int result = run_gnupg(policy, workspace, export, &keys, error);
    if (result == 0 && !keys.length)
        return error_message(error, ENOENT, "gpg does not have git's signing key");
    result = result ?: run_gnupg(policy, workspace, locate, &link, error) ?: run_gnupg(policy, workspace, launch, &unused, error);
    if (result < 0)
        return result;

    mkdir(folder, S_IRWXU);
    AUTO_FD int fd = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    result = fd < 0 ? -errno : replace_file(fd, "pubring.gpg", &keys) ?: replace_file(fd, "gpg.conf", &settings) ?: replace_file(fd, "S.gpg-agent", &link);
    return result < 0 ? error_errno(error, result, "cannot fill %s", folder) : 0;
}
