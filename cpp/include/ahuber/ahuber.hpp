#pragma once

#include "ahuber/core/options.hpp"
