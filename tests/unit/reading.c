#include "reading.h"

bool reading_try(Dataset *dataset, Path path, Error *error)
{
    DataRequest request = {.name = path.text, .loss = LOSS_CROSS_ENTROPY, .loss_is_firm = true};
    *dataset = (Dataset){0};
    return dataset_load(dataset, &request, error);
}

Dataset reading_load(Path path)
{
    Dataset dataset;
    Error error;
    expect_success(reading_try(&dataset, path, &error), &error);
    return dataset;
}

void reading_expect_refusal(Path path, const char *message)
{
    Dataset dataset;
    Error error;
    expect_refusal(reading_try(&dataset, path, &error), &error, message);
    dataset_free(&dataset);
}

float reading_value(const Dataset *dataset, int sample, int row, int channel)
{
    return samples_value(&dataset->parts[PART_TRAIN], sample, (Placement){0}, row, channel);
}
