#include "train/inbox.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    COMMAND_SLOTS = 256
};

bool inbox_open(Inbox *inbox)
{
    ring_init(&inbox->ring, COMMAND_SLOTS, sizeof(Command));
    inbox->wake = eventfd(0, EFD_CLOEXEC);
    return inbox->wake >= 0;
}

void inbox_close(Inbox *inbox)
{
    ring_free(&inbox->ring);
    close(inbox->wake);
}

bool inbox_send(Inbox *inbox, const Command *command)
{
    bool sent = ring_push(&inbox->ring, command);
    eventfd_write(inbox->wake, 1);
    return sent;
}

bool inbox_take(Inbox *inbox, Command *command)
{
    return ring_pop(&inbox->ring, command);
}

bool inbox_peek(Inbox *inbox, size_t depth, Command *command)
{
    return ring_peek(&inbox->ring, depth, command);
}

void inbox_wait(Inbox *inbox)
{
    Command waiting;
    eventfd_t count = 0;
    if (!inbox_peek(inbox, 0, &waiting)) {
        eventfd_read(inbox->wake, &count);
    }
}

bool inbox_wait_for(Inbox *inbox, int milliseconds)
{
    Command waiting;
    struct pollfd wake = {inbox->wake, POLLIN, 0};
    if (!inbox_peek(inbox, 0, &waiting) && poll(&wake, 1, milliseconds) <= 0) {
        return false;
    }
    inbox_wait(inbox);
    return true;
}
