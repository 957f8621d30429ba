#include "run/own_split.h"

/* The first of these settings that a flag has changed; or NULL. */
static const char *first_changed(const Trained *trained, const char *const *names)
{
    Settings stored = settings_default();
    Error ignored;
    settings_from_json(&stored, trained->run.description->settings, &ignored);
    for (; *names; names++) {
        if (settings_differ(&stored, &trained->job.settings, setting_find(*names, NULL))) {
            return *names;
        }
    }
    return NULL;
}

static bool has_same_data(const Trained *trained)
{
    const Dataset *dataset = &trained->job.dataset;
    const DataFingerprint *earlier = trained->run.description->fingerprint;
    DataFingerprint now = {dataset_fingerprint(dataset), dataset->train.count,
                           dataset->validation.count};
    return !earlier || fingerprints_match(earlier, &now);
}

Phrase why_split_differs(const Trained *trained, OptionalInteger checksum)
{
    static const char *const dividing[] = {"seed",  "val_split", "split",   "group",
                                           "folds", "fold",      "shuffle", NULL};
    static const char *const reading[] = {"header",     "separator", "decimal",
                                          "date_order", "encoding",  NULL};
    const char *name = trained->job.dataset.name;
    const char *flag = first_changed(trained, dividing);
    Phrase why = {""};
    if (flag) {
        OptionalInteger earlier = trained->run.description->basis.checksum;
        if (!earlier.is_present || earlier.value != checksum.value || !has_same_data(trained)) {
            TEXT_FORMAT(why.text, "%s divides %s anew", flag_for(flag).text, name);
        }
        return why;
    }
    if (!has_same_data(trained)) {
        TEXT_FORMAT(why.text, "%s has changed since the run began%s", name,
                    first_changed(trained, reading) ? ", or the flags read it otherwise" : "");
    }
    return why;
}
