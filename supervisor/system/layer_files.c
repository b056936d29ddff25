#include "supervisor/system/layer_files.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { FOLDER_MODE = 0755 };

static void add(struct layer_files *files, const char *path, const char *text, mode_t mode)
{
    files->items = memory_resize(files->items, files->count + 1, sizeof *files->items);
    files->items[files->count++] =
        (struct layer_file){ string_copy(path), string_copy(text), mode };
}

void layer_files_add(struct layer_files *files, const char *path, const char *text, mode_t mode)
{
    add(files, path, text, S_IFREG | mode);
}

void layer_files_add_folder(struct layer_files *files, const char *path)
{
    add(files, path, NULL, S_IFDIR | FOLDER_MODE);
}

void layer_files_add_symlink(struct layer_files *files, const char *path, const char *target)
{
    add(files, path, target, S_IFLNK);
}

bool layer_files_has(const struct layer_files *files, const char *path)
{
    for (size_t i = 0; i < files->count; i++)
        if (text_equal(files->items[i].path, path))
            return true;
    return false;
}

static int write_one(const struct layer_file *file, const char *tree)
{
    AUTO_FREE char *path = string_format("%s%s", tree, file->path);
    AUTO_FREE char *parent = path_parent(path);
    int result = io_make_folders(S_ISDIR(file->mode) ? path : parent, FOLDER_MODE);
    if (result < 0 || S_ISDIR(file->mode))
        return result;
    if (S_ISLNK(file->mode))
        return symlink(file->text, path) < 0 ? -errno : 0;
    return io_write_file(AT_FDCWD, path, file->text, strlen(file->text), file->mode & ALLPERMS);
}

/* The modes show in the run, so they do not depend on the user's umask. No thread exists yet. */
int layer_files_write(const struct layer_files *files, const char *tree)
{
    mode_t mask = umask(0);
    int result = io_make_folders(tree, FOLDER_MODE);
    for (size_t i = 0; result == 0 && i < files->count; i++)
        result = write_one(&files->items[i], tree);
    umask(mask);
    return result;
}

void layer_files_release(struct layer_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        free(files->items[i].text);
    }
    free(files->items);
    *files = (struct layer_files){ 0 };
}
