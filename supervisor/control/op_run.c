#include "supervisor/control/op_run.h"

#include "share/base/memory.h"
#include "supervisor/control/op_watch.h"
#include "supervisor/control/to_json.h"
#include "supervisor/net/net.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/undo/journal.h"

#include <inttypes.h>

enum { PAUSE_AGAIN_MS = 250, GRACE_MS = 2000 };

struct run_job {
    struct job job;
    const struct control_deps *deps;
    struct peer *peer; /* may be NULL */
    void (*change)(struct pause *pause);
    int result;
    struct error error;
};

static void finish_run_job(struct job *job)
{
    AUTO_FREE struct run_job *run_job = (struct run_job *)job;
    if (run_job->peer)
        peer_finish(run_job->peer, run_job->result, &run_job->error);
}

static void do_change(struct job *job)
{
    struct run_job *run_job = (struct run_job *)job;
    run_job->change(run_job->deps->pause);
}

static int add_job(struct control *control, struct peer *peer, void (*work)(struct job *job),
                   void (*change)(struct pause *pause))
{
    struct run_job *run_job = memory_new(sizeof *run_job);
    run_job->job = (struct job){ .work = work, .finish = finish_run_job };
    run_job->deps = control->deps;
    run_job->peer = peer;
    run_job->change = change;
    serial_jobs_add(&control->pause_jobs, &run_job->job);
    return PEER_LATER;
}

static void on_pause_again(uv_timer_t *timer)
{
    struct control *control = timer->data;
    if (!control->pause_jobs.running)
        add_job(control, NULL, do_change, pause_renew);
}

/* Call once paused and holds say what is wanted. */
static int change_pause(struct control *control, struct peer *peer,
                        void (*change)(struct pause *pause))
{
    if (control->paused || control->holds)
        uv_timer_start(&control->pause_again, on_pause_again, PAUSE_AGAIN_MS, PAUSE_AGAIN_MS);
    else
        uv_timer_stop(&control->pause_again);
    watch_changed(control);
    return add_job(control, peer, do_change, change);
}

static char *with_author(const struct peer *peer, const char *action)
{
    AUTO_FREE char *who = json_get_text(peer->message, "who");
    return string_format("%s by %.64s", action, who ? who : "a person");
}

static int set_paused(struct peer *peer, bool paused)
{
    struct control *control = peer->control;
    json_set_bool(peer->reply, "changed", control->paused != paused);
    if (control->paused == paused)
        return change_pause(control, peer, pause_renew);
    control->paused = paused;
    AUTO_FREE char *text = with_author(peer, paused ? "paused" : "resumed");
    audit_write_note(control->deps->writer, paused ? "pause" : "resume", text);
    return change_pause(control, peer, paused ? pause_begin : pause_end);
}

int op_pause(struct peer *peer, struct error *error)
{
    if (!json_get_bool(peer->message, "hold"))
        return set_paused(peer, true);
    if (peer->holds_pause)
        return 0;
    peer->holds_pause = true;
    peer->control->holds++;
    return change_pause(peer->control, peer, pause_begin);
}

int op_resume(struct peer *peer, struct error *error)
{
    return set_paused(peer, false);
}

void op_pause_release(struct peer *peer)
{
    if (!peer->holds_pause || peer->control->stopped)
        return;
    peer->holds_pause = false;
    peer->control->holds--;
    change_pause(peer->control, NULL, pause_end);
}

struct stopping {
    uv_timer_t timer;
    struct proc_scan tree;
};

static void free_stopping(uv_handle_t *handle)
{
    AUTO_FREE struct stopping *stopping = handle->data;
    proc_scan_release(&stopping->tree);
}

static void on_grace_over(uv_timer_t *timer)
{
    const struct stopping *stopping = timer->data;
    for (size_t i = 0; i < stopping->tree.count; i++) {
        if (!proc_scan_signal(&stopping->tree.items[i], SIGSTOP))
            continue;
        AUTO_PROC_SCAN struct proc_scan below;
        proc_scan_descendants(stopping->tree.items[i].pid, &below);
        proc_scan_signal(&stopping->tree.items[i], SIGKILL);
        for (size_t k = 0; k < below.count; k++)
            proc_scan_signal(&below.items[k], SIGKILL);
    }
    uv_close((uv_handle_t *)timer, free_stopping);
}

