#pragma once

#include "ahuber/core/options.hpp"
#include "ahuber/fit/huber_covariance.hpp"
#include "ahuber/fit/huber_mean.hpp"
