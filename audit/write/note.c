#include "audit/write/note.h"

#include "audit/store/append.h"
#include "audit/write/entry_build.h"

int audit_note(struct audit *audit, int64_t run, const char *op, const char *text,
               struct error *error)
{
    AUTO_RECORD struct record record = record_note(&audit->secrets, op, text);
    record.entry.facts |= FACT_FROM_OUTSIDE;
    struct append append;
    append_begin(&append, audit);
    record.entry.run = run;
    int64_t id = append_ledger(&append, record.entry, record.extra);
    db_run(audit, "UPDATE run SET late_id = ? WHERE id = ?", "ii", id, run);
    int result = append_end(&append, error);
    return result < 0 ? result : db_sync(audit, error);
}
