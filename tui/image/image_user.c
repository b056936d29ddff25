#include "tui/image/image_user.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"
#include "supervisor/system/tree_files.h"
#include "tui/image/image_tree.h"
#include "tui/image/image_variables.h"

enum { MAX_PASSWD_BYTES = 4 << 20 };

enum { FIELD_NAME, FIELD_ID = 2, FIELD_HOME = 5, FIELD_COUNT };

static struct json_object *config_of(const struct image_job *job)
{
    return json_get(job->settings, "config", json_type_object);
}

/* A name or an id, without the group. The caller frees it. */
static char *user_name(const struct image_job *job, const char *user)
{
    user = user ?: json_get_name(config_of(job), "User") ?: "";
    size_t size = strcspn(user, ":");
    return size ? memory_copy(user, size) : string_copy("root");
}

bool image_user_is_root(const struct image_job *job, const char *user)
{
    AUTO_FREE char *name = user_name(job, user);
    return text_equal(name, "root") || text_equal(name, "0");
}

/* As in a container, the image's own HOME wins over /etc/passwd. */
static char *find_home(const struct image_job *job, const char *user)
{
    AUTO_STRINGS struct string_list variables = { 0 };
    json_get_strings(config_of(job), "Env", &variables);
    if (environment_get(&variables, "HOME"))
        return string_copy(environment_get(&variables, "HOME"));
    AUTO_FREE char *name = user_name(job, user);
    AUTO_BUFFER struct buffer passwd = { 0 };
    tree_files_read(job->tree, "/etc/passwd", MAX_PASSWD_BYTES, &passwd);
    for (char *rest = passwd.data, *line; (line = strsep(&rest, "\n"));) {
        const char *fields[FIELD_COUNT];
        for (int i = 0; i < FIELD_COUNT; i++)
            fields[i] = strsep(&line, ":");
        if (text_equal(fields[FIELD_NAME], name) || text_equal(fields[FIELD_ID], name))
            return string_copy(fields[FIELD_HOME]);
    }
    return NULL;
}

char *image_user_home(const struct image_job *job, const char *user)
{
    AUTO_FREE char *written = find_home(job, user);
    AUTO_FREE char *home = written && *written == '/' ? path_clean("/", written) : NULL;
    const char *own = job->project->home;
    bool is_seen = home && !path_within(home, own) && !path_within(own, home);
    return is_seen && image_tree_has(job, home) ? TAKE(home) : NULL;
}

static int append_to_path(struct image_job *job, const char *folder)
{
    const char *path = environment_get(&job->values, "PATH");
    AUTO_FREE char *all = string_format(":%s:", path);
    AUTO_FREE char *one = string_format(":%s:", folder);
    if (!*path || strstr(all, one))
        return 0;
    AUTO_FREE char *value = string_format("%s:%s", path, folder);
    AUTO_BUFFER struct buffer word = { 0 };
    buffer_add_format(&word, "%s:", environment_get(&job->words, "PATH"));
    token_quote(&word, folder);
    return image_variables_set(job, "PATH", value, word.data);
}

static void tell_of_covered_tools(const struct image_job *job)
{
    AUTO_FREE char *folders = string_copy(environment_get(&job->values, "PATH"));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (path_within(folder, job->project->home) && image_tree_has(job, folder))
            notice_print("the image's %.200s cannot be used, since your home covers it", folder);
}

int image_user_add_tools(struct image_job *job, const char *home)
{
    /* A folder that shows the tool to be there, its variable, and the variable's folder. */
    static const char *const tools[][3] = {
        { ".rustup", "RUSTUP_HOME", ".rustup" }, { ".local/lib", "PYTHONUSERBASE", ".local" },
        { ".pyenv", "PYENV_ROOT", ".pyenv" },    { ".nvm", "NVM_DIR", ".nvm" },
        { ".volta", "VOLTA_HOME", ".volta" },    { ".asdf", "ASDF_DATA_DIR", ".asdf" },
    };
    tell_of_covered_tools(job);
    if (!home)
        return 0;
    AUTO_FREE char *local = path_join(home, ".local/bin");
    AUTO_FREE char *cargo = path_join(home, ".cargo/bin");
    int result = append_to_path(job, local);
    if (result == 0 && image_tree_has(job, cargo))
        result = append_to_path(job, cargo);
    for (size_t i = 0; result == 0 && i < COUNT_OF(tools); i++) {
        AUTO_FREE char *mark = path_join(home, tools[i][0]);
        AUTO_FREE char *folder = path_join(home, tools[i][2]);
        if (image_tree_has(job, mark) && !environment_get(&job->values, tools[i][1]))
            result = image_variables_set(job, tools[i][1], folder, NULL);
    }
    return result;
}
