// The whole client API. docs/library.md is its manual.
#pragma once

#include "cubind/binary.h"
#include "cubind/client.h"
#include "cubind/embedded_fragment.h"
#include "cubind/embedded_headers.h"
#include "cubind/error.h"
#include "cubind/fragment_set.h"
#include "cubind/future.h"
#include "cubind/instantiate.h"
#include "cubind/kernel.h"
#include "cubind/launch_config.h"
#include "cubind/module.h"
#include "cubind/program.h"
