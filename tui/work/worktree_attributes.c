#include "tui/work/worktree_attributes.h"

#include "audit/undo/git_refs.h"
#include "policies/content/plain_values.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>

#define SAFE "text -text !text text=auto binary eol=lf eol=crlf filter=lfs -filter !filter"
#define BLANKS " \t\r"

enum { MAX_BYTES = 1 << 20 };

/* A pattern without a slash matches at any depth below its file. */
static void add_pattern(struct buffer *lines, const char *folder, size_t length,
                        const char *pattern)
{
    buffer_add_byte(lines, '/');
    for (size_t i = 0; i < length; i++) {
        if (strchr(BLANKS "\n", folder[i]))
            buffer_add_text(lines, "[[:space:]]");
        else
            buffer_add_format(lines, strchr("*?[\\", folder[i]) ? "\\%c" : "%c", folder[i]);
    }
    buffer_add_format(lines, "%s%s", strchr(pattern, '/') ? "" : "**/",
                      pattern + (*pattern == '/'));
}

void worktree_attributes_read(const struct work_git *git, const char *path, struct buffer *lines)
{
    if (!text_equal(path_name(path), ".gitattributes"))
        return;
    AUTO_FREE char *in_worktree = path_clean(git->record->path, path);
    AUTO_FREE char *in_checkout = path_clean(git->checkout, path);
    AUTO_BUFFER struct buffer text = { 0 }, own = { 0 };
    if (!path_within(in_worktree, git->record->path))
        return;
    git_read_file(in_worktree, &text);
    git_read_file(in_checkout, &own);
    if (text_equal(buffer_text(&text), buffer_text(&own)))
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        char *words = NULL;
        const char *pattern = strtok_r(line, BLANKS, &words);
        if (!pattern || strchr("#!\"", *pattern) || text_starts(pattern, "[attr]"))
            continue;
        add_pattern(lines, path, (size_t)(path_name(path) - path), pattern);
        for (const char *word; (word = strtok_r(NULL, BLANKS, &words));)
            if (value_is_one_of(word, SAFE))
                buffer_add_format(lines, " %s", word);
        buffer_add_byte(lines, '\n');
    }
}

static char *find_global_attributes(const struct work_git *git)
{
    char *path = NULL;
    const char *config = getenv("XDG_CONFIG_HOME");
    AUTO_FREE char *home = xdg_home();
    WORK_GIT(git, (GIT_CHECKOUT, .line = &path), &(struct error){ "" }, "config", "--path",
             "core.attributesFile");
    if (path)
        return path;
    return config && *config ? path_join(config, "git/attributes")
                             : path_join(home, ".config/git/attributes");
}

int worktree_attributes_apply(const struct work_git *git, const struct buffer *lines,
                              struct error *error)
{
    AUTO_FREE char *global = find_global_attributes(git);
    AUTO_FREE char *path = path_join(git->folder, WORK_ATTRIBUTES);
    AUTO_BUFFER struct buffer text = { 0 };
    io_read_file(AT_FDCWD, global, MAX_BYTES, &text);
    buffer_add_format(&text, "\n%s", buffer_text(lines));
    int result = io_write_file(AT_FDCWD, path, text.data, text.length, S_IRUSR | S_IWUSR);
    return result < 0 ? error_errno(error, result, "cannot write %s", path) : 0;
}
