#include "cli/cli.h"

#include "base/builtin.h"

static const char *text_of(const YamlNode *node)
{
    return node ? node->text : "";
}

static json_t *describe_model(const Builtin *builtin, const YamlNode *root)
{
    return json_pack("{ssssssss}", "event", "model", "name", builtin->name, "description",
                     text_of(yaml_get(root, "description")), "dataset",
                     text_of(yaml_get(yaml_get(root, "train"), "dataset")));
}

static json_t *describe_dataset(const Builtin *builtin, const YamlNode *root)
{
    json_t *record = json_pack("{ssssss}", "event", "dataset", "name", builtin->name, "description",
                               text_of(yaml_get(root, "description")));
    Dataset dataset;
    Error error;
    DataRequest request = {
        .name = builtin->name, .validation_share = -1, .loss = LOSS_AUTO, .outline_only = true};
    bool available = dataset_load(&dataset, &request, &error);
    record_set_flag(record, "available", available);
    record_set_flag(record, "synthetic", dataset.synthetic);
    record_set_text(record, available ? "shape" : "why_not",
                    available ? shape_label(dataset.task.input).text : error.text);
    dataset_free(&dataset);
    return record;
}

static void print_entry(const json_t *record)
{
    const char *detail =
        record_is(record, "model") ? record_text(record, "dataset") : record_text(record, "shape");
    printf("  %-15s %-15s %s\n", record_text(record, "name"), *detail ? detail : "(missing)",
           record_text(record, "description"));
    if (*record_text(record, "why_not")) {
        printf("  %-31s %s\n", "", record_text(record, "why_not"));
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
            json_t *record = (i == 0 ? describe_model : describe_dataset)(builtin, document.root);
            if (arguments->json) {
                record_print(record, stdout);
            } else {
                print_entry(record);
            }
            json_decref(record);
            yaml_close(&document);
        }
    }
    return STATUS_DONE;
}
