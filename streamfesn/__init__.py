"""Streaming traffic forecasts and circuit fault labels, with echo state networks."""

from typing import TYPE_CHECKING

__all__ = ["forecast"]

if TYPE_CHECKING:
    from streamfesn.sheets.frames import forecast
else:

    def __getattr__(name):
        """The models take a second to load, which only their user should wait for."""
        if name != "forecast":
            raise AttributeError(f"module 'streamfesn' has no attribute {name!r}")
        from streamfesn.sheets.frames import forecast

        return forecast
