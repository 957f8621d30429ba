#include "data/text/files.h"

#include "data/images/folders.h"

#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FOLDER_DEPTH = 32,
    GLANCED_ENTRIES = 50,
};

#define ALSO_GZIPPED(suffix) suffix, suffix ".gz"

static const char *const plain_suffixes[] = {ALSO_GZIPPED(".txt"), ALSO_GZIPPED(".text"), NULL};
static const char *const markdown_suffixes[] = {ALSO_GZIPPED(".md"), NULL};
static const char *const lines_suffixes[] = {ALSO_GZIPPED(".jsonl"), ALSO_GZIPPED(".ndjson"), NULL};
static const char *const json_suffixes[] = {ALSO_GZIPPED(".json"), NULL};

TextKind text_kind_of(const char *path)
{
    if (name_has_suffix_in(path, lines_suffixes) || name_has_suffix_in(path, json_suffixes)) {
        return TEXT_DOCUMENTS;
    }
    return name_has_suffix_in(path, plain_suffixes) || name_has_suffix_in(path, markdown_suffixes)
               ? TEXT_RUNNING
               : NOT_TEXT;
}

/* The first few entries of a folder and of those inside it. */
typedef struct {
    int entries;
    int texts;
    int others;
    bool has_pictures;
} Glance;

static void glance_at(const char *folder, Glance *glance)
{
    Listing listing;
    Error ignored;
    file_list(&listing, folder, &ignored);
    for (int i = 0; i < listing.count && glance->entries < GLANCED_ENTRIES; i++) {
        Path path = path_join(folder, listing.names[i]);
        glance->entries++;
        if (file_is_folder(path.text)) {
            glance_at(path.text, glance);
        } else if (name_has_suffix_in(path.text, plain_suffixes) ||
                   name_has_suffix_in(path.text, lines_suffixes)) {
            glance->texts++;
        } else {
            glance->others += !name_has_suffix_in(path.text, markdown_suffixes);
            glance->has_pictures |= name_is_of_picture(path.text);
        }
    }
    listing_free(&listing);
}

bool text_is_evident(const char *path)
{
    if (!file_is_folder(path)) {
        return name_has_suffix_in(path, lines_suffixes) && file_exists(path);
    }
    Glance glance = {0};
    glance_at(path, &glance);
    return glance.texts > glance.others && !glance.has_pictures;
}

/* A folder's files are sorted into these. What is .json beside others is seldom data. */
typedef enum {
    PILE_RUNNING,
    PILE_LINES,
    PILE_JSON,
    PILE_OTHERS,
    PILE_COUNT,
} Pile;

typedef struct {
    Loader *loader;
    bool takes_any_name;
    struct stat excluded; /* the held-out part, which may lie inside the other */
    TextFiles piles[PILE_COUNT];
} Walk;

static Pile pile_of(const Walk *walk, const char *path)
{
    TextKind kind = text_kind_of(path);
    if (kind == TEXT_DOCUMENTS) {
        return name_has_suffix_in(path, lines_suffixes) ? PILE_LINES : PILE_JSON;
    }
    return kind == TEXT_RUNNING || walk->takes_any_name ? PILE_RUNNING : PILE_OTHERS;
}

static void add_file(TextFiles *files, const char *path, const struct stat *status)
{
    *APPEND(files->items, files->count) = (TextSource){memory_copy_text(path), status->st_size};
    files->bytes += status->st_size;
    int64_t facts[] = {status->st_size,         (int64_t)status->st_ino, status->st_mtim.tv_sec,
                       status->st_mtim.tv_nsec, status->st_ctim.tv_sec,  status->st_ctim.tv_nsec};
    digest_add_text(&files->identity, path_name(path));
    digest_add(&files->identity, facts, sizeof facts);
}

static bool visit(Walk *walk, const char *path, int depth);

static bool visit_folder(Walk *walk, const char *path, int depth)
{
    Loader *loader = walk->loader;
    if (depth > MAX_FOLDER_DEPTH) {
        return error_input(loader->error, "%s is more than %d folders deep; does a link loop?",
                           path, MAX_FOLDER_DEPTH);
    }
    Listing listing;
    bool going = file_list(&listing, path, loader->error) && loader_progress(loader, "listing", 0);
    for (int i = 0; going && i < listing.count; i++) {
        going = name_is_of_clutter(listing.names[i]) ||
                visit(walk, path_join(path, listing.names[i]).text, depth + 1);
    }
    listing_free(&listing);
    return going;
}

