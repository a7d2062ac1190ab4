"""Other brokers on loopback, each with the settings that we ship for it."""

import json
import os
from contextlib import ExitStack

from tests.support.live import ROOT, Broker, Process, free_port, is_listening, program, wait_for


class Nats(Broker):
    def __init__(self, folder):
        super().__init__(folder, [program("nats-server"), "-c", folder / "nats.conf"])
        (folder / "nats.conf").write_text(
            f"server_name: test\nlisten: 127.0.0.1:{free_port()}\njetstream {{ store_dir: '{folder}' }}\n"
            f"mqtt {{ listen: 127.0.0.1:{self.port} }}\n{(ROOT / 'deploy/nats/streamfesn.conf').read_text()}"
        )


class RabbitNode(Broker):
    def __init__(self, folder, name, peers, epmd_port, settings):
        erlang_port = free_port()
        env = os.environ | {
            "PATH": f"{os.path.dirname(program('erl'))}:{os.environ['PATH']}",  # noqa: PTH120
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": name,
            "RABBITMQ_DIST_PORT": str(erlang_port),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 -kernel inet_dist_use_interface {127,0,0,1}",
        }
        super().__init__(folder, [program("rabbitmq-server")], env=env)
        (folder / ".erlang.cookie").write_text("test")
        (folder / ".erlang.cookie").chmod(0o400)
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "users.json").write_text(json.dumps(_PREFIX_ONLY))
        lines = [
            "listeners.tcp = none",
            f"mqtt.listeners.tcp.1 = 127.0.0.1:{self.port}",
            f"load_definitions = {folder / 'users.json'}",
            "cluster_formation.peer_discovery_backend = classic_config",
            *(f"cluster_formation.classic_config.nodes.{n} = {peer}" for n, peer in enumerate(peers, 1)),
        ]
        (folder / "rabbitmq.conf").write_text("\n".join([*lines, settings, ""]))

    def await_listening(self):
        """Its port opens before it knows its users."""
        return self._started(lambda: "Server startup complete" in self.log, "RabbitMQ")


# Clients without a name log in as guest, who may here use only the topics under the prefix.
_GUEST = {"user": "guest", "vhost": "/"}
_PREFIX_ONLY = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": "guest", "password": "guest", "tags": []}],
    "permissions": [_GUEST | {"configure": ".*", "write": ".*", "read": ".*"}],
    "topic_permissions": [_GUEST | {"exchange": "amq.topic", "write": "^streamfesn", "read": "^streamfesn"}],
}


class RabbitCluster(ExitStack):
    def __init__(self, folder, size, settings=None):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self._port = free_port()
        command = [program("epmd"), "-address", "127.0.0.1", "-port", str(self._port)]
        self._epmd = Process(command, folder / "epmd.log")
        names = [f"node{n}@localhost" for n in range(size)]
        settings = (ROOT / "deploy/rabbitmq/streamfesn.conf").read_text() if settings is None else settings
        self.nodes = [RabbitNode(folder / name, name, names, self._port, settings) for name in names]

    def start(self):
        self.enter_context(self._epmd).spawn()
        wait_for(lambda: is_listening(self._port), "epmd")
        for node in self.nodes:
            self.enter_context(node).spawn()
        return [node.await_listening() for node in self.nodes]
