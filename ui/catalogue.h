/* What there is to train, what the user has chosen of it, and what that choice would mean. */
#ifndef UI_CATALOGUE_H
#define UI_CATALOGUE_H

#include "engine/settings.h"
#include "ui/subprocess.h"

enum {
    CATALOGUE_SUBPROCESSES = 3
};

typedef struct {
    char *name; /* as the command line takes it */
    Phrase description;
} CatalogueEntry;

typedef struct {
    CatalogueEntry *items;
    int count;
    int selected;
} CatalogueList;

typedef struct {
    CatalogueList models;
    CatalogueList datasets;
    bool dataset_is_chosen;             /* otherwise it follows the model */
    bool model_is_chosen;               /* otherwise it follows the dataset, to a table and back */
    bool is_for_dataset[SETTING_COUNT]; /* a flag that was set for the selected dataset alone */
    Settings flags;
    Settings settings; /* the selected model's, under the flags */
    bool takes_text;   /* it is a language model */

    EventList outlines; /* from outline_job(): the last for each model and dataset */
    int64_t question;   /* counts changes of the flags; outlines say which they answer */
    Event *gpus;        /* from outline_gpus(); NULL until known */
    Event *progress;    /* of the outline that is being made; or NULL */
    Subprocess subprocesses[CATALOGUE_SUBPROCESSES];
} Catalogue;

/* Lists what is built in, at once. */
void catalogue_open(Catalogue *catalogue, const Settings *flags);
void catalogue_close(Catalogue *catalogue);

/* Starts looking at the GPUs, the current folder and the datasets; and stops. */
void catalogue_explore(Catalogue *catalogue);
void catalogue_rest(Catalogue *catalogue);

/* Takes in what has been found, and returns whether anything was. */
bool catalogue_pump(Catalogue *catalogue);

const char *catalogue_model(const Catalogue *catalogue);
const char *catalogue_dataset(const Catalogue *catalogue);

/* Of the selected model on a dataset; NULL until known. */
const OutlineEvent *catalogue_outline(const Catalogue *catalogue, int dataset);
bool catalogue_is_missing(const Catalogue *catalogue, int dataset); /* and can be fetched */
bool catalogue_is_on_table(const Catalogue *catalogue);

/* These add the name to the list if it is new. */
void catalogue_select_model(Catalogue *catalogue, const char *name);
void catalogue_select_dataset(Catalogue *catalogue, const char *name);

/* Selects a file or folder as the model or as the dataset, whichever it is; or hf:OWNER/NAME as
 * the model. */
bool catalogue_select_path(Catalogue *catalogue, const char *path, Error *error);
bool catalogue_set(Catalogue *catalogue, const Setting *setting, const char *text, Error *error);
void catalogue_unset(Catalogue *catalogue, const Setting *setting);

#endif
