#include "supervisor/broker/calls/host_view_calls.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/agent_links.h"
#include "supervisor/broker/calls/tool_files.h"
#include "supervisor/broker/resolve/host_view.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/param.h>

/* CALL_CONTINUE where the kernel finds the same file. */
static int find_on_host(struct call_file *file, enum follow follow, struct resolved *at)
{
    if (!file->lookup.host_view || !*file->lookup.path)
        return CALL_CONTINUE;
    file->lookup.follow = follow;
    int result = resolve(&file->lookup, at);
    if (!at->through_host)
        return CALL_CONTINUE;
    return result == 0 && at->object < 0 ? -ENOENT : result;
}

/* The agent gets the text that was judged, since the kernel might find another link by then. */
static int find_link(struct call *call, struct call_file *file)
{
    if (!agent_links_apply(call) || !*file->lookup.path)
        return find_on_host(file, FOLLOW_WITH_SLASH, &file->at);
    file->lookup.follow = FOLLOW_WITH_SLASH;
    int result = resolve(&file->lookup, &file->at);
    if (file->at.replacement >= 0)
        return -EINVAL;
    return result ?: file->at.object < 0 ? -ENOENT : 0;
}

int serve_readlink(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    int size = (int)call_value(call, 1);
    if (size <= 0 ||
        !(agent_links_apply(call) || host_view_applies(&call->broker->fs, call->caller, "")))
        return CALL_CONTINUE;
    int result = file_read_path(call, call->shape->dir, call->shape->path, &file);
    /* Claude Code ends each realpath with this, about a thousand times in a session. */
    struct lookup held = file.lookup;
    if (result == 0 && agent_links_apply(call) && lookup_from_descriptor(&held) && !*held.path)
        return agent_links_check_descriptor(call, &held) ?: CALL_CONTINUE;
    result = result ?: find_link(call, &file);
    if (result < 0 || !S_ISLNK(file.at.info.st_mode))
        return result < 0 ? result : -EINVAL;
    /* The kernel answers these by who asks. */
    if (file.at.info.st_dev == call->broker->fs.proc_device)
        return agent_links_check_descriptor(call, &file.lookup) ?: CALL_CONTINUE;
    char text[PATH_MAX] = "";
    int length = result_of(readlinkat(file.at.object, "", text, sizeof text - 1));
    if (length < 0)
        return length;
    length = MIN(length, size);
    result = agent_links_check_text(call, file.at.path.data, text);
    /* Gemini CLI copes with a link that leads nowhere, but exits on any other error. */
    if (result < 0)
        return result == -EACCES ? -ENOENT : result;
    return call_write(call, call_value(call, 0), text, (size_t)length) ?: length;
}

int host_view_check_path_only(struct call *call, struct call_file *file, int flags)
{
    AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
    file->lookup.follow = flags & O_NOFOLLOW ? FOLLOW_WITH_SLASH : FOLLOW_ALWAYS;
    return agent_links_check_path_only(call, &file->lookup)
               ?: find_on_host(file, file->lookup.follow, &at);
}

static int open_in_system(const struct call *call, const char *path, uint64_t flags)
{
    return open_limited(call->broker->fs.sandbox->root, path, O_PATH | flags,
                        RESOLVE_IN_ROOT | (flags ? RESOLVE_NO_SYMLINKS : 0));
}

static bool system_has_another_file(const struct call *call, const char *path,
                                    const struct resolved *on_host)
{
    AUTO_FD int fd = *path == '/' ? open_in_system(call, path, 0) : -1;
    struct stat own;
    if (fd < 0 || fstat(fd, &own) < 0 || S_ISDIR(own.st_mode))
        return false;
    return on_host->object < 0 || own.st_size != on_host->info.st_size ||
           own.st_mtime != on_host->info.st_mtime;
}

/* A model that has asked for the file would take the host's for the one that its commands see. */
static void tell_model(struct call *call, const struct call_file *file)
{
    const char *path = file->lookup.path;
    const struct request request = { KIND_READ, OP_READ, .target = path };
    AUTO_STEP struct run_step *step = process_step(call->process, &request);
    if (!step || !system_has_another_file(call, path, &file->at))
        return;
    AUTO_FREE char *line = string_format(
        "to show your own tools the system's %.200s, which is not the same as the host's; read it "
        "with a command such as cat",
        path);
    steps_note_refusal(call->process->steps, step, line);
}

/* Without hooks the model cannot be told, so the user is. A file that only the system has gives an
 * error, or the model would think it missing. One that the host has is never refused: a command
 * could then keep the agent from its settings by changing the system's copy. */
static int tell_user(struct call *call, const struct call_file *file, int resolved)
{
    AUTO_FREE char *path =
        resolved == 0 ? string_copy(file->at.path.data) : tool_files_spell_out(&file->lookup);
    if (!path || !host_view_is_unrelated_etc_file(call->broker->fs.plan, path) ||
        !system_has_another_file(call, path, &file->at))
        return resolved;
    if (file->at.object < 0)
        return call_refuse(call, &(struct request){ KIND_READ, OP_READ, .target = path },
                           "the agent's own tools cannot see the system's file; read it with a "
                           "command such as cat");
    AUTO_FREE char *text = string_format(
        "the agent has read the host's %.200s, which is not the same as the system's; without "
        "hooks, only its commands see the system's /etc",
        path);
    if (!atomic_exchange(&call->broker->told_of_hosts_file, true))
        notices_announce(call->deps->notices, "agent", text);
    return resolved;
}

/* From a folder of the host's, calls that are not trapped could reach all of the host's mounts. So
 * the caller gets the system's folder, and the names in that still lead it to the host. */
static int swap_folder(struct call *call, struct resolved *at)
{
    fd_close(&at->object);
    at->object = open_in_system(call, at->path.data, O_DIRECTORY);
    return at->object < 0 ? -ENOENT : result_of(fstat(at->object, &at->info));
}

int host_view_finish_read(struct call *call, struct call_file *file, int resolved)
{
    struct resolved *at = &file->at;
    if (!at->through_host)
        return resolved;
    if (resolved == 0 && at->object >= 0 && S_ISDIR(at->info.st_mode))
        return host_view_serves(&call->broker->fs, at->path.data) ? swap_folder(call, at) : 0;
    if (!process_is_agent(call->process))
        return resolved;
    if (!steps_have_hooks(call->deps->steps))
        return tell_user(call, file, resolved);
    tell_model(call, file);
    return resolved;
}
