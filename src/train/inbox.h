/* The ring that carries commands from the hub to the training thread. Only inbox_send() is for the
 * hub's thread. */
#ifndef TRAIN_INBOX_H
#define TRAIN_INBOX_H

#include "base/ring.h"
#include "train/events.h"

typedef struct {
    Ring ring;
    int wake; /* an eventfd, written with every command */
} Inbox;

/* Close it even if this fails, which it does for lack of file descriptors. */
bool inbox_open(Inbox *inbox);
void inbox_close(Inbox *inbox);

/* Fails only when hundreds of commands are waiting. */
bool inbox_send(Inbox *inbox, const Command *command);

bool inbox_take(Inbox *inbox, Command *command);

/* Looks at the command that has `depth` others before it, and leaves it there. */
bool inbox_peek(Inbox *inbox, size_t depth, Command *command);

/* Sleeps unless a command is waiting. It may wake with none. */
void inbox_wait(Inbox *inbox);

/* The same for at most so long. It returns false if the time ran out. */
bool inbox_wait_for(Inbox *inbox, int milliseconds);

#endif
