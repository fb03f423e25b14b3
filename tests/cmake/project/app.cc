#include <cubind/cubind.h>

#include <iostream>

#include "pieces.h"

int main() {
  const cubind::Link link({author::kernels::Scale<int>()});
  std::cout << cubind::Client().Compile(link, "sm_90", cubind::Format::kPtx).data();
}
