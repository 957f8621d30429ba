#include "prepare/ladder.h"

#include "prepare/faults.h"

enum {
    /* When this many engines fail at one problem, the fault is hardly theirs. */
    MAX_RUNGS = 5
};

/* ---- What is remembered ---- */

/* An engine that got one problem wrong is not trusted with any other. */
void ladder_recall_faults(Preparer *preparer)
{
    const char *engine = NULL;
    json_t *problem = NULL;
    json_object_foreach ((json_t *)findings_all(&preparer->findings, FOUND_FAULTS), engine,
                         problem) {
        rulings_add(&preparer->barred, "", engine);
    }
}

void ladder_remember_fault(Preparer *preparer, const Ruling *fault)
{
    findings_put(&preparer->findings, FOUND_FAULTS, fault->engine.text,
                 record_make_text(fault->problem.text), &preparer->backend->progress);
}

void ladder_tell_of_faults(Preparer *preparer, const Program *program)
{
    for (int i = 0; !preparer->has_told_of_faults && i < program->graph->node_count; i++) {
        const Node *node = &program->graph->nodes[i];
        if (findings_get(&preparer->findings, FOUND_FAULTS, program->reports[i].passed_over)) {
            progress_fallback(&preparer->backend->progress,
                              "layer %s runs on %s, since an earlier run found %s faulty on this "
                              "GPU; %s lists all such",
                              node_name(program, node), ladder_rung_name(&program->reports[i]),
                              program->reports[i].passed_over, preparer->findings.path.text);
            preparer->has_told_of_faults = true;
        }
    }
}

void ladder_note_loss(Preparer *preparer, Error *error)
{
    Backend *backend = preparer->backend;
    const Ruling *blame = &backend->blame;
    if (!backend->is_lost || !*blame->engine.text) {
        return;
    }
    ladder_remember_fault(preparer, blame);
    if (*preparer->findings.path.text) {
        error_add_context(error, "%s faulted on %s, so later runs will do without it",
                          blame->engine.text, blame->problem.text);
    } else {
        error_add_context(error, "%s faulted on %s, so list it in %s", blame->engine.text,
                          blame->problem.text, faults_list_path().text);
    }
    backend->blame = (Ruling){0};
}

bool ladder_bar(Preparer *preparer, const Ruling *fault)
{
    int rungs = 1;
    for (int i = 0; i < preparer->barred.count; i++) {
        rungs += text_equal(preparer->barred.items[i].problem.text, fault->problem.text);
    }
    if (!*fault->engine.text || rungs >= MAX_RUNGS) {
        return false;
    }
    rulings_add(&preparer->barred, fault->problem.text, fault->engine.text);
    return true;
}

/* ---- Engines that refuse ---- */

/* Returns whether there is cause to try again. A refusal costs little to meet anew, and may pass,
 * so it is not remembered. */
static bool bar_refuser(Preparer *preparer, const Error *error)
{
    Backend *backend = preparer->backend;
    const Ruling *blame = &backend->blame;
    if (backend->is_lost || error->kind != ERROR_FAILED || !ladder_bar(preparer, blame)) {
        return false;
    }
    progress_fallback(&backend->progress,
                      "the next engine takes the place of %s, which does not run: %s",
                      blame->engine.text, error->text);
    return true;
}

static bool plan_once(Preparer *preparer, PreparedProgram *prepared, ProgramKey key, Error *error)
{
    Backend *backend = preparer->backend;
    const Model *model = prepared->model ? prepared->model : preparer->model;
    Program planned;
    bool prepared_well = program_compile(&planned, model, key,
                                         backend->calls->storage(backend, key.precision), error);
    planned.preferred = &prepared->winners;
    planned.barred = &preparer->barred;
    backend->blame = (Ruling){0};
    prepared_well = prepared_well && backend->calls->prepare(backend, &planned, error);
    if (prepared_well) {
        program_plan_memory(&planned);
    }

    /* Only now, so that the plans which both have in common are made once. */
    backend->calls->release(backend, &prepared->program);
    program_free(&prepared->program);
    prepared->program = planned;
    return prepared_well;
}

bool ladder_plan(Preparer *preparer, PreparedProgram *prepared, ProgramKey key, Error *error)
{
    while (!plan_once(preparer, prepared, key, error)) {
        if (!bar_refuser(preparer, error)) {
            return false;
        }
    }
    return true;
}

bool ladder_activate(Preparer *preparer, PreparedProgram *prepared, bool graph, Error *error)
{
    Backend *backend = preparer->backend;
    for (;;) {
        backend->blame = (Ruling){0};
        if (backend->calls->activate(backend, &prepared->program, (RunOptions){.graph = graph},
                                     error)) {
            return true;
        }
        if (!bar_refuser(preparer, error) ||
            !ladder_plan(preparer, prepared, prepared->program.key, error)) {
            return false;
        }
    }
}
