#include "engine/settings.h"

const char *const loss_names[] = {"cross_entropy", "bce", "mse", "mae", "smooth_l1", "auto", NULL};

static const char *const optimizer_names[] = {"sgd", "adam", "adamw", "rmsprop", "muon", NULL};
static const char *const schedule_names[] = {"constant", "cosine", "step", "one_cycle", NULL};
static const char *const data_path_names[] = {"resident", "stream", NULL};
static const char *const off_on[] = {"off", "on", NULL};

#define AT(field) offsetof(Settings, field), sizeof(((Settings *)NULL)->field)
#define INTEGER(field, low, high) AT(field), NULL, low, high, VALUE_INTEGER
#define NUMBER(field, low, high) AT(field), NULL, low, high, VALUE_NUMBER
#define CHOICE(field, names) AT(field), names, 0, 0, VALUE_CHOICE
#define SWITCH(field) AT(field), NULL, 0, 0, VALUE_SWITCH
#define TEXT(field) AT(field), NULL, 0, 0, VALUE_TEXT

#define FIXED false, NEEDS_NOTHING
#define FIXED_IF(need) false, need
#define LIVE true, NEEDS_NOTHING
#define LIVE_IF(need) true, need

const Setting settings_table[] = {
    {"device", TEXT(device), FIXED, "auto, cpu, cuda or cuda:N; auto takes the freest GPU"},
    {"devices", TEXT(devices), FIXED, "GPUs that share each batch, such as 0,1,2; or all"},
    {"mode", CHOICE(mode, mode_names), LIVE,
     "pick algorithms by heuristics, by timing them, or so that runs repeat bit for bit"},
    {"precision", CHOICE(precision, precision_names), LIVE,
     "arithmetic of the products; auto is tf32 on GPUs that have it, else fp32"},
    {"batch_size", INTEGER(batch_size, 1, MAX_BATCH_SIZE), LIVE, "samples in a step"},
    {"lr", NUMBER(lr, 0, 1e38), LIVE, "learning rate, before the schedule's factor"},
    {"optimizer", CHOICE(optimizer, optimizer_names), LIVE,
     "with PyTorch's formulas; switching starts its state afresh"},
    {"epochs", INTEGER(epochs, 1, 1e9), LIVE, "passes over the training samples"},
    {"momentum", NUMBER(momentum, 0, 0.999999), LIVE,
     "SGD's, RMSprop's and Muon's momentum, Adam's first beta"},
    {"beta2", NUMBER(beta2, 0, 0.999999999), LIVE,
     "the second beta of Adam, AdamW and what Muon leaves to AdamW"},
    {"epsilon", NUMBER(epsilon, 1e-30, 1), LIVE,
     "added to the denominator of Adam, AdamW and RMSprop"},
    {"weight_decay", NUMBER(weight_decay, 0, 1e6), LIVE,
     "L2 penalty; decoupled for adamw and muon"},
    {"clip_norm", NUMBER(clip_norm, 0, 1e30), LIVE,
     "largest norm of the whole gradient; 0 for no clipping"},
    {"schedule", CHOICE(schedule, schedule_names), LIVE,
     "a factor on lr that follows the samples seen"},
    {"warmup", NUMBER(warmup, 0, 1), LIVE, "share of the run over which the rate rises from zero"},
    {"dropout_scale", NUMBER(dropout_scale, 0, 100), LIVE,
     "multiplies every dropout rate; 0 turns dropout off"},
    {"label_smoothing", NUMBER(label_smoothing, 0, 1), LIVE,
     "share of each training label that is spread over all classes"},
    {"ema", NUMBER(ema, 0, 0.9999999), LIVE,
     "decay of an average of the weights, which is validated and saved; 0 for none"},
    {"accumulate", INTEGER(accumulate, 1, 1e6), LIVE, "batches for each update"},
    {"val_every", INTEGER(val_every, 1, 1e9), LIVE,
     "epochs between validations; the last epoch always has one"},
    {"val_steps", INTEGER(val_steps, 0, 1e15), LIVE,
     "steps between further validations, for long epochs; 0 for none"},
    {"patience", INTEGER(patience, 0, 1e9), LIVE,
     "stop after this many validations without a better loss; 0 never does"},
    {"keep_best", SWITCH(keep_best), LIVE,
     "the result is the best validation's weights, as it is with a patience"},
    {"recompute", CHOICE(recompute, off_on), LIVE,
     "work activations out again in the backward pass, to save memory"},
    {"sample_prompt", TEXT(sample_prompt), LIVE,
     "what a language model's sample on the screen continues"},
    {"threads", INTEGER(threads, 1, MAX_THREADS), LIVE,
     "most CPU threads to use; by default, the cores allowed"},
    {"graph", CHOICE(graph, off_on), LIVE_IF(NEEDS_GRAPHS), "launch each step as one CUDA graph"},
    {"sync", CHOICE(sync, off_on), LIVE_IF(NEEDS_ASYNCHRONY),
     "wait for every step's loss, as loss.item() does"},
    {"data_path", CHOICE(data_path, data_path_names), LIVE_IF(NEEDS_OWN_MEMORY),
     "keep the samples on the GPU, or stream them from pinned memory"},
    {"verify", CHOICE(verify, off_on), FIXED_IF(NEEDS_CHECKING),
     "check the GPU's results the first time that it meets each shape"},
    {"checkpoint_every", INTEGER(checkpoint_every, 0, 1e15), LIVE,
     "steps between checkpoints; 0 saves every five minutes"},
    {"rank_timeout", NUMBER(rank_timeout, 1, 1e6), FIXED,
     "seconds that ranks wait for one that is alive, but does not come"},
    {"paused", SWITCH(paused), LIVE, "hold training"},
    {"steps", INTEGER(steps, 1, 1e15), FIXED,
     "end after this many steps, however many epochs that takes"},
    {"loss", CHOICE(loss, loss_names), FIXED,
     "auto is cross_entropy for classes; for values, mse or the model's value_loss"},
    {"smooth_l1_beta", NUMBER(smooth_l1_beta, 1e-6, 1e30), FIXED,
     "the error below which smooth_l1 is quadratic"},
    {"class_weights", TEXT(class_weights), FIXED,
     "balanced, or one weight for each class, separated by commas"},
    {"freeze", TEXT(freeze), FIXED, "layers that do not train, separated by commas"},
    {"freeze_statistics", SWITCH(freeze_statistics), FIXED,
     "frozen batchnorms also keep their running statistics"},
    {"no_decay", TEXT(no_decay), FIXED,
     "what weight decay leaves alone: vectors, or names separated by commas"},
    {"lora", INTEGER(lora, 0, 4096), FIXED,
     "train only adapters of this rank, on every linear layer but the output"},
    {"lora_alpha", NUMBER(lora_alpha, 1e-6, 1e6), FIXED,
     "adapters are scaled by this over their rank; by default twice the rank"},
    {"seed", INTEGER(seed, 0, UINT32_MAX), FIXED,
     "for the initial weights, the split, the order and dropout"},
    {"val_split", NUMBER(val_split, 0, 0.99), FIXED,
     "share of the training part to validate on; 0 for no validation"},
    {"split", CHOICE(data.split, split_names), FIXED,
     "stratified gives validation its share of each class, or of each range of values"},
    {"group", TEXT(data.group), FIXED, "a table's column whose rows stay on one side of the split"},
    {"folds", INTEGER(data.folds, 2, MAX_FOLDS), FIXED, "cross-validate on this many folds"},
    {"fold", INTEGER(data.fold, 1, MAX_FOLDS), FIXED,
     "train on all folds but this one, and no more"},
    {"reinitialise", SWITCH(reinitialise), FIXED, "draw a .pt2 file's weights afresh"},
    {"shuffle", SWITCH(shuffle), FIXED, "take the samples in a new order each epoch"},
    {"target", TEXT(data.target), FIXED, "the table's columns to predict; by default the last"},
    {"target_transform", CHOICE(data.target_transform, transform_names), FIXED,
     "log learns the logarithm of a table's target; log1p, of 1 + it"},
    {"task", CHOICE(data.task, task_names), FIXED, "whether the targets are classes or values"},
    {"window", INTEGER(data.window, 1, MAX_WINDOW_ROWS), FIXED,
     "make sequences of this many rows from a table"},
    {"sample_shape", TEXT(data.sample_shape), FIXED,
     "how to read a table's row, such as 1,28,28 for channels, height and width"},
    {"ignore", TEXT(data.ignore), FIXED, "columns to leave out, separated by commas"},
    {"categorical", TEXT(data.categorical), FIXED,
     "columns to treat as categories, separated by commas"},
    {"separator", CHOICE(data.separator, separator_names), FIXED, "what separates a table's cells"},
    {"decimal", CHOICE(data.decimal, decimal_names), FIXED, "a table's decimal mark"},
    {"date_order", CHOICE(data.date_order, date_order_names), FIXED,
     "how a table's dates such as 01/02/2026 are read"},
    {"header", CHOICE(data.header, answer_names), FIXED,
     "whether a table's first row names its columns"},
    {"encoding", TEXT(data.encoding), FIXED,
     "a table's text encoding, if not UTF-8, as iconv names it"},
    {"image_size", INTEGER(data.image_size, 1, MAX_IMAGE_SIZE), FIXED,
     "side of the square that a folder's images are resized to"},
    {"crop", INTEGER(data.crop, 0, MAX_IMAGE_SIZE), FIXED,
     "random crop: shift training images by up to this many pixels"},
    {"resized_crop", NUMBER(data.resized_crop, 0, 1), FIXED,
     "enlarge a random part of each training image, of at least this share of its area"},
    {"cutout", INTEGER(data.cutout, 0, MAX_IMAGE_SIZE), FIXED,
     "blank a random square of each training image, with a side of this many pixels"},
    {"flip", CHOICE(data.flip, answer_names), FIXED, "mirror half of the training images"},
    {"context", INTEGER(data.context, 1, MAX_CONTEXT), FIXED, "tokens in a sample of text"},
    {"tokenizer", TEXT(data.tokenizer), FIXED, "for text: bytes, or a tokenizer.json"},
};

