/* Questions that back ends and the profile ask about a program. */
#include "program/program.h"

#include "graph/update_layout.h"
#include "ops/ops.h"

const char *const mode_names[] = {"default", "benchmark", "deterministic", NULL};
const char *const precision_names[] = {"fp32", "tf32", "bf16", "fp16", "auto", NULL};
const char *const pass_names[] = {"forward", "backward", "weights", NULL};

bool program_key_equal(ProgramKey a, ProgramKey b)
{
    return a.purpose == b.purpose && a.batch == b.batch && a.ranks == b.ranks &&
           a.whole_batch == b.whole_batch && a.part == b.part && a.precision == b.precision &&
           a.mode == b.mode && a.threads == b.threads && a.accumulates == b.accumulates &&
           a.clips == b.clips && a.averages == b.averages && a.orthogonalises == b.orthogonalises &&
           a.recomputes == b.recomputes && a.keeps_output == b.keeps_output &&
           a.streams == b.streams && a.unchained == b.unchained;
}

const Node *program_producer(const Program *program, const Value *value)
{
    return &program->graph->nodes[program_buffer(program, value)->first_node];
}

const char *node_name(const Program *program, const Node *node)
{
    return node->layer == NO_LAYER ? node->op->name : program->model->layers[node->layer].name;
}

const char *node_type(const Program *program, const Node *node)
{
    bool is_the_layers_own = node->layer != NO_LAYER && node->op != &op_add;
    return is_the_layers_own ? program->model->layers[node->layer].type : node->op->name;
}

Phrase node_problem(const Program *program, const Node *node)
{
    const ProgramKey *key = &program->key;
    Phrase problem;
    if (node->layer == NO_LAYER) {
        TEXT_FORMAT(problem.text, "%s, batch %d", node->op->name, key->batch);
    } else {
        const char *all_passes = key->purpose == PURPOSE_TRAIN ? "forward and backward" : "forward";
        const Value *source = node_operand(node, 0) ? node_operand(node, 0) : node_result(node, 0);
        TEXT_FORMAT(problem.text, "%s %s, batch %d, %s to %s", node_type(program, node),
                    node_saved(node) ? all_passes : pass_names[node->pass], key->batch,
                    shape_label(source->shape).text, shape_label(node_result(node, 0)->shape).text);
    }
    if (node->op->describe) {
        node->op->describe(node, &problem);
    }
    TEXT_APPEND(problem.text, ", %s", precision_names[key->precision]);
    return problem;
}

double program_flops(const Program *program, const Node *node)
{
    if (node->op == &op_update && program->key.orthogonalises) {
        return store_muon_flops(&program->model->store);
    }
    return program->key.batch * node_flops(node);
}

double program_bytes(const Program *program, const Node *node)
{
    if (program_report(program, node)->moved_bytes > 0) {
        return program_report(program, node)->moved_bytes;
    }
    if (node->op->role == ROLE_COMMUNICATION) {
        return (double)(node->attributes.floats.end - node->attributes.floats.begin) *
               sizeof(float);
    }
    if (node->op->role == ROLE_OPTIMIZER) {
        /* An update reads the gradient, and reads and writes the parameter and its moments. */
        int streams = node->op == &op_update ? 1 + 2 * (1 + OPTIMIZER_MOMENTS) : 3;
        return (double)program->model->store.trainable_floats * streams * sizeof(float);
    }
    double bytes = 0;
    for (int i = 0; i < NODE_VALUES; i++) {
        const Value *value = node_value(node, i);
        Size size = value ? program_value_size(program, value) : (Size){0};
        bytes += (double)program->key.batch * (double)size.per_sample + (double)size.fixed;
    }
    return bytes;
}
