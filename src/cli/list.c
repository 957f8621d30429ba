#include "cli/cli.h"

#include "base/builtin.h"

static const char *text_of(const YamlNode *node)
{
    return node ? node->text : "";
}

static void print_entry(const char *name, const char *detail, const char *description)
{
    printf("  %-15s %-15s %s\n", name, detail && *detail ? detail : "(missing)",
           text_shown(description).text);
}

static void list_model(const Builtin *builtin, const YamlNode *root, bool as_json)
{
    ListedModelEvent model = {.name = builtin->name,
                              .description = text_of(yaml_get(root, "description")),
                              .dataset = text_of(yaml_get(yaml_get(root, "train"), "dataset"))};
    if (as_json) {
        cli_print(&(Event){EVENT_LISTED_MODEL, .listed_model = model});
    } else {
        print_entry(model.name, *model.dataset ? model.dataset : "(any text)", model.description);
    }
}

static void list_dataset(const Builtin *builtin, const YamlNode *root, bool as_json)
{
    Dataset dataset;
    Error error;
    DataRequest request = {
        .name = builtin->name, .validation_share = -1, .loss = LOSS_AUTO, .outline_only = true};
    bool available = dataset_load(&dataset, &request, &error);
    Label shape = available ? shape_label(dataset.task.input) : (Label){""};
    ListedDatasetEvent entry = {.name = builtin->name,
                                .description = text_of(yaml_get(root, "description")),
                                .available = available,
                                .synthetic = dataset.synthetic,
                                .shape = available ? shape.text : NULL,
                                .why_not = available ? NULL : error.text};
    dataset_free(&dataset);
    if (as_json) {
        cli_print(&(Event){EVENT_LISTED_DATASET, .listed_dataset = entry});
        return;
    }
    print_entry(entry.name, entry.shape, entry.description);
    if (entry.why_not) {
        printf("  %-31s %s\n", "", text_shown(entry.why_not).text);
    }
}

int command_list(const Arguments *arguments)
{
    const Builtin *lists[] = {builtin_models, builtin_datasets};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        if (!arguments->json) {
            puts(i == 0 ? "Models, each with its own dataset:"
                        : "\nDatasets, each with the shape of a sample:");
        }
        for (const Builtin *builtin = lists[i]; builtin->name; builtin++) {
            YamlDocument document;
            Error error;
            if (!builtin_parse(builtin, &document, &error)) {
                return cli_fail(&error);
            }
            (i == 0 ? list_model : list_dataset)(builtin, document.root, arguments->json);
            yaml_close(&document);
        }
    }
    return STATUS_DONE;
}
