#include "tui/dashboard/model/known_runs.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/model/label.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MAX_RUNS_PER_LINK = 1000,
    MAX_ENDED = 250,
    MAX_ENDED_QUIETLY = 20,
    MAX_LABEL_WIDTH = 16,
    RATE_SAMPLE_MS = 500
};

struct known_run *known_runs_find(const struct known_runs *runs, const struct hub_link *link,
                                  int64_t id)
{
    for (size_t i = 0; i < runs->count; i++)
        if (runs->items[i]->id == id && runs->items[i]->link == link)
            return runs->items[i];
    return NULL;
}

struct known_run *known_runs_by_serial(const struct known_runs *runs, int64_t serial)
{
    for (size_t i = 0; i < runs->count; i++)
        if (runs->items[i]->serial == serial)
            return runs->items[i];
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
    free(run->agent);
    free(run->prompt);
    free(run->step_summary);
    free(run->answer);
    free(run->branch);
    free(run);
}

void known_runs_remove(struct known_runs *runs, struct known_run *run)
{
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++)
        if (runs->items[i] != run)
            runs->items[kept++] = runs->items[i];
    runs->count = kept;
    free_run(run);
}

static void drop_oldest_ended(struct known_runs *runs)
{
    size_t ended = 0, quiet = 0;
    for (size_t i = runs->count; i--;) {
        struct known_run *run = runs->items[i];
        if (!run->ended_ms)
            continue;
        if ((!run->to_review && ++quiet > MAX_ENDED_QUIETLY) || ++ended > MAX_ENDED)
            known_runs_remove(runs, run);
    }
}

static void replace_field(char **field, struct json_object *object, const char *key)
{
    free(*field);
    *field = label_field(object, key);
}

static void update_agent(struct known_run *run, struct json_object *status)
{
    replace_field(&run->agent, status, "agent");
    replace_field(&run->prompt, status, "prompt");
    replace_field(&run->step_summary, status, "step_summary");
    replace_field(&run->answer, status, "answer");
    run->step_started_ms = hub_link_time(run->link, status, "step_started_ms");
    run->idle = text_equal(json_get_name(status, "activity"), "idle");
}

char *known_runs_label(const struct hub_link *link, const char *name)
{
    /* An @ in the name is replaced, so that a run cannot pose as one on another machine. */
    char *label =
        string_format("%s%s%s", name, link->command ? "@" : "", link->command ? link->name : "");
    for (size_t i = 0; name[i]; i++)
        if (label[i] == '@')
            label[i] = '_';
    return label;
}

/* Runs in one project share a name unless they are given one. */
static char *distinct_label(const struct known_runs *runs, const struct hub_link *link,
                            const char *name, int64_t id)
{
    AUTO_FREE char *label = known_runs_label(link, name);
    AUTO_FREE char *numbered = string_format("%s#%" PRId64, name, id);
    for (size_t i = 0; i < runs->count; i++)
        if (!runs->items[i]->ended_ms && text_equal(runs->items[i]->label, label))
            return known_runs_label(link, numbered);
    return TAKE(label);
}

static struct known_run *add_run(struct known_runs *runs, struct hub_link *link, int64_t id,
                                 struct json_object *status)
{
    AUTO_FREE char *name = label_field(status, "name");
    AUTO_FREE char *workspace = label_field(status, "workspace");
    struct known_run *run = memory_new(sizeof *run);
    *run = (struct known_run){
        .link = link,
        .id = id,
        .serial = ++runs->last_serial,
        .label = distinct_label(runs, link, name, id),
        .command = label_field(status, "command"),
        .project = label_field(status, "project"),
        .home = label_field(status, "home"),
        .isolation = label_field(status, "isolation"),
        .started_ms = hub_link_time(link, status, "started_ms"),
    };
    bool both = workspace[0] == '/' && run->home[0] == '/';
    run->workspace = both ? path_abbreviate(workspace, run->home) : TAKE(workspace);
    drop_oldest_ended(runs);
    runs->items = memory_resize(runs->items, runs->count + 1, sizeof run);
    size_t at = runs->count++;
    for (; at && runs->items[at - 1]->started_ms > run->started_ms; at--)
        runs->items[at] = runs->items[at - 1];
    return runs->items[at] = run;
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
    /* A status arrives every second while there is traffic, so a longer gap was idle. */
    run->rate = run->rate_ms && run->measured ? moved * 1000 / MIN(now_ms - run->rate_ms, 1000) : 0;
    run->rate_ms = now_ms;
}