/* The process and its descendants, if it is one of the run's. */
static void find_tree(const struct control_deps *deps, pid_t pid, struct proc_scan *tree)
{
    AUTO_PROC_SCAN struct proc_scan all;
    proc_scan_descendants(deps->sandbox->init, &all);
    for (size_t i = 0; i < all.count; i++) {
        bool within = all.items[i].pid == pid;
        for (size_t k = 0; k < tree->count && !within; k++)
            within = tree->items[k].pid == all.items[i].parent;
        if (within)
            proc_scan_add(tree, &all.items[i]);
    }
}

struct command_by_serial {
    uint64_t serial;
    pid_t pid;
    char *line;
};

static void match_command(const struct command *command, void *data)
{
    struct command_by_serial *search = data;
    if (command->serial != search->serial || command->ended_ms)
        return;
    search->pid = command->pid;
    search->line = shell_join(&command->argv);
}

static int stop_command(struct peer *peer, int64_t serial, struct error *error)
{
    const struct control_deps *deps = peer->control->deps;
    struct command_by_serial search = { .serial = (uint64_t)serial };
    processes_each_command(deps->processes, match_command, &search);
    AUTO_FREE char *line = search.line;
    struct proc_scan tree = { 0 };
    find_tree(deps, search.pid, &tree);
    if (!tree.count)
        return error_message(error, ESRCH, "command %" PRId64 " is not running", serial);

    AUTO_FREE char *action = with_author(peer, "stopped");
    AUTO_FREE char *text = string_format("%s: %.200s", action, line);
    audit_write_note(deps->writer, "stop", text);
    for (size_t i = 0; i < tree.count; i++)
        proc_scan_signal(&tree.items[i], SIGTERM);
    struct stopping *stopping = memory_new(sizeof *stopping);
    stopping->tree = tree;
    stopping->timer.data = stopping;
    uv_timer_init(deps->loop, &stopping->timer);
    uv_timer_start(&stopping->timer, on_grace_over, GRACE_MS, 0);
    return 0;
}

int op_stop(struct peer *peer, struct error *error)
{
    struct control *control = peer->control;
    /* A malformed serial must not mean the whole run. */
    if (json_object_object_get_ex(peer->message, "serial", NULL))
        return stop_command(peer, json_get_int(peer->message, "serial"), error);
    AUTO_FREE char *why = with_author(peer, "stopped");
    notices_stop_run(control->deps->notices, why);
    if (control->paused) {
        control->paused = false;
        change_pause(control, NULL, pause_end);
    }
    return 0;
}

static void do_checkpoint(struct job *job)
{
    struct run_job *run_job = (struct run_job *)job;
    AUTO_FREE char *name = json_get_text(run_job->peer->message, "name");
    run_job->result = journal_checkpoint(run_job->deps->journal, name, &run_job->error);
    json_set_int(run_job->peer->reply, "checkpoint", run_job->result);
}

int op_checkpoint(struct peer *peer, struct error *error)
{
    if (!peer->control->deps->journal)
        return error_message(
            error, ENOTSUP, "this run keeps no undo journal, because of `undo off` or --ephemeral");
    return add_job(peer->control, peer, do_checkpoint, NULL);
}

int op_publish(struct peer *peer, struct error *error)
{
    const struct control_deps *deps = peer->control->deps;
    int64_t run_port = json_get_int(peer->message, "run_port");
    int64_t host_port = json_get_int(peer->message, "host_port");
    if (run_port < 0 || run_port > UINT16_MAX || host_port < 0 || host_port > UINT16_MAX ||
        !json_get(peer->message, "run_port", json_type_int))
        return error_message(error, EINVAL, "a port is a number up to %d", UINT16_MAX);
    if (!deps->net)
        return error_message(error, ENOTSUP, "this run has no network");
    struct publish_setting port = { (uint16_t)host_port, (uint16_t)run_port };
    int result = net_publish(deps->net, &port, peer_take_fd(peer), error);
    if (result < 0)
        return result;
    json_object_object_add(peer->reply, "ports", ports_to_json(deps));
    watch_changed(peer->control);
    return 0;
}

int op_attach(struct peer *peer, struct error *error)
{
    if (!peer->control->deps->terminal)
        return error_message(
            error, ENOTTY,
            "this run has no terminal: it was started with neither one nor --detach");
    peer->owns_terminal = json_get_bool(peer->message, "owner");
    peer_hand_over(peer);
    return 0;
}
