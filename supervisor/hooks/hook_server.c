#include "supervisor/hooks/hook_server.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/helpers/hook/hook_job.h"
#include "supervisor/helpers/hook/hook_message.h"
#include "supervisor/helpers/hook/hook_reply.h"
#include "supervisor/hooks/model_note.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    MAX_AT_ONCE = 32,

    /* A token bucket of about the bytes that messages add to the history. */
    BURST_BYTES = 4 << 20,
    BYTES_PER_MS = 32,
    MIN_COST = 64,
};

struct hook_server {
    struct known_deps deps;
    struct steps *steps;
    atomic_int serving;
    atomic_bool told_of_flood;
    atomic_bool told_of_reply;

    pthread_mutex_t reader_lock;
    struct kept_job reader;

    pthread_mutex_t lock;
    int64_t spent_bytes;
    int64_t spent_at_ms;
};

struct hook_report {
    const struct hook_event *event;
    char *text;
    bool failed;
    struct tool_call call;
};

struct hook_server *hook_server_new(const struct known_deps *deps, struct steps *steps)
{
    struct hook_server *server = memory_new(sizeof *server);
    server->deps = *deps;
    server->steps = steps;
    pthread_mutex_init(&server->reader_lock, NULL);
    pthread_mutex_init(&server->lock, NULL);
    return server;
}

static void hook_report_release(struct hook_report *report)
{
    free(report->text);
    tool_call_release(&report->call);
}

static bool read_report(const struct buffer *output, struct hook_report *report)
{
    struct tool_call *call = &report->call;
    AUTO_FREE char *event = NULL;
    AUTO_FREE char *error = NULL;
    char **fields[HOOK_PART_COUNT] = {
        [HOOK_PART_EVENT] = &event,
        [HOOK_PART_TEXT] = &report->text,
        [HOOK_PART_ID] = &call->id,
        [HOOK_PART_TOOL] = &call->tool,
        [HOOK_PART_SUMMARY] = &call->summary,
        [HOOK_PART_INTENT] = &call->intent,
        [HOOK_PART_SUBAGENT] = &call->subagent,
        [HOOK_PART_COMMAND] = &call->command,
        [HOOK_PART_PATTERN] = &call->pattern,
        [HOOK_PART_HOST] = &call->host,
        [HOOK_PART_ERROR] = &error,
    };
    struct buffer part;
    size_t offset = 0;
    for (size_t i = 0; i < HOOK_PART_COUNT; i++) {
        if (!job_next_part(output, &offset, &part) || part.length > MAX_HOOK_TEXT)
            return false;
        *fields[i] = *part.data ? string_copy(part.data) : NULL;
    }
    while (call->paths.count < MAX_HOOK_PATHS && job_next_part(output, &offset, &part))
        if (*part.data == '/')
            string_list_add(&call->paths, part.data);
    call->served = call->tool && text_starts(call->tool, "mcp_");
    report->event = hook_event_find(event);
    report->failed = error || (report->event && report->event->action == HOOK_CALL_FAILED);
    return report->event;
}

static size_t stored_size(const struct hook_report *report)
{
    const struct tool_call *call = &report->call;
    if (report->event->action != HOOK_CALL)
        return strnlen(report->text ?: "", MAX_PROMPT_BYTES);
    return strnlen(call->summary ?: "", MAX_SUMMARY_BYTES) +
           strnlen(call->intent ?: "", MAX_INTENT_BYTES);
}

static bool spend(struct hook_server *server, size_t bytes)
{
    int64_t now_ms = clock_steady_ms();
    pthread_mutex_lock(&server->lock);
    int64_t earned = MAX(now_ms - server->spent_at_ms, 0) * BYTES_PER_MS;
    server->spent_bytes = MAX(server->spent_bytes - earned, 0);
    server->spent_at_ms = now_ms;
    bool affordable = server->spent_bytes + (int64_t)bytes <= BURST_BYTES;
    server->spent_bytes += affordable ? (int64_t)bytes : 0;
    pthread_mutex_unlock(&server->lock);
    return affordable;
}

