#include "supervisor/control/examine.h"

#include "audit/query/query.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/core/serial_jobs.h"

/* A question that has waited this long for its turn is shown as it is. */
enum { MAX_DELAY_MS = 2000 };

struct examiner {
    const struct control_deps *deps;
    struct serial_jobs jobs;
    struct audit *audit; /* the jobs'; opened when it is first needed */
};

struct examination {
    struct job job;
    struct examiner *examiner;
    int64_t id;
    int64_t asked_ms; /* on the steady clock */
    char *path;       /* that would be deleted, or NULL */
    char *host;       /* "HOST:", or NULL */
    struct work_loss loss;
    int64_t host_used_ms;
};

static bool prepare(struct job *job)
{
    struct examination *look = (struct examination *)job;
    const struct question *question = queue_find(look->examiner->deps->queue, look->id);
    if (!question || clock_steady_ms() - look->asked_ms > MAX_DELAY_MS)
        return false;
    const struct request *request = question->request;
    const char *port = strrchr(request->target, ':');
    if (request->op == OP_DELETE)
        look->path = string_copy(request->target);
    else if (request->kind == KIND_CONNECT && port && !strchr("/@", *request->target))
        look->host = memory_copy(request->target, (size_t)(port + 1 - request->target));
    return look->path || look->host;
}

static int note_use(const struct audit_row *row, void *data)
{
    struct examination *look = data;
    if (!text_starts(row->target, look->host))
        return 0;
    look->host_used_ms = row->time_ms;
    return 1;
}

static void find_last_use(struct examination *look)
{
    struct examiner *examiner = look->examiner;
    const struct audit_filter filter = { .project = examiner->deps->run->project,
                                         .kinds = 1U << KIND_CONNECT,
                                         .verdicts = 1U << VERDICT_ALLOW,
                                         .match = look->host,
                                         .no_command = true,
                                         .backwards = true };
    struct error ignored;
    if ((examiner->audit || audit_open(&examiner->audit, &ignored) == 0) &&
        audit_query(examiner->audit, &filter, note_use, look, &ignored) == 0)
        look->host_used_ms = 0;
}

static void work(struct job *job)
{
    struct examination *look = (struct examination *)job;
    if (look->path)
        lost_work_preview_removal(look->examiner->deps->lost_work, look->path, &look->loss);
    else
        find_last_use(look);
}

static void finish(struct job *job)
{
    AUTO_FREE struct examination *look = (struct examination *)job;
    const struct findings findings = { look->loss.risk.data, look->loss.preview.data,
                                       look->host_used_ms };
    queue_show(look->examiner->deps->queue, look->id, &findings);
    work_loss_release(&look->loss);
    free(look->path);
    free(look->host);
}

/* Every question takes its turn, so that they are shown in the order in which they were asked. */
static void examine(const struct question *question, void *data)
{
    struct examiner *examiner = data;
    struct examination *look = memory_new(sizeof *look);
    *look = (struct examination){ { prepare, work, .finish = finish },
                                  examiner,
                                  question->id,
                                  clock_steady_ms(),
                                  .host_used_ms = -1 };
    serial_jobs_add(&examiner->jobs, &look->job);
}

void examine_start(const struct control_deps *deps)
{
    struct examiner *examiner = memory_new(sizeof *examiner);
    examiner->deps = deps;
    examiner->jobs.loop = deps->loop;
    queue_examine_with(deps->queue, examine, examiner);
}
