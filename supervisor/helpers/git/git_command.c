#include "supervisor/helpers/git/git_command.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/helpers/git/git_confine.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_BYTES = 256 << 20 };

/* git reads the repository's configuration, and the user's only if `variables` has HOME. It can
 * start no thread, filter or file monitor, so those that it would fail without are turned off. */
static const char *const settings[] = {
    "safe.directory=*",    "core.preloadIndex=false", "index.threads=1",
    "core.fsmonitor=",     "core.quotePath=false",    "log.showSignature=false",
    "filter.lfs.process=", "filter.lfs.clean=",       "filter.lfs.required=false",
};

static const char *const variables[] = { "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
                                         "GIT_OPTIONAL_LOCKS=0", "GIT_ALLOC_LIMIT=1g" };

static bool run_git(const struct git_command *git, const char *const *words,
                    const struct string_list *more, const struct buffer *input,
                    struct buffer *output)
{
    AUTO_STRINGS struct string_list argv = { 0 }, environment = { 0 };
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        string_list_add(&environment, variables[i]);
    string_list_add_all(&environment, &git->variables);
    string_list_add(&argv, "git");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        string_list_add(&argv, "-c");
        string_list_add(&argv, settings[i]);
    }
    string_list_add_all(&argv, &git->options);
    for (; *words; words++)
        string_list_add(&argv, *words);
    if (more)
        string_list_add_all(&argv, more);

    buffer_release(output);
    int ends[2], status = -1;
    AUTO_FD int file = memfd_create("input", 0);
    if (file < 0 || io_write_all(file, buffer_text(input), input->length) < 0 ||
        lseek(file, 0, SEEK_SET) < 0 || pipe2(ends, 0) < 0)
        return false;
    pid_t pid = git_confine_spawn(git->program, (const char *const *)argv.items,
                                  (const char *const *)environment.items, file, ends[1]);
    close(ends[1]);
    int result = io_read_all(ends[0], MAX_OUTPUT_BYTES, output);
    close(ends[0]);
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 && result == 0;
}

bool git_try(const struct git_command *git, const char *const *words,
             const struct string_list *more, struct buffer *output)
{
    return run_git(git, words, more, &(struct buffer){ 0 }, output);
}

void git_must(struct git_command *git, const char *const *words, const struct string_list *more,
              struct buffer *output)
{
    git->failed |= !git_try(git, words, more, output);
}

/* git answers each line with an id, or with the line and a word such as "missing". */
void git_look_up(struct git_command *git, const struct string_list *names, struct buffer *ids)
{
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    for (size_t i = 0; i < names->count; i++)
        buffer_add_format(&input, "%s\n", strpbrk(names->items[i], "\r\n") ? "" : names->items[i]);
    if (names->count)
        git->failed |= !run_git(git, GIT_WORDS("cat-file", "--batch-check=%(objectname)"), NULL,
                                &input, &output);
    char *rest = output.data;
    for (size_t i = 0; i < names->count; i++) {
        const char *line = strsep(&rest, "\n");
        struct git_id id;
        if (!line || strchr(line, ' ') || !git_id_parse(line, &id))
            id = (struct git_id){ 0 };
        git_ids_add(ids, &id);
    }
}

struct git_id git_look_up_one(struct git_command *git, const char *name)
{
    AUTO_STRINGS struct string_list names = { 0 };
    AUTO_BUFFER struct buffer ids = { 0 };
    string_list_add(&names, name);
    git_look_up(git, &names, &ids);
    return *(const struct git_id *)ids.data;
}
