#include "prepare/trust.h"

#include "base/clock.h"
#include "prepare/ladder.h"

#define ADVICE "Use another --precision or --device, and please report this with gpu-check's file"

/* The way down from engines that gave wrong numbers. They are held to blame, and remembered, only
 * once some rung agrees. */
typedef struct {
    Rulings wrong;
    int first_node; /* that was found wrong, and how */
    Phrase first_account;
    Error report; /* to end with, should no rung agree */
} Retreat;

static void write_report(const Preparer *preparer, const Program *program,
                         const Disagreement *found, Retreat *retreat)
{
    const Node *node = found->node;
    Phrase problem = node_problem(program, node);
    const NodeReport *report = program_report(program, node);
    Phrase tried = {""};
    for (int i = 0; i < retreat->wrong.count; i++) {
        if (text_equal(retreat->wrong.items[i].problem.text, problem.text)) {
            TEXT_APPEND(tried.text, "%s, ", retreat->wrong.items[i].engine.text);
        }
    }
    TEXT_APPEND(tried.text, "%s", ladder_rung_name(report));
    Path subject = node->layer == NO_LAYER
                       ? path_format("the %s op (%s)", node_name(program, node),
                                     precision_names[program->key.precision])
                       : path_format("layer %s (%s)", node_name(program, node), problem.text);
    error_set(&retreat->report, ERROR_UNTRUSTED,
              "%s gives wrong numbers on %s: %s. Tried: %s. " ADVICE, subject.text,
              preparer->backend->device.name, found->agreement.account.text, tried.text);
}

/* Returns whether every op that disagrees has a rung below it. */
static bool step_down(Preparer *preparer, const Program *program, const Disagreement *found,
                      int count, Retreat *retreat)
{
    if (retreat->wrong.count == 0) {
        retreat->first_node = program_index(program, found->node);
        retreat->first_account = found->agreement.account;
    }
    write_report(preparer, program, found, retreat);
    for (const Disagreement *each = found; each < found + count; each++) {
        Ruling fault = {node_problem(program, each->node),
                        text_label("%s", program_report(program, each->node)->engine)};
        if (rulings_hold(&retreat->wrong, fault.problem.text, fault.engine.text)) {
            continue; /* another region with the same problem */
        }
        if (!ladder_bar(preparer, &fault)) {
            write_report(preparer, program, each, retreat);
            return false;
        }
        rulings_add(&retreat->wrong, fault.problem.text, fault.engine.text);
        rulings_add(&preparer->barred, "", fault.engine.text);
    }
    return true;
}

static bool find_sound_engines(Preparer *preparer, PreparedProgram *prepared,
                               const Rehearsal *rehearsal, Retreat *retreat)
{
    Program *program = &prepared->program;
    Error *error = rehearsal->error;
    for (;;) {
        Disagreement *found = NULL;
        int count = 0;
        bool ran = verify_regions(&preparer->verifier, rehearsal, program, &found, &count);
        bool has_rung = ran && count > 0 && step_down(preparer, program, found, count, retreat);
        free(found);
        if (!ran || count == 0) {
            return ran;
        }

        bool planned = has_rung && ladder_plan(preparer, prepared, program->key, error);
        bool is_out_of_engines = !has_rung || (!planned && error->kind == ERROR_INPUT);
        if (is_out_of_engines) {
            *error = retreat->report;
        }
        if (!planned || !ladder_activate(preparer, prepared, false, error)) {
            return false;
        }
    }
}

static void conclude_retreat(Preparer *preparer, const Program *program, const Retreat *retreat)
{
    const Rulings *wrong = &retreat->wrong;
    for (int i = 0; i < wrong->count; i++) {
        ladder_remember_fault(preparer, &wrong->items[i]);
    }
    const Node *node = &program->graph->nodes[retreat->first_node];
    Label others = text_label("; %d wrong results in all were stepped around", wrong->count);
    progress_fallback(
        &preparer->backend->progress,
        "%s gives wrong numbers in layer %s (%s), so %s takes its place from now on%s",
        wrong->items[0].engine.text, node_name(program, node), retreat->first_account.text,
        ladder_rung_name(program_report(program, node)), wrong->count > 1 ? others.text : "");
    preparer->has_told_of_faults = true;
}

/* The gather and the loss also depend on how the samples are stored and weighted. */
static Label finding_key(const Rehearsal *rehearsal, const Program *program)
{
    const Workload *workload = rehearsal->workload;
    const Samples *samples = &workload->parts[program->key.part];
    Label label = text_label("%.32s-", program_fingerprint(program).text);
    for (int i = 0; i < task_input_count(&samples->task); i++) {
        const StoredValues *stored = &samples->inputs[i];
        TEXT_APPEND(label.text, "%d%d%d%d", stored->bytes, stored->planar, stored->scaled,
                    stored->tokens);
    }
    TEXT_APPEND(label.text, "%d", workload->class_weights != NULL);
    return label;
}

static bool check_whole_step(const Rehearsal *rehearsal, Program *program)
{
    if (program->key.purpose == PURPOSE_GENERATE) {
        return true; /* it has no loss or state to compare, and its memory is meant to last */
    }
    Agreement agreement;
    if (!verify_step(rehearsal, program, false, &agreement)) {
        return false;
    }
    if (!agreement_holds(&agreement)) {
        error_set(rehearsal->error, ERROR_UNTRUSTED,
                  "a step on %s depends on what its memory held before: %s. " ADVICE,
                  rehearsal->backend->device.name, agreement.account.text);
    }
    return agreement_holds(&agreement);
}

