/* What the rule for products needs to know of the rule for epilogues. */
#ifndef BACKEND_CUDA_EPILOGUE_H
#define BACKEND_CUDA_EPILOGUE_H

#include "backend/cuda/context.h"

/* The barred engine that would have taken this product; or "". */
const char *epilogue_passed_over(const Context *context, const Node *product);

#endif
