/* Brings ranks together: starts them, sees that they have one job, and gives them rank 0's state.
 */
#include "backend/devices.h"
#include "base/digest.h"
#include "engine/environment.h"
#include "engine/orders.h"

static bool start_ranks(Job *job, Error *error)
{
    GpuList gpus;
    if (!gpu_list_parse(job->settings.devices, &gpus, error) || !gpu_list_settle(&gpus, error)) {
        return false;
    }
    /* The GPU check asks for a lone rank, to try NCCL on a machine with one card. */
    bool has_ranks = gpus.count > 1 || getenv("NNTUI_LONE_RANK");
    job->ranks = has_ranks ? ranks_spawn(gpus.count, error) : NULL;
    return !has_ranks || job->ranks;
}

/* Replicas must update with as many threads, so all take what the poorest has. */
static void choose_threads(Job *job)
{
    int cores = MAX_THREADS;
    for (int rank = 0; rank < ranks_count(job->ranks); rank++) {
        cores = (int)smaller(cores, ranks_place(job->ranks, rank)->cores);
    }
    if (!settings_given(&job->settings, "threads")) {
        job->settings.threads = larger(cores, 1);
    }
}

bool crew_gather(Job *job, const char *stored_run, Error *error)
{
    Settings *settings = &job->settings;
    if (*settings->devices && !text_equal(settings->device, "auto") &&
        !text_equal(settings->device, "cuda")) {
        return error_input(error, "give device %s or devices %s, not both", settings->device,
                           settings->devices);
    }
    if (!job->ranks && *settings->devices && !start_ranks(job, error)) {
        return false;
    }
    if (!job->ranks) {
        return true;
    }
    choose_threads(job);
    Briefing briefing = {path_format("%s", stored_run), *settings};
    return ranks_broadcast(job->ranks, &briefing, sizeof briefing, error);
}

/* ---- Comparing ---- */

typedef enum {
    TRAIT_BUILD,
    TRAIT_DEVICE,
    TRAIT_DATA,
    TRAIT_MODEL,
    TRAIT_COUNT,
} Trait;

typedef struct {
    Label traits[TRAIT_COUNT];
    char bus_id[32];
    bool declines; /* it could not load the job */
    ErrorKind kind;
    Passage cause;
} Identity;

static const struct {
    const char *name;
    const char *remedy;
} trait_words[TRAIT_COUNT] = {
    [TRAIT_BUILD] = {"another build of nntui", "install the same one on every host"},
    [TRAIT_DEVICE] = {"another kind of device",
                      "replicas would drift apart, so choose with --device or NNTUI_CPU_KERNELS"},
    [TRAIT_DATA] = {"other data", "every rank needs the whole dataset"},
    [TRAIT_MODEL] = {"another model", "give every rank the same files"},
};

static Label describe_model(const Model *model)
{
    Digest digest = digest_start();
    for (const Node *node = model->graph.nodes; node < model->graph.nodes + model->graph.node_count;
         node++) {
        Phrase details = {""};
        if (node->op->describe) {
            node->op->describe(node, &details);
        }
        digest_add_text(&digest, node->op->name);
        digest_add_text(&digest, details.text);
        digest_add_text(&digest, shape_label(node->outputs[0]->shape).text);
        digest_add(&digest, &node->attributes.activation, sizeof node->attributes.activation);
        digest_add(&digest, &node->attributes.rate, sizeof node->attributes.rate);
    }
    return text_label("%lld floats that train, checksum %.8s",
                      (long long)model->store.trainable_floats, digest_label(&digest).text);
}

static void identify(const Engine *engine, Identity *identity)
{
    const Device *device = &engine->backend->device;
    const Dataset *dataset = &engine->job->dataset;
    json_t *environment = environment_describe(NULL);
    identity->traits[TRAIT_BUILD] = text_label("%s", record_text(environment, "build"));
    identity->traits[TRAIT_DEVICE] =
        device->is_gpu ? text_label("a GPU of sm_%d", device->architecture)
                       : text_label("a CPU with %s", record_text(environment, "cpu_kernels"));
    identity->traits[TRAIT_DATA] =
        text_label("%u and %u samples, checksum %08x", dataset->train.count,
                   dataset->validation.count, dataset_fingerprint(dataset));
    identity->traits[TRAIT_MODEL] = describe_model(&engine->job->model);
    TEXT_COPY(identity->bus_id, device->bus_id);
    json_decref(environment);
}

