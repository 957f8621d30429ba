/* torch.nn.LSTM with batch_first and a zero initial state. A stack becomes one layer per level, and
 * `output: last` a layer of its own after them. */
#include "model/builder.h"

enum {
    MAX_LEVELS = 100
};

typedef enum {
    OUTPUT_SEQUENCE,
    OUTPUT_LAST,
    OUTPUT_AUTO,
} LstmOutput;

static void add_level(Builder *builder, const LayerSpec *spec, int hidden, int level)
{
    Shape input = builder->shape;
    int64_t gates = (int64_t)LSTM_GATES * hidden;
    Layer *layer = builder_add_layer(builder, spec, OP_LSTM, shape_sequence(input.height, hidden));
    layer->keeps_input = true;
    layer->keeps_output = true;
    layer->saves = true;
    layer->flops = 2.0 * input.height * (double)gates * (input.channels + hidden);

    Fill fill = {FILL_UNIFORM, 1 / sqrtf((float)hidden)};
    builder_add_tensor(builder, text_label("weight_ih_l%d", level).text, STATE_PARAMETERS,
                       (int64_t[]){gates, input.channels, 0}, fill);
    builder_add_tensor(builder, text_label("weight_hh_l%d", level).text, STATE_PARAMETERS,
                       (int64_t[]){gates, hidden, 0}, fill);
    builder_add_tensor(builder, text_label("bias_ih_l%d", level).text, STATE_PARAMETERS,
                       (int64_t[]){gates, 0}, fill);
    builder_add_tensor(builder, text_label("bias_hh_l%d", level).text, STATE_PARAMETERS,
                       (int64_t[]){gates, 0}, fill);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    static const char *const outputs[] = {"sequence", "last", "auto", NULL};
    int hidden = 0;
    int levels = 1;
    int output = OUTPUT_SEQUENCE;
    const YamlNode *output_node = NULL;
    if (!spec_width(builder, spec, "hidden", &hidden) ||
        !spec_integer(builder, spec, "layers", 1, MAX_LEVELS, &levels) ||
        !spec_option(builder, spec, "output", &output_node) ||
        !yaml_choice(output_node, "output", outputs, &output, builder->error)) {
        return false;
    }
    if (builder->shape.kind != SHAPE_SEQUENCE) {
        bool is_table = builder->last == MODEL_INPUT && builder->shape.kind == SHAPE_VECTOR;
        return builder_refuse_shape(builder, spec, "sequences, [time, features]",
                                    is_table ? "--window N makes sequences from a table" : "");
    }

    for (int level = 0; level < levels; level++) {
        add_level(builder, spec, hidden, level);
    }
    bool target_per_step = builder->request->task.target.kind == SHAPE_SEQUENCE;
    if (output == OUTPUT_LAST || (output == OUTPUT_AUTO && !target_per_step)) {
        builder_add_layer(builder, spec, OP_LAST_STEP, shape_vector(hidden))->type = "last step";
    }
    return true;
}

const LayerType layer_lstm = {
    "lstm", (const char *const[]){COMMON_OPTIONS, "hidden", "layers", "output", NULL}, build};
