// One fatbin, built offline, linked for this machine's GPU at run time.

#include "example.h"
#include "hello_fragments.h"

int main() {
  return example::Run([] {
    const cubind::Client client;
    const cubind::Link link({hello::Greet()});
    if (!cubind::HasGpu()) return example::BuildOnly(client, "hello", link);

    const std::string expected = "Hello, GPU!";
    const example::DeviceArray<char> text(expected.size());
    const auto greet = client.Load(link).Kernel<char*>("greet");
    greet.Launch(cubind::LaunchConfig(1, expected.size()), text.data());

    const std::vector<char> letters = text.ToHost();
    example::ExpectEqual(expected, std::string(letters.begin(), letters.end()), expected);
  });
}
