// For tests that play the driver's caller.
#pragma once
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/simulator/api.h"

namespace tdl::testing {

inline const std::string ptx_header = ".version 7.0\n.target sm_80\n.address_size 64\n";

inline void succeed(CUresult result) { ASSERT_EQ(result, CUDA_SUCCESS); }

/// Makes a device's primary context current, free of the errors of earlier tests.
inline void use_device(CUdevice device) {
  CUcontext context = nullptr;
  succeed(cuInit(0));
  succeed(cuDevicePrimaryCtxReset_v2(device));
  succeed(cuDevicePrimaryCtxRetain(&context, device));
  succeed(cuCtxSetCurrent(context));
}

template <typename T>
CUdeviceptr to_device(const std::vector<T>& values) {
  CUdeviceptr address = 0;
  succeed(cuMemAlloc_v2(&address, values.size() * sizeof(T)));
  succeed(cuMemcpyHtoD_v2(address, values.data(), values.size() * sizeof(T)));
  return address;
}

template <typename T>
std::vector<T> from_device(CUdeviceptr address, std::size_t count) {
  std::vector<T> values(count);
  succeed(cuMemcpyDtoH_v2(values.data(), address, count * sizeof(T)));
  return values;
}

}  // namespace tdl::testing
