#include "supervisor/system/accounts.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/tree_files.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>

enum { MAX_FILE = 4 << 20 };

static const struct account_file {
    const char *path;
    const char *names_from; /* the file that anyone may read */
    const char *after_name; /* the rest of an entry with no password; NULL for such a file */
    mode_t mode;
} files[] = {
    { "/etc/passwd", "/etc/passwd", NULL, 0644 },
    { "/etc/group", "/etc/group", NULL, 0644 },
    { "/etc/shadow", "/etc/passwd", ":*:1:0:99999:7:::", 0640 },
    { "/etc/gshadow", "/etc/group", ":*::", 0640 },
};

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

static bool has_same_name(const char *line, const char *other)
{
    return strncmp(line, other, strcspn(line, ":\n") + 1) == 0;
}

static bool has_account(const char *text, const char *entry)
{
    for (const char *line = text; *line; line = next_line(line))
        if (has_same_name(entry, line))
            return true;
    return false;
}

static void add_line(struct buffer *out, const char *line)
{
    buffer_add_format(out, "%.*s\n", (int)strcspn(line, "\n"), line);
}

/* The entry comes first, so that it also wins over another name for the same id. */
static void add_with_entry(const char *image, struct layer_files *layer, const char *path,
                           const char *entry, const char *root_entry)
{
    AUTO_BUFFER struct buffer original = { 0 }, text = { 0 };
    if (tree_files_read(image, path, MAX_FILE, &original) < 0)
        buffer_resize(&original, 0);
    add_line(&text, entry);
    for (const char *line = buffer_text(&original); *line; line = next_line(line))
        if (!has_same_name(entry, line))
            add_line(&text, line);
    if (!has_account(text.data, root_entry))
        add_line(&text, root_entry);
    layer_files_add(layer, path, text.data, 0644);
}

void accounts_add_user(const char *image, const char *home, struct layer_files *layer)
{
    const struct passwd *user = getpwuid(geteuid());
    const char *name = user ? user->pw_name : "user";
    AUTO_FD int bash = tree_files_open(image, "/usr/bin/bash");
    AUTO_FREE char *user_entry =
        string_format("%s:x:%u:%u::%s:%s", name, geteuid(), getegid(),
                      strpbrk(home, ":\n") ? "/" : home, bash < 0 ? "/bin/sh" : "/bin/bash");
    const struct group *group = getgrgid(getegid());
    AUTO_FREE char *group_entry =
        string_format("%s:x:%u:", group ? group->gr_name : name, getegid());
    add_with_entry(image, layer, "/etc/passwd", user_entry, "root:x:0:0::/root:/bin/sh");
    add_with_entry(image, layer, "/etc/group", group_entry, "root:x:0:");
}

/* Adds an entry for each of the host's accounts that `known` lacks. */
static void add_host_accounts(const struct account_file *file, const char *known,
                              struct buffer *out)
{
    AUTO_BUFFER struct buffer host = { 0 };
    struct hash_table names = { 0 };
    for (const char *line = known; *line; line = next_line(line))
        hash_table_put(&names, line, strcspn(line, ":\n"), &names);
    io_read_file(AT_FDCWD, file->names_from, MAX_FILE, &host);
    for (const char *line = buffer_text(&host); *line; line = next_line(line)) {
        size_t length = strcspn(line, ":\n");
        if (line[length] != ':' || strchr("#+-", *line) || hash_table_get(&names, line, length))
            continue;
        if (file->after_name)
            buffer_add_format(out, "%.*s%s\n", (int)length, line, file->after_name);
        else
            add_line(out, line);
    }
    hash_table_release(&names, NULL);
}

void accounts_replace_shadow(struct layer_files *layer)
{
    for (const struct account_file *file = files; file < files + COUNT_OF(files); file++) {
        if (!file->after_name || access(file->path, F_OK) < 0)
            continue;
        AUTO_BUFFER struct buffer text = { 0 };
        AUTO_FREE char *backup = string_format("%s-", file->path);
        add_host_accounts(file, "", &text);
        layer_files_add(layer, file->path, buffer_text(&text), file->mode);
        layer_files_add(layer, backup, "", file->mode);
    }
}

void accounts_merge_host(const struct string_list *trees, struct layer_files *layer)
{
    for (const struct account_file *file = files; file < files + COUNT_OF(files); file++) {
        AUTO_BUFFER struct buffer own = { 0 }, added = { 0 };
        if (tree_files_read_topmost(trees, file->path, MAX_FILE, &own) < 0)
            continue;
        add_host_accounts(file, buffer_text(&own), &added);
        if (!added.length)
            continue;
        if (own.length && own.data[own.length - 1] != '\n')
            buffer_add_byte(&own, '\n');
        buffer_add_text(&own, added.data);
        layer_files_add(layer, file->path, own.data, file->mode);
    }
}
