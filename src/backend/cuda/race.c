#include "backend/cuda/race.h"

bool race_against(const Context *context, Trial present, Trial rival, const char *name,
                  Nominee *nominee)
{
    float present_milliseconds = 0;
    float rival_milliseconds = 0;
    bool timed = gpu_time(context->gpu, present, &present_milliseconds, context->error) &&
                 gpu_time(context->gpu, rival, &rival_milliseconds, context->error);
    if (timed && rival_milliseconds < present_milliseconds) {
        *nominee =
            (Nominee){text_label("%s", name), 1e-3 * (present_milliseconds - rival_milliseconds)};
    }
    return timed;
}
