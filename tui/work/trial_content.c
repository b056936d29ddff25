#include "tui/work/trial_content.h"

#include "audit/undo/line_merge.h"
#include "audit/undo/trial_originals.h"
#include "policies/content/masked.h"
#include "policies/redact/placeholder.h"
#include "policies/redact/redact.h"
#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

/* The trial may have added to a file of the largest size that has an original. */
enum { MAX_EXAMINED = 2 * MAX_TRIAL_ORIGINAL };

static const char *find(const struct buffer *text, const char *bytes, size_t size)
{
    return memmem(buffer_text(text), text->length, bytes, size);
}

static bool holds(const struct buffer *text, const char *word)
{
    return find(text, word, strlen(word));
}

static bool is_equal(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

/* Takes over the descriptor. */
static bool read_whole(int file, struct buffer *text)
{
    AUTO_FD int fd = file;
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 && info.st_size <= MAX_EXAMINED &&
           io_read_all(fd, MAX_EXAMINED, text) == 0;
}

/* What the trial found at that path: the original, or else the file on the disk. */
static bool read_found(const struct trial *trial, const char *path, struct buffer *text)
{
    struct trial_original original = { 0 };
    bool loaded = trial_original_load(trial->folder, path, &original) == 0;
    *text = original.content;
    if (!loaded || original.mode)
        return original.has_content;
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    return S_ISREG(info.mode) && read_whole(nofollow_reopen(pinned, O_RDONLY), text);
}

static bool has_placeholders(const struct buffer *text)
{
    return placeholder_occurs_in(text) || holds(text, TRIAL_WITHHELD_PREFIX);
}

/* Returns whether the text had placeholders for the file at source, and all are now replaced. */
static bool restore_from(const struct trial *trial, const char *source, struct buffer *text)
{
    AUTO_BUFFER struct buffer found = { 0 }, restored = { 0 };
    if (!read_found(trial, source, &found))
        return false;
    AUTO_FREE char *line = trial_withheld_line(source);
    const char *at = find(text, line, strlen(line));
    if (at) {
        size_t before = (size_t)(at - text->data), after = before + strlen(line);
        buffer_add(&restored, text->data, before);
        buffer_add(&restored, found.data, found.length);
        buffer_add(&restored, text->data + after, text->length - after);
    } else if (!placeholder_occurs_in(text) ||
               !masked_restore(source, &(struct masked_version){ .content = found }, 1, text,
                               &restored)) {
        return false;
    }
    buffer_resize(text, 0);
    buffer_add(text, restored.data, restored.length);
    return true;
}

/* A backup, such as .zshrc.old for .zshrc, gets the values too. In the workspace it does not, since
 * later runs could read them there. */
static bool restore(const struct trial_changes *changes, const char *path, struct buffer *text)
{
    if (restore_from(changes->trial, path, text))
        return true;
    if (path_within(path, changes->run->workspace))
        return false;
    for (const char *end = path + strlen(path); --end > path_name(path);) {
        AUTO_FREE char *source = memory_copy(path, (size_t)(end - path));
        if (trial_is_backup_name(path, source) && restore_from(changes->trial, source, text))
            return true;
    }
    return false;
}

static char *merged_mark(const struct trial *trial, const char *path, const struct buffer *content)
{
    AUTO_FREE char *key =
        string_format("%s%s", sha256_hex(buffer_text(content), content->length).text, path);
    return string_format("%s/" TRIAL_ORIGINALS "/merged-%s", trial->folder,
                         sha256_hex(key, strlen(key)).text);
}

int trial_content_note_merged(const struct trial *trial, const struct trial_change *change)
{
    AUTO_FREE char *mark = merged_mark(trial, change->path, &change->content);
    return io_write_file(AT_FDCWD, mark, "", 0, S_IRUSR | S_IWUSR);
}

static bool was_merged(const struct trial *trial, const char *path, const struct buffer *content)
{
    AUTO_FREE char *mark = merged_mark(trial, path, content);
    return access(mark, F_OK) == 0;
}

static bool is_text(const struct buffer *content)
{
    return strlen(buffer_text(content)) == content->length;
}

static void rewrite(struct trial_change *change, const struct buffer *content)
{
    buffer_resize(&change->content, 0);
    buffer_add(&change->content, content->data, content->length);
    change->is_rewritten = true;
    change->size = (int64_t)content->length;
}

/* Both the trial and the disk have a regular file, and the trial's began as the original. */
static void merge_with_disk(const struct trial_changes *changes, struct trial_change *change,
                            const struct trial_original *original)
{
    AUTO_BUFFER struct buffer own = { 0 }, disk = { 0 }, merged = { 0 };
    const struct buffer *base = &original->content;
    if ((original->mode & ACCESSPERMS) == (change->mode & ACCESSPERMS))
        change->mode = change->disk.mode;
    if (!original->has_content || !read_whole(trial_change_open_old(change), &disk))
        return;
    if (is_equal(&disk, base)) {
        change->conflict = NULL;
        return;
    }
    change->conflict = TRIAL_CHANGED_SINCE;
    if (!read_whole(trial_change_open_new(changes, change), &own))
        return;
    if (is_equal(&own, base) || was_merged(changes->trial, change->path, &disk)) {
        rewrite(change, &disk);
    } else if (is_text(base) && is_text(&disk) && is_text(&own) &&
               line_merge(base, &disk, &own, &merged) == 0) {
        rewrite(change, &merged);
        change->conflict = NULL;
    }
}

static int settle_file(const struct trial_changes *changes, struct trial_change *change)
{
    AUTO_TRIAL_ORIGINAL struct trial_original original = { 0 };
    int result = trial_original_load(changes->trial->folder, change->path, &original);
    if (result < 0)
        return result;
    if (!change->disk.mode && S_ISREG(original.mode))
        change->conflict = "has been removed since the trial began";
    if (!S_ISREG(change->disk.mode))
        return 0;
    if (S_ISREG(original.mode))
        merge_with_disk(changes, change, &original);
    AUTO_FD int old = trial_change_open_old(change), new = trial_change_open_new(changes, change);
    change->same_content = old >= 0 && new >= 0 && nofollow_same_content(old, new);
    if (change->same_content)
        change->conflict = NULL;
    return 0;
}

/* Adds to strays the placeholders that stay in the file. */
static void put_values_back(const struct trial_changes *changes, struct trial_change *change,
                            struct buffer *strays)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (!read_whole(trial_change_open_new(changes, change), &text) || !has_placeholders(&text))
        return;
    if (restore(changes, change->path, &text)) {
        rewrite(change, &text);
        return;
    }
    masked_add_placeholders(strays, &text, &(struct buffer){ 0 });
    const char *end = text.data + text.length;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), TRIAL_WITHHELD_PREFIX,
                                                  strlen(TRIAL_WITHHELD_PREFIX)));
         at++)
        buffer_add_format(strays, "# %.*s\n", (int)strlen(TRIAL_WITHHELD_PREFIX) + 12, at);
}

