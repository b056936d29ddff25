/* Fills a history with a coding agent's mix of events, no two alike, and times the subcommands on
 * it. GATEHOUSE_BENCH_EVENTS=100000,500000 picks other sizes than 1 and 10 million. */
#include "audit/query/query.h"
#include "audit/write/writer.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum { RUNS = 20, EVENTS_A_COMMAND = 200, PAGE_ROWS = 50 };

static struct error error;

static void must(int result)
{
    if (result >= 0)
        return;
    error_print(&error);
    exit(1);
}

static void write_command(struct audit_writer *writer, struct audit_event event, const char *path)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    string_list_add_block(&argv, "cc\0-O2\0-c", 9);
    string_list_add(&argv, path);
    struct request request = { .kind = KIND_EXEC,
                               .op = OP_EXEC,
                               .target = "cc",
                               .argv = argv,
                               .invoked = "/usr/bin/cc",
                               .program = "/usr/bin/gcc",
                               .cwd = "/home/me/web" };
    audit_write_command(writer, &(struct audit_command){ event.command, 0, event.pid, &argv,
                                                         request.program, request.cwd, false, 0 });
    event.request = &request;
    event.started = event.command;
    event.result = RESULT_PENDING;
    audit_write_outcome(writer, audit_write_event(writer, &event),
                        &(struct audit_outcome){ .has_status = true, .duration_ms = 40 });
}

