#include "tui/dashboard/model/runs.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/model/label.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MAX_RUNS_OF_HOST = 1000, MAX_ENDED = 20, WIDEST_LABEL = 16, RATE_SAMPLE_MS = 500 };

struct known_run *roster_find(const struct roster *roster, const struct host *host, int64_t id)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->runs[i]->id == id && roster->runs[i]->host == host)
            return roster->runs[i];
    return NULL;
}

struct known_run *roster_by_serial(const struct roster *roster, int64_t serial)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->runs[i]->serial == serial)
            return roster->runs[i];
    return NULL;
}

static void free_run(struct known_run *run)
{
    free(run->label);
    free(run->command);
    free(run->workspace);
    free(run->project);
    free(run->home);
    free(run->isolation);
    free(run->notice);
    free(run);
}

static void drop_oldest_ended(struct roster *roster)
{
    size_t spare = MAX(roster->count - roster_live(roster), MAX_ENDED) - MAX_ENDED, kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        if (spare && roster->runs[i]->ended_ms) {
            free_run(roster->runs[i]);
            spare--;
        } else {
            roster->runs[kept++] = roster->runs[i];
        }
    }
    roster->count = kept;
}

char *roster_label(const struct host *host, const char *name)
{
    /* Only the person's own --remote names a machine, so that no run passes for another's. */
    char *label =
        string_format("%s%s%s", name, host->command ? "@" : "", host->command ? host->name : "");
    for (size_t i = 0; name[i]; i++)
        if (label[i] == '@')
            label[i] = '_';
    return label;
}

/* Runs in one project share a name unless they are given one. */
static char *distinct_label(const struct roster *roster, const struct host *host, const char *name,
                            int64_t id)
{
    AUTO_FREE char *label = roster_label(host, name);
    AUTO_FREE char *numbered = string_format("%s#%" PRId64, name, id);
    for (size_t i = 0; i < roster->count; i++)
        if (!roster->runs[i]->ended_ms && text_equal(roster->runs[i]->label, label))
            return roster_label(host, numbered);
    return TAKE(label);
}

static struct known_run *add_run(struct roster *roster, struct host *host, int64_t id,
                                 struct json_object *status)
{
    AUTO_FREE char *name = label_field(status, "name");
    AUTO_FREE char *workspace = label_field(status, "workspace");
    struct known_run *run = memory_new(sizeof *run);
    *run = (struct known_run){
        .host = host,
        .id = id,
        .serial = ++roster->last_serial,
        .label = distinct_label(roster, host, name, id),
        .command = label_field(status, "command"),
        .project = label_field(status, "project"),
        .home = label_field(status, "home"),
        .isolation = label_field(status, "isolation"),
        .started_ms = host_time(host, status, "started_ms"),
    };
    bool both = workspace[0] == '/' && run->home[0] == '/';
    run->workspace = both ? path_abbreviate(workspace, run->home) : TAKE(workspace);
    drop_oldest_ended(roster);
    roster->runs = memory_resize(roster->runs, roster->count + 1, sizeof run);
    size_t at = roster->count++;
    for (; at && roster->runs[at - 1]->started_ms > run->started_ms; at--)
        roster->runs[at] = roster->runs[at - 1];
    return roster->runs[at] = run;
}

static void update_traffic(struct known_run *run, struct json_object *status)
{
    int64_t now_ms = clock_steady_ms();
    if (now_ms - run->rate_ms < RATE_SAMPLE_MS)
        return;
    int64_t before = run->bytes_out + run->bytes_in;
    run->bytes_out = label_count(status, "bytes_out");
    run->bytes_in = label_count(status, "bytes_in");
    int64_t moved = MAX(run->bytes_out + run->bytes_in - before, 0);
    /* A status comes each second while anything moves, so a longer silence moved nothing. */
    run->rate = run->rate_ms && run->measured ? moved * 1000 / MIN(now_ms - run->rate_ms, 1000) : 0;
    run->rate_ms = now_ms;
}

struct known_run *roster_update(struct roster *roster, struct host *host, int64_t id,
                                struct json_object *status)
{
    struct known_run *run = roster_find(roster, host, id);
    if (!run || run->ended_ms) {
        if (host->runs >= MAX_RUNS_OF_HOST)
            return NULL;
        host->runs++;
        run = run ?: add_run(roster, host, id, status);
        run->ended_ms = 0;
    }
    run->paused = text_equal(json_get_name(status, "state"), "paused");
    run->read_secret = json_get_bool(status, "read_secret");
    run->has_screen = json_get_bool(status, "has_screen");
    run->waiting = label_count(status, "waiting");
    run->processes = label_count(status, "processes");
    run->cpu = label_count(status, "cpu");
    run->memory = label_count(status, "memory");
    run->refusals = label_count(status, "refusals");
    update_traffic(run, status);
    run->port_count = MIN(label_length(status, "ports"), COUNT_OF(run->ports));
    for (size_t i = 0; i < run->port_count; i++) {
        struct json_object *port = label_item(status, "ports", i);
        run->ports[i].host_port = (uint16_t)json_get_int(port, "host_port");
        run->ports[i].run_port = (uint16_t)json_get_int(port, "run_port");
    }
    return run;
}

void roster_end(struct known_run *run, int64_t status)
{
    run->host->runs--;
    run->ended_ms = clock_wall_ms();
    run->status = status;
    run->waiting = 0;
    run->port_count = 0;
    run->watched = run->measured = run->paused = false;
}

size_t roster_live(const struct roster *roster)
{
    size_t live = 0;
    for (size_t i = 0; i < roster->count; i++)
        live += !roster->runs[i]->ended_ms;
    return live;
}

int roster_label_width(const struct roster *roster)
{
    int width = 3;
    for (size_t i = 0; i < roster->count && width < WIDEST_LABEL; i++) {
        int needed = glyphs_width(roster->runs[i]->label);
        width = MAX(width, needed);
    }
    return MIN(width, WIDEST_LABEL);
}

void roster_release(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++)
        free_run(roster->runs[i]);
    free(roster->runs);
    *roster = (struct roster){ 0 };
}
