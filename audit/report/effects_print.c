#include "audit/report/effects_print.h"

#include "audit/undo/compare.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_NAMED = 3, MAX_BRIEF_BYTES = 100 };

static char *escaped(struct buffer *text)
{
    AUTO_FREE char *raw = buffer_take(text);
    return text_safe(raw);
}

static void add_target(struct buffer *out, const struct audit_run *run, const char *target)
{
    AUTO_FREE char *path = *target == '/' ? compare_show_path(run, target) : NULL;
    buffer_add_text(out, path ?: target);
}

char *effects_print_title(const struct audit_run *run, const struct step_effects *effects)
{
    struct buffer text = { 0 };
    add_target(&text, run,
               effects->step.number ? effects->step.summary ?: "" : "(no step accounts for this)");
    return escaped(&text);
}

char *effects_print_status(const struct step_effects *effects)
{
    const struct audit_step *step = &effects->step;
    if (!step->number || effects->undone)
        return string_copy(step->number ? "undone" : "");
    if (step->result == STEP_FAILED && step->has_status && step->status)
        return string_format("failed (%d)", step->status);
    return string_copy(step_result_name(step->result) ?: "running");
}

static void add_line_counts(struct buffer *out, struct line_counts lines)
{
    if (lines.added)
        buffer_add_format(out, " +%" PRId64, lines.added);
    if (lines.removed)
        buffer_add_format(out, " -%" PRId64, lines.removed);
}

static void add_change(struct buffer *out, const struct audit_run *run, const struct effect *change,
                       bool brief)
{
    bool goes = text_equal(change->verb, "deleted");
    bool lines_tell = (change->lines.added || change->lines.removed) && !goes && !change->from;
    if (!brief || !lines_tell)
        buffer_add_format(out, "%s ", change->verb);
    if (change->from) {
        add_target(out, run, change->from);
        buffer_add_text(out, " -> ");
    }
    add_target(out, run, change->target);
    buffer_add_text(out, change->directory ? "/" : "");
    if (!brief || !goes)
        add_line_counts(out, change->lines);
    buffer_add_text(out, change->guarded ? " (guarded)" : "");
}

static void add_effect(struct buffer *out, const struct audit_run *run, enum effect_kind kind,
                       const struct effect *effect, bool brief)
{
    static const char *const starts[EFFECT_KINDS] = {
        [EFFECT_SECRET] = "read secret ",  [EFFECT_REFUSAL] = "refused ",
        [EFFECT_APPROVAL] = "approved ",   [EFFECT_HOST] = "",
        [EFFECT_BRANCH] = "moved branch ", [EFFECT_PROGRAM] = "ran ",
        [EFFECT_READ] = "read ",           [EFFECT_PACKAGE] = "",
    };
    if (kind == EFFECT_CHANGE)
        return add_change(out, run, effect, brief);
    bool is_ruling = kind == EFFECT_REFUSAL || kind == EFFECT_APPROVAL;
    bool masked = kind == EFFECT_SECRET && text_equal(effect->verb, "masked");
    buffer_add_text(out, masked ? "read " : starts[kind]);
    if (is_ruling || kind == EFFECT_PACKAGE)
        buffer_add_format(out, "%s ", effect->verb);
    add_target(out, run, effect->target);
    if (brief && out->length > MAX_BRIEF_BYTES) {
        buffer_resize(out, MAX_BRIEF_BYTES);
        buffer_add_text(out, "...");
    }
    if (masked || (kind == EFFECT_PROGRAM && effect->verb))
        buffer_add_format(out, " (%s)", effect->verb);
    if (kind == EFFECT_HOST && (effect->bytes_out || effect->bytes_in))
        buffer_add_format(out, " sent %s", size_label(effect->bytes_out).text);
    if (brief)
        return;
    if (effect->bytes_in)
        buffer_add_format(out, ", received %s", size_label(effect->bytes_in).text);
    if (effect->count > 1 && kind != EFFECT_READ && kind != EFFECT_BRANCH && kind != EFFECT_PACKAGE)
        buffer_add_format(out, " x%" PRId64, effect->count);
    if (kind == EFFECT_PROGRAM)
        buffer_add_format(out, "%s: %s", effect->count > 1 ? ", first" : "", effect->command);
    if (effect->reason)
        buffer_add_format(out, " (%s%s)", kind == EFFECT_SECRET ? "allowed by " : "",
                          effect->reason);
}

char *effects_print_effect(const struct audit_run *run, enum effect_kind kind,
                           const struct effect *effect)
{
    struct buffer text = { 0 };
    add_effect(&text, run, kind, effect, false);
    return escaped(&text);
}

