"""Traffic tables: their layout, times and values."""
