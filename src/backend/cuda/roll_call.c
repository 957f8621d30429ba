#include "backend/cuda/roll_call.h"

#include "base/memory.h"
#include "base/text.h"

typedef struct {
    int version; /* 0 if it has no NCCL */
    char why_none[512];
} Answer;

static const char *host_of(const Ranks *ranks, int rank)
{
    return ranks_place(ranks, rank)->host;
}

static bool check_answer(const Ranks *ranks, const Answer *answers, int rank, Error *error)
{
    const Answer *answer = &answers[rank];
    const char *host = host_of(ranks, rank);
    if (answer->version == 0) {
        return error_input(error, "rank %d on %s: %s", rank, host, answer->why_none);
    }
    if (answer->version != answers->version) {
        return error_input(error,
                           "rank %d on %s has NCCL %d, and rank 0 on %s has %d; give all the same "
                           "one with NNTUI_NCCL_LIBRARY",
                           rank, host, answer->version, host_of(ranks, 0), answers->version);
    }
    return true;
}

bool roll_call(Ranks *ranks, Nccl *nccl, Error *error)
{
    Answer own = {0};
    if (nccl_load(nccl, error)) {
        own.version = nccl->version;
    } else {
        TEXT_COPY(own.why_none, error->text);
    }

    Answer *answers = memory_new((size_t)ranks_count(ranks), sizeof *answers);
    bool going = ranks_gather(ranks, &own, sizeof own, answers, error);
    for (int rank = 0; going && rank < ranks_count(ranks); rank++) {
        going = check_answer(ranks, answers, rank, error);
    }
    free(answers);
    return going;
}
