/* send_answers.h - sends answers, reports how they went, and remembers the last rules saved. */
#pragma once

#include "policies/request.h"
#include "tui/dashboard/model/state.h"

/* Some requests of one run that one message answers. */
struct run_batch {
    int64_t run; /* its serial */
    char *pattern;
    struct string_list lines; /* the policy lines that it would save, once known */
    struct selection selection;
};

struct run_batches {
    struct run_batch *items;
    size_t count;
};

/* Puts a request into the batch for its run and that pattern, which may be NULL. */
void run_batches_add(struct run_batches *batches, const struct queued_request *entry,
                     const char *pattern);
void run_batches_release(struct run_batches *batches);

/* A message with the batch's pattern and the ids that still wait; NULL if none does. */
struct json_object *run_batch_message(struct dashboard *dashboard, const struct run_batch *batch,
                                      const char *op, enum verdict verdict);

struct answer_fields {
    enum verdict verdict;
    bool masked;
    const char *lifetime; /* NULL for once */
    const char *reason;
};

void send_answers(struct dashboard *dashboard, const struct run_batches *batches,
                  struct answer_fields fields);
void send_answers_once(struct dashboard *dashboard, const struct selection *selection,
                       struct answer_fields fields);

/* Has the hub save a rule that answers no waiting request. Takes over the message. */
void send_answers_save_rule(struct dashboard *dashboard, struct hub_link *link,
                            struct json_object *message);

void send_answers_remove_rule(struct hub_link *link, int64_t id);
/* Withdrawing removes the rules that the last answer saved. */
bool send_answers_can_withdraw(const struct dashboard *dashboard);
void send_answers_withdraw(struct dashboard *dashboard);
void send_answers_release(struct dashboard *dashboard);
