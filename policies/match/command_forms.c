#include "policies/match/command_forms.h"

#include "share/base/memory.h"
#include "share/base/text.h"

const char *command_usual_name(const char *name)
{
    static const char *const wrappers[][2] = {
        { "mvnw", "mvn" }, { "mvnd", "mvn" }, { "gradlew", "gradle" }, { "gmake", "make" }
    };
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (text_equal(name, wrappers[i][0]))
            return wrappers[i][1];
    return name;
}

static bool is_among(const char *word, const char *const *words)
{
    while (*words && !text_equal(word, *words))
        words++;
    return *words != NULL;
}

#define IS_AMONG(word, ...) is_among(word, (const char *const[]){ __VA_ARGS__, NULL })

/* These programs take any unambiguous prefix of a subcommand. */
static const char *unabbreviated(const char *program, const char *word)
{
    static const struct {
        const char *program;
        const char *shortest;
        const char *whole;
    } subcommands[] = {
        { "npm", "pu", "publish" }, { "npm", "unp", "unpublish" },  { "gem", "pu", "push" },
        { "gem", "y", "yank" },     { "gradle", "pub", "publish" },
    };
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (text_equal(program, subcommands[i].program) &&
            text_starts(word, subcommands[i].shortest) && text_starts(subcommands[i].whole, word))
            return subcommands[i].whole;
    return word;
}

/* `docker image push` is `docker push`, but `docker image rm` is not `docker rm`. */
static bool is_optional_group(const char *program, const char *word, const char *next)
{
    if (!IS_AMONG(program, "docker", "podman", "nerdctl"))
        return false;
    return text_equal(word, "container") ||
           (text_equal(word, "image") && !IS_AMONG(next, "rm", "inspect"));
}

/* Gradle's :app:publish and sbt's app/publish are the task publish of one project. */
static const char *without_project(const char *program, const char *word)
{
    const char *separator = text_equal(program, "gradle") ? strrchr(word, ':')
                            : text_equal(program, "sbt")  ? strrchr(word, '/')
                                                          : NULL;
    return separator && *word != '-' ? separator + 1 : word;
}

bool command_usual_form(const char *name, const struct string_list *argv, size_t first,
                        struct command_form *form)
{
    if (IS_AMONG(name, "git-push", "git-reset", "git-clean", "git-checkout", "git-restore",
                 "git-switch", "git-stash")) {
        form->program = "git";
        string_list_add(&form->argv, "git");
        string_list_add(&form->argv, name + strlen("git-"));
        for (size_t i = first; i < argv->count; i++)
            string_list_add(&form->argv, argv->items[i]);
        return true;
    }
    const char *program = form->program = command_usual_name(name);
    form->takes_tasks = IS_AMONG(program, "mvn", "gradle", "make", "rake", "sbt", "ant");
    if (!form->takes_tasks && !IS_AMONG(program, "npm", "gem", "docker", "podman", "nerdctl"))
        return false;
    string_list_add(&form->argv, program);
    for (size_t i = first; i < argv->count; i++) {
        const char *word = argv->items[i];
        bool excluded =
            text_equal(program, "gradle") && IS_AMONG(argv->items[i - 1], "-x", "--exclude-task");
        if (excluded || is_optional_group(program, word, argv->items[i + 1]))
            continue;
        const char *usual = unabbreviated(program, without_project(program, word));
        if (form->takes_tasks && !text_equal(usual, word))
            string_list_add(&form->argv, word);
        string_list_add(&form->argv, usual);
    }
    return true;
}
