#pragma once

#include <string>
#include <vector>

namespace cubind {

// Set for a process that works for a program, to that program's LibraryFolders joined with ':'.
inline constexpr char kLibraryFoldersVariable[] = "CUBIND_PROGRAM_LIBRARY_PATH";
std::vector<std::string> HandedLibraryFolders();

// Where the program would get NVRTC from, in order: the folder of one that it has loaded, and then
// LD_LIBRARY_PATH and the run paths, as the loader takes them. The library that holds `caller`
// counts before the main program. The system's own folders are left out.
std::vector<std::string> LibraryFolders(const void* caller);

}  // namespace cubind
