#include "tui/dashboard/model/rule_choices.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <sys/param.h>

enum { MAX_PATTERNS = 16, MAX_BATCHES = 200 };

static void add_candidate(struct proposal *proposal, int64_t serial, struct json_object *request)
{
    struct candidate candidate = { .serial = serial };
    for (size_t i = 0; i < MIN(label_length(request, "patterns"), MAX_PATTERNS); i++)
        string_list_give(&candidate.patterns,
                         json_to_text(label_item(request, "patterns", i)) ?: string_copy(""));
    if (proposal->verdict == VERDICT_ALLOW)
        candidate.first = (int)MIN(label_count(request, "suggested"), MAX_PATTERNS);
    proposal->candidates =
        memory_resize(proposal->candidates, proposal->count + 1, sizeof candidate);
    proposal->candidates[proposal->count++] = candidate;
    proposal->sensitive |= json_get_bool(request, "sensitive");
    AUTO_FREE char *warning = label_field(request, "warning");
    if (*warning && proposal->warnings.count < 4 &&
        !string_list_contains(&proposal->warnings, warning))
        string_list_add(&proposal->warnings, warning);
}

static const char *pattern_at(const struct candidate *candidate, int step)
{
    int last = (int)candidate->patterns.count - 1;
    return last < 0 ? NULL : candidate->patterns.items[MAX(MIN(candidate->first + step, last), 0)];
}

static bool all_agree(const struct proposal *proposal, int step)
{
    for (size_t i = 1; i < proposal->count; i++)
        if (!text_equal(pattern_at(&proposal->candidates[i], step),
                        pattern_at(&proposal->candidates[0], step)))
            return false;
    return true;
}

void proposal_add_requests(struct proposal *proposal, const struct inbox *inbox,
                           const struct choice *choice)
{
    for (size_t i = 0; i < choice->count; i++) {
        const struct entry *entry = inbox_by_serial(inbox, choice->serials[i]);
        AUTO_JSON struct json_object *request = entry ? entry_request(entry) : NULL;
        if (request)
            add_candidate(proposal, entry->serial, request);
    }
    /* One rule for a group is worth one step, and no more without the person's say. */
    if (!all_agree(proposal, 0) && all_agree(proposal, 1))
        proposal->step = 1;
}

bool proposal_step(struct proposal *proposal, int direction)
{
    bool changes = proposal->pattern != NULL;
    for (size_t i = 0; i < proposal->count && !changes; i++)
        changes = pattern_at(&proposal->candidates[i], proposal->step) !=
                  pattern_at(&proposal->candidates[i], proposal->step + direction);
    if (changes && !proposal->pattern)
        proposal->step += direction;
    free(TAKE(proposal->pattern));
    return changes;
}

const char *proposal_pattern(const struct proposal *proposal)
{
    if (proposal->pattern || !proposal->count)
        return proposal->pattern;
    return pattern_at(&proposal->candidates[0], proposal->step);
}

static const char *lifetime_text(const struct proposal *proposal)
{
    const char *names[] = { [FOR_ONCE] = "once",
                            [FOR_RUN] = "run",
                            [FOR_PROJECT] = "project",
                            [FOR_ALWAYS] = "always",
                            [FOR_DURATION] = proposal->duration };
    return names[proposal->lifetime];
}

static struct proposal *addressee(struct board *board, const struct call *call)
{
    return board->proposal && board->proposal->token == call->token ? board->proposal : NULL;
}

static void on_covers(struct board *board, const struct call *call, struct json_object *reply)
{
    if (addressee(board, call))
        board->proposal->effect.waiting += label_length(reply, "covers");
}

static void on_replay(struct board *board, const struct call *call, struct json_object *reply)
{
    if (addressee(board, call))
        effect_add_replay(&board->proposal->effect, reply);
}

static bool reaches(const struct proposal *proposal, const struct known_run *from,
                    const struct known_run *to)
{
    if (!from || from->host != to->host || proposal->lifetime == FOR_RUN)
        return from == to;
    return proposal->lifetime == FOR_ALWAYS || text_equal(from->project, to->project);
}

static struct json_object *lines_message(const struct board *board, const struct proposal *proposal,
                                         const struct known_run *run, const char *op)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    for (size_t i = 0; i < proposal->batches.count; i++) {
        const struct batch *batch = &proposal->batches.items[i];
        if (reaches(proposal, roster_by_serial(&board->roster, batch->run), run))
            string_list_add_all(&lines, &batch->lines);
    }
    if (!lines.count)
        return NULL;
    struct json_object *message = host_message(op);
    json_set_strings(message, "lines", &lines);
    return message;
}

static void ask_replay(struct host *host, struct json_object *message, int64_t run,
                       const struct proposal *proposal)
{
    json_set_int(message, "run", run);
    json_set_text(message, "for", lifetime_text(proposal));
    json_set_int(message, "round", proposal->token);
    host_call(host, message, (struct call){ .replied = on_replay, .token = proposal->token });
}

