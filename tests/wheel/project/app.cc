// Exceptions cross from the wheel's library into this program's own C++ run time.

#include <cubind/cubind.h>

#include <exception>
#include <iostream>

int main() {
  const cubind::Client client;
  const cubind::Source good("k.cu", "__global__ void k() {}");
  if (!client.Compile(good, "sm_90").data().empty()) std::cout << "compiled\n";
  try {
    client.Compile(cubind::Source("k.cu", "oops"), "sm_90");
  } catch (const cubind::Error&) {
    std::cout << "caught, " << std::uncaught_exceptions() << " in flight\n";
  }
}
