# A live run in four containers: docker compose -f docker/compose.yaml up --build
name: cosim

x-cosim: &cosim
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true

x-after-broker: &after-broker
  broker:
    condition: service_healthy

services:
  broker:
    image: eclipse-mosquitto:2
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
    ports:
      - 127.0.0.1:1883:1883 # for subscribers, and for agents on this machine
    healthcheck:
      test: [CMD, mosquitto_sub, -h, 127.0.0.1, -p, "1883", -t, health, -E]
      interval: 2s

  # It has no health check and no published port: TraCI has no password, and a test connection to its port ends the simulation.
  sumo:
    <<: *cosim
    command: python simulate.py town --remote-port 8813 --begin 25200 --no-step-log --no-warnings
    volumes:
      - cache:/home/cosim/cache

  controller:
    <<: *cosim
    command: >-
      cosim live --connect sumo:8813 --begin 07:15 --end 09:00 --trips 20
      --agent remote:name=learner --agent free-flow --broker mqtt://broker:1883 --run demo
    volumes:
      - cache:/home/cosim/cache # contains SUMO's network file
      - runs:/home/cosim/runs
    depends_on:
      <<: *after-broker
      sumo:
        condition: service_started

  # It shares no volume: it receives the network over the broker.
  agent:
    <<: *cosim
    command: cosim agent pooled --broker mqtt://broker:1883 --run demo --name learner
    depends_on: *after-broker

volumes:
  cache:
  runs:
