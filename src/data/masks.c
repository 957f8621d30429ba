#include "data/masks.h"

#define COLOURS_KEY "mask_colours"
#define BLURRED_KEY "mask_is_blurred"

enum {
    WHITE = UINT8_MAX,
    COLOUR_CHANNELS = 3, /* a fourth is opacity, which says nothing of the class */
    GREY_TO_COLOUR = 0x010101,
    MOST_COLOURS = 256,
    FEW_COLOURS = 32,
    LEAST_SHADE_GAP = 32, /* class numbers, even with some unused, lie closer than this */
    MOST_BLUR = 64,
    LEAST_BLURRED_WHITES = 4,
    LISTED_COLOURS = 8,
};

/* As 0xRRGGBB, in rising order. */
typedef struct {
    int colours[MOST_COLOURS];
    int count;
    bool overflows;
} Palette;

static int64_t pixel_count(const Samples *samples)
{
    return samples->count * shape_rows(samples->task.target);
}

static int colour_at(const Samples *samples, int64_t pixel)
{
    int channels = samples->task.target.channels;
    const float *values = samples->targets + pixel * channels;
    return channels == 1 ? (int)values[0] * GREY_TO_COLOUR
                         : (int)values[0] << 16 | (int)values[1] << 8 | (int)values[2];
}

static int level_of(int colour)
{
    return colour & WHITE;
}

static bool is_grey(int colour)
{
    return colour == level_of(colour) * GREY_TO_COLOUR;
}

static Label colour_name(int colour)
{
    return is_grey(colour) ? text_label("%d", level_of(colour)) : text_label("#%06x", colour);
}

