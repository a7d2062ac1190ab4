"""The daemon's peer: a paho script with a reservoirpy model a cell. Argument: the port.

It works inside its callback, in one thread, and stores nothing.
"""

import json
import sys
from collections import defaultdict
from datetime import datetime

import paho.mqtt.client as mqtt

from benchmarks.speed.peers import Reservoirpy

models = defaultdict(Reservoirpy)


def forecast(cell, reading):
    hour = datetime.fromisoformat(reading["ts"]).hour
    yhat = models[cell].update(hour, reading["value"]).round(3).tolist()
    return {"cell": cell, "origin": reading["ts"], "yhat": yhat}


def on_message(client, _data, message):
    payload = json.loads(message.payload)
    if isinstance(payload, list):
        for start in range(0, len(payload), 1000):
            forecasts = [forecast(reading["cell"], reading) for reading in payload[start : start + 1000]]
            client.publish("streamfesn/forecasts", json.dumps(forecasts), qos=1)
    else:
        cell = message.topic.rpartition("/")[2]
        client.publish(f"streamfesn/forecast/{cell}", json.dumps(forecast(cell, payload)), qos=1, retain=True)


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
client.max_inflight_messages = 0  # or paho scans all that wait at each acknowledgement
client.on_connect = lambda *_: client.subscribe("streamfesn/traffic/#", qos=1)
client.on_subscribe = lambda *_: print("subscribed", flush=True)
client.on_message = on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
