// An agent over MQTT that routes on each edge's mean time, starting from free flow. See docs/protocol.md.
//   npm install && node mqtt_agent.js mqtt://127.0.0.1 RUN NAME
import { readFileSync } from "node:fs";
import mqtt from "mqtt";

const [url, run, name] = process.argv.slice(2);
const clientId = crypto.randomUUID();
const learners = new Map(); // one for each pair and seed; they share nothing
const freeFlow = [];
let isAccepted, lastReply;

function handleEvent(event, reply) {
  const learner = learners.get(event.learner);
  switch (event.type) {
    case "network": // it arrives in chunks
      freeFlow.push(...event.free_flow);
      break;
    case "learner_started": // an agent that draws random numbers would seed them with event.seed and event.pair
      learners.set(event.learner, { sums: [...freeFlow], counts: freeFlow.map(() => 1) });
      break;
    case "edges_driven":
      event.edges.forEach((edge, i) => {
        learner.sums[edge] += event.travel_times[i];
        learner.counts[edge] += 1;
      });
      break;
    case "trip_requested":
      reply.costs = learner.sums.map((sum, edge) => sum / learner.counts[edge]);
      break;
    case "learner_ended":
      learners.delete(event.learner);
  }
}

const { COSIM_BROKER_PASSWORD: password, COSIM_BROKER_CA: ca } = process.env;
const broker = mqtt.connect(url, { password, ca: ca && readFileSync(ca), resubscribe: false });
broker.on("error", (error) => console.error(`Broker: ${error.message || error.code}`));
broker.on("connect", () => {
  broker.stream.setNoDelay(true);
  broker.subscribe(`cosim/v1/${run}/to/${name}`);
});
broker.on("message", (_, payload, packet) => {
  let batch;
  try {
    batch = JSON.parse(payload);
  } catch {}
  if (packet.retain || !Number.isInteger(batch?.seq) || !Array.isArray(batch.events)) return;
  const { session, seq, events } = batch;
  const isOurs = batch.client === clientId;
  if (isOurs ? !isAccepted || (session === lastReply.session && seq > lastReply.seq) : !isAccepted && seq === 0) {
    isAccepted = isOurs;
    lastReply = { session, seq, client: clientId };
    if (isOurs) for (const event of events) handleEvent(event, lastReply);
  }
  // A duplicate gets the stored reply, and its events are not handled again.
  if (session !== lastReply?.session || seq !== lastReply?.seq) return;
  broker.publish(`cosim/v1/${run}/from/${name}`, JSON.stringify(lastReply));
  if (isOurs && events.at(-1)?.type === "run_ended") broker.end();
});
