// Programmatic dependent launch: on Hopper a kernel is scheduled while the one before it still runs.
#pragma once

namespace warpfuse::ptx {

// Waits until earlier work on the stream has ended and its writes are visible.
__device__ inline void waitForEarlierGrids() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel's blocks take their places, where they wait as above.
__device__ inline void admitNextGrid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Every kernel calls this before it touches global memory, because all use programmatic dependent launch.
__device__ inline void enterGrid() {
  waitForEarlierGrids();
  admitNextGrid();
}

}  // namespace warpfuse::ptx
