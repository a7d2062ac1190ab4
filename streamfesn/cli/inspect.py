"""`streamfesn inspect`: how a file is read."""

from streamfesn.cli._options import Channel, Files, LabelColumn, traffic_flags
from streamfesn.files.options import FileOptions
from streamfesn.terminal import print_json


@traffic_flags
def command(files: Files, options: FileOptions, channel: Channel = None, label: LabelColumn = None) -> None:
    """Show, as JSON, how a traffic or waveform file is read."""
    from streamfesn.files.inspection import describe_traffic, describe_waveforms
    from streamfesn.files.waveforms.reader import holds_waveforms

    if holds_waveforms(files[0], options, channel or label):
        found = describe_waveforms(files, channel, options.encoding, label)
    else:
        found = describe_traffic(files, options)
    print_json(found, indent=2)
