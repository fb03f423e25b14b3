#pragma once

#include <sys/types.h>

#include "cubind/v1/cubind.pb.h"

// The program that this process works for, if it is an agent. Thread-safe.
namespace cubind {

// Makes servers know this process by another's id and command.
void NameClientAfter(pid_t program);
// That, or this process.
pid_t NamedProgram();

// Tells a server of the program, if one has been named.
void NameProgramIn(v1::BuildRequest& request);

// Between these two, the user's daemon need not upload a result before it answers. The second
// returns whether Connection::Flush is now owed, which it is only after a NoteSharedTierUsed.
void PromiseToFlush();
bool EndPromiseToFlush();
void NoteSharedTierUsed();

}  // namespace cubind