static void write_run(long first, long count)
{
    static const struct rule rule = { .text = "allow write $WORKSPACE", .origin = "base" };
    struct audit *audit;
    struct audit_writer *writer;
    struct audit_run run = { .name = "web", .command = "agent", .home = "/home/me" };
    must(audit_open(&audit, &error));
    must(audit_writer_start(audit, &run, NULL, NULL, &writer, &error));
    for (long i = first; i < first + count; i++) {
        char path[128];
        snprintf(path, sizeof path,
                 "/home/me/web/node_modules/package-%ld/lib/internal/module-%lx.js", i / 50,
                 stable_hash(&i, sizeof i) & 0xffffff);
        struct request request = { .kind = i % 20 ? KIND_READ : KIND_WRITE,
                                   .op = i % 20 ? OP_READ : OP_MODIFY,
                                   .target = path };
        struct audit_event event = { .request = &request,
                                     .rule = &rule,
                                     .command = (uint64_t)((i - first) / EVENTS_A_COMMAND + 1),
                                     .pid = (int)(1000 + i / EVENTS_A_COMMAND),
                                     .verdict = i % 5000 == 77 ? VERDICT_DENY : VERDICT_ALLOW };
        if ((i - first) % EVENTS_A_COMMAND)
            audit_write_event(writer, &event);
        else
            write_command(writer, event, path);
    }
    must(audit_writer_finish(writer, "exited", 0, &error));
    audit_writer_free(writer);
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Waits for a child, prints its time, CPU time and memory, and returns the first. */
static double report_child(pid_t child, double start_ms, const char *what, const char *target)
{
    int status;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0 || status)
        must(error_message(&error, EIO, "%s failed", what));
    double ms = now_ms() - start_ms;
    double cpu_ms = (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
                    (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
    printf("  %-42s %8.0f ms %8.0f ms CPU %5.1f MB  %s\n", what, ms, cpu_ms,
           (double)usage.ru_maxrss / 1024, target);
    return ms;
}

static void time_writing(const char *state, long events)
{
    double start_ms = now_ms();
    pid_t child = fork();
    for (long run = 0; child == 0 && run < RUNS; run++)
        write_run(run * (events / RUNS), events / RUNS);
    if (child == 0) {
        struct timespec used;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        printf("  %.0f ns an event in the calling thread, making its path included\n",
               ((double)used.tv_sec * 1e9 + (double)used.tv_nsec) / (double)events);
        _exit(0);
    }
    double ms = report_child(child, start_ms, "writing", "");
    off_t bytes = 0;
    for (int wal = 0; wal < 2; wal++) {
        AUTO_FREE char *path = string_format("%s/gatehouse/audit.db%s", state, wal ? "-wal" : "");
        struct stat st;
        bytes += stat(path, &st) == 0 ? st.st_size : 0;
    }
    printf("  %.0f events a second (target: 100000 or more), %.0f bytes an event (200 or fewer)\n",
           (double)events * 1e3 / ms, (double)bytes / (double)events);
}

static void time_subcommand(const char *binary, const char *line, const char *target)
{
    double start_ms = now_ms();
    pid_t child = fork();
    if (child == 0) {
        AUTO_STRINGS struct string_list argv = { 0 };
        string_list_add(&argv, binary);
        for (char *rest = string_copy(line), *word; (word = strsep(&rest, " "));)
            string_list_add(&argv, word);
        if (freopen("/dev/null", "w", stdout))
            execv(binary, argv.items);
        _exit(1);
    }
    report_child(child, start_ms, line, target);
}

static int keep_row(const struct audit_row *row, void *data)
{
    audit_row_free(audit_row_copy(row));
    return 0;
}

static void time_page(const char *what, struct audit_filter filter, const char *target)
{
    double start_ms = now_ms();
    pid_t child = fork();
    if (child == 0) {
        struct audit *audit;
        filter.backwards = true;
        filter.limit = PAGE_ROWS;
        must(audit_open(&audit, &error));
        _exit(audit_query(audit, &filter, keep_row, NULL, &error));
    }
    report_child(child, start_ms, what, target);
}

static void measure(const char *binary, long events)
{
    char state[] = "/var/tmp/gatehouse-bench.XXXXXX";
    if (!mkdtemp(state))
        must(error_errno(&error, errno, "cannot make %s", state));
    setenv("XDG_STATE_HOME", state, 1);
    printf("History of %ld events:\n", events);
    time_writing(state, events);
    const char *target = events <= 1000000 ? "under 100 ms" : "under 1 s";
    const char *filtered[] = { "log --verdict deny",
                               "log --run 7 --kind exec",
                               "log --by person",
                               "log --match package-1234/",
                               "log --match id_ed25519",
                               "log --until 2020-01-01",
                               "log --verdict deny --json",
                               "log --run 7 --kind exec --json",
                               "log --match .env",
                               "log --match rm",
                               "log --kind exec --match ab12",
                               "log --match 1234",
                               "log --match z",
                               "log --op delete",
                               "log --op list",
                               "log --secrets",
                               "log --since 2020-01-01 --verdict deny",
                               "log --last 20",
                               "pending --missed" };
    for (size_t i = 0; i < COUNT_OF(filtered); i++)
        time_subcommand(binary, filtered[i], target);
    /* Each trigram of this is in every block, so the index rules out nothing. */
    time_subcommand(binary, "log --match /node_module-", "the worst case");
    time_page("History page: the newest", (struct audit_filter){ 0 }, target);
    time_page("History page: halfway, writes",
              (struct audit_filter){ .before_id = events / 2, .kinds = 1 << KIND_WRITE }, target);
    time_page("History page: a search", (struct audit_filter){ .match = "package-77/" }, target);
    const char *longer[] = {
        "report 7",       "report 7 --json", "report --since 2020-01-01 --markdown",
        "export --run 7", "verify",          "prune --max-size 10M"
    };
    for (size_t i = 0; i < COUNT_OF(longer); i++)
        time_subcommand(binary, longer[i], "");
    io_remove_tree(AT_FDCWD, state);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    AUTO_FREE char *folder = path_parent(argv[0]);
    AUTO_FREE char *binary = path_join(folder, "../../gatehouse");
    const char *chosen = getenv("GATEHOUSE_BENCH_EVENTS");
    AUTO_FREE char *sizes = string_copy(chosen ? chosen : "1000000,10000000");
    for (char *rest = sizes, *size; (size = strsep(&rest, ","));) {
        int64_t events = 0;
        if (!number_parse(size, RUNS, INT32_MAX, &events))
            must(error_message(&error, EINVAL, "%s is not a number of events", size));
        measure(binary, events);
    }
    return 0;
}
