"""An embedded broker. amqtt speaks only MQTT 3.1.1 and does not redeliver, so it serves the demo alone."""

import asyncio
import logging
import socket
import threading

from amqtt.broker import Broker

from streamfesn.errors import InputError


def start_broker(port: int) -> int:
    """Serve on loopback until the process ends. Returns the port."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            port = int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(f"cannot use port {port}: {error.strerror}") from error
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    for chatty in ("amqtt", "asyncio", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> None:
        await Broker(config).start()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(start(), loop).result()
    return port
