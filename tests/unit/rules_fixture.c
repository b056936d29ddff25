#include "tests/unit/rules_fixture.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"

#include "share/base/embedded.h"

#define PICK(seed, array) ((array)[(size_t)rand_r(seed) % COUNT_OF(array)])

static int read_link(const char *path, char **text)
{
    static const char *const links[][2] = { { HOME "/.aws", "dotfiles/aws" },
                                            { HOME "/data", "/mnt/data" },
                                            { HOME "/loop", "loop" },
                                            { WORK "/planted", "../.ssh" } };
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (text_equal(links[i][0], path)) {
            *text = string_copy(links[i][1]);
            return 1;
        }
    return 0;
}

static char *forbidden[] = { HOME "/.config/gatehouse", HOME "/.cache/gatehouse" };
static const struct policy_env facts = {
    .home = HOME,
    .workspace = WORK,
    .git_dir = WORK "/.git",
    .git_common_dir = WORK "/.git",
    .environment = (char *[]){ "URL=http://127.0.0.1:81/v1", NULL },
    .forbidden = { forbidden, COUNT_OF(forbidden) },
    .read_link = read_link,
};

bool fixture_extend(struct policy *policy, const char *text)
{
    AUTO_LINES struct lines lines = { 0 };
    lines_add(&lines, &(struct line){ .text = text, .origin = "test", .layer = LAYER_USER });
    return policy_extend(&facts, &lines, policy);
}

struct policy *fixture_try(const char *text, bool with_base, struct string_list *warnings,
                           struct error *error)
{
    AUTO_LINES struct lines lines = { 0 };
    struct line like = { .origin = "test", .layer = LAYER_USER };
    int result = lines_split(&lines, text, strlen(text), &like, error);
    like = (struct line){ .origin = "base", .layer = LAYER_BASE, .shipped = true };
    for (const struct embedded_file *file = embedded_files; with_base && file->path; file++)
        if (result == 0 && text_ends(file->path, "/base.policy"))
            result = lines_split(&lines, file->text, file->size, &like, error);
    struct policy *policy = NULL;
    if (result == 0)
        policy_build(&facts, &lines, &policy, warnings, error);
    return policy;
}

static struct policy *build(const char *text, bool with_base)
{
    struct error error;
    struct policy *policy = fixture_try(text, with_base, NULL, &error);
    if (!policy)
        fail_msg("%s\nin: %s", error.message, text);
    return policy;
}

struct policy *fixture_policy(const char *text)
{
    return build(text, false);
}

struct policy *fixture_with_base(const char *text)
{
    return build(text, true);
}

struct request *fixture_request(enum kind kind, const char *target)
{
    static const enum op ops[] = { OP_READ, OP_MODIFY, OP_EXEC, OP_CONNECT, OP_REQUEST };
    return request_copy(&(struct request){ .kind = kind, .op = ops[kind], .target = target });
}

struct request *fixture_file(enum op op, const char *path)
{
    struct request *request =
        fixture_request(op == OP_READ || op == OP_LIST ? KIND_READ : KIND_WRITE, path);
    request->op = op;
    request->directory = op == OP_LIST || op == OP_MKDIR || op == OP_SYMLINK;
    return request;
}

struct request *fixture_command(const char *line)
{
    struct request *request = fixture_request(KIND_EXEC, line);
    AUTO_FREE char *copy = string_copy(line);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        string_list_add(&request->argv, word);
    const char *name = request->argv.items[0];
    request->cwd = string_copy(WORK);
    request->invoked = strchr(name, '/') ? string_copy(name) : path_join("/usr/bin", name);
    request->program = path_clean(WORK, request->invoked);
    request->writable = path_within(request->program, WORK);
    return request;
}