static void ask_effect(struct board *board, const struct proposal *proposal)
{
    for (size_t i = 0; i < board->roster.count; i++) {
        const struct known_run *run = board->roster.runs[i];
        struct json_object *message =
            run->waiting ? lines_message(board, proposal, run, "covers") : NULL;
        if (message)
            host_call(
                run->host, message,
                (struct call){ .replied = on_covers, .run = run->id, .token = proposal->token });
    }
    const struct batch *batches = proposal->batches.items;
    for (size_t i = 0; i < proposal->batches.count; i++) {
        const struct known_run *run = roster_by_serial(&board->roster, batches[i].run);
        bool first = run != NULL;
        for (size_t before = 0; first && before < i; before++)
            first = !reaches(proposal, roster_by_serial(&board->roster, batches[before].run), run);
        struct json_object *message = first ? lines_message(board, proposal, run, "replay") : NULL;
        if (message)
            ask_replay(run->host, message, run->id, proposal);
    }
}

static void on_tried(struct board *board, const struct call *call, struct json_object *reply)
{
    struct proposal *proposal = addressee(board, call);
    if (!proposal)
        return;
    effect_add_lines(&proposal->effect, reply);
    json_get_strings(reply, "lines", &proposal->batches.items[call->index].lines);
    if (!--proposal->awaited && !proposal->effect.error)
        ask_effect(board, proposal);
}

static struct json_object *row_message(const struct proposal *proposal, const char *op)
{
    struct json_object *message = host_message(op);
    json_set_int(message, "id", proposal->row);
    json_set_text(message, "verdict", verdict_name(proposal->verdict));
    json_set_text(message, "pattern", proposal_pattern(proposal));
    json_set_text(message, "for", lifetime_text(proposal));
    json_set_text(message, "reason", proposal->reason);
    return message;
}

static void on_row_tried(struct board *board, const struct call *call, struct json_object *reply)
{
    struct proposal *proposal = addressee(board, call);
    if (!proposal)
        return;
    proposal->awaited = 0;
    if (!proposal->count && json_get_bool(reply, "ok"))
        add_candidate(proposal, 0, reply);
    effect_add_lines(&proposal->effect, reply);
    if (proposal->effect.error)
        return;
    struct json_object *message = host_message("replay");
    json_set_strings(message, "lines", &proposal->effect.lines);
    ask_replay(call->host, message, json_get_int(reply, "run"), proposal);
}

static void make_batches(struct board *board, struct proposal *proposal)
{
    batches_release(&proposal->batches);
    for (size_t i = 0; i < proposal->count && proposal->batches.count <= MAX_BATCHES; i++) {
        const struct candidate *candidate = &proposal->candidates[i];
        const struct entry *entry = inbox_by_serial(&board->inbox, candidate->serial);
        const char *pattern = proposal->pattern ?: pattern_at(candidate, proposal->step);
        if (entry)
            batches_add(&proposal->batches, entry, proposal->lifetime == FOR_ONCE ? NULL : pattern);
    }
    if (proposal->batches.count > MAX_BATCHES)
        proposal->effect.error = string_format("that is over %d rules; ] widens", MAX_BATCHES);
    else if (!proposal->batches.count)
        proposal->effect.error = string_copy("it no longer waits");
}

void proposal_try(struct board *board, struct proposal *proposal)
{
    struct call call = { .replied = on_row_tried, .token = proposal->token = ++board->last_token };
    effect_release(&proposal->effect);
    proposal->awaited = proposal->row != 0;
    if (proposal->row) {
        host_call(proposal->host, row_message(proposal, "try_row"), call);
        return;
    }
    make_batches(board, proposal);
    if (proposal->effect.error || proposal->lifetime == FOR_ONCE)
        return;
    call.replied = on_tried;
    for (; call.index < proposal->batches.count; call.index++) {
        const struct batch *batch = &proposal->batches.items[call.index];
        const struct known_run *run = roster_by_serial(&board->roster, batch->run);
        call.run = run->id;
        host_call(run->host, batch_message(board, batch, "try", proposal->verdict), call);
        proposal->awaited++;
    }
}

void proposal_save(struct board *board, struct proposal *proposal)
{
    if (proposal->row)
        outbox_save(board, proposal->host, row_message(proposal, "save_row"));
    else
        outbox_send(
            board, &proposal->batches,
            (struct answering){ proposal->verdict, lifetime_text(proposal), proposal->reason });
}

void proposal_release(struct proposal *proposal)
{
    for (size_t i = 0; i < proposal->count; i++)
        string_list_release(&proposal->candidates[i].patterns);
    free(proposal->candidates);
    free(proposal->duration);
    free(proposal->reason);
    free(proposal->pattern);
    string_list_release(&proposal->warnings);
    batches_release(&proposal->batches);
    effect_release(&proposal->effect);
}
