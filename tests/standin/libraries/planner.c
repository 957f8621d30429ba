/* Reaches past the stand-in's definitions to the real library. See planner.h. */
#include "planner.h"

#include "../runtime/state.h"

#include <dlfcn.h>
#include <sanitizer/lsan_interface.h>
#include <string.h>

#if CUDNN_VERSION < 90800
#error "The stand-in device needs cuDNN 9.8 or later, the first that can plan without a GPU."
#endif

/* A card as the real library holds it. Each is kept, since plans made for it may still be alive. */
struct described_card {
    cudnnBackendDescriptor_t device;
    char description[CARD_DESCRIPTION_BYTES];
    struct described_card *next;
};

int planner_overlook_leaks(void)
{
    WITH_ASAN(__lsan_disable());
    return 0;
}

void planner_watch_leaks(const int *overlooked)
{
    (void)overlooked;
    WITH_ASAN(__lsan_enable());
}

void *planner_find(const char *name)
{
    static void *library;
    if (!library) {
        library = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD);
    }
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        violation("%s is missing: link against the real cuDNN 9", name);
    }
    return function;
}

const struct planner *planner(void)
{
    static struct planner real;
    if (!real.create) {
        real = (struct planner){
            .create = planner_find("cudnnBackendCreateDescriptor"),
            .destroy = planner_find("cudnnBackendDestroyDescriptor"),
            .set = planner_find("cudnnBackendSetAttribute"),
            .get = planner_find("cudnnBackendGetAttribute"),
            .finalize = planner_find("cudnnBackendFinalize"),
        };
    }
    return &real;
}

cudnnStatus_t planner_describe_card(cudnnBackendDescriptor_t device)
{
    return planner()->set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                          strlen(state.card.description), state.card.description);
}

static cudnnStatus_t describe_device(cudnnBackendDescriptor_t *device)
{
    TRY(planner()->create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, device));
    TRY(planner_describe_card(*device));
    return planner()->finalize(*device);
}

static cudnnBackendDescriptor_t present_device(void)
{
    static struct described_card *cards;
    for (const struct described_card *card = cards; card; card = card->next) {
        if (strcmp(card->description, state.card.description) == 0) {
            return card->device;
        }
    }
    struct described_card *card = host_allocate(sizeof *card);
    if (describe_device(&card->device) != CUDNN_STATUS_SUCCESS) {
        violation("cuDNN %zu does not accept the description of %s; CUDNN_LOGLEVEL_DBG=2 "
                  "CUDNN_LOGDEST_DBG=stderr shows why",
                  cudnnGetVersion(), state.card.name);
    }
    memcpy(card->description, state.card.description, sizeof card->description);
    card->next = cards;
    cards = card;
    return card->device;
}

cudnnStatus_t planner_name_device(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t attribute)
{
    cudnnBackendDescriptor_t device = present_device();
    return planner()->set(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

static cudnnStatus_t read_facts(cudnnBackendDescriptor_t config, cudnnBackendDescriptor_t engine,
                                struct engine_facts *facts)
{
    int64_t count;
    *facts = (struct engine_facts){0};
    TRY(planner()->get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                       &count, &engine));
    TRY(planner()->get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count,
                       &facts->index));

    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    TRY(planner()->get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                       CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes));
    for (int64_t index = 0; index < count; index++) {
        facts->tensor_cores |= notes[index] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        facts->nondeterministic |= notes[index] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    }

    cudnnBackendBehaviorNote_t behaviours[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    TRY(planner()->get(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                       CUDNN_BEHAVIOR_NOTE_TYPE_COUNT, &count, behaviours));
    for (int64_t index = 0; index < count; index++) {
        facts->compiled_when_planned |=
            behaviours[index] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t planner_read_engine(cudnnBackendDescriptor_t config, struct engine_facts *facts)
{
    cudnnBackendDescriptor_t engine;
    TRY(planner()->create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
    const cudnnStatus_t status = read_facts(config, engine, facts);
    planner()->destroy(engine);
    return status;
}
