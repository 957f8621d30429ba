#include "data/picture.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

#include <jpeglib.h>

#include <jerror.h>
#include <math.h>
#include <png.h>
#include <string.h>

typedef struct {
    int width;
    int height;
    int channels; /* 3, or 4 with alpha */
    Block pixels;
} Picture;

static bool allocate(Picture *picture, int64_t width, int64_t height, int channels, Error *error)
{
    *picture = (Picture){(int)width, (int)height, channels, {0}};
    return block_allocate(&picture->pixels, (size_t)(width * height * channels), "decoding it",
                          error);
}

static bool check_size(int64_t width, int64_t height, Error *error)
{
    return (larger(width, height) <= MAX_PICTURE_SIDE && width * height <= MAX_PICTURE_PIXELS) ||
           error_input(error, "it is %lld x %lld; the limits are %s pixels a side and %s in all",
                       (long long)width, (long long)height, text_count(MAX_PICTURE_SIDE).text,
                       text_count(MAX_PICTURE_PIXELS).text);
}

static bool decode_png(MappedFile file, Picture *picture, Error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    bool decoded = png_image_begin_read_from_memory(&image, file.data, file.size);
    if (decoded && !(check_size(image.width, image.height, error) &&
                     allocate(picture, image.width, image.height, 4, error))) {
        png_image_free(&image);
        return false;
    }
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB; /* narrow 16-bit values, and no more */
    image.format = PNG_FORMAT_RGBA;
    decoded = decoded && png_image_finish_read(&image, NULL, picture->pixels.data, 0, NULL);
    return decoded || error_input(error, "it is a broken PNG (%s)", image.message);
}

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    char message[JMSG_LENGTH_MAX];
} JpegTrouble;

static void jpeg_give_up(j_common_ptr decoder)
{
    JpegTrouble *trouble = (JpegTrouble *)decoder->err;
    trouble->manager.format_message(decoder, trouble->message);
    longjmp(trouble->escape, 1);
}

/* libjpeg only warns of a file that ends early, and paints the rest grey. */
static void jpeg_warn(j_common_ptr decoder, int level)
{
    int code = decoder->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER)) {
        jpeg_give_up(decoder);
    }
}

static bool read_jpeg(struct jpeg_decompress_struct *decoder, int side, Picture *picture,
                      Error *error)
{
    jpeg_read_header(decoder, TRUE);
    if (!check_size(decoder->image_width, decoder->image_height, error)) {
        return false;
    }
    /* Decoding at a fraction of the size is much quicker, and loses nothing that would be kept. */
    decoder->scale_num = decoder->scale_denom = 1;
    while (side > 0 && decoder->scale_denom < 8 &&
           smaller(decoder->image_width, decoder->image_height) / decoder->scale_denom >=
               4 * side) {
        decoder->scale_denom *= 2;
    }
    decoder->out_color_space = JCS_RGB;
    jpeg_start_decompress(decoder);
    if (!allocate(picture, decoder->output_width, decoder->output_height, PICTURE_CHANNELS,
                  error)) {
        return false;
    }
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = (JSAMPROW)picture->pixels.data +
                       (size_t)decoder->output_scanline * picture->width * PICTURE_CHANNELS;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    return true;
}

static bool decode_jpeg(MappedFile file, int side, Picture *picture, Error *error)
{
    struct jpeg_decompress_struct decoder = {0};
    JpegTrouble trouble;
    decoder.err = jpeg_std_error(&trouble.manager);
    trouble.manager.error_exit = jpeg_give_up;
    trouble.manager.emit_message = jpeg_warn;
    if (setjmp(trouble.escape)) {
        jpeg_destroy_decompress(&decoder);
        return error_input(error, "it is a broken JPEG, or no image (%s)", trouble.message);
    }
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, file.data, file.size);
    bool decoded = read_jpeg(&decoder, side, picture, error);
    jpeg_destroy_decompress(&decoder);
    return decoded;
}

