#include "supervisor/rules/dropped_variables.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

enum { MAX_NAMED = 12, MAX_NAME = 64, MAX_EXAMPLE_BYTES = 64 << 10 };

/* What applications, languages and build tools take their settings from. */
static const char usual[] =
    "@(?(*_)@(DATABASE|DB|POSTGRES|POSTGRESQL|MYSQL|MONGO|MONGODB|REDIS|AMQP|KAFKA)_*|"
    "PG@(HOST|PORT|USER|DATABASE|SERVICE|SSLMODE)|*_DSN|?(*_)@(API|APP|BASE)_URL|PORT|"
    "@(NODE|APP|RACK|MIX|BABEL)_ENV|NODE_@(OPTIONS|PATH)|"
    "@(RAILS|DJANGO|FLASK|SPRING|ASPNETCORE|VITE|NEXT_PUBLIC|REACT_APP|PYTEST)_*|"
    "PYTHON@(PATH|HOME|WARNINGS|HASHSEED)|RUBY@(LIB|OPT)|BUNDLE_GEMFILE|PERL5LIB|CLASSPATH|"
    "JAVA_@(OPTS|TOOL_OPTIONS)|GO@(FLAGS|PRIVATE|OS|ARCH)|CGO_*|RUSTFLAGS|RUST_LOG|"
    "CARGO_TARGET_DIR|@(C|CXX|CPP|LD)FLAGS|@(LD_LIBRARY|PKG_CONFIG|CMAKE_PREFIX)_PATH)";

/* Nobody is advised to pass one of these because of its name alone. */
static const char credentials[] = "*@(TOKEN|SECRET|PASS|PWD|KEY|CREDENTIAL|AUTH)*";

/* These lead to servers that a run does not reach in that way, so passing one would only break it.
 */
static const char never_named[] =
    "@(@(HTTP|HTTPS|ALL|NO)_PROXY|?(WAYLAND_)DISPLAY|DBUS_SESSION_BUS_ADDRESS|SSH_AUTH_SOCK)";

static const char *const example_files[] = { ".env.example", ".env.sample", ".env.template",
                                             ".env.dist" };

/* A run can write these files, so they are only searched for names that the user has set. */
static void read_example(const char *workspace, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = path_join(workspace, name);
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    buffer_add_byte(text, '\n');
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        io_read_all(fd, MAX_EXAMPLE_BYTES, text);
}

static bool is_name_byte(char byte)
{
    return byte == '_' || (isascii(byte) && isalnum(byte));
}

static bool is_assigned_in(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at + 1, name));) {
        const char *after = at + strlen(name);
        if (!is_name_byte(at[-1]) && after[strspn(after, " \t")] == '=')
            return true;
    }
    return false;
}

/* As MY_SHOP_MODE is for a folder my-shop. */
static bool has_prefix_of(const char *folder, const char *name)
{
    for (; *folder; folder++, name++)
        if (*name != (is_name_byte(*folder) ? toupper(*folder) : '_'))
            return false;
    return *name == '_';
}

static bool is_plain_name(const char *name)
{
    size_t length = 0;
    while (is_name_byte(name[length]))
        length++;
    return length > 1 && length <= MAX_NAME && !name[length];
}

static bool is_provided(const struct settings *settings, const struct string_list *environment,
                        const char *name)
{
    for (size_t i = 0; i < settings->secret_count; i++)
        if (text_equal(settings->secrets[i].name, name))
            return true;
    return environment_get(environment, name);
}

static bool looks_like_projects(const char *name, const char *workspace, const char *examples)
{
    if (fnmatch(never_named, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return false;
    return is_assigned_in(examples, name) || ((has_prefix_of(path_name(workspace), name) ||
                                               fnmatch(usual, name, FNM_EXTMATCH) == 0) &&
                                              !dropped_variables_suggests_credential(name));
}

void dropped_variables_pick(const struct settings *settings, const char *workspace,
                            const struct string_list *dropped,
                            const struct string_list *environment, struct string_list *names)
{
    AUTO_BUFFER struct buffer examples = { 0 };
    for (size_t i = 0; i < COUNT_OF(example_files); i++)
        read_example(workspace, example_files[i], &examples);
    for (size_t i = 0; i < dropped->count; i++) {
        const char *name = dropped->items[i];
        if (is_plain_name(name) && looks_like_projects(name, workspace, examples.data) &&
            !is_provided(settings, environment, name))
            string_list_add(names, name);
    }
    string_list_sort(names);
}

const char *dropped_variables_example(const char *workspace, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(example_files); i++) {
        AUTO_BUFFER struct buffer text = { 0 };
        read_example(workspace, example_files[i], &text);
        if (is_assigned_in(text.data, name))
            return example_files[i];
    }
    return NULL;
}

bool dropped_variables_suggests_credential(const char *name)
{
    return fnmatch(credentials, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

char *dropped_variables_describe(const struct settings *settings, const char *workspace,
                                 const struct string_list *dropped,
                                 const struct string_list *environment)
{
    AUTO_STRINGS struct string_list names = { 0 };
    dropped_variables_pick(settings, workspace, dropped, environment, &names);
    if (!names.count)
        return NULL;
    struct buffer line = { 0 };
    buffer_add_text(&line, "the run does not get your");
    for (size_t i = 0; i < names.count && i < MAX_NAMED; i++)
        buffer_add_format(&line, "%s %s", i ? "," : "", names.items[i]);
    if (names.count > MAX_NAMED)
        buffer_add_format(&line, " and %zu more, which --dry-run lists", names.count - MAX_NAMED);
    buffer_add_format(&line,
                      "; pass one with --rule 'env %s', or for good with `gatehouse rules "
                      "add env %s`",
                      names.items[0], names.items[0]);
    return buffer_take(&line);
}