static void add_count(struct buffer *out, int64_t count, const char *label)
{
    if (count)
        buffer_add_format(out, "%s%" PRId64 " %s", out->length ? ", " : "", count, label);
}

char *effects_print_counts(const struct step_effects *effects, bool all)
{
    struct buffer text = { 0 };
    for (enum path_class class = PATH_GIT; class < (all ? PATH_CLASSES : PATH_TEMPORARY); class ++)
        add_count(&text, effects->folded[class], path_class_label(class));
    add_count(&text, all ? effects->other_reads : 0, "other reads");
    add_count(&text, all ? effects->declined : 0, "declined");
    return buffer_take(&text);
}

static size_t count_files(const struct step_effects *effects)
{
    size_t count = effects->lists[EFFECT_CHANGE].omitted;
    EFFECTS_EACH (change, effects, EFFECT_CHANGE)
        count += !change->directory || change->from;
    return count;
}

char *effects_print_changes(const struct step_effects *effects)
{
    struct buffer text = { 0 };
    size_t count = count_files(effects);
    if (count)
        buffer_add_format(&text, "%zu file%s", count, count == 1 ? "" : "s");
    add_line_counts(&text, step_effects_lines(effects));
    return buffer_take(&text);
}

struct part_printer {
    const struct audit_run *run;
    const struct step_effects *effects;
    effects_print_visit *visit;
    void *data;
};

static void emit(const struct part_printer *printer, enum effect_kind kind, struct buffer *text)
{
    AUTO_FREE char *safe = escaped(text);
    if (*safe)
        printer->visit(kind, safe, printer->data);
}

/* Some effects of one kind, which are named if they are few, and else counted. */
struct effect_group {
    const struct effect *named[MAX_NAMED];
    size_t count;
    struct line_counts lines;
    const char *folder; /* that holds them all: the start of this path, */
    size_t folder_length;
};

static void group_add(struct effect_group *group, const struct effect *effect)
{
    if (group->count < MAX_NAMED)
        group->named[group->count] = effect;
    if (!group->count++) {
        group->folder = effect->target;
        group->folder_length = strlen(effect->target);
    }
    size_t common = 0;
    for (size_t i = 0; i <= group->folder_length && effect->target[i]; i++) {
        if (effect->target[i] != group->folder[i])
            break;
        common = effect->target[i] == '/' ? i : common;
    }
    group->folder_length = common;
    group->lines.added += effect->lines.added;
    group->lines.removed += effect->lines.removed;
}

static void emit_named(const struct part_printer *printer, enum effect_kind kind,
                       const struct effect_group *group)
{
    for (size_t i = 0; i < group->count && i < MAX_NAMED; i++) {
        struct buffer text = { 0 };
        add_effect(&text, printer->run, kind, group->named[i], true);
        if (i == MAX_NAMED - 1 && group->count > MAX_NAMED)
            buffer_add_format(&text, " and %zu more", group->count - MAX_NAMED);
        emit(printer, kind, &text);
    }
}

static void emit_files(const struct part_printer *printer, enum effect_kind kind, const char *verb,
                       const struct effect_group *group)
{
    if (group->count <= (kind == EFFECT_READ ? 1 : MAX_NAMED))
        return emit_named(printer, kind, group);
    struct buffer text = { 0 };
    AUTO_FREE char *folder = memory_copy(group->folder, group->folder_length);
    buffer_add_format(&text, "%s %zu files", verb, group->count);
    if (*folder && !path_within(printer->run->workspace, folder)) {
        buffer_add_text(&text, " in ");
        add_target(&text, printer->run, folder);
        buffer_add_byte(&text, '/');
    }
    if (!text_equal(verb, "deleted"))
        add_line_counts(&text, group->lines);
    emit(printer, kind, &text);
}

/* Guarded files and those outside the project are never lost among the project's. */
static void emit_changes(const struct part_printer *printer)
{
    struct effect_group notable = { 0 }, deleted = { 0 }, changed = { 0 };
    bool has_files = count_files(printer->effects);
    EFFECTS_EACH (change, printer->effects, EFFECT_CHANGE) {
        if (has_files && change->directory && !change->from)
            continue;
        if (change->guarded || !path_within(change->target, printer->run->workspace))
            group_add(&notable, change);
        else
            group_add(text_equal(change->verb, "deleted") ? &deleted : &changed, change);
    }
    emit_named(printer, EFFECT_CHANGE, &notable);
    emit_files(printer, EFFECT_CHANGE, "deleted", &deleted);
    emit_files(printer, EFFECT_CHANGE, "changed", &changed);
    struct buffer text = { 0 };
    add_count(&text, (int64_t)printer->effects->lists[EFFECT_CHANGE].omitted, "more changes");
    emit(printer, EFFECT_CHANGE, &text);
}

