#pragma once

#include "ahuber/fit/fit.hpp"
#include "ahuber/fit/fit_path.hpp"
#include "ahuber/fit/fit_penalized.hpp"
#include "ahuber/fit/huber_covariance.hpp"
#include "ahuber/fit/huber_mean.hpp"
#include "ahuber/inference/infer.hpp"
