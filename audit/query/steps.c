#include "audit/query/steps.h"

#include "audit/store/schema.h"
#include "share/base/memory.h"
#include "share/base/text.h"

/* The capacity is the count, rounded up to a power of two. */
static void *make_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : memory_resize(items, count ? 2 * count : 1, size);
}

int audit_prompts_read(struct audit *audit, int64_t run, int64_t after, size_t limit,
                       struct audit_prompts *prompts, struct error *error)
{
    sqlite3_stmt *row = db_query(audit,
                                 "SELECT number, prompt, time_ms, ended_ms, answer FROM prompts"
                                 " WHERE run = ? AND number > ? ORDER BY number LIMIT ?",
                                 "iii", run, after, limit ? (int64_t)limit : INT64_C(-1));
    while (db_step(audit, row)) {
        prompts->items = make_room(prompts->items, prompts->count, sizeof *prompts->items);
        prompts->items[prompts->count++] = (struct audit_prompt){
            .number = sqlite3_column_int64(row, 0),
            .text = arena_text(&prompts->text, db_text(row, 1) ?: ""),
            .started_ms = sqlite3_column_int64(row, 2),
            .ended_ms = sqlite3_column_int64(row, 3),
            .answer = arena_text(&prompts->text, db_text(row, 4)),
        };
    }
    return db_end(audit, error);
}

static enum step_result result_named(const char *name)
{
    enum step_result result = STEP_UNFINISHED;
    while (result > STEP_OPEN && !text_equal(name, step_result_name(result)))
        result--;
    return result;
}

/* Text in an entry's JSON is escaped, as by json_set_text. */
static const char *keep_field(struct arena *arena, const char *escaped)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (escaped)
        text_add_unescaped(&text, escaped, strlen(escaped));
    return escaped ? arena_text(arena, buffer_text(&text)) : NULL;
}

int audit_steps_read(struct audit *audit, int64_t run, int64_t after, size_t limit,
                     struct audit_steps *steps, struct error *error)
{
    sqlite3_stmt *row =
        db_query(audit,
                 "SELECT step, prompt_number, tool, summary, intent, subagent, source, result,"
                 " status, id, time_ms, ended_ms FROM steps"
                 " WHERE run = ? AND step > ? ORDER BY step LIMIT ?",
                 "iii", run, after, limit ? (int64_t)limit : INT64_C(-1));
    while (db_step(audit, row)) {
        steps->items = make_room(steps->items, steps->count, sizeof *steps->items);
        steps->items[steps->count++] = (struct audit_step){
            .number = sqlite3_column_int64(row, 0),
            .prompt = sqlite3_column_int64(row, 1),
            .tool = keep_field(&steps->text, db_text(row, 2) ?: ""),
            .summary = arena_text(&steps->text, db_text(row, 3) ?: ""),
            .intent = keep_field(&steps->text, db_text(row, 4)),
            .subagent = keep_field(&steps->text, db_text(row, 5)),
            .from_hook = text_equal(db_text(row, 6), "hook"),
            .result = result_named(db_text(row, 7)),
            .has_status = db_text(row, 8),
            .status = sqlite3_column_int(row, 8),
            .id = sqlite3_column_int64(row, 9),
            .started_ms = sqlite3_column_int64(row, 10),
            .ended_ms = sqlite3_column_int64(row, 11),
        };
    }
    return db_end(audit, error);
}

int64_t audit_last_step(struct audit *audit, int64_t run, struct error *error)
{
    int64_t last = db_number(audit, "SELECT max(step) FROM entry WHERE step AND run = ?", "i", run);
    int result = db_end(audit, error);
    return result < 0 ? result : last;
}

void audit_prompts_release(struct audit_prompts *prompts)
{
    free(prompts->items);
    arena_release(&prompts->text);
    *prompts = (struct audit_prompts){ 0 };
}

void audit_steps_release(struct audit_steps *steps)
{
    free(steps->items);
    arena_release(&steps->text);
    *steps = (struct audit_steps){ 0 };
}
