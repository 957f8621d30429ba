#include "engine/model_name.h"

#include "data/text/files.h"
#include "published/published.h"

#include <string.h>

#define HUB_SITE "huggingface.co/"

/* OWNER/NAME, where there is no such folder as OWNER, and NAME is not like a model's file. */
static bool looks_like_repository(const char *name)
{
    const char *slash = strchr(name, '/');
    return slash && slash == strrchr(name, '/') && slash[1] && !strchr("./~", *name) &&
           !file_exists(path_folder(name).text) && !yaml_is_file_name(name) &&
           !text_has_suffix(name, ".pt2");
}

/* Only the first two parts of `address` are the repository's name. */
static bool refuse_repository(const char *name, const char *address, Error *error)
{
    size_t length = strcspn(address, "/");
    length += address[length] == '/';
    length += strcspn(address + length, "/?#");
    return error_input(error,
                       "there is no file or folder called %s; for the model on Hugging Face, "
                       "write " REPOSITORY_PREFIX "%.*s",
                       name, (int)length, address);
}

static bool is_part_of_published(const char *name)
{
    return (text_equal(path_name(name), CONFIG_FILE) || text_has_suffix(name, ".safetensors") ||
            text_has_suffix(name, ".safetensors.index.json")) &&
           repository_is_meant(path_folder(name).text);
}

bool model_name_check(const char *name, Error *error)
{
    if (!file_exists(name)) {
        const char *site = strstr(name, HUB_SITE);
        return site ? refuse_repository(name, site + strlen(HUB_SITE), error)
                    : !looks_like_repository(name) || refuse_repository(name, name, error);
    }
    if (is_part_of_published(name)) {
        return error_input(error, "%s is only part of a model; give its folder, %s", name,
                           path_folder(name).text);
    }
    if (text_kind_of(name) == TEXT_RUNNING || text_is_evident(name)) {
        return error_input(error, "%s is data; name a model before it, such as tiny-gpt for text",
                           name);
    }
    return !dataset_looks_like_data(name) ||
           error_input(error, "%s is data; name a model before it, such as mlp or resnet18", name);
}
