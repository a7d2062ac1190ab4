"""Messages in, messages out, state. No sockets, disk or clock."""
