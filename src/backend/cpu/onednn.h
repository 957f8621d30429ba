/* One pass of a convolution through oneDNN, on nntui's dense fp32 tensors.
 *
 * Where oneDNN wants an operand in another layout or in bf16, it is converted through the
 * workspace on each run. */
#ifndef BACKEND_CPU_ONEDNN_H
#define BACKEND_CPU_ONEDNN_H

#include "base/record.h"
#include "cpu/kernels.h"

/* Each stands for its gradient in the passes that read or write that instead. */
typedef enum {
    ONEDNN_INPUT,
    ONEDNN_OUTPUT,
    ONEDNN_WEIGHTS,
    ONEDNN_BIAS,
    ONEDNN_COUNT,
} OnednnOperand;

typedef struct {
    Product product; /* its tile is the batch */
    bool bias;
    bool relu;
    bool bf16;
    int implementation; /* 0 is oneDNN's first choice */
    int threads;
} OnednnRequest;

typedef struct OnednnProduct OnednnProduct;

OnednnProduct *onednn_create(const OnednnRequest *request, Error *error);
void onednn_destroy(OnednnProduct *product);

const char *onednn_name(const OnednnProduct *product);
size_t onednn_workspace_bytes(const OnednnProduct *product);
bool onednn_run(const OnednnProduct *product, float *const operands[ONEDNN_COUNT], char *workspace,
                Error *error);

/* Whether it finds AMX's matrix unit, and may use it. */
bool onednn_has_amx(void);

void onednn_describe(json_t *environment);

#endif
