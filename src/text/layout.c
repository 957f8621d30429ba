#include "text/layout.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

enum {
    MOST_LITERALS_TRIED = 16
};

static const TurnForm forms[] = {
    {.opening = "<|im_start|>", .after_role = "\n", .closing = "<|im_end|>", .after_turn = "\n"},
    {.opening = "<|start_header_id|>",
     .after_role = "<|end_header_id|>\n\n",
     .closing = "<|eot_id|>",
     .after_turn = "",
     .start = "<|begin_of_text|>",
     .trims = true},
};

/* Where a model has the tokens of both, its template tells. */
static const TurnForm *choose_form(const AddedTokens *added, const char *template)
{
    const TurnForm *chosen = NULL;
    for (const TurnForm *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (added_find(added, form->opening) && added_find(added, form->closing) &&
            (!chosen || strstr(template, form->opening))) {
            chosen = form;
        }
    }
    return chosen;
}

static bool is_quote(char letter)
{
    return letter == '\'' || letter == '"';
}

/* The value of the Jinja string whose opening quote this is. */
static char *read_literal(const char *quote)
{
    TextBuffer value = {0};
    buffer_add_text(&value, "");
    for (const char *letter = quote + 1; *letter && *letter != *quote; letter++) {
        bool is_escaped = letter[0] == '\\' && letter[1];
        letter += is_escaped;
        buffer_add(&value, (TextSpan){is_escaped && *letter == 'n' ? "\n" : letter, 1});
    }
    return value.bytes;
}

/* The next string from `*rest` on that begins with `lead`, or that follows it; or NULL. */
static char *find_literal(const char **rest, const char *lead, bool follows_lead)
{
    for (const char *found = *rest; *found && (found = strstr(found + 1, lead));) {
        const char *quote = follows_lead ? found + strlen(lead) : found - 1;
        if (is_quote(*quote)) {
            *rest = found;
            return read_literal(quote);
        }
    }
    return NULL;
}

/* The content of a string that is one whole system turn. */
static char *find_default_system(const TurnForm *form, const char *template)
{
    Label lead = text_label("%ssystem", form->opening);
    Label head = text_label("%s%s", lead.text, form->after_role);
    char *content = NULL;
    char *literal = NULL;
    for (int i = 0; !content && i < MOST_LITERALS_TRIED &&
                    (literal = find_literal(&template, lead.text, false));
         i++) {
        if (text_starts_with(literal, head.text)) {
            const char *begin = literal + strlen(head.text);
            const char *end = strstr(begin, form->closing);
            content = end ? memory_format("%.*s", (int)(end - begin), begin) : NULL;
        }
        free(literal);
    }
    return content;
}

/* Llama 3.1 and later begin with two dates. Where the second would be today's, the one that the
 * template falls back on stands for it, so that ids do not change from day to day. */
static char *find_dates(const char *template)
{
    char *cutoff = find_literal(&(const char *){template}, "Cutting Knowledge Date: ", false);
    char *today = find_literal(&(const char *){template}, "set date_string = ", true);
    char *dates = cutoff && today ? memory_format("%sToday Date: %s\n\n", cutoff, today) : NULL;
    free(cutoff);
    free(today);
    return dates;
}

ChatLayout layout_recognise(const AddedTokens *added, const char *template, int32_t bos_token)
{
    const TurnForm *form = choose_form(added, template);
    ChatLayout layout = {.form = form, .start_token = NO_TOKEN, .end_of_turn = NO_TOKEN};
    if (!form) {
        return layout;
    }
    const AddedToken *start = form->start ? added_find(added, form->start) : NULL;
    if (start || strstr(template, "bos_token")) {
        layout.start_token = start ? start->id : bos_token;
    }
    layout.end_of_turn = added_find(added, form->closing)->id;
    layout.default_system = find_default_system(form, template);
    layout.system_preface = find_dates(template);
    if (layout.system_preface && !layout.default_system) {
        layout.default_system = memory_copy_text("");
    }
    return layout;
}

void layout_free(ChatLayout *layout)
{
    free(layout->default_system);
    free(layout->system_preface);
    *layout = (ChatLayout){0};
}
