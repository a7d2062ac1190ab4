from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(config: Config = None, state_dir: StateDir = None) -> None:
    """Have the daemon read its streams' files again."""
    from streamfesn.daemon.control import order

    print(order(state_folder(config, state_dir), "reload", ""))
