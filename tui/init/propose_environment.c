/* propose_environment.c - the user's variables that the project needs, and its .env files. */
#include "tui/init/proposer.h"

#include "policies/content/masked.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/dropped_variables.h"
#include "supervisor/rules/environment.h"

void propose_variables(struct survey *survey)
{
    const struct settings *settings = policy_settings(survey->policy);
    const char *workspace = survey->project->workspace;
    AUTO_STRINGS struct string_list passed = { 0 }, dropped = { 0 }, names = { 0 };
    environment_build(settings, &(struct string_list){ 0 }, environ, &passed, &dropped);
    dropped_variables_pick(settings, workspace, &dropped, &passed, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_SURVEYED struct surveyed_file file = { 0 };
        const char *example = dropped_variables_example(workspace, names.items[i]);
        if (example)
            file =
                (struct surveyed_file){ path_join(workspace, example), .author = AUTHOR_PROJECT };
        else
            survey_read_variable(survey, names.items[i], &file);
        AUTO_FREE char *line = string_format("env %s", names.items[i]);
        survey_add(survey, &file, line,
                   example ? "the project names it, and you have set it"
                           : "it looks like a setting of the project's",
                   NULL);
    }
}

/* A value with no telling name or form is not masked, so the person is told which would be seen. */
static char *describe_masking(const struct buffer *masked)
{
    static const char label[] = "left as they are when masked: ";
    AUTO_BUFFER struct buffer names = { 0 };
    masked_list_names(masked, &names);
    const char *plain = strstr(buffer_text(&names), label);
    struct buffer warning = { 0 };
    if (plain)
        buffer_add_format(&warning, "Values that stay visible include those of %.*s. ",
                          (int)strcspn(plain + strlen(label), "\n"), plain + strlen(label));
    buffer_add_text(&warning, "A program that needs the real credentials needs an `allow read`.");
    return buffer_take(&warning);
}

void propose_env_files(struct survey *survey)
{
    static const char *const names[] = { ".env", ".env.local" };
    for (size_t i = 0; i < survey->folders.count * COUNT_OF(names); i++) {
        AUTO_SURVEYED struct surveyed_file file = { 0 };
        AUTO_BUFFER struct buffer masked = { 0 };
        if (!survey_read(survey, survey->folders.items[i / COUNT_OF(names)],
                         names[i % COUNT_OF(names)], &file) ||
            !masked_make(file.path, &file.text, &masked))
            continue;
        AUTO_FREE char *line =
            string_format("mask read .%s", file.path + strlen(survey->project->workspace));
        AUTO_FREE char *warning = describe_masking(&masked);
        survey_add(survey, &file, line, "readable with its credentials replaced", warning);
    }
}
