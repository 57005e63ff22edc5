"""The part of numba-cuda-mlir's `cuda` module that skdx uses, run on the CPU.

That library has no simulator. Each thread of a block is a greenlet that runs until it reaches a
barrier or a warp shuffle. New memory is filled with invalid values, and NumPy checks every index.
"""

import sys
from types import SimpleNamespace

import numpy as np
from greenlet import getcurrent, greenlet

WARP_SIZE = 32
threadIdx, blockIdx = SimpleNamespace(x=0), SimpleNamespace(x=0)
#: Tests change these. A result that depends on the order of the threads shows a missing barrier.
options = SimpleNamespace(reverse_threads=False, free_bytes=2**33)
_block = SimpleNamespace(size=0, shared_arrays={})


class DeviceArray(np.ndarray):
    def copy_to_device(self, source, stream):
        self[...] = source

    def copy_to_host(self, target=None, stream=None):
        target = np.empty(self.shape) if target is None else target
        assert target.flags.c_contiguous and target.shape == self.shape
        target[...] = self
        return target


class Kernel:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, configuration):
        block_count, _block.size, _ = configuration

        def launch(*arguments):
            arguments = [np.asarray(a) if isinstance(a, DeviceArray) else a for a in arguments]
            for blockIdx.x in range(block_count):
                _block.shared_arrays = {}
                with np.errstate(divide="ignore", invalid="ignore"):
                    _run_block(lambda _: self.function(*arguments))

        return launch


def _run_block(function):
    threads = [greenlet(function) for _ in range(_block.size)]
    replies, requests = dict.fromkeys(range(_block.size)), {}
    while replies:
        for threadIdx.x in sorted(replies, reverse=options.reverse_threads):
            requests[threadIdx.x] = threads[threadIdx.x].switch(replies[threadIdx.x])
        shuffles = {i: request for i, request in requests.items() if request and len(request) == 2}
        if shuffles:  # a KeyError means that a lane of the warp does not take part
            replies = {i: shuffles[source][0] for i, (_, source) in shuffles.items()}
        elif any(requests.values()):
            assert all(requests.values()), "some threads of the block do not reach a barrier"
            replies = dict.fromkeys(requests, any(request[0] for request in requests.values()))
        else:
            replies = {}


def _shuffle(value, source_lane):
    lane = threadIdx.x % WARP_SIZE
    source = threadIdx.x - lane + source_lane if 0 <= source_lane < WARP_SIZE else threadIdx.x
    return getcurrent().parent.switch((value, source))


def _allocate(shape, dtype):
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 99, dtype)


def _get_shared_array(shape, dtype):
    caller = sys._getframe(1)
    key = caller.f_code, caller.f_lineno
    if key not in _block.shared_arrays:
        _block.shared_arrays[key] = _allocate(shape, dtype)
    return _block.shared_arrays[key]


shared, local = SimpleNamespace(array=_get_shared_array), SimpleNamespace(array=_allocate)


def jit(function=None, *, device=False, **compiler_options):
    return (lambda device_function: device_function) if device else Kernel(function)


def syncthreads_or(predicate=False):
    return getcurrent().parent.switch((predicate,))


syncthreads = syncthreads_or


def shfl_up_sync(mask, value, distance):
    return _shuffle(value, threadIdx.x % WARP_SIZE - distance)


def shfl_down_sync(mask, value, distance):
    return _shuffle(value, threadIdx.x % WARP_SIZE + distance)


def shfl_xor_sync(mask, value, distance):
    return _shuffle(value, threadIdx.x % WARP_SIZE ^ distance)


def grid(dimension_count):
    return blockIdx.x * _block.size + threadIdx.x


def device_array(shape, dtype, stream):
    return _allocate(shape, dtype).view(DeviceArray)


def to_device(array):
    return array.copy().view(DeviceArray)


def stream():
    return SimpleNamespace(synchronize=lambda: None)


def event(timing):
    return SimpleNamespace(record=lambda stream: None, query=lambda: True)


def current_context():
    memory = SimpleNamespace(free=options.free_bytes)
    return SimpleNamespace(deallocations=[], get_memory_info=lambda: memory)
