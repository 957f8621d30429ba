/* Every key, in one table that drives input, the footer and the help. */
#ifndef UI_KEYS_H
#define UI_KEYS_H

#include "ui/app.h"

enum {
    STROKES_PER_BINDING = 8
};

typedef struct {
    int key;
    int argument; /* for the action */
} Stroke;

typedef struct {
    const char *group; /* a heading in the help; NULL continues the one above */
    const char *label;
    const char *hint;                /* for the footer; NULL leaves it out */
    const char *help;                /* NULL leaves it out */
    unsigned places;                 /* a bit for each Place */
    bool (*applies)(const App *app); /* NULL: always */
    void (*act)(App *app, int argument);
    Stroke strokes[STROKES_PER_BINDING];
} Binding;

/* Where two bindings apply, the earlier wins. The footer keeps this order. */
extern const Binding keys_table[];
extern const int keys_count;

bool binding_applies(const Binding *binding, const App *app);
void keys_press(App *app, int key);

#endif
