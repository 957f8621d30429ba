#include "prepare/findings.h"

#include "base/digest.h"
#include "graph/update_layout.h"

static const char *const kind_names[] = {"winners", "checked", "graphs", "faults"};

static json_t *circumstances_of(const json_t *environment)
{
    static const char *const keys[] = {"build",     "gpu",       "driver",
                                       "libraries", "processor", "cpu_kernels"};
    json_t *circumstances = json_object();
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_object_set(circumstances, keys[i], json_object_get(environment, keys[i]));
    }
    return circumstances;
}

/* Takes in what the file has now, which other runs may have added to. */
static void merge_file(Findings *findings)
{
    Error ignored;
    json_t *stored = *findings->path.text ? record_load(findings->path.text, &ignored) : NULL;
    for (int kind = 0; kind < COUNT_OF(kind_names); kind++) {
        json_object_update_missing(json_object_get(findings->root, kind_names[kind]),
                                   json_object_get(stored, kind_names[kind]));
    }
    json_decref(stored);
}

void findings_open(Findings *findings, const json_t *environment)
{
    *findings = (Findings){.root = json_pack("{so}", "for", circumstances_of(environment))};
    if (environment) {
        char *line = record_line(findings->root);
        Digest digest = digest_start();
        digest_add_text(&digest, line);
        free(line);
        findings->path = path_format("%s/findings/%.12s.json", path_cache_home().text,
                                     digest_label(&digest).text);
    }
    for (int kind = 0; kind < COUNT_OF(kind_names); kind++) {
        json_object_set_new(findings->root, kind_names[kind], json_object());
    }
    merge_file(findings);
}

void findings_close(Findings *findings)
{
    json_decref(findings->root);
    findings->root = NULL;
}

const json_t *findings_all(const Findings *findings, FindingKind kind)
{
    return json_object_get(findings->root, kind_names[kind]);
}

const json_t *findings_get(const Findings *findings, FindingKind kind, const char *key)
{
    return json_object_get(findings_all(findings, kind), key);
}

void findings_put(Findings *findings, FindingKind kind, const char *key, json_t *value,
                  const Progress *progress)
{
    json_object_set_new(json_object_get(findings->root, kind_names[kind]), key, value);
    if (!*findings->path.text) {
        return;
    }
    merge_file(findings);
    Error error;
    if (!file_make_folders(path_folder(findings->path.text).text, &error) ||
        !record_save(findings->root, findings->path.text, &error)) {
        progress_notice(progress, "the next run will time and check things again: %s", error.text);
        findings->path.text[0] = '\0';
    }
}

static void add_numbers(Digest *digest, const int64_t *numbers, int count)
{
    digest_add(digest, numbers, (size_t)count * sizeof *numbers);
}

static void add_update(Digest *digest, const Program *program)
{
    UpdateLayout layout = update_layout_make(&program->model->store, program->key.orthogonalises);
    for (const UpdateSpan *span = layout.spans; span < layout.spans + layout.span_count; span++) {
        const int64_t facts[] = {span->floats.end, span->no_decay, program->key.orthogonalises};
        add_numbers(digest, facts, COUNT_OF(facts));
    }
    for (int i = 0; i < layout.matrix_count; i++) {
        const int64_t sides[] = {layout.matrices[i].rows, layout.matrices[i].columns};
        add_numbers(digest, sides, COUNT_OF(sides));
    }
    update_layout_free(&layout);
}

/* What matters to the nodes that belong to no layer. */
static void add_frame(Digest *digest, const Program *program, const Node *node)
{
    const Model *model = program->model;
    OpRole role = node->op->role;
    const int64_t facts[] = {
        role == ROLE_LOSS ? model->objective.kind : 0,
        role == ROLE_LOSS ? model->task.classes : 0,
        role == ROLE_LOSS && model->objective.ignores,
        role == ROLE_DATA && program->key.streams,
        role == ROLE_OPTIMIZER && program->key.clips,
        role == ROLE_OPTIMIZER ? model->store.trainable_floats : 0,
    };
    add_numbers(digest, facts, COUNT_OF(facts));
    if (role == ROLE_OPTIMIZER) {
        add_update(digest, program);
    }
}

static void add_value(Digest *digest, const Program *program, const Value *value)
{
    digest_add_text(digest, value ? shape_label(value->shape).text : "");
    if (value) {
        const int64_t facts[] = {value->type.scalar, value_is_state(value),
                                 program_buffer(program, value)->internal};
        add_numbers(digest, facts, COUNT_OF(facts));
    }
}

static void add_node(Digest *digest, const Program *program, const Node *node)
{
    const NodeReport *report = program_report(program, node);
    digest_add_text(digest, node_problem(program, node).text);
    digest_add_text(digest, node->op->name);
    digest_add_text(digest, report->algorithm);
    const int64_t facts[] = {node->pass, report->variant, program->key.purpose == PURPOSE_TRAIN};
    add_numbers(digest, facts, COUNT_OF(facts));
    for (int i = 0; i < NODE_VALUES; i++) {
        add_value(digest, program, node_value(node, i));
    }
    if (node->layer == NO_LAYER) {
        add_frame(digest, program, node);
    }
}

Label region_fingerprint(const Program *program, const Region *region)
{
    Digest digest = digest_start();
    for (int i = 0; i < region->count; i++) {
        add_node(&digest, program, &region->nodes[i]);
    }
    return digest_label(&digest);
}

Label program_fingerprint(const Program *program)
{
    Digest digest = digest_start();
    digest_add(&digest, &program->key.threads, sizeof program->key.threads);
    for (int i = 0; i < program->graph->node_count; i++) {
        add_node(&digest, program, &program->graph->nodes[i]);
    }
    return digest_label(&digest);
}