_Static_assert(COUNT_OF(settings_table) == SETTING_COUNT,
               "set SETTING_COUNT to the number of rows");

Settings settings_default(void)
{
    Settings settings = {
        .device = "auto",
        .precision = PRECISION_AUTO,
        .optimizer = OPTIMIZER_ADAM,
        .loss = LOSS_AUTO,
        .graph = 1,
        .verify = 1,
        .batch_size = 64,
        .epochs = 10,
        .accumulate = 1,
        .val_every = 1,
        .beta2 = ADAM_SECOND_BETA,
        .epsilon = OPTIMIZER_EPSILON,
        .smooth_l1_beta = 1,
        .rank_timeout = 600,
        .dropout_scale = 1,
        .val_split = DEFAULT_VALIDATION_SHARE,
        .shuffle = true,
    };
    settings_follow_optimizer(&settings);
    return settings;
}

bool setting_follows_optimizer(const Setting *setting)
{
    return text_find_name((const char *[]){"lr", "momentum", "weight_decay", NULL},
                          setting->name) >= 0;
}

void settings_follow_optimizer(Settings *settings)
{
    static const UpdateSettings defaults[] = {
        [OPTIMIZER_SGD] = {.rate = 1e-3},
        [OPTIMIZER_ADAM] = {.rate = 1e-3, .momentum = ADAM_FIRST_BETA},
        [OPTIMIZER_ADAMW] = {.rate = 1e-3, .momentum = ADAM_FIRST_BETA, .weight_decay = 1e-2},
        [OPTIMIZER_RMSPROP] = {.rate = 1e-2},
        [OPTIMIZER_MUON] = {.rate = 1e-3, .momentum = 0.95, .weight_decay = 0.1},
    };
    const UpdateSettings *usual = &defaults[settings->optimizer];
    if (!settings_given(settings, "lr")) {
        settings->lr = usual->rate;
    }
    if (!settings_given(settings, "momentum")) {
        settings->momentum = usual->momentum;
    }
    if (!settings_given(settings, "weight_decay")) {
        settings->weight_decay = usual->weight_decay;
    }
}

UpdateSettings settings_for_update(const Settings *settings, double rate, int64_t number)
{
    return (UpdateSettings){
        .optimizer = (Optimizer)settings->optimizer,
        .rate = rate,
        .momentum = settings->momentum,
        .beta2 = settings->beta2,
        .epsilon = settings->epsilon,
        .weight_decay = settings->weight_decay,
        .clip_norm = settings->clip_norm,
        .number = number,
    };
}
