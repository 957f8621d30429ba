#include "torch/origin.h"

#include <stdlib.h>
#include <string.h>

#define FRAME_START "File \""
#define FRAME_LINE "\", line "

enum {
    TRACE_BYTES_READ = 1 << 14 /* from its end, where the innermost frames are */
};

/* The stack is "use,path,class;use,path,class", from the outermost. */
static void read_module(Origin *origin, const char *stack)
{
    const char *last = strrchr(stack, ';');
    last = last ? last + 1 : stack;
    const char *path = strchr(last, ',');
    const char *class_name = strrchr(last, ',');
    if (path == class_name) {
        return;
    }
    const char *dot = strrchr(class_name, '.');
    TEXT_FORMAT(origin->use.text, "%.*s", (int)(path - last), last);
    TEXT_FORMAT(origin->module, "%.*s", (int)(class_name - path - 1), path + 1);
    TEXT_COPY(origin->class_name.text, (dot ? dot : class_name) + 1);
    origin->is_pytorchs = text_starts_with(class_name + 1, "torch.nn.");
    text_make_printable(origin->module);
    text_make_printable(origin->class_name.text);
}

/* A frame is 'File "path", line 12, in forward', and perhaps its code on the next line. */
static void read_frame(Origin *origin, const char *path, const char *path_end)
{
    const char *slash = memrchr(path, '/', (size_t)(path_end - path));
    const char *backslash = memrchr(path, '\\', (size_t)(path_end - path));
    const char *name = slash ? slash + 1 : backslash ? backslash + 1 : path;
    const char *code = path_end + strcspn(path_end, "\n");
    code += strspn(code, "\n ");
    int length = text_starts_with(code, FRAME_START) ? 0 : (int)strcspn(code, "\n");
    origin->line = (int)clamped(strtoll(path_end + strlen(FRAME_LINE), NULL, 10), 0, INT32_MAX);
    TEXT_FORMAT(origin->source.text, "%.*s:%d%s%.*s", (int)smaller(path_end - name, 80), name,
                origin->line, length > 0 ? ": " : "", (int)smaller(length, 120), code);
    text_make_printable(origin->source.text);
}

static bool is_inside_pytorch(const char *path, const char *path_end)
{
    size_t length = (size_t)(path_end - path);
    return memmem(path, length, "torch/nn/", 9) || memmem(path, length, "torch\\nn\\", 9) ||
           memmem(path, length, "torch/_", 7) || memmem(path, length, "torch/fx/", 9);
}

Origin origin_of(const json_t *node)
{
    const json_t *metadata = json_object_get(node, "metadata");
    Origin origin = {0};
    read_module(&origin, record_text(metadata, "nn_module_stack"));
    bool has_own_frame = false;
    const char *path = record_text(metadata, "stack_trace");
    path += larger((int64_t)strlen(path) - TRACE_BYTES_READ, 0);
    while ((path = strstr(path, FRAME_START))) {
        path += strlen(FRAME_START);
        const char *path_end = strstr(path, FRAME_LINE);
        if (!path_end) {
            break;
        }
        bool is_own = !is_inside_pytorch(path, path_end);
        if (is_own || !has_own_frame) {
            read_frame(&origin, path, path_end);
        }
        has_own_frame |= is_own;
        path = path_end;
    }
    return origin;
}
