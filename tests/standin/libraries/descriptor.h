/*
 * What the stand-in remembers of each backend descriptor, beside the real one that the caller
 * holds. A convolution's description passes by value from operation to graph, heuristics, engine,
 * configuration and plan, so that executing a plan needs nothing else.
 */
#ifndef STANDIN_DESCRIPTOR_H
#define STANDIN_DESCRIPTOR_H

#include "convolution.h"
#include "fusion.h"
#include "planner.h"

struct problem {
    struct described_tensor tensors[ROLE_COUNT];
    enum role output;
    struct window window;
    float alpha;
    float beta;
    const struct fusion *fusion; /* in place of a convolution; or null */
    int64_t rank; /* in the heuristics' results, which tells one engine's configurations apart */
};

struct variant_pack {
    int64_t id_count;
    int64_t pointer_count;
    int64_t unique_ids[MAX_PACK_ENTRIES];
    void *pointers[MAX_PACK_ENTRIES];
    void *workspace;
};

/* Each type of descriptor uses a few of these fields. */
struct descriptor {
    cudnnBackendDescriptorType_t type;
    int64_t serial; /* never used again, as an address may be */
    bool finalized;
    bool has_handle;
    bool has_description; /* a device descriptor that was given JSON */
    struct described_tensor tensor;
    struct operation operation;
    struct problem problem;
    struct engine_facts engine;
    int64_t workspace_bytes;
    struct variant_pack pack;
};

/* Notes an attribute that the real library has accepted, or refuses one that is not modelled. */
cudnnStatus_t descriptor_note(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                              cudnnBackendAttributeType_t type, int64_t count,
                              const void *elements);

#endif
