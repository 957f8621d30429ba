/* A cache file is the pixels, one byte for each image file, and a checksum of the files' names,
 * sizes and times. There is one for each folder, size and set of rules, so a changed folder
 * replaces its own. */
#include "data/images/cache.h"

#include "base/digest.h"
#include "data/cache_file.h"

#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 8 << 20,
    MAX_NAMED_BROKEN = 10
};

typedef struct {
    Loader *loader;
    const ImageRules *rules;
    char *const *paths;
    int count;
    int side;
    size_t image_bytes;
    uint8_t stamp[MD5_DIGEST_SIZE];
} Cache;

static void take_stamp(Cache *cache, const PictureFiles *files)
{
    Digest digest = digest_start();
    for (int i = 0; i < cache->count; i++) {
        struct stat status = {0};
        stat(cache->paths[i], &status);
        int64_t facts[] = {status.st_size,         status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                           (int64_t)status.st_ino, status.st_mode,        cache->side};
        digest_add_text(&digest, picture_files_name(files, cache->paths[i]));
        digest_add(&digest, facts, sizeof facts);
    }
    digest_finish(&digest, cache->stamp);
}

static bool take_if_current(const Cache *cache, MappedFile file, DecodedImages *images)
{
    size_t trailer = (size_t)cache->count + sizeof cache->stamp;
    if (file.size < trailer) {
        return false;
    }
    *images = (DecodedImages){file.data, file.data + file.size - trailer};
    size_t usable = 0;
    for (int i = 0; i < cache->count; i++) {
        usable += images->states[i] != IMAGE_BROKEN;
    }
    return memcmp(images->states + cache->count, cache->stamp, sizeof cache->stamp) == 0 &&
           usable * cache->image_bytes + trailer == file.size;
}

static ImageState decode(const Cache *cache, int index, uint8_t *pixels, Error *error)
{
    Square square = {.side = cache->side, .pixels = pixels};
    if (!cache->rules->load(cache->paths[index], &square, error)) {
        return IMAGE_BROKEN;
    }
    return square.lost_transparency ? IMAGE_LOST_TRANSPARENCY : IMAGE_DECODED;
}

static bool decode_into(void *writer, FILE *stream)
{
    const Cache *cache = writer;
    int chunk = (int)larger(64, CHUNK_BYTES / (int64_t)cache->image_bytes);
    Block pixels;
    bool going = block_allocate(&pixels, (size_t)smaller(chunk, cache->count) * cache->image_bytes,
                                "decoding images", cache->loader->error);
    uint8_t *states = memory_new((size_t)cache->count, 1);

    for (int first = 0; going && first < cache->count; first += chunk) {
        int count = (int)smaller(chunk, cache->count - first);
#pragma omp parallel for schedule(dynamic)
        for (int i = 0; i < count; i++) {
            Error trouble;
            states[first + i] =
                decode(cache, first + i, (uint8_t *)pixels.data + i * cache->image_bytes, &trouble);
            /* That is no fault of the image, and must not be remembered as one. */
            if (states[first + i] == IMAGE_BROKEN && trouble.kind == ERROR_MEMORY) {
#pragma omp critical
                going = error_memory(cache->loader->error, "%s: %s; try fewer --threads",
                                     cache->paths[first + i], trouble.text);
            }
        }
        for (int i = 0; i < count; i++) {
            fwrite((uint8_t *)pixels.data + i * cache->image_bytes, cache->image_bytes,
                   states[first + i] != IMAGE_BROKEN, stream);
        }
        going = going &&
                loader_progress(cache->loader, "decoding", (double)(first + count) / cache->count);
    }
    fwrite(states, 1, (size_t)cache->count, stream);
    fwrite(cache->stamp, 1, sizeof cache->stamp, stream);
    free(states);
    block_free(&pixels);
    return going;
}

static bool map_or_build(Cache *cache, const char *path, DecodedImages *images)
{
    MappedFile file;
    if (loader_map(cache->loader, path, &file) && take_if_current(cache, file, images)) {
        return true;
    }
    CacheRecipe recipe = {path, "the decoded images", decode_into, cache};
    return cache_file_build(cache->loader, &recipe, &file) &&
           (take_if_current(cache, file, images) ||
            error_failed(cache->loader->error, "%s changed while it was being made", path));
}

/* The cache does not hold the cause, so the file is tried again. */
static Error why_broken(const Cache *cache, int index)
{
    Error cause = {.text = "it could not be read"};
    uint8_t *pixels = memory_new(cache->image_bytes, 1);
    decode(cache, index, pixels, &cause);
    free(pixels);
    return cause;
}

static int count_state(const Cache *cache, const DecodedImages *images, ImageState state)
{
    int count = 0;
    for (int i = 0; i < cache->count; i++) {
        count += images->states[i] == state;
    }
    return count;
}

static void report_broken(const Cache *cache, const DecodedImages *images)
{
    const char *outcome =
        cache->loader->request->for_prediction ? "gets no prediction" : "is left out";
    int broken = 0;
    for (int i = 0; i < cache->count; i++) {
        if (images->states[i] == IMAGE_BROKEN && ++broken <= MAX_NAMED_BROKEN) {
            loader_notice(cache->loader, "%s %s: %s", cache->paths[i], outcome,
                          why_broken(cache, i).text);
        }
    }
    if (broken > MAX_NAMED_BROKEN) {
        loader_notice(cache->loader, "%d more images cannot be used, and each %s",
                      broken - MAX_NAMED_BROKEN, outcome);
    }
}

static void report_transparency(const Cache *cache, const DecodedImages *images)
{
    for (int i = 0; i < cache->count; i++) {
        if (images->states[i] == IMAGE_LOST_TRANSPARENCY) {
            int count = count_state(cache, images, IMAGE_LOST_TRANSPARENCY);
            loader_notice(cache->loader,
                          "transparency is dropped from %s image%s, such as %s; the colours stored "
                          "under it show",
                          text_count(count).text, count > 1 ? "s" : "", cache->paths[i]);
            return;
        }
    }
}

static Path cache_path(const ImageJob *job)
{
    Path absolute = path_absolute(job->files->folder.text);
    uLong key = crc32_z(0, (const Bytef *)absolute.text, strlen(absolute.text));
    return path_format("%s/images/%08lx-%d-rules%d", path_cache_home().text, key, job->side,
                       job->rules->number);
}

bool image_cache_open(Loader *loader, const ImageJob *job, DecodedImages *images)
{
    const PictureFiles *files = job->files;
    Cache cache = {.loader = loader,
                   .rules = job->rules,
                   .paths = files->paths,
                   .count = files->count,
                   .side = job->side,
                   .image_bytes = (size_t)job->side * (size_t)job->side * PICTURE_CHANNELS};
    take_stamp(&cache, files);
    Path path = cache_path(job);
    if (!map_or_build(&cache, path.text, images)) {
        return false;
    }
    if (job->needs_some && count_state(&cache, images, IMAGE_BROKEN) == cache.count) {
        return error_input(loader->error, "%s has no image that can be used; for example, %s: %s",
                           files->folder.text, files->paths[0], why_broken(&cache, 0).text);
    }
    report_broken(&cache, images);
    report_transparency(&cache, images);
    return true;
}