static bool check_regions(Preparer *preparer, PreparedProgram *prepared, const Rehearsal *rehearsal)
{
    int earlier_bars = preparer->barred.count;
    Label first_key = finding_key(rehearsal, &prepared->program);
    Retreat retreat = {0};
    bool sound = find_sound_engines(preparer, prepared, rehearsal, &retreat) &&
                 check_whole_step(rehearsal, &prepared->program);
    if (sound && retreat.wrong.count > 0) {
        conclude_retreat(preparer, &prepared->program, &retreat);
    }
    if (sound) {
        findings_put(&preparer->findings, FOUND_CHECKED,
                     finding_key(rehearsal, &prepared->program).text, json_true(),
                     &preparer->backend->progress);
    } else {
        preparer->barred.count = earlier_bars;
    }
    if (!sound && rehearsal->error->kind == ERROR_UNTRUSTED) {
        findings_put(&preparer->findings, FOUND_CHECKED, first_key.text,
                     record_make_text(rehearsal->error->text), &preparer->backend->progress);
    }
    rulings_free(&retreat.wrong);
    return sound;
}

static void tell_of_no_graph(Preparer *preparer, const char *reason, const char *detail)
{
    if (!preparer->has_told_of_graphs) {
        progress_fallback(&preparer->backend->progress, "the step runs without a CUDA graph %s%s",
                          reason, detail);
    }
    preparer->has_told_of_graphs = true;
}

/* The same step has run launch by launch, so a failure here is the graph's. */
static bool check_graph(Preparer *preparer, PreparedProgram *prepared, const Rehearsal *rehearsal)
{
    Error *error = rehearsal->error;
    Agreement agreement;
    bool ran = verify_step(rehearsal, &prepared->program, true, &agreement);
    if (!ran && error->kind != ERROR_FAILED) {
        return false;
    }
    bool is_sound = ran && agreement_holds(&agreement);
    findings_put(&preparer->findings, FOUND_GRAPHS, finding_key(rehearsal, &prepared->program).text,
                 json_boolean(is_sound), &preparer->backend->progress);
    if (is_sound) {
        return true;
    }

    Error failure = *error;
    if (!ladder_activate(preparer, prepared, false, error)) {
        *error = ran ? *error : failure;
        return error_within(error, "the CUDA graph is faulty, so later runs will do without it");
    }
    tell_of_no_graph(preparer, "from now on, since the graph is faulty: ",
                     ran ? agreement.account.text : failure.text);
    return true;
}

typedef bool Check(Preparer *preparer, PreparedProgram *prepared, const Rehearsal *rehearsal);

static bool rehearse(Preparer *preparer, PreparedProgram *prepared, Rehearsal *rehearsal,
                     Check *check)
{
    double started = clock_now();
    int earlier_ops = preparer->verifier.ops_checked;
    bool done = rehearsal_begin(rehearsal, prepared->program.key) &&
                rehearsal_end(rehearsal, check(preparer, prepared, rehearsal));
    if (done) {
        preparer->costs.checking_seconds += clock_now() - started;
        preparer->costs.ops_checked += preparer->verifier.ops_checked - earlier_ops;
    } else if (rehearsal->error->kind == ERROR_MEMORY) {
        error_add_context(rehearsal->error, "in the first-use check, which --verify off skips");
    }
    return done;
}

static const json_t *finding_on(const Preparer *preparer, const Rehearsal *rehearsal,
                                const Program *program, FindingKind kind)
{
    return findings_get(&preparer->findings, kind, finding_key(rehearsal, program).text);
}

bool trust_establish(Preparer *preparer, PreparedProgram *prepared, Rehearsal *rehearsal,
                     bool verify)
{
    const Program *program = &prepared->program;
    const json_t *checked = finding_on(preparer, rehearsal, program, FOUND_CHECKED);
    if (!verify && json_is_string(checked)) {
        progress_fallback(&preparer->backend->progress,
                          "--verify off runs a step that failed an earlier check: %s",
                          json_string_value(checked));
    }
    if (verify && !json_is_true(checked) &&
        !rehearse(preparer, prepared, rehearsal, check_regions)) {
        return false;
    }
    ladder_tell_of_faults(preparer, program);
    if (!rehearsal->graph) {
        return true;
    }

    const json_t *graph_is_sound = finding_on(preparer, rehearsal, program, FOUND_GRAPHS);
    if (json_is_false(graph_is_sound)) {
        tell_of_no_graph(preparer, "since an earlier run found it faulty on this GPU; see ",
                         preparer->findings.path.text);
        return true;
    }
    bool wants_check = verify && !graph_is_sound;
    if (!ladder_activate(preparer, prepared, true, rehearsal->error)) {
        return false;
    }
    if (!program->has_graph) {
        tell_of_no_graph(preparer, "since ", preparer->backend->why_no_graph.text);
        return true;
    }
    return !wants_check || rehearse(preparer, prepared, rehearsal, check_graph);
}
