"""The state folder: the inbox, the ledger and the snapshots."""
