"""What a `QuickDaemon` is forked from. Importing this alters the daemon, so no test does."""

import gc

from streamfesn.cli import build_app, main
from streamfesn.daemon import service, warm_up, worker
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings

__all__ = ["main", "service"]

build_app()
warm_up._forecast(Engine(EngineSettings()))
warm_up._classify(Engine(EngineSettings()))
worker.Worker.warm_up = lambda _: None
worker._REPLAY_SECONDS, worker._SNAPSHOT_SHARE = 0.1, 1  # short replays, and kills in snapshots too
gc.freeze()
