"""The coming hours as a table: from a history, without a daemon, to a file or a frame."""
