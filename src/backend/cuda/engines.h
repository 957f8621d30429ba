/* Describes a convolution to cuDNN, and goes through the engines that its heuristics offer. */
#ifndef BACKEND_CUDA_ENGINES_H
#define BACKEND_CUDA_ENGINES_H

#include "backend/cuda/gpu.h"

typedef cudnnBackendDescriptor_t Descriptor;

/* The unique IDs of a convolution's tensors. */
typedef enum {
    ROLE_INPUT,
    ROLE_WEIGHTS,
    ROLE_OUTPUT,
    ROLE_COUNT,
} Role;

/* The shapes' channels include their padding. */
typedef struct {
    Phrase name; /* node_problem() */
    const Rulings *barred;
    ProgramKey key;
    Pass pass;
    Shape input;
    Shape output;
    Window window;  /* with the same padding at both ends */
    int groups;     /* which cuDNN infers from the channels of the input and of a filter */
    bool is_planar; /* its tensors are NCHW, and not NHWC */
} ConvolutionProblem;

typedef struct {
    Descriptor plan;
    NodeReport report; /* its variant is its place among all that the heuristics offer */
    bool is_winograd;
} Candidate;

/* Owns every descriptor that it makes, the candidates' plans included. */
typedef struct {
    const Gpu *gpu;
    ConvolutionProblem problem;
    Error *error;
    bool failed;
    Descriptor *owned;
    int owned_count;
    Descriptor graph;
    Descriptor *configurations;
    int configuration_count;
    int next_configuration;
    int heuristics_asked;
    int configurations_seen;
    Label first_barred;
} EngineSearch;

void engines_open(EngineSearch *search, const Gpu *gpu, const ConvolutionProblem *problem,
                  Error *error);

/* The next engine that the precision, the mode and the bars allow, and that cuDNN can plan. False
 * when there is no other, or when the search has `failed`. */
bool engines_next(EngineSearch *search, Candidate *candidate);
void engines_close(EngineSearch *search);

/* In memory: `count` images of the shape. */
typedef struct {
    int64_t count;
    Shape shape;
} Images;

Images engines_images(const ConvolutionProblem *problem, Role role);
size_t engines_tensor_bytes(const ConvolutionProblem *problem, Role role);

/* Gives tensors their addresses. Returns NULL on failure, which engines_unbind() accepts. */
Descriptor engines_bind(int count, const int64_t *ids, void *const *pointers, void *workspace,
                        Error *error);
void engines_unbind(Descriptor operands);

/* cuDNN's own description of the card, for the caller to free; NULL if it gives none. */
json_t *engines_describe_card(const Gpu *gpu);

#endif
