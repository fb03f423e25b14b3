#pragma once

#define CUBIND_EXPORT extern "C" __attribute__((visibility("default")))
