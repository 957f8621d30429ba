#include "run/stored.h"

static const Field fingerprint_fields[] = {
    {"crc32", MEMBER(DataFingerprint, crc32), FIELD_INTEGER},
    {"train_samples", MEMBER(DataFingerprint, train_samples), FIELD_INTEGER},
    {"val_samples", MEMBER(DataFingerprint, val_samples), FIELD_INTEGER},
    {0},
};
const Schema fingerprint_schema = {NULL, sizeof(DataFingerprint), fingerprint_fields};

bool fingerprints_match(const DataFingerprint *a, const DataFingerprint *b)
{
    return a->crc32 == b->crc32 && a->train_samples == b->train_samples &&
           a->val_samples == b->val_samples;
}

static const Field description_fields[] = {
    {"format", MEMBER(RunDescription, format), FIELD_INTEGER},
    {"name", MEMBER(RunDescription, name), FIELD_TEXT},
    {"created", MEMBER(RunDescription, created), FIELD_NUMBER},
    {"host", MEMBER(RunDescription, host), FIELD_TEXT},
    {"model", MEMBER(RunDescription, model), FIELD_TEXT},
    {"published", MEMBER(RunDescription, published), FIELD_OPTIONAL_TEXT},
    {"dataset", MEMBER(RunDescription, dataset), FIELD_TEXT},
    {"loss_is_firm", MEMBER(RunDescription, loss_is_firm), FIELD_FLAG},
    {"weights", MEMBER(RunDescription, weights), FIELD_TEXT},
    {"save_weights", MEMBER(RunDescription, save_weights), FIELD_TEXT},
    {"settings", MEMBER(RunDescription, settings), FIELD_JSON},
    {"fingerprint", MEMBER(RunDescription, fingerprint), FIELD_OPTIONAL_OBJECT,
     &fingerprint_schema},
    {"weights_crc32", MEMBER(RunDescription, weights_crc32), FIELD_OPTIONAL_INTEGER},
    {"device", MEMBER(RunDescription, device), FIELD_OPTIONAL_TEXT},
    {"environment", MEMBER(RunDescription, environment), FIELD_JSON},
    {"preparation", MEMBER(RunDescription, preparation), FIELD_JSON},
    {"task", MEMBER(RunDescription, task), FIELD_JSON},
    {"", MEMBER(RunDescription, basis), FIELD_MERGED, &score_basis_schema},
    {"replays", MEMBER(RunDescription, replays), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema description_schema = {NULL, sizeof(RunDescription), description_fields};

static const Field status_fields[] = {
    {"state", MEMBER(StoredStatus, state), FIELD_TEXT},
    {"pid", MEMBER(StoredStatus, pid), FIELD_OPTIONAL_INTEGER},
    {"heartbeat", MEMBER(StoredStatus, heartbeat), FIELD_OPTIONAL_INTEGER},
    {"host", MEMBER(StoredStatus, host), FIELD_TEXT},
    {"ranks", MEMBER(StoredStatus, ranks), FIELD_INTEGER},
    {"step", MEMBER(StoredStatus, step), FIELD_INTEGER},
    {"progress", MEMBER(StoredStatus, progress), FIELD_NUMBER},
    {"edits", MEMBER(StoredStatus, edits), FIELD_INTEGER},
    {"last_epoch", MEMBER(StoredStatus, last_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"best_epoch", MEMBER(StoredStatus, best_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"keeps_best", MEMBER(StoredStatus, keeps_best), FIELD_FLAG},
    {0},
};
const Schema status_schema = {NULL, sizeof(StoredStatus), status_fields};

bool status_keeps_best(const StoredStatus *status)
{
    return status->keeps_best && status->best_epoch;
}

const EpochEvent *status_kept_epoch(const StoredStatus *status)
{
    return status_keeps_best(status) ? status->best_epoch : status->last_epoch;
}

bool views_save(Event *const views[EVENT_KIND_COUNT], const char *path, Error *error)
{
    json_t *object = json_object();
    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        if (views[kind]) {
            json_object_set_new(object, event_name(kind), event_to_json(views[kind]));
        }
    }
    bool saved = record_save(object, path, error);
    json_decref(object);
    return saved;
}

void views_read(const char *path, EventTaker *take, void *reader)
{
    Error ignored;
    json_t *object = record_load(path, &ignored);
    const char *kind = NULL;
    json_t *record = NULL;
    json_object_foreach (object, kind, record) {
        Event *view = event_from_json(record);
        take(reader, view);
        event_free(view);
    }
    json_decref(object);
}
