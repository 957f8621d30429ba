/* Where in its author's Python a call was made. */
#ifndef TORCH_ORIGIN_H
#define TORCH_ORIGIN_H

#include "base/record.h"
#include "graph/parameters.h"

typedef struct {
    char module[MAX_NAME_LENGTH]; /* as named_modules() has it; "" for the model itself */
    Label use;                    /* tells one call of that module from the next */
    Label class_name;
    bool is_pytorchs; /* the class is one of torch.nn's */
    int line;
    Phrase source; /* "net.py:12: x = self.fc(x)", the innermost line outside PyTorch; or "" */
} Origin;

Origin origin_of(const json_t *node);

#endif
