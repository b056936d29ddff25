/* The first line is a file's name or a command's argument, and the rest a policy. */
#include "policies/parse/policy_builder.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <assert.h>
#include <string.h>

static const struct policy_env environment = { .home = "/home/u", .workspace = "/home/u/p" };

static void check_offers(const struct policy *policy, struct lines *lines,
                         const struct request *request)
{
    struct decision decision = policy_decide(policy, request);
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t offered = policy_patterns(policy, request, decision.sensitive, &patterns);
    enum verdict verdict = decision.verdict == VERDICT_ASK ? VERDICT_ALLOW : VERDICT_DENY;
    AUTO_FREE char *text = policy_line(verdict, request, patterns.items[offered]);
    AUTO_LINES struct lines more = { 0 };
    lines_add_all(&more, lines);
    lines_add(&more, &(struct line){ .text = text, .origin = "saved" });
    AUTO_POLICY struct policy *after = NULL;
    struct error error;
    int result = policy_build(&environment, &more, &after, NULL, &error);
    assert(result == 0 && policy_decide(after, request).verdict == verdict);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *name = memory_copy(data, size);
    size_t length = strcspn(name, "\n");
    name[length] = 0;
    AUTO_LINES struct lines lines = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    struct error error;
    struct line like = { .origin = "f", .layer = LAYER_USER };
    if (lines_split(&lines, (const char *)data + length, size - length, &like, &error) < 0 ||
        policy_build(&environment, &lines, &policy, &warnings, &error) < 0) {
        assert(strncmp(error.message, "f:", 2) == 0);
        return 0;
    }
    AUTO_FREE char *path = path_clean(environment.home, name);
    const struct actor node = { ACTOR_COMMAND, .argv = { (char *[]){ "node", "a.js", NULL }, 2 } };
    check_offers(policy, &lines,
                 &(struct request){ KIND_WRITE, OP_CREATE, .target = path, .actor = node });
    check_offers(policy, &lines,
                 &(struct request){ KIND_EXEC, OP_EXEC, .target = name,
                                    .argv = { (char *[]){ "git", name, NULL }, 2 },
                                    .actor = node });
    return 0;
}
