"""Every stated limit on what a message may hold. Each lies well above real use."""

MAX_PAYLOAD_BYTES = 32 * 2**20  # 100,000 Telegraf metrics with a few tags take about half of this
MAX_NESTING = 16  # a Telegraf batch has four levels
MAX_BATCH = 250_000  # readings in a message: the largest networks' cells, all at once
MAX_ITEMS = 3_000_000  # fields and array elements in a message, which bounds the memory to parse it
MAX_SAMPLES = 1_000_000  # in a waveform: an oscilloscope's deep record
MAX_PROBES = 64  # in a response: a switch matrix's worth
MAX_META_BYTES = 4096  # it is kept with every test
MAX_NAME_LENGTH = 256  # characters in a cell, circuit, id or label; a 3GPP distinguished name fits

EARLIEST_TS = 946_684_800  # 2000-01-01: anything older is an unset clock or a wrong unit
MAX_AHEAD_SECONDS = 2 * 3600  # how fast a collector's clock may run
MAX_VALUE = 1e18  # an exabyte an hour; beyond it lie overflowed counters and "no data" markers