static void emit_packages(const struct part_printer *printer)
{
    static const char *const verbs[] = { "installed", "updated", "removed" };
    for (const char *const *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++) {
        struct buffer text = { 0 };
        size_t count = 0;
        EFFECTS_EACH (package, printer->effects, EFFECT_PACKAGE)
            if (text_equal(package->verb, *verb) && ++count <= MAX_NAMED)
                buffer_add_format(&text, "%s %.60s", count > 1 ? "," : *verb, package->target);
        if (count > MAX_NAMED)
            buffer_add_format(&text, " and %zu more", count - MAX_NAMED);
        emit(printer, EFFECT_PACKAGE, &text);
    }
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '.';
}

static bool mentions(const char *text, const char *name)
{
    for (const char *at = text; *name && (at = strstr(at, name)); at++)
        if ((at == text || !is_name_byte(at[-1])) && !is_name_byte(at[strlen(name)]))
            return true;
    return false;
}

/* Only programs that the step's own words do not give away. */
static void emit_programs(const struct part_printer *printer)
{
    const char *summary = printer->effects->step.summary ?: "";
    struct buffer text = { 0 };
    size_t count = 0;
    EFFECTS_EACH (program, printer->effects, EFFECT_PROGRAM) {
        bool is_shell = mentions("sh bash dash zsh env", program->target);
        if (!program->verb && (is_shell || mentions(summary, program->target)))
            continue;
        if (++count <= MAX_NAMED)
            buffer_add_format(&text, "%s%.40s%s", count > 1 ? ", " : "ran ", program->target,
                              program->verb ? " (outside)" : "");
    }
    if (count > MAX_NAMED)
        buffer_add_format(&text, " and %zu more", count - MAX_NAMED);
    emit(printer, EFFECT_PROGRAM, &text);
}

/* An approval that a secret, a host or a change already shows needs no second mention, and nor
 * does a read of a file that was changed. */
static bool is_told_otherwise(const struct step_effects *effects, enum effect_kind kind,
                              const struct effect *effect)
{
    static const enum effect_kind telling[] = { EFFECT_SECRET, EFFECT_HOST, EFFECT_CHANGE };
    bool may_repeat =
        kind == EFFECT_APPROVAL || (kind == EFFECT_READ && effects->lists[kind].count <= MAX_NAMED);
    for (size_t i = 0; i < COUNT_OF(telling) && may_repeat; i++)
        EFFECTS_EACH (other, effects, telling[i])
            if (text_equal(other->target, effect->target))
                return true;
    return false;
}

void effects_print_parts(const struct audit_run *run, const struct step_effects *effects,
                         effects_print_visit *visit, void *data)
{
    struct part_printer printer = { run, effects, visit, data };
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        struct effect_group group = { 0 };
        EFFECTS_EACH (effect, effects, kind)
            if (!is_told_otherwise(effects, kind, effect))
                group_add(&group, effect);
        if (kind == EFFECT_CHANGE)
            emit_changes(&printer);
        else if (kind == EFFECT_PACKAGE)
            emit_packages(&printer);
        else if (kind == EFFECT_PROGRAM)
            emit_programs(&printer);
        else if (kind == EFFECT_READ)
            emit_files(&printer, kind, "read", &group);
        else
            emit_named(&printer, kind, &group);
    }
    AUTO_FREE char *counts = effects_print_counts(effects, false);
    if (*counts)
        visit(EFFECT_KINDS, counts, data);
}

static void join_part(enum effect_kind kind, const char *text, void *data)
{
    struct buffer *line = data;
    buffer_add_format(line, "%s%s", line->length ? "; " : "", text);
}

char *effects_print_line(const struct audit_run *run, const struct step_effects *effects)
{
    struct buffer line = { 0 };
    effects_print_parts(run, effects, join_part, &line);
    return buffer_take(&line);
}

void effects_print_details(const struct audit_run *run, const struct step_effects *effects,
                           size_t most, effects_print_visit *visit, void *data)
{
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        const struct effect_list *list = &effects->lists[kind];
        size_t shown = 0;
        for (const struct effect *effect = list->first; effect && shown < most;
             effect = effect->next, shown++) {
            AUTO_FREE char *line = effects_print_effect(run, kind, effect);
            visit(kind, line, data);
        }
        AUTO_FREE char *rest = string_format("and %zu more", list->count + list->omitted - shown);
        if (list->count + list->omitted > shown)
            visit(kind, rest, data);
    }
    AUTO_FREE char *counts = effects_print_counts(effects, true);
    if (*counts)
        visit(EFFECT_KINDS, counts, data);
}
