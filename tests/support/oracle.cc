// Makes the one call that is packed on its standard input, and writes the result to its output.

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <sstream>

#include "tests/support/compiler_calls.h"

int main() {
  std::ios::sync_with_stdio(false);
  std::ostringstream input;
  input << std::cin.rdbuf();
  // Some options make the libraries print.
  FILE* output = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const std::string result = Pack(MakeCall(cubind::test::UnpackCall(input.str())));
  std::fwrite(result.data(), 1, result.size(), output);
  // The libraries' destructors have nothing to save.
  _exit(std::fclose(output) == 0 ? 0 : 1);
}