static int compare_colours(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* -1 for a colour that it lacks. */
static int palette_find(const Palette *palette, int colour)
{
    const int *found =
        bsearch(&colour, palette->colours, (size_t)palette->count, sizeof colour, compare_colours);
    return found ? (int)(found - palette->colours) : -1;
}

static void palette_add(Palette *palette, int colour)
{
    if (palette_find(palette, colour) >= 0) {
        return;
    }
    if (palette->count == MOST_COLOURS) {
        palette->overflows = true;
        return;
    }
    palette->colours[palette->count++] = colour;
    qsort(palette->colours, (size_t)palette->count, sizeof colour, compare_colours);
}

static Palette find_palette(const Samples parts[PART_COUNT])
{
    Palette palette = {.count = 0};
    int last = -1;
    for (const Samples *samples = parts; samples < parts + PART_COUNT; samples++) {
        for (int64_t i = 0, count = pixel_count(samples); i < count && !palette.overflows; i++) {
            int colour = colour_at(samples, i);
            if (colour != last) {
                palette_add(&palette, colour);
            }
            last = colour;
        }
    }
    return palette;
}

static bool is_all_grey(const Palette *palette)
{
    bool all = !palette->overflows;
    for (int i = 0; i < palette->count; i++) {
        all = all && is_grey(palette->colours[i]);
    }
    return all;
}

/* 0 and 255 alone are the usual mask of two classes. */
static bool are_shades(const Palette *greys)
{
    bool has_middle = false;
    for (int i = 0; i < greys->count; i++) {
        int level = level_of(greys->colours[i]);
        if (i > 0 && level - level_of(greys->colours[i - 1]) < LEAST_SHADE_GAP) {
            return false;
        }
        has_middle |= level >= LEAST_SHADE_GAP && level < WHITE;
    }
    return has_middle && greys->count > 1;
}

static bool are_blurred(const Palette *greys)
{
    int blacks = 0;
    int whites = 0;
    for (int i = 0; i < greys->count; i++) {
        blacks += level_of(greys->colours[i]) < MOST_BLUR;
        whites += level_of(greys->colours[i]) > WHITE - MOST_BLUR;
    }
    return blacks > 0 && whites >= LEAST_BLURRED_WHITES && blacks + whites == greys->count;
}

static MaskKind kind_of_greys(const Palette *greys)
{
    return are_shades(greys) ? MASK_SHADES : are_blurred(greys) ? MASK_BLURRED : MASK_NONE;
}

static bool is_saved_as_picture(Shape shape, const Array *array)
{
    return shape.kind == SHAPE_IMAGE && array_holds_pixels(array) &&
           (shape.channels == 1 || shape.channels == COLOUR_CHANNELS ||
            shape.channels == COLOUR_CHANNELS + 1);
}

MaskKind mask_kind(const Samples parts[PART_COUNT], const Array *array)
{
    Shape shape = parts[PART_TRAIN].task.target;
    if (!is_saved_as_picture(shape, array)) {
        return MASK_NONE;
    }
    Palette palette = find_palette(parts);
    MaskKind kind = is_all_grey(&palette) ? kind_of_greys(&palette) : MASK_NONE;
    bool has_few_colours = shape.channels > 1 && palette.count <= FEW_COLOURS;
    return kind == MASK_NONE && has_few_colours ? MASK_COLOURS : kind;
}

/* ---- Decoding ---- */

static void keep_levels(Samples parts[PART_COUNT], bool sharpens)
{
    for (Samples *samples = parts; samples < parts + PART_COUNT; samples++) {
        float *labels = (float *)samples->targets;
        for (int64_t i = 0, count = pixel_count(samples); i < count; i++) {
            int level = level_of(colour_at(samples, i));
            labels[i] = (float)(!sharpens ? level : level > WHITE / 2 ? WHITE : 0);
        }
        samples->task.target.channels = 1;
    }
}

static bool number_colours(Loader *loader, const ArraySet sets[PART_COUNT], const Palette *palette)
{
    for (int part = 0; part < PART_COUNT; part++) {
        Samples *samples = &loader->dataset->parts[part];
        float *labels = (float *)samples->targets;
        for (int64_t i = 0, count = pixel_count(samples); i < count; i++) {
            int colour = colour_at(samples, i);
            int label = palette_find(palette, colour);
            if (label < 0) {
                return error_input(loader->error,
                                   "%s has the colour %s in row %lld (counting from 0), which "
                                   "stands for none of the run's classes",
                                   sets[part].targets.name, colour_name(colour).text,
                                   (long long)(i / shape_rows(samples->task.target)));
            }
            labels[i] = (float)label;
        }
        samples->task.target.channels = 1;
    }
    json_t *colours = json_array();
    for (int i = 0; i < palette->count; i++) {
        json_array_append_new(colours, json_integer(palette->colours[i]));
    }
    json_object_set_new(loader->dataset->preparation, COLOURS_KEY, colours);
    return true;
}

/* The classes are called after their colours, unless they were given names. */
static void announce_colours(Loader *loader, const Array *array, const Palette *palette)
{
    const YamlNode *named = yaml_get(loader->yaml, "classes");
    json_t *names = json_array();
    Phrase list = {""};
    for (int i = 0; i < palette->count; i++) {
        Label name = colour_name(palette->colours[i]);
        json_array_append_new(names, json_string(name.text));
        if (i <= LISTED_COLOURS) {
            TEXT_APPEND(list.text, "%s%s", i > 0 ? ", " : "",
                        i < LISTED_COLOURS ? name.text : "...");
        }
    }
    if (!named || named->kind != YAML_LIST) {
        json_object_set(loader->dataset->preparation, "classes", names);
    }
    json_decref(names);
    loader_notice(loader, "%s: each of its %s is taken for a class, in the order %s", array->name,
                  is_all_grey(palette) ? "shades" : "colours", list.text);
}

static bool take_colours(Loader *loader, const ArraySet sets[PART_COUNT], const Palette *palette,
                         int *classes)
{
    const Array *array = &sets[PART_TRAIN].targets;
    if (palette->overflows) {
        return error_input(loader->error,
                           "%s has more than %d colours, which is too many for classes; save masks "
                           "without JPEG or smoothing, or for pictures, use --loss mse",
                           array->name, MOST_COLOURS);
    }
    if (palette->count < 2 || (*classes > 0 && *classes != palette->count)) {
        return error_input(loader->error,
                           "%s must have a colour for each of %d classes, but has %d", array->name,
                           (int)larger(*classes, 2), palette->count);
    }
    *classes = palette->count;
    announce_colours(loader, array, palette);
    return number_colours(loader, sets, palette);
}

static void sharpen(Loader *loader)
{
    keep_levels(loader->dataset->parts, true);
    record_set_flag(loader->dataset->preparation, BLURRED_KEY, true);
}

static bool decode_as_before(Loader *loader, const ArraySet sets[PART_COUNT])
{
    Samples *parts = loader->dataset->parts;
    const json_t *earlier = loader->request->preparation;
    const json_t *colours = json_object_get(earlier, COLOURS_KEY);
    Palette palette = {.count = 0};
    for (size_t i = 0; i < json_array_size(colours); i++) {
        json_int_t colour = json_integer_value(json_array_get(colours, i));
        palette_add(&palette, (int)clamped(colour, 0, (int64_t)WHITE * GREY_TO_COLOUR));
    }
    if (colours) {
        return number_colours(loader, sets, &palette);
    }
    if (record_flag(earlier, BLURRED_KEY)) {
        sharpen(loader);
    } else if (parts[PART_TRAIN].task.target.channels > 1) {
        palette = find_palette(parts);
        if (is_all_grey(&palette)) {
            keep_levels(parts, false);
        }
    }
    return true;
}

/* Where enough classes are stated for it, a grey is its own class's number. */
static bool decode_anew(Loader *loader, const ArraySet sets[PART_COUNT], int *classes)
{
    Samples *parts = loader->dataset->parts;
    Palette palette = find_palette(parts);
    if (!is_all_grey(&palette)) {
        return take_colours(loader, sets, &palette, classes);
    }
    MaskKind kind = kind_of_greys(&palette);
    if (kind == MASK_SHADES && (*classes == 0 || *classes == palette.count)) {
        return take_colours(loader, sets, &palette, classes);
    }
    if (kind == MASK_BLURRED && *classes <= 2) {
        loader_notice(loader, "%s is black and white but for some noise, so it is rounded to those",
                      sets[PART_TRAIN].targets.name);
        sharpen(loader);
    } else {
        keep_levels(parts, false);
    }
    return true;
}

bool masks_decode(Loader *loader, const ArraySet sets[PART_COUNT], int *classes)
{
    const Samples *parts = loader->dataset->parts;
    for (int part = 0; part < PART_COUNT && parts[part].count > 0; part++) {
        if (!is_saved_as_picture(parts[part].task.target, &sets[part].targets)) {
            return true;
        }
    }
    return loader->request->preparation ? decode_as_before(loader, sets)
                                        : decode_anew(loader, sets, classes);
}

bool masks_have_palette(const json_t *preparation)
{
    return json_object_get(preparation, COLOURS_KEY) != NULL;
}

bool mask_is_rough(const Samples *samples, int classes)
{
    if (samples->task.target.kind != SHAPE_IMAGE || classes <= FEW_COLOURS) {
        return false;
    }
    int64_t count = pixel_count(samples);
    int64_t changes = 0;
    for (int64_t i = 1; i < count; i++) {
        changes += samples->targets[i] != samples->targets[i - 1];
    }
    return 3 * changes > count;
}
