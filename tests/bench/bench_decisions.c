/* The time of one decision under the base profile and 10,000 further rules of every shape. */
#include "policies/parse/policy_builder.h"
#include "share/base/memory.h"
#include "supervisor/rules/policy_files.h"
#include "supervisor/rules/rulebook.h"

#include <time.h>

enum { RULES = 10000, REQUESTS = 1000, ROUNDS = 50 };

static double cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static struct policy *build(void)
{
    static const char *const shapes[][2] = {
        { "allow read ~/data/set", "" },     { "allow write /srv/app", "/*/logs" },
        { "ask read **/secret", "*" },       { "deny read **/*.key", "" },
        { "ask write **/*part", "x*" },      { "deny write ./src/**/gen", "/*.c" },
        { "allow connect *.host", ".test" }, { "allow connect api", ".test:443" },
        { "ask exec tool", " deploy" },      { "allow exec git verb", " ..." },
    };
    struct policy_env facts = { .home = "/home/u", .workspace = "/home/u/p" };
    AUTO_LINES struct lines lines = { 0 };
    for (size_t i = 0; i < RULES; i++) {
        const char *const *shape = shapes[i % COUNT_OF(shapes)];
        AUTO_FREE char *text = string_format("%s%zu%s", shape[0], i, shape[1]);
        lines_add(&lines, &(struct line){ .text = text, .origin = "bench" });
    }
    struct error error;
    struct policy_reading reading = { &facts, &lines, .error = &error };
    struct policy *policy = NULL;
    double start = cpu_us();
    if (policy_files_add_profile(&reading, "base", &(struct line){ .layer = LAYER_BASE }) < 0 ||
        policy_build(&facts, &lines, &policy, NULL, &error) < 0) {
        error_print(&error);
        exit(1);
    }
    printf("Building a policy of %d rules: %.1f ms\n", RULES, (cpu_us() - start) / 1e3);
    string_list_release(&reading.seen);
    return policy;
}

static void measure(const struct policy *policy, const char *title, enum kind kind,
                    const char *before, const char *after)
{
    char git[] = "git";
    AUTO_STRINGS struct string_list targets = { 0 };
    for (int i = 0; i < REQUESTS; i++)
        string_list_give(&targets, string_format("%s%d%s", before, i * 7, after));
    double start = cpu_us();
    for (int i = 0; i < ROUNDS * REQUESTS; i++) {
        char *target = targets.items[i % REQUESTS];
        struct request request = { kind, kind == KIND_WRITE ? OP_MODIFY : OP_READ,
                                   .target = target };
        char *argv[] = { git, target, NULL };
        if (kind == KIND_EXEC) {
            request.invoked = request.program = "/usr/bin/git";
            request.argv = (struct string_list){ argv, 2 };
        }
        policy_decide(policy, &request);
    }
    printf("  %-28s %5.2f us (target: under 5)\n", title, (cpu_us() - start) / (ROUNDS * REQUESTS));
}

static void measure_start(void)
{
    struct error error;
    AUTO(project_release) struct project project = { 0 };
    AUTO_RULEBOOK struct rulebook *book = NULL;
    double start = cpu_us();
    if (project_find(NULL, &project, &error) < 0 ||
        rulebook_open(&(struct rule_sources){ .project = &project }, NULL, &book, NULL, &error) <
            0) {
        error_print(&error);
        exit(1);
    }
    printf("Loading a run's rules: %.2f ms\n", (cpu_us() - start) / 1e3);
}

int main(void)
{
    measure_start();
    AUTO_POLICY struct policy *policy = build();
    measure(policy, "read of a system header", KIND_READ, "/usr/include/linux/header", ".h");
    measure(policy, "write in the workspace", KIND_WRITE, "/home/u/p/src/core/net/file", ".c");
    measure(policy, "read under a floating rule", KIND_READ, "/home/u/p/config/secret", ".txt");
    measure(policy, "connection", KIND_CONNECT, "www.host", ".test:443");
    measure(policy, "command", KIND_EXEC, "verb", "");
    return 0;
}
