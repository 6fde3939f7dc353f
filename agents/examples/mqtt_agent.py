"""An agent over MQTT that samples around each edge's mean time. Usage: python mqtt_agent.py mqtt://HOST RUN NAME"""

import json
import os
import random
import socket
import sys
from urllib.parse import urlsplit

import paho.mqtt.client as mqtt

url = urlsplit(sys.argv[1])
topic = {direction: f"cosim/v1/{sys.argv[2]}/{direction}/{sys.argv[3]}" for direction in ("to", "from")}
reply = {"session": None, "seq": 0, "client": os.urandom(16).hex()}  # the last reply; seq is 0 until acceptance
free_flow = []
learners = {}  # one for each pair and seed: its random generator, and each edge's sum and count


def handle_event(event):
    rng, statistics = learners.get(event.get("learner"), (None, None))
    if event["type"] == "network":
        free_flow.extend(event["free_flow"])  # the network arrives in chunks
    elif event["type"] == "learner_started":
        learners[event["learner"]] = (random.Random(f"{event['seed']} {event['pair']}"), [(t, 1) for t in free_flow])
    elif event["type"] == "edges_driven":
        for edge, time in zip(event["edges"], event["travel_times"], strict=True):
            statistics[edge] = (statistics[edge][0] + time, statistics[edge][1] + 1)
    elif event["type"] == "trip_requested":
        reply["costs"] = [total / count * rng.gauss(1, 0.2 / count**0.5) for total, count in statistics]


def on_message(mqttc, _, message):
    global reply
    try:
        batch = json.loads(message.payload)
    except ValueError:
        return
    match batch:
        case {"session": session, "seq": int(seq), "client": client, "events": list(events)}:
            is_ours = client == reply["client"]
            if (is_ours and session == reply["session"] and seq > reply["seq"]) if reply["seq"] else is_ours or not seq:
                reply = {"session": session, "seq": seq, "client": reply["client"]}
                for event in events if is_ours else ():
                    handle_event(event)
            if (session, seq) == (reply["session"], reply["seq"]):  # a duplicate gets the stored reply
                mqttc.publish(topic["from"], json.dumps(reply))
                if is_ours and events[-1]["type"] == "run_ended":
                    mqttc.disconnect()


mqttc = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
mqttc.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
mqttc.on_connect = lambda _, __, ___, rc, ____: sys.exit(str(rc)) if rc.is_failure else mqttc.subscribe(topic["to"])
mqttc.on_message = on_message
mqttc.username_pw_set(url.username, os.environ.get("COSIM_BROKER_PASSWORD"))
if url.scheme == "mqtts":
    mqttc.tls_set(os.environ.get("COSIM_BROKER_CA"))
mqttc.connect(url.hostname, url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme])
mqttc.loop_forever()