static bool check_rank(const Ranks *ranks, const Identity *all, int rank, Error *error)
{
    const char *host = ranks_place(ranks, rank)->host;
    if (all[rank].declines) {
        error_set(error, all[rank].kind, "rank %d on %s: %s", rank, host, all[rank].cause.text);
        return false;
    }
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        if (!text_equal(all[rank].traits[trait].text, all[0].traits[trait].text)) {
            return error_input(error, "rank %d on %s has %s: %s, where rank 0 has %s; %s", rank,
                               host, trait_words[trait].name, all[rank].traits[trait].text,
                               all[0].traits[trait].text, trait_words[trait].remedy);
        }
    }
    for (int other = 0; other < rank && *all[rank].bus_id; other++) {
        if (text_equal(all[other].bus_id, all[rank].bus_id) &&
            text_equal(ranks_place(ranks, other)->host, host)) {
            return error_input(error,
                               "ranks %d and %d on %s have the same GPU; start one rank for each "
                               "GPU, or give --device cpu",
                               other, rank, host);
        }
    }
    return true;
}

static void notice_pinning(const Engine *engine)
{
    const Ranks *ranks = engine->job->ranks;
    int pinned = 0;
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        pinned += ranks_place(ranks, rank)->is_pinned;
    }
    if (pinned > 0) {
        progress_notice(
            &engine->progress,
            "%d of %d ranks are pinned to one core, although their hosts have more; give "
            "mpirun --bind-to none, or srun --cpus-per-task",
            pinned, ranks_count(ranks));
    }
}

bool crew_compare(Engine *engine, Error *error)
{
    Ranks *ranks = engine->job->ranks;
    if (!ranks) {
        return true;
    }
    Identity own = {.bus_id = ""};
    identify(engine, &own);
    Identity *all = memory_new((size_t)ranks_count(ranks), sizeof *all);
    bool alike = ranks_gather(ranks, &own, sizeof own, all, error);
    for (int rank = 1; alike && ranks_own(ranks) == 0 && rank < ranks_count(ranks); rank++) {
        alike = check_rank(ranks, all, rank, error);
    }
    free(all);
    notice_pinning(engine);
    return alike;
}

void crew_decline(Ranks *ranks, const Error *cause)
{
    Identity own = {.declines = true, .kind = cause->kind};
    TEXT_COPY(own.cause.text, cause->text);
    Identity *all = memory_new((size_t)ranks_count(ranks), sizeof *all);
    Error ignored;
    ranks_gather(ranks, &own, sizeof own, all, &ignored);
    free(all);
}

/* ---- Forming ---- */

bool crew_form(Engine *engine, Error *error)
{
    Ranks *ranks = engine->job->ranks;
    Backend *backend = engine->backend;
    if (!ranks) {
        return true;
    }
    engine->crew = NEW(Crew);
    *engine->crew =
        (Crew){.ranks = ranks,
               .nvml = backend->device.is_gpu ? nvml_open(backend->device.bus_id) : NULL,
               .predictions = memory_new(MAX_PREDICTIONS, sizeof(float))};
    bool unused = false;
    if (!crew_agree(engine, NULL, &unused, error)) {
        return false;
    }
    /* Loading takes as long as it takes. From here on, the ranks keep step. */
    ranks_set_timeout(ranks, engine->settings->rank_timeout);
    if (!backend->calls->join(backend, ranks, error)) {
        return false;
    }
    unsigned states = 1U << STATE_PARAMETERS | 1U << STATE_STATISTICS;
    states |= engine->position.updates > 0 ? 1U << STATE_OPTIMIZER : 0;
    return !crew_is_led(engine) ||
           crew_order(engine,
                      &(Order){ORDER_SHARE_STATE, .states = states, .includes_frozen = true},
                      error);
}

void crew_free(Crew *crew)
{
    if (crew) {
        nvml_close(crew->nvml);
        free(crew->predictions);
        free(crew);
    }
}
