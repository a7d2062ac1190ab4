"""`streamfesn inspect`: how a file is read."""

import sys

import msgspec

from streamfesn.cli._options import Channel, Files, traffic_flags
from streamfesn.files.options import FileOptions


@traffic_flags
def command(files: Files, options: FileOptions, channel: Channel = None) -> None:
    """Show, as JSON, how a traffic or waveform file is read."""
    from streamfesn.files.inspection import describe_traffic, describe_waveforms
    from streamfesn.files.waveforms.reader import holds_waveforms

    about_traffic = options.cell or options.time or options.value or options.time_format or options.sheet
    if channel or (not about_traffic and holds_waveforms(files[0], options.encoding)):
        found = describe_waveforms(files, channel, options.encoding)
    else:
        found = describe_traffic(files, options)
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(found)) + b"\n")
