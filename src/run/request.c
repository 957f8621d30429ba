#include "run/request.h"

static bool parse_edit(const Request *request, Command *command, Error *error)
{
    command->setting = setting_find_live(text_or_empty(request->key), error);
    if (!command->setting) {
        return false;
    }

    return TEXT_COPY(command->value, text_or_empty(json_string_value(request->value))) ||
           error_input(error, "the value for %s is too long", command->setting->name);
}

bool request_parse(const NamedDiagnostic *diagnostics, const Request *request, Command *command,
                   Error *error)
{
    static const char *const names[] = {
        [COMMAND_SET] = "set",       [COMMAND_SAVE] = "save",       [COMMAND_STOP] = "stop",
        [COMMAND_REWIND] = "rewind", [COMMAND_RECOVER] = "recover", [COMMAND_INSPECT] = "inspect",
        [COMMAND_CANCEL] = "cancel",
    };
    const char *name = request->command;
    for (int kind = 0; kind < COUNT_OF(names); kind++) {
        if (names[kind] && text_equal(names[kind], name)) {
            command->kind = (CommandKind)kind;
            return kind != COMMAND_SET || parse_edit(request, command, error);
        }
    }
    for (const NamedDiagnostic *named = diagnostics; named && named->name; named++) {
        if (text_equal(named->name, name)) {
            command->kind = COMMAND_DIAGNOSE;
            command->diagnostic = named->diagnostic;
            return true;
        }
    }
    return error_input(error, "unknown command '%.60s'", name);
}