static bool visit(Walk *walk, const char *path, int depth)
{
    struct stat status = {0};
    Pile pile = pile_of(walk, path);
    if (stat(path, &status) != 0 && (pile != PILE_OTHERS || depth == 0)) {
        return error_input(walk->loader->error, "cannot read %s: %m", path);
    }
    if (depth > 0 && status.st_ino != 0 && status.st_ino == walk->excluded.st_ino &&
        status.st_dev == walk->excluded.st_dev) {
        return true;
    }
    if (S_ISDIR(status.st_mode)) {
        return visit_folder(walk, path, depth);
    }
    if (!S_ISREG(status.st_mode) && pile != PILE_OTHERS) {
        return error_input(walk->loader->error, "cannot read %s: it is not a regular file", path);
    }
    add_file(&walk->piles[pile], path, &status);
    return true;
}

static Pile choose_pile(const TextFiles piles[PILE_COUNT])
{
    Pile documents = piles[PILE_LINES].count > 0 ? PILE_LINES : PILE_JSON;
    const TextFiles *running = &piles[PILE_RUNNING];
    bool has_documents = documents == PILE_LINES && piles[documents].bytes > running->bytes;
    return has_documents || running->count == 0 ? documents : PILE_RUNNING;
}

static void notice_left_out(const Walk *walk, const char *folder, Pile chosen)
{
    int count = 0;
    const char *example = NULL;
    for (Pile pile = 0; pile < PILE_COUNT; pile++) {
        if (pile != chosen && walk->piles[pile].count > 0) {
            count += walk->piles[pile].count;
            example = example ? example : walk->piles[pile].items[0].path;
        }
    }
    static const char *const taken[PILE_COUNT] = {"running text", "JSON lines", "JSON", ""};
    if (count > 0) {
        loader_notice(walk->loader, "%s is read as %s, which leaves out %s file%s, such as %s",
                      folder, taken[chosen], text_count(count).text, count > 1 ? "s" : "", example);
    }
}

static void notice_held_out_name(Loader *loader, const TextFiles *files)
{
    bool has_training = false;
    const char *held_out = NULL;
    for (int i = 0; i < files->count; i++) {
        const char *path = files->items[i].path;
        Path folder = path_folder(path);
        const char *folder_name =
            strlen(folder.text) > strlen(files->path) ? path_name(folder.text) : "";
        has_training |= name_is_of_training(path_name(path)) || name_is_of_training(folder_name);
        if (name_is_of_held_out(path_name(path)) || name_is_of_held_out(folder_name)) {
            held_out = path;
        }
    }
    if (files->count > 1 && has_training && held_out && !loader->request->preparation) {
        loader_notice(loader,
                      "%s is trained on like the rest; to hold it out, name it as 'test' in a "
                      "dataset's YAML",
                      held_out);
    }
}

bool text_files_list(Loader *loader, Part part, TextFiles *files)
{
    const char *path = part == PART_TRAIN ? loader->path.text : loader->held_out_path.text;
    Walk walk = {loader,
                 .takes_any_name = yaml_get(loader->yaml, "format") || !file_is_folder(path)};
    for (Pile pile = 0; pile < PILE_COUNT; pile++) {
        walk.piles[pile] = (TextFiles){path, pile == PILE_RUNNING ? TEXT_RUNNING : TEXT_DOCUMENTS,
                                       .identity = digest_start()};
    }
    if (part == PART_TRAIN) {
        stat(loader->held_out_path.text, &walk.excluded);
    }

    bool listed = visit(&walk, path, 0);
    Pile chosen = choose_pile(walk.piles);
    *files = walk.piles[chosen];
    listed = listed && (files->count > 0 ||
                        error_input(loader->error,
                                    "%s holds no .txt, .md or .jsonl file; 'format: text' in a "
                                    "dataset's YAML takes files of any name",
                                    path));
    if (listed) {
        notice_left_out(&walk, path, chosen);
    }
    if (listed && part == PART_TRAIN) {
        notice_held_out_name(loader, files);
    }
    for (Pile pile = 0; pile < PILE_COUNT; pile++) {
        if (pile != chosen) {
            text_files_free(&walk.piles[pile]);
        }
    }
    return listed;
}

void text_files_free(TextFiles *files)
{
    for (int i = 0; i < files->count; i++) {
        free(files->items[i].path);
    }
    free(files->items);
    *files = (TextFiles){0};
}
