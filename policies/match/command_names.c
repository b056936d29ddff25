#include "policies/match/command_names.h"

#include "policies/match/argv.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Whether the path names the same file whatever the run has done. */
static bool is_fixed(const struct policy *policy, const char *path)
{
    if (*path != '/' || strstr(path, "/../") || strstr(path, "/./") || strstr(path, "//") ||
        path_within(path, "/proc") || path_within(path, "/dev"))
        return false;
    return !policy_anyone_can_write(policy, path) && !policy_is_scratch(policy, path);
}

static char *absolute(const struct request *request, const char *path)
{
    return path_clean(request->cwd ? request->cwd : "/", path);
}

static size_t count_slashes(struct glob text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.bytes[i] == '/';
    return count;
}

/* The search is for two adjacent NULs, which are **. */
bool command_name_has_depth(struct glob pattern, const char *name)
{
    return memmem(pattern.bytes, pattern.size, "\0", 2) ||
           count_slashes(pattern) == count_slashes(glob_of(name));
}

struct name_walk {
    const struct policy *policy;
    const struct request *request;
    command_name_visitor *visit;
    const void *data;
};

static void visit_name(const struct name_walk *walk, const char *name, size_t first, bool may_allow)
{
    walk->visit(name, first, may_allow, walk->data);
}

/* npm-cli.js and yarn.js are npm and yarn. */
static void visit_script_name(const struct name_walk *walk, const char *name, size_t first,
                              bool may_allow)
{
    visit_name(walk, name, first, may_allow);
    AUTO_FREE char *stem = memory_copy(name, strcspn(name, "."));
    if (text_ends(stem, "-cli"))
        stem[strlen(stem) - strlen("-cli")] = 0;
    if (*stem && !text_equal(stem, name))
        visit_name(walk, stem, first, false);
}

static void visit_scripts(const struct name_walk *walk)
{
    const struct request *request = walk->request;
    const struct string_list *argv = &request->argv;
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (*word == '-')
            continue;
        /* After -c or -e comes code, whose commands are decided as they start. */
        if (strpbrk(word, " \n") && argv_may_be_value(argv, i))
            continue;
        if (text_equal(argv->items[i - 1], "-c"))
            return;
        AUTO_FREE char *path = absolute(request, word);
        bool direct = i == 1 && !request->writable && !strstr(word, "..");
        visit_name(walk, path, i + 1, direct);
        visit_script_name(walk, path_name(word), i + 1, direct && is_fixed(walk->policy, word));
        if (!argv_may_be_value(argv, i) || text_equal(argv->items[i - 1], "-m"))
            return;
    }
}

const char *command_invoked(const struct request *request)
{
    if (request->invoked)
        return request->invoked;
    return request->argv.count ? request->argv.items[0] : "";
}

/* The invoked name is trusted only if the run can change neither the program nor the path to it. */
static bool has_trusted_name(const struct policy *policy, const struct request *request)
{
    const char *invoked = command_invoked(request);
    return !request->writable && (!request->program || is_fixed(policy, invoked));
}

void command_names_each(const struct policy *policy, const struct request *request,
                        command_name_visitor *visit, const void *data)
{
    const struct name_walk *walk = &(struct name_walk){ policy, request, visit, data };
    const char *invoked = command_invoked(request);
    visit_name(walk, path_name(invoked), 1, has_trusted_name(walk->policy, request));
    if (request->program || strchr(invoked, '/')) {
        AUTO_FREE char *path = absolute(request, invoked);
        visit_name(walk, path, 1, !strstr(invoked, ".."));
    }
    if (request->program) {
        visit_name(walk, request->program, 1, true);
        visit_name(walk, path_name(request->program), 1, !request->writable);
    }
    if (request->argv.count)
        visit_name(walk, path_name(request->argv.items[0]), 1, false);
    if (argv_is_interpreter(path_name(invoked)) ||
        (request->program && argv_is_interpreter(path_name(request->program))))
        visit_scripts(walk);
}

char *command_name_to_allow(const struct policy *policy, const struct request *request)
{
    const char *invoked = command_invoked(request);
    if (has_trusted_name(policy, request) && *path_name(invoked))
        return string_copy(path_name(invoked));
    if (request->program && (strstr(invoked, "..") || path_within(invoked, "/proc") ||
                             path_within(invoked, "/dev") || !*invoked))
        return string_copy(request->program);
    return absolute(request, invoked);
}