static void tell_of_flood(struct hook_server *server)
{
    if (!atomic_exchange(&server->told_of_flood, true))
        notices_announce(server->deps.notices, "hooks",
                         "the agent's hooks report more than can be recorded, so some prompts and "
                         "steps are missing; decisions are recorded as ever");
}

/* The reply is short enough for an empty pipe, and a full one must not hold the broker. */
static void reply(int output, const char *event, const char *note)
{
    AUTO_JSON struct json_object *message = json_object_new_object();
    struct json_object *specific = json_object_new_object();
    json_set_text(specific, "hookEventName", event);
    json_set_text(specific, "additionalContext", note);
    json_object_object_add(message, "hookSpecificOutput", specific);
    AUTO_BUFFER struct buffer line = { 0 };
    json_add_line(&line, message);

    struct stat info;
    if (fstat(output, &info) < 0)
        return;
    if (S_ISSOCK(info.st_mode))
        send(output, line.data, line.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    /* Opening a pipe again would let a caller that has only its read end write to it. */
    bool writes = S_ISFIFO(info.st_mode) && (fcntl(output, F_GETFL) & O_ACCMODE) != O_RDONLY;
    AUTO_FD int pipe = writes ? io_reopen_nonblocking(output) : -1;
    if (pipe >= 0)
        io_write_all(pipe, line.data, line.length);
}

static void end_call(struct hook_server *server, const struct hook_report *report, int output)
{
    AUTO(step_damage_release) struct step_damage damage = { 0 };
    steps_end_call(server->steps, &report->call, report->failed, &damage);
    AUTO_FREE char *note = model_note_compose(&server->deps, &damage);
    if (note)
        reply(output, report->event->name, note);
}

/* A hook may be slow to send its message, so one that finds the kept job busy gets its own. */
static int read_message(struct hook_server *server, int input, struct buffer *parts)
{
    const struct buffer none = { 0 };
    struct launcher *launcher = server->deps.launcher;
    if (pthread_mutex_trylock(&server->reader_lock) != 0)
        return job_run(&hook_job, launcher, &none, input, parts);
    int result = job_run_kept(&hook_job, launcher, &server->reader, &none, input, parts);
    pthread_mutex_unlock(&server->reader_lock);
    return result;
}

static void serve(struct hook_server *server, int input, int output)
{
    AUTO_BUFFER struct buffer parts = { 0 };
    AUTO(hook_report_release) struct hook_report report = { 0 };
    if (read_message(server, input, &parts) < 0 || !read_report(&parts, &report))
        return;
    enum hook_action action = report.event->action;
    /* An end adds an entry only for a start that was paid for. */
    if (action == HOOK_CALL_DONE || action == HOOK_CALL_FAILED)
        end_call(server, &report, output);
    else if (action == HOOK_IDLE)
        steps_note_idle(server->steps);
    else if (!spend(server, MIN_COST + stored_size(&report)))
        tell_of_flood(server);
    else if (action == HOOK_PROMPT)
        steps_begin_turn(server->steps, report.text);
    else if (action == HOOK_TURN_END)
        steps_end_turn(server->steps, report.text);
    else
        steps_begin_call(server->steps, &report.call);
}

void hook_server_serve(struct hook_server *server, int input, int output)
{
    /* A terminal's input is the user's. */
    struct stat info;
    if (fstat(input, &info) < 0 || S_ISCHR(info.st_mode))
        return;
    if (++server->serving <= MAX_AT_ONCE)
        serve(server, input, output);
    else
        tell_of_flood(server);
    server->serving--;
}

void hook_server_check_reply(struct hook_server *server, struct buffer *output)
{
    if (!hook_reply_may_steer(output->data, output->length))
        return;
    AUTO_BUFFER struct buffer checked = { 0 };
    int result = job_run(&hook_reply_job, server->deps.launcher, output, -1, &checked);
    buffer_resize(output, 0);
    if (result < 0 || !checked.length)
        return;
    buffer_add(output, checked.data + 1, checked.length - 1);
    if (checked.data[0] && !atomic_exchange(&server->told_of_reply, true))
        notices_announce(
            server->deps.notices, "hooks",
            "a part of a hook's reply was left out: in a system a hook can decide, add "
            "text and rewrite a shell command, but not direct the agent's other tools");
}