static const char *const names[] = { "a", "b", "ab", ".env", ".git", "hooks" };
static const char *const odd_names[] = { "*",
                                         "**",
                                         "a*b",
                                         "$HOME",
                                         "~",
                                         "it's",
                                         "\"",
                                         "...",
                                         "#x",
                                         "\\",
                                         "a\nb",
                                         "\xff\x1b",
                                         "\t",
                                         "é",
                                         "-f",
                                         "x=~",
                                         "--except-packages",
                                         "${",
                                         "[ab]",
                                         "a?",
                                         "{a,b}",
                                         "{1..2}",
                                         "[[:x:]]",
                                         "\xe2\x80\x93l",
                                         "\xe2\x80\x9c",
                                         "a|b",
                                         "&&",
                                         "\x01*",
                                         "\r" };
static const char *const hosts[] = { "a.test", "b.a.test", "localhost", "10.0.0.1", "[fd00::1]" };
static const char *const programs[] = { "git", "npm", "./tool", "sh" };
static const char *const arguments[] = { "push", "stash", "-C", "--hard", "reset", "publish" };

static const char *random_name(unsigned *seed, bool odd)
{
    return odd && rand_r(seed) % 2 ? PICK(seed, odd_names) : PICK(seed, names);
}

static void add_names(unsigned *seed, bool odd, struct buffer *path)
{
    for (int left = 1 + rand_r(seed) % 3; left > 0; left--)
        buffer_add_format(path, "/%s", random_name(seed, odd));
}

static struct request *random_file(unsigned *seed, bool odd)
{
    static const char *const roots[] = { HOME, WORK, HOME "/d", "/srv", HOME "/.ssh", "" };
    static const enum op ops[] = { OP_READ, OP_READ, OP_CREATE, OP_MKDIR, OP_RENAME, OP_SYMLINK };
    AUTO_BUFFER struct buffer path = { 0 };
    buffer_add_text(&path, PICK(seed, roots));
    add_names(seed, odd, &path);
    struct request *request = fixture_file(PICK(seed, ops), path.data);
    if (request->op == OP_RENAME) {
        request->other = string_copy(WORK "/elsewhere");
        request->arriving = rand_r(seed) % 2;
        request->directory = rand_r(seed) % 2;
    }
    return request;
}

struct request *fixture_random_request(unsigned *seed, bool odd)
{
    AUTO_BUFFER struct buffer target = { 0 };
    switch (rand_r(seed) % 6) {
    case 0:
        buffer_add_text(&target, PICK(seed, programs));
        for (int left = rand_r(seed) % 4; left > 0; left--)
            buffer_add_format(&target, " %s",
                              rand_r(seed) % 3 ? PICK(seed, arguments) : random_name(seed, odd));
        return fixture_command(target.data);
    case 1:
        buffer_add_format(&target, "%s:%d", PICK(seed, hosts), 80 + rand_r(seed) % 2);
        return fixture_request(KIND_CONNECT, target.data);
    case 2:
        buffer_add_format(&target, "%s a.test", rand_r(seed) % 2 ? "GET" : "POST");
        add_names(seed, odd, &target);
        return fixture_request(KIND_HTTP, target.data);
    default:
        return random_file(seed, odd);
    }
}

char *fixture_random_rule(unsigned *seed)
{
    static const char *const verdicts[] = { "allow", "allow", "allow", "ask", "ask", "deny" };
    static const char *const starts[] = { "read ~",         "write ~",      "read **",
                                          "write **",       "write .",      "read ~/*",
                                          "read /srv",      "write ~/d/**", "http * a.test",
                                          "http GET *.test" };
    static const char *const others[] = {
        "connect *",          "connect *.a.test",      "connect a.test:80",
        "connect 10.0.0.0/8", "connect 10.0.0.1:81",   "connect localhost",
        "exec git",           "exec git push",         "exec git push ...",
        "exec git ...",       "exec git reset --hard", "exec ./tool ...",
    };
    struct buffer line = { 0 };
    buffer_add_format(&line, "%s ", PICK(seed, verdicts));
    if (rand_r(seed) % 3 == 0) {
        buffer_add_text(&line, PICK(seed, others));
        return buffer_take(&line);
    }
    buffer_add_text(&line, PICK(seed, starts));
    for (int left = rand_r(seed) % 3; left > 0; left--)
        buffer_add_format(&line, "/%s%s", PICK(seed, names), rand_r(seed) % 4 ? "" : "*");
    return buffer_take(&line);
}
