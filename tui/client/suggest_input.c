/* suggest_input.c - gathers the evidence for suggested rules from the history. */
#include "policies/suggest/suggest.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/history_walk.h"

#include <inttypes.h>

enum { MAX_EVIDENCE = 5 };

struct dossier {
    struct policy *policy;
    struct list evidence;
    struct hash_table by_target;
};

struct gathering {
    const struct scope *scope;
    struct hash_table dossiers; /* by project */
    struct hash_table counted;
};

static struct evidence *evidence_for(struct gathering *gathering, const struct audit_row *row,
                                     struct policy *policy, const char *key)
{
    struct dossier *dossier =
        hash_table_get(&gathering->dossiers, row->project, strlen(row->project));
    if (!dossier) {
        dossier = memory_new(sizeof *dossier);
        dossier->policy = policy_ref(policy);
        list_init(&dossier->evidence);
        hash_table_put(&gathering->dossiers, row->project, strlen(row->project), dossier);
    }
    struct evidence *piece = hash_table_get(&dossier->by_target, key, strlen(key));
    if (!piece) {
        piece = list_keep(&dossier->evidence, memory_new(sizeof *piece));
        piece->request = request_copy(&row->request);
        hash_table_put(&dossier->by_target, key, strlen(key), piece);
    }
    return piece;
}

static bool is_in_scope(const struct scope *scope, const struct audit_row *row)
{
    return (!scope->run || row->run == scope->run) && row->time_ms >= scope->since_ms;
}

static void gather(const struct audit_row *row, const struct past_policies *policies, void *data)
{
    struct gathering *gathering = data;
    bool refused = row->by == BY_PERSON && row->verdict == VERDICT_DENY;
    struct decision now = policy_decide(policies->now, &row->request);
    if (!refused && (row->sensitive || row->redacted || now.verdict != VERDICT_ASK ||
                     now.sensitive || !is_in_scope(gathering->scope, row)))
        return;
    AUTO_FREE char *key =
        string_format("%s %d %s %s", row->kind, row->request.directory,
                      row->request.address ? row->request.address : "", row->target);
    struct evidence *piece = evidence_for(gathering, row, policies->now, key);
    piece->refused |= refused;
    AUTO_FREE char *in_run = string_format("%" PRId64 " %s", row->run, key);
    if (hash_table_put(&gathering->counted, in_run, strlen(in_run), piece))
        return;
    ++*(row->by == BY_PERSON            ? &piece->answered
        : row->verdict == VERDICT_ALLOW ? &piece->learned
                                        : &piece->missed);
}

static void add_count(struct json_object *suggestion, const char *key, unsigned count)
{
    json_set_int(suggestion, key, json_get_int(suggestion, key) + count);
}

static void add_evidence(struct json_object *suggestion, const struct evidence *piece)
{
    add_count(suggestion, "questions", piece->answered + piece->missed + piece->learned);
    add_count(suggestion, "answered", piece->answered);
    add_count(suggestion, "missed", piece->missed);
    add_count(suggestion, "learned", piece->learned);
    struct json_object *targets = json_get(suggestion, "evidence", json_type_array);
    if (json_object_array_length(targets) < MAX_EVIDENCE)
        json_object_array_add(targets, json_from_text(piece->request->target));
}

static void add_suggestions(const struct dossier *dossier, const char *project,
                            struct json_object *array)
{
    struct hash_table by_line = { 0 };
    suggest_rules(dossier->policy, &dossier->evidence);
    for (size_t i = 0; i < dossier->evidence.count; i++) {
        const struct evidence *piece = dossier->evidence.items[i];
        if (!piece->line)
            continue;
        struct json_object *suggestion = hash_table_get(&by_line, piece->line, strlen(piece->line));
        if (!suggestion) {
            suggestion = json_object_new_object();
            json_set_text(suggestion, "line", piece->line);
            json_set_text(suggestion, "project", project);
            json_set_text(suggestion, "warning", policy_warning(piece->request));
            json_object_object_add(suggestion, "evidence", json_object_new_array());
            json_object_array_add(array, suggestion);
            hash_table_put(&by_line, piece->line, strlen(piece->line), suggestion);
        }
        add_evidence(suggestion, piece);
    }
    hash_table_release(&by_line, NULL);
}

static void free_dossier(void *value)
{
    struct dossier *dossier = value;
    for (size_t i = 0; i < dossier->evidence.count; i++) {
        struct evidence *piece = dossier->evidence.items[i];
        request_free(piece->request);
        free(piece->line);
    }
    list_free(&dossier->evidence);
    hash_table_release(&dossier->by_target, NULL);
    policy_unref(dossier->policy);
    free(dossier);
}

static int best_first(const void *one, const void *other)
{
    struct json_object *a = *(struct json_object *const *)one;
    struct json_object *b = *(struct json_object *const *)other;
    int64_t lead = json_get_int(b, "questions") - json_get_int(a, "questions");
    return lead ? (lead > 0) - (lead < 0)
                : strcmp(json_get_name(a, "line"), json_get_name(b, "line"));
}

int history_suggest(struct desk *desk, const struct scope *scope, struct json_object *array,
                    struct error *error)
{
    /* A person's refusal counts whenever and in whichever run it was given. */
    struct scope all = { .every_project = scope->every_project || scope->run };
    struct gathering gathering = { .scope = scope };
    int result = past_walk(desk, &all, (struct audit_filter){ .asked = true }, NULL, gather,
                           &gathering, error);
    for (struct hash_cursor at = { 0 }; result == 0 && hash_table_next(&gathering.dossiers, &at);)
        add_suggestions(at.value, at.key, array);
    json_object_array_sort(array, best_first);
    hash_table_release(&gathering.dossiers, free_dossier);
    hash_table_release(&gathering.counted, NULL);
    return result;
}