/* A trial that moves or edits a placeholder means to keep the value, which a merge would lose. */
static void check_for_loss(const struct trial_changes *changes, struct trial_change *change,
                           const struct buffer *strays)
{
    AUTO_BUFFER struct buffer old = { 0 }, new = { 0 };
    if (!read_whole(trial_change_open_old(change), &old))
        return;
    if (S_ISREG(change->mode))
        read_whole(trial_change_open_new(changes, change), &new);
    AUTO_FREE char *line = trial_withheld_line(change->path);
    bool is_moved = holds(strays, line) && !find(&new, buffer_text(&old), old.length);
    struct masked_credential *list;
    size_t count = masked_list(change->path, &old, &list);
    for (size_t i = 0; i < count; i++) {
        if (find(&new, old.data + list[i].value.start, list[i].value.length))
            continue;
        change->loses_credential = is_text(&old);
        is_moved |= holds(strays, list[i].placeholder) || placeholder_occurs_in(&new);
    }
    masked_list_free(list, count);
    if (is_moved)
        change->conflict = "would lose what the trial was not shown: the trial has moved or "
                           "edited its placeholder";
}

/* A backup lies beside its original, so not in a new folder. */
static bool may_be_backup(const struct trial_change *change)
{
    AUTO_FREE char *folder = path_parent(change->path);
    return nofollow_stat_path(folder).mode;
}

int trial_content_settle(struct trial_changes *changes, struct error *error)
{
    struct trial_change *const end = changes->items + changes->count;
    AUTO_BUFFER struct buffer strays = { 0 };
    bool only_adds = true;
    for (const struct trial_change *at = changes->items; at < end; at++)
        only_adds &= !S_ISREG(at->disk.mode);
    /* An interrupted merge may have deleted a file whose backup is still to be made. */
    only_adds &= changes->trial->state != WORK_MERGING;
    for (struct trial_change *at = changes->items; at < end; at++) {
        if (!S_ISREG(at->mode))
            continue;
        if (!only_adds || may_be_backup(at))
            put_values_back(changes, at, &strays);
        int result = settle_file(changes, at);
        if (result < 0)
            return error_errno(error, result, "cannot read the original of %s", at->path);
    }
    for (struct trial_change *at = changes->items; at < end; at++)
        if (S_ISREG(at->disk.mode) && !at->same_content && (strays.length || at->mode))
            check_for_loss(changes, at, &strays);
    return 0;
}
