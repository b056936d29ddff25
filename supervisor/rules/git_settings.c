#include "supervisor/rules/git_settings.h"

#include "audit/undo/run_tool.h"
#include "share/base/text.h"

#define WANTED_KEYS                                                                                \
    "^((http|remote)\\.(.*\\.)?proxy|remote\\..*\\.url|gpg\\..*|.*\\.gpgsign|user\\..*)$"

int git_settings_read(const char *workspace, struct git_settings *settings, struct error *error)
{
    enum { NONE_FOUND = 1 };
    const char *const arguments[] = { "config",       "-z",        "--show-scope",
                                      "--get-regexp", WANTED_KEYS, NULL };
    int status = run_tool_git(workspace, workspace, arguments, NULL, &settings->listing, error);
    if (status == 0 || status == NONE_FOUND)
        return 0;
    git_settings_release(settings);
    return error_prefix(error, status < 0 ? status : -EIO,
                        "cannot read git's proxy and signing key");
}

void git_settings_release(struct git_settings *settings)
{
    buffer_release(&settings->listing);
}

/* Each is SCOPE NUL KEY NEWLINE VALUE NUL. A key alone means true. */
bool git_settings_next(const struct git_settings *settings, size_t *offset,
                       struct git_listed_setting *entry)
{
    const struct buffer *listing = &settings->listing;
    if (*offset >= listing->length)
        return false;
    const char *scope = listing->data + *offset;
    *offset += strlen(scope) + 1;
    if (*offset >= listing->length)
        return false;
    const char *key = listing->data + *offset;
    *offset += strlen(key) + 1;
    size_t size = strcspn(key, "\n");
    bool is_users =
        text_equal(scope, "global") || text_equal(scope, "system") || text_equal(scope, "command");
    *entry =
        (struct git_listed_setting){ key, size, key[size] ? key + size + 1 : "true", !is_users };
    return true;
}

const char *git_settings_value(const struct git_settings *settings, const char *key)
{
    const char *value = NULL;
    struct git_listed_setting entry;
    for (size_t offset = 0; git_settings_next(settings, &offset, &entry);)
        if (entry.key_size == strlen(key) && text_starts(entry.key, key))
            value = entry.value;
    return value;
}
