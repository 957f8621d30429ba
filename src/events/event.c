#include "events/event.h"

#include "base/memory.h"

#include <string.h>

/* The members of a union all begin at the same place. */
const void *event_body(const Event *event)
{
    return &event->start;
}

Event *event_new(EventKind kind)
{
    Event *event = NEW(Event);
    event->kind = kind;
    return event;
}

Event *event_copy(const Event *event)
{
    if (!event) {
        return NULL;
    }
    Event *copy = event_new(event->kind);
    schema_copy(event_schemas[event->kind], event_body(event), &copy->start);
    return copy;
}

void event_free(Event *event)
{
    if (event) {
        schema_release(event_schemas[event->kind], &event->start);
        free(event);
    }
}

void event_keep(Event **slot, const Event *event)
{
    Event *copy = event_copy(event);
    event_free(*slot);
    *slot = copy;
}

const char *event_name(EventKind kind)
{
    return event_schemas[kind]->event;
}

const BranchPoint *event_branch_point(const Event *event)
{
    return event->kind == EVENT_RESUME   ? &event->resume.from
           : event->kind == EVENT_REWIND ? &event->rewind.from
                                         : NULL;
}

const EpochEvent *event_scores(const Event *event)
{
    return event->kind == EVENT_EPOCH        ? &event->epoch
           : event->kind == EVENT_VALIDATION ? &event->validation
                                             : NULL;
}

Event event_notice(const char *level, const char *text)
{
    return (Event){EVENT_NOTICE, .notice = {.level = level, .text = text}};
}

void event_list_add(EventList *list, const Event *event)
{
    list->items = memory_grow(list->items, (size_t)list->count, sizeof(Event *));
    list->items[list->count++] = event_copy(event);
}

void event_list_remove(EventList *list, int index)
{
    event_free(list->items[index]);
    list->count--;
    memmove(list->items + index, list->items + index + 1,
            (size_t)(list->count - index) * sizeof(Event *));
}

void event_list_free(EventList *list)
{
    for (int i = 0; i < list->count; i++) {
        event_free(list->items[i]);
    }
    free(list->items);
    *list = (EventList){0};
}

json_t *event_to_json(const Event *event)
{
    return schema_write(event_schemas[event->kind], event_body(event));
}

static EventKind kind_named(const char *name)
{
    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        if (text_equal(event_name(kind), name)) {
            return kind;
        }
    }
    return EVENT_UNKNOWN;
}

Event *event_from_json(const json_t *record)
{
    Event *event = event_new(kind_named(record_text(record, "event")));
    schema_read(event_schemas[event->kind], record, &event->start);
    return event;
}

char *event_line(const Event *event)
{
    json_t *record = event_to_json(event);
    char *line = record_line(record);
    json_decref(record);
    return line;
}

void event_print(const Event *event, FILE *stream)
{
    char *line = event_line(event);
    fprintf(stream, "%s\n", line);
    free(line);
}
