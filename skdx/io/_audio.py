"""WAV, RF64, W64, AIFF and FLAC, through libsndfile."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skdx.errors import InputError
from skdx.io._channel import TRUNCATED, Channel, ReadOptions, check_sample_count
from skdx.io._files import wrap_read_errors

_EXACT_IN_FLOAT32 = ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "FLOAT")
_CHUNK_SIZE_PATTERN = re.compile(
    r"^ *(RIF[FX]|riff|Riff size|FORM|data|SSND|Data Size) *: (\d+)(?: \(should be (\d+)\))?$",
    re.MULTILINE,
)


def read_audio(path: Path, options: ReadOptions) -> list[Channel]:
    import soundfile

    with soundfile.SoundFile(path) as file:
        check_sample_count(file.frames * file.channels)
        if _is_truncated(file.extra_info, file.format):
            raise InputError(TRUNCATED)
        if not file.frames or _has_undeclared_samples(file.extra_info, path):
            raise InputError(
                "The header was never finished: it does not declare all of the file's samples. "
                "The recorder was probably interrupted; record or export it again."
            )
        dtype = "float32" if file.subtype in _EXACT_IN_FLOAT32 else "float64"
        frame_count, channel_count, fs = file.frames, file.channels, float(file.samplerate)

    # Every channel asks for the same range in turn.
    @functools.lru_cache(maxsize=1)
    def read_frames(start: int, stop: int) -> np.ndarray:
        with wrap_read_errors(path, "audio"):
            frames = soundfile.read(path, start=start, stop=stop, dtype=dtype, always_2d=True)[0]
        if len(frames) < stop - start:
            raise InputError(TRUNCATED)
        return frames

    proxies: list[Any] = [
        _ChannelProxy(read_frames, index, frame_count, np.dtype(dtype))
        for index in range(channel_count)
    ]
    return [Channel(str(i), p if options.allows_proxy else p[:], fs) for i, p in enumerate(proxies)]


@dataclass(frozen=True)
class _ChannelProxy:
    """One channel of an audio file, which is decoded only when sliced."""

    read_frames: Callable[[int, int], np.ndarray]
    channel_index: int
    frame_count: int
    dtype: np.dtype

    def __len__(self) -> int:
        return self.frame_count

    def __getitem__(self, key: slice) -> np.ndarray:
        start, stop, _ = key.indices(self.frame_count)
        return self.read_frames(start, stop)[:, self.channel_index]


def _is_truncated(log: str, container: str) -> bool:
    """libsndfile reads the remains of a truncated file, and reports that only in its log."""
    chunks = _CHUNK_SIZE_PATTERN.findall(log)
    # The sample chunk decides, as truncated metadata is harmless. W64 and RF64 log only the total.
    for _, declared, actual in chunks[:1] if container in ("W64", "RF64") else chunks[-1:]:
        # A writer that cannot seek declares a size near the maximum of a 32-bit integer.
        is_streamed = container != "RF64" and int(declared) % 2**31 >= 0x7EFF0000
        return bool(actual) and int(declared) > int(actual) + 1 and not is_streamed
    return False


def _has_undeclared_samples(log: str, path: Path) -> bool:
    """Whether much of the file follows the sample chunk without being a chunk itself."""
    match = re.search(r"Unknown chunk marker \(\w+\) at position (\d+)", log)
    return match is not None and int(match[1]) < 0.9 * path.stat().st_size
