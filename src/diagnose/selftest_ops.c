/* Tests one op by itself, with the first-use check's probes and tolerances of its own. */
#include "diagnose/selftest.h"

#include "graph/cases.h"

static char *layers_around(const OpCase *test)
{
    const char *source = test->ids > 0 ? "" : "{type: batchnorm, name: source}, ";
    const char *last = "flatten, {type: linear, units: auto}";
    if (test->target.kind == SHAPE_SEQUENCE) {
        last = "{type: linear, units: auto}";
    } else if (test->target.kind == SHAPE_IMAGE) {
        last = "{type: conv, channels: auto, kernel: 1}";
    }
    return memory_format("%s%s%s%s", source, test->layers ? test->layers : "",
                         test->layers ? ", " : "", last);
}

Label selftest_op_name(const OpType *op, const OpCase *test)
{
    return text_label("%s: %s", op->name, test->name);
}

bool selftest_open_op(SelftestRun *run, const OpCase *test, const Settings *flags, Error *error)
{
    char *layers = layers_around(test);
    char *train =
        memory_format("%s, batch_size: %d", test->train ? test->train : "loss: mse", test->batch);
    Shape target = shape_size(test->target) > 0 ? test->target : shape_vector(1);
    SelftestCase model = {
        .name = test->name,
        .layers = layers,
        .train = train,
        .task = {test->input, target, .classes = test->classes, .ids = test->ids,
                 .ignores = test->ignores},
        .samples = test->batch,
        .bytes = test->bytes,
        .planar = test->planar,
    };
    bool opened = selftest_open(run, &model, flags, error);
    run->job.settings.graph = false; /* no whole step is run */
    free(layers);
    free(train);
    return opened;
}

static bool probe_program(Engine *engine, Purpose purpose, OpFinding *finding, Error *error)
{
    ProgramKey key = engine_key(engine, purpose, engine_full_batch(engine), PART_TRAIN);
    key.unchained = true;
    Program *program = engine_activate(engine, key, error);
    Rehearsal rehearsal = {engine->backend, &engine->workload, engine_typical_inputs(engine, key),
                           .error = error};
    return program && verify_op(&rehearsal, program, finding);
}

bool selftest_check_op(SelftestRun *run, const OpType *op, Discrepancy *worst, Error *error)
{
    Engine *engine = &run->engine;
    OpFinding finding = {.op = op};
    bool accumulates = run->job.settings.accumulate > 1;
    bool ran = probe_program(engine, PURPOSE_TRAIN, &finding, error) &&
               probe_program(engine, PURPOSE_EVALUATE, &finding, error) &&
               (!accumulates || probe_program(engine, PURPOSE_UPDATE, &finding, error));

    const Agreement *agreement = &finding.agreement;
    *worst = (Discrepancy){.error = agreement->strain * agreement->tolerance,
                           .tolerance = agreement->tolerance};
    TEXT_FORMAT(worst->subject.text, "%s in %s",
                agreement->strain > 0 ? agreement->account.text : "every value is exact",
                finding.problem.text);
    return selftest_conclude(run, ran, error) &&
           (finding.regions > 0 || error_failed(error, "the case runs no %s", op->name));
}
