#include "supervisor/rules/policy_files.h"

#include "policies/parse/tokens.h"
#include "share/base/embedded.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <sys/stat.h>

#define SHIPPED "policies/profiles/"
#define ENDING ".policy"

enum { MAX_POLICY_MB = 8, MAX_DEPTH = 16 };

int policy_files_read(const char *path, struct buffer *text, struct error *error)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(error, errno, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return error_message(error, EINVAL, "%s is no regular file", path);
    int result = io_read_all(fd, (size_t)MAX_POLICY_MB << 20, text);
    if (result == -EFBIG)
        return error_message(error, result, "%s is larger than %d MB", path, MAX_POLICY_MB);
    return result < 0 ? error_errno(error, result, "cannot read %s", path) : 0;
}

static const struct embedded_file *find_shipped(const char *name)
{
    AUTO_FREE char *path = string_format(SHIPPED "%s" ENDING, name);
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (text_equal(file->path, path))
            return file;
    return NULL;
}

static char *users_profile(const char *name)
{
    AUTO_FREE char *folder = xdg_dir_path(XDG_DIR_CONFIG);
    return string_format("%s/profiles/%s" ENDING, folder, name);
}

static bool names_file(const char *name)
{
    return strchr(name, '/') || text_ends(name, ENDING);
}

bool policy_files_have_profile(const char *name)
{
    AUTO_FREE char *path = users_profile(name);
    return !names_file(name) && (find_shipped(name) || access(path, F_OK) == 0);
}

/* The package is the third word of the profile's `agent` line. */
static bool is_for_package(const struct embedded_file *file, const char *name)
{
    static const char start[] = "\nagent ";
    const char *line = text_starts(file->path, SHIPPED) ? strstr(file->text, start) : NULL;
    const char *package = line ? strchr(line + strlen(start), ' ') + 1 : NULL;
    return package && strcspn(package, " \n") == strlen(name) && text_starts(package, name);
}

char *policy_files_profile_for(const char *name)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (is_for_package(file, name))
            return memory_copy(path_name(file->path), strcspn(path_name(file->path), "."));
    return policy_files_have_profile(name) ? string_copy(name) : NULL;
}

static bool is_new(struct policy_reading *reading, const char *name)
{
    if (string_list_contains(&reading->seen, name))
        return false;
    string_list_add(&reading->seen, name);
    return true;
}

static const char *home_only(const char *name, const void *info)
{
    return text_equal(name, "HOME") ? ((const struct policy_env *)info)->home : NULL;
}

static int follow_include(struct policy_reading *reading, const struct line *line, const char *name)
{
    struct line like = { .layer = line->layer, .depth = line->depth + 1 };
    if (like.depth > MAX_DEPTH)
        return error_message(reading->error, ELOOP, "includes nest more than %d deep", MAX_DEPTH);
    if (!names_file(name))
        return policy_files_add_profile(reading, name, &like);
    /* Trust is bound to one file's content. */
    if (line->layer == LAYER_PROJECT || line->id)
        return error_message(reading->error, EINVAL, "only a named profile can be included here");
    AUTO_FREE char *folder = path_parent(line->origin);
    AUTO_FREE char *path = *name == '/' ? string_copy(name) : path_join(folder, name);
    return policy_files_add_file(reading, path, &like);
}

int policy_files_add_line(struct policy_reading *reading, const struct line *line)
{
    lines_add(reading->lines, line);
    bool is_rule = text_starts(line->text, "allow ") || text_starts(line->text, "ask ");
    if (line->untrusted || is_rule || !strcasestr(line->text, "include"))
        return 0;
    AUTO_TOKENS struct tokens tokens;
    struct variables variables = { home_only, reading->info };
    int result = tokens_split(line->text, &variables, &tokens, reading->error);
    size_t first = tokens_have(&tokens, 0, "optional");
    if (!tokens_have(&tokens, first, "include") || (result == 0 && tokens.count != first + 2))
        return 0;
    if (tokens.unset)
        result = error_message(reading->error, EINVAL, "`include` knows no variable but $HOME");
    if (result == 0)
        result = follow_include(reading, line, tokens.items[first + 1].text);
    return result < 0 ? error_prefix(reading->error, result, "%s", line->origin) : 0;
}

int policy_files_add_text(struct policy_reading *reading, const struct buffer *text,
                          const struct line *like)
{
    AUTO_LINES struct lines lines = { 0 };
    int result = lines_split(&lines, buffer_text(text), text->length, like, reading->error);
    for (size_t i = 0; result == 0 && i < lines.count; i++)
        result = policy_files_add_line(reading, &lines.items[i]);
    return result;
}

/* A file that says what runs may do is not theirs to edit. */
static void add_guard(struct policy_reading *reading, const char *path, const struct line *like)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    AUTO_FREE char *absolute = path_clean(cwd ? cwd : "/", path);
    AUTO_FREE char *real = io_real_path(absolute);
    for (size_t i = 0; i < reading->info->forbidden.count; i++)
        if (path_within(real, reading->info->forbidden.items[i]))
            return;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "ask write ");
    token_quote_path(&text, absolute, reading->info->home);
    lines_add(reading->lines, &(struct line){ .text = text.data,
                                              .origin = "a policy in use",
                                              .layer = like->layer,
                                              .shipped = true,
                                              .guards_policy = true });
}

int policy_files_add_file(struct policy_reading *reading, const char *path, const struct line *like)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (real && !is_new(reading, real))
        return 0;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = policy_files_read(path, &text, reading->error);
    if (result < 0)
        return result;
    add_guard(reading, path, like);
    struct line from_file = { .origin = path, .layer = like->layer, .depth = like->depth };
    return policy_files_add_text(reading, &text, &from_file);
}

static int refuse_unknown(const char *name, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer names = { 0 };
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (text_starts(file->path, SHIPPED))
            buffer_add_format(&names, "%.*s, ", (int)strcspn(path_name(file->path), "."),
                              path_name(file->path));
    return error_message(error, ENOENT, "there is no profile `%s`; choose from %sor write %s", name,
                         buffer_text(&names), path);
}

int policy_files_add_profile(struct policy_reading *reading, const char *name,
                             const struct line *like)
{
    if (names_file(name))
        return policy_files_add_file(reading, name, like);
    if ((text_equal(name, "base") && like->layer != LAYER_BASE) || !is_new(reading, name))
        return 0;
    const struct embedded_file *shipped = find_shipped(name);
    if (shipped) {
        struct buffer text = { .data = (char *)shipped->text, .length = shipped->size };
        struct line from_profile = {
            .origin = name, .layer = like->layer, .depth = like->depth, .shipped = true
        };
        int result = policy_files_add_text(reading, &text, &from_profile);
        if (result < 0)
            return result;
    }
    AUTO_FREE char *path = users_profile(name);
    if (access(path, F_OK) == 0)
        return policy_files_add_file(reading, path, like);
    return shipped ? 0 : refuse_unknown(name, path, reading->error);
}
