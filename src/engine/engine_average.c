/* Evaluating with the average of the weights. */
#include "engine/orders.h"

bool crew_carry_exchange(Engine *engine, const Order *order, Error *error)
{
    (void)order;
    Backend *backend = engine->backend;
    const BackendCalls *calls = backend->calls;
    Range floats = {0, engine->job->model.store.trainable_floats};
    Block copies = {0};
    if (!engine_drain(engine, error) ||
        !block_allocate(&copies, 2 * (size_t)floats.end * sizeof(float),
                        "a copy of the averaged weights", error)) {
        return false;
    }
    float *weights = copies.data;
    float *average = weights + floats.end;
    bool exchanged = calls->read_parameters(backend, floats, weights, error) &&
                     calls->read_state(backend, STATE_AVERAGE, average, error) &&
                     calls->write_parameters(backend, floats, average, error) &&
                     calls->write_state(backend, STATE_AVERAGE, weights, error);
    block_free(&copies);
    return exchanged;
}

bool engine_exchange_average(Engine *engine, Error *error)
{
    Order order = {.kind = ORDER_EXCHANGE_AVERAGE};
    if (!position_has_average(&engine->position)) {
        return true;
    }
    bool exchanged = crew_is_led(engine) ? crew_order(engine, &order, error)
                                         : crew_carry_exchange(engine, &order, error);
    if (!exchanged) {
        error->kind = ERROR_FAILED; /* so that nothing goes on with the wrong weights */
    }
    return exchanged;
}