struct known_run *known_runs_update(struct known_runs *runs, struct hub_link *link, int64_t id,
                                    struct json_object *status)
{
    struct known_run *run = known_runs_find(runs, link, id);
    if (!run || run->ended_ms) {
        if (link->run_count >= MAX_RUNS_PER_LINK)
            return NULL;
        link->run_count++;
        run = run ?: add_run(runs, link, id, status);
        run->ended_ms = 0;
        run->to_review = false;
    }
    update_agent(run, status);
    run->paused = text_equal(json_get_name(status, "state"), "paused");
    run->read_secret = json_get_bool(status, "read_secret");
    run->has_screen = json_get_bool(status, "has_screen");
    run->waiting = label_count(status, "waiting");
    run->processes = label_count(status, "processes");
    run->cpu = label_count(status, "cpu");
    run->memory = label_count(status, "memory");
    run->refusals = label_count(status, "refusals");
    update_traffic(run, status);
    size_t offers = label_length(status, "offered_ports");
    run->offered_port =
        offers ? (uint16_t)json_object_get_int(label_item(status, "offered_ports", offers - 1)) : 0;
    run->port_count = MIN(label_length(status, "ports"), COUNT_OF(run->ports));
    for (size_t i = 0; i < run->port_count; i++) {
        struct json_object *port = label_item(status, "ports", i);
        run->ports[i].host_port = (uint16_t)json_get_int(port, "host_port");
        run->ports[i].run_port = (uint16_t)json_get_int(port, "run_port");
    }
    return run;
}

void known_runs_add_ended(struct known_runs *runs, struct hub_link *link,
                          struct json_object *record)
{
    int64_t id = label_count(record, "id");
    struct known_run *run = known_runs_find(runs, link, id);
    if (run && !run->ended_ms)
        return;
    if (!run)
        update_agent(run = add_run(runs, link, id, record), record);
    run->ended_ms = hub_link_time(link, record, "ended_ms") ?: clock_wall_ms();
    run->status =
        text_equal(json_get_name(record, "state"), "died") ? -1 : label_count(record, "status");
    run->to_review = true;
}

void known_runs_take_summary(struct known_run *run, struct json_object *summary)
{
    replace_field(&run->branch, summary, "branch");
    run->files = label_count(summary, "files");
    run->added = label_count(summary, "added");
    run->removed = label_count(summary, "removed");
    run->has_work = json_get_bool(summary, "work");
    run->commits = label_count(summary, "commits");
    run->trouble = label_count(summary, "conflicts")  ? "conflict"
                   : label_count(summary, "services") ? "service"
                   : label_count(summary, "limits")   ? "limit"
                                                      : NULL;
    run->summary_is_final = json_get_bool(summary, "ended");
    run->to_review = run->ended_ms && json_get_bool(summary, "to_review");
    if (json_get(summary, "refusals", json_type_int))
        run->refusals = label_count(summary, "refusals");
}

void known_runs_end(struct known_run *run, int64_t status)
{
    run->link->run_count--;
    run->ended_ms = clock_wall_ms();
    run->status = status;
    run->waiting = run->summary_version = 0;
    run->port_count = 0;
    run->watched = run->measured = run->paused = false;
}

size_t known_runs_live(const struct known_runs *runs)
{
    size_t live = 0;
    for (size_t i = 0; i < runs->count; i++)
        live += !runs->items[i]->ended_ms;
    return live;
}

int known_runs_label_width(const struct known_runs *runs)
{
    int width = 3;
    for (size_t i = 0; i < runs->count && width < MAX_LABEL_WIDTH; i++) {
        int needed = glyphs_width(runs->items[i]->label);
        width = MAX(width, needed);
    }
    return MIN(width, MAX_LABEL_WIDTH);
}

void known_runs_release(struct known_runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        free_run(runs->items[i]);
    free(runs->items);
    *runs = (struct known_runs){ 0 };
}
