"""What a `QuickDaemon` is forked from. Importing this alters the daemon, so no test does."""

import gc

from streamfesn.cli import build_app, main
from streamfesn.daemon import service, worker
from streamfesn.engine.settings import EngineSettings

__all__ = ["main"]

build_app()
service.warm_up(EngineSettings())
service.warm_up = lambda *_: None
worker._REPLAY_SECONDS, worker._SNAPSHOT_SHARE = 0.1, 1  # short replays, and kills in snapshots too
gc.freeze()
