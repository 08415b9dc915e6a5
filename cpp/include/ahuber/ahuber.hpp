#pragma once

#include "ahuber/fit.hpp"
#include "ahuber/inference.hpp"
#include "ahuber/moments.hpp"
#include "ahuber/penalized.hpp"
