/* How a model's conversations are laid out. Its special tokens say which layout it is. Its chat
 * template is never run: only the literal text that it adds is taken from it. */
#ifndef TEXT_LAYOUT_H
#define TEXT_LAYOUT_H

#include "text/added.h"

/* A turn is: opening, role, after_role, content, closing, after_turn. */
typedef struct {
    const char *opening;
    const char *after_role;
    const char *closing;
    const char *after_turn;
    const char *start; /* the token before the first turn; NULL where the template decides */
    bool trims;        /* the spaces around a turn's content */
} TurnForm;

typedef struct {
    const TurnForm *form; /* NULL for a model with neither layout */
    int32_t start_token;  /* or NO_TOKEN */
    int32_t end_of_turn;
    char *default_system; /* for a conversation that begins with no system turn; or NULL */
    char *system_preface; /* before any content of that first turn; or NULL */
} ChatLayout;

/* `template` may be empty, and `bos_token` NO_TOKEN. */
ChatLayout layout_recognise(const AddedTokens *added, const char *template, int32_t bos_token);
void layout_free(ChatLayout *layout);

#endif
