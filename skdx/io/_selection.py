"""Selection of channels by name or index."""

import re
from collections.abc import Sequence

import numpy as np

from skdx.errors import InputError, format_truncated_list, suggest
from skdx.io._channel import Channel

ChannelSelection = str | int | Sequence[str | int] | None


def select_channels(channels: list[Channel], selection: ChannelSelection) -> list[Channel]:
    """Return the channels that `selection` names, in its order.

    None selects every waveform, provided that all come from one variable, group or sheet.
    """
    if selection is None:
        channels = [channel for channel in channels if not channel.is_excluded] or channels[:1]
        sources = dict.fromkeys(channel.source for channel in channels)
        if len(sources) > 1:
            raise InputError(
                f"The file holds several variables: {format_truncated_list(sources)}. Choose with "
                "channel= (--channel, or a channel column in the manifest).",
                parameter="channel",
            )
        return channels
    if isinstance(selection, str | int | np.integer):
        key = str(selection)
        selection = [key] if _find_matches(channels, key) else re.split(r"[,;|+]", key)
    if not len(selection):
        raise InputError("The list of channels is empty; name at least one.", parameter="channel")
    return [channel for key in selection for channel in _resolve_key(channels, str(key))]


def _resolve_key(channels: list[Channel], key: str) -> list[Channel]:
    matches = _find_matches(channels, key)
    if not matches:
        hint = suggest(key, [channel.name for channel in channels])
        raise InputError(f"The file has no channel {key!r}. {hint}", parameter="channel")
    if len(matches) == 1:
        return matches
    # Only the name of a variable, group, sheet or sensor may select several channels.
    folded_key = key.strip().casefold()
    sources = {channel.source.casefold() for channel in matches}
    if (len(sources) == 1 and sources.pop().endswith(folded_key)) or all(
        (channel.alias or "").casefold() == folded_key for channel in matches
    ):
        return select_channels(matches, None)
    names = [c.name if c.source in c.name else f"{c.source}/{c.name}" for c in matches]
    raise InputError(
        f"The channel {key!r} may be {format_truncated_list(names)}; pass one name or its index.",
        parameter="channel",
    )


def _find_matches(channels: list[Channel], key: str) -> list[Channel]:
    """Match the exact name, then ignoring case, then a short name, then the index."""
    key = key.strip()
    folded_key = key.casefold()
    for matches in (
        [c for c in channels if key in (c.name, c.source, f"{c.source}/{c.name}")],
        [c for c in channels if folded_key in (c.name.casefold(), c.source.casefold())],
        [c for c in channels if folded_key in _list_short_names(c)],
    ):
        if key and matches:
            return matches
    is_numbered = all(channel.name.isdecimal() for channel in channels)
    return channels[int(key) : int(key) + 1] if key.isdecimal() and not is_numbered else []


def _list_short_names(channel: Channel) -> set[str]:
    """Names without the unit or a prefix, so that ``DE_time`` matches ``X105_DE_time``."""
    name, source = channel.name.casefold(), channel.source.casefold()
    suffixes = {
        text[match.end() :]
        for text in (name, source)
        for match in re.finditer(r"[._/](?=\D)", text)
    }
    local_name = name.removeprefix(f"{source}/")
    without_unit = {re.sub(r"\s*[(\[].*", "", text) for text in (name, local_name)}
    return {local_name, (channel.alias or "").casefold(), *without_unit, *suffixes}
