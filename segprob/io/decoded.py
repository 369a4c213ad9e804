"""What a file or an array stores, and what it declares about those numbers."""

from dataclasses import dataclass, replace

import numpy as np

from segprob.errors import InputError, check_size

# EXIF orientation: whether to mirror left to right, then how many quarter turns anticlockwise.
ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
MOST_COLOUR_CHANNELS = 4


@dataclass(frozen=True)
class Decoded:
    """values: (H, W, C), the stored numbers.

    visible: (H, W), false where the file declares no data or a transparent palette entry.
    alpha: whether the last channel is declared as opacity; None where nothing is declared.
    alpha_by_default: whether that is only what the writer declares for any four channels.
    table: (n, 3) colours for the values. display_table: whether it only serves for display.
    inverted: whether 0 is shown as white. lossy: whether the format alters values.
    """

    values: np.ndarray
    visible: np.ndarray | None = None
    alpha: bool | None = None
    alpha_by_default: bool = False
    table: np.ndarray | None = None
    display_table: bool = False
    inverted: bool = False
    lossy: bool = False

    def upright(self, orientation: int) -> "Decoded":
        mirror, turns = ORIENTATIONS.get(int(orientation), (0, 0))

        def turned(maps: np.ndarray) -> np.ndarray:
            return np.rot90(maps[:, ::-1] if mirror else maps, turns)

        visible = None if self.visible is None else turned(self.visible)
        return replace(self, values=turned(self.values), visible=visible)

    def coloured(self) -> "Decoded":
        """With the colour table applied, if there is one."""
        if self.table is None:
            return self
        colours = self.table.take(self.values[..., 0].astype(np.uint16), axis=0, mode="clip")
        return replace(self, values=colours, table=None)

    def without_alpha(self) -> "Decoded":
        """With the last channel taken as opacity: wholly transparent pixels are not visible."""
        opaque = self.values[..., -1] > 0
        visible = opaque if self.visible is None else opaque & self.visible
        return replace(self, values=self.values[..., :-1], visible=visible, alpha=False)


def channels_last(array: np.ndarray, usual_axis: int, channel_axis: int | None) -> np.ndarray:
    """(H, W, C) from an array that does not name its axes; its channels are on ``usual_axis``."""
    if array.dtype.kind not in "buif":
        raise InputError(f"an image holds real numbers, not {array.dtype}")
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim not in (2, 3):
        raise InputError(
            f"an image has 2 or 3 axes, not shape {array.shape}; "
            "pass several images to segment_many"
        )
    if array.ndim == 2:
        values = array[..., None]
    else:
        values = np.moveaxis(array, usual_axis if channel_axis is None else channel_axis, 2)
    height, width, channels = values.shape
    plain = channels <= MOST_COLOUR_CHANNELS or channels < min(height, width) or height == width
    if channel_axis is None and not plain:
        raise InputError(
            f"shape {array.shape} would be {height}×{width} pixels of {channels} channels, as "
            "arrays are (H, W, C) and tensors (C, H, W); say which axis holds the channels with "
            "channel_axis=0 or channel_axis=2, or pass a stack's slices one by one"
        )
    check_size(height, width, channels)
    return values
