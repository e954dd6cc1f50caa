#pragma once

#include "common/cgroup.h"
