import sys

from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(config: Config = None, state_dir: StateDir = None) -> None:
    """Have the daemon read its streams' files again."""
    from streamfesn.daemon.control import order, unheard

    folder = state_folder(config, state_dir)
    print(result := order(folder, "reload", ""))
    for sentence in unheard(folder) if result == "done" else ():
        print(sentence, file=sys.stderr)