static bool decode(const char *path, int side, Picture *picture, Error *error)
{
    *picture = (Picture){0};
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return false;
    }
    bool is_png = file.size >= 8 && png_sig_cmp(file.data, 0, 8) == 0;
    bool decoded =
        is_png ? decode_png(file, picture, error) : decode_jpeg(file, side, picture, error);
    file_unmap(&file);
    return decoded;
}

/* The source pixels under one result pixel, along one axis: a triangle as wide as the scaling. */
typedef struct {
    Range range;
    double centre;
    double radius;
} Footprint;

static Footprint footprint(int index, int side, int length, double scale)
{
    Footprint foot = {.centre = length / 2.0 + (index + 0.5 - side / 2.0) * scale,
                      .radius = fmax(scale, 1)};
    foot.range = (Range){larger(0, llround(foot.centre - foot.radius)),
                         smaller(length, llround(foot.centre + foot.radius))};
    return foot;
}

static float weight_at(const Footprint *foot, int64_t position)
{
    return (float)fmax(1e-6, 1 - fabs((double)position + 0.5 - foot->centre) / foot->radius);
}

static void blend_rows(const Picture *picture, const Footprint *down, float *row)
{
    int count = picture->width * picture->channels;
    float total = 0;
    for (int64_t y = down->range.begin; y < down->range.end; y++) {
        total += weight_at(down, y);
    }
    memset(row, 0, (size_t)count * sizeof(float));
    for (int64_t y = down->range.begin; y < down->range.end; y++) {
        const uint8_t *from = (const uint8_t *)picture->pixels.data + y * count;
        float weight = weight_at(down, y) / total;
#pragma omp simd
        for (int i = 0; i < count; i++) {
            row[i] += weight * (float)from[i];
        }
    }
}

static void resize(const Picture *picture, int side, uint8_t *pixels)
{
    double scale = (double)smaller(picture->width, picture->height) / side;
    float *row = memory_new((size_t)picture->width * (size_t)picture->channels, sizeof(float));
    for (int y = 0; y < side; y++) {
        Footprint down = footprint(y, side, picture->height, scale);
        blend_rows(picture, &down, row);
        for (int x = 0; x < side; x++) {
            Footprint across = footprint(x, side, picture->width, scale);
            float sums[PICTURE_CHANNELS] = {0};
            float total = 0;
            for (int64_t from = across.range.begin; from < across.range.end; from++) {
                float weight = weight_at(&across, from);
                total += weight;
                for (int channel = 0; channel < PICTURE_CHANNELS; channel++) {
                    sums[channel] += weight * row[from * picture->channels + channel];
                }
            }
            for (int channel = 0; channel < PICTURE_CHANNELS; channel++) {
                *pixels++ = (uint8_t)fminf(sums[channel] / total + 0.5f, 255);
            }
        }
    }
    free(row);
}

static void lay_on_white(const Picture *picture)
{
    uint8_t *pixel = picture->pixels.data;
    for (int64_t i = 0; picture->channels == 4 && i < (int64_t)picture->width * picture->height;
         i++, pixel += 4) {
        for (int channel = 0; pixel[3] < 255 && channel < PICTURE_CHANNELS; channel++) {
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255 + 255 - pixel[3]);
        }
    }
}

bool picture_load(const char *path, int side, uint8_t *pixels, Error *error)
{
    Picture picture;
    bool decoded = decode(path, side, &picture, error);
    if (decoded) {
        lay_on_white(&picture);
        resize(&picture, side, pixels);
    }
    block_free(&picture.pixels);
    return decoded;
}

int picture_shorter_side(const char *path)
{
    Picture picture;
    Error ignored;
    bool decoded = decode(path, 0, &picture, &ignored);
    block_free(&picture.pixels);
    return decoded ? (int)smaller(picture.width, picture.height) : 0;
}
