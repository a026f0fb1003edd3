// A reply from the server may come late. This drops the parts of it that would overwrite what the person has typed since
// its request was sent, or what a later request has drawn. playground/ui/replies.py calls it from Gradio's `js` hooks.
window.agileReplies = (() => {
  const typedAt = new Map();  // By control: when the person last changed it.
  const lastSet = new Map();  // By component and property: when the request that last set it was sent, and answered.
  const deliveries = [];  // The accepted replies that Gradio has not finished drawing, oldest first.
  const reads = [];  // The requests that wait for their inputs, oldest first.
  let setReader;
  const reader = new Promise(resolve => { setReader = resolve; });
  let clock = 0;

  const controlOf = element => CONTROL_IDS[element.closest('.block[id]:not([id=""])')?.id]?.toString();

  function noteTyping({target}) {
    const id = controlOf(target);
    typedAt.set(id, ++clock);
    for (const {updates} of deliveries) delete updates[id]?.value;
  }
  document.addEventListener('input', noteTyping, true);
  document.addEventListener('mousedown', event => {
    if (event.target.closest?.('[role=option]')) noteTyping(event);
  }, true);

  function isOvertaken(reply, id, property) {
    const last = lastSet.get(`${id} ${property}`);
    if (!last || reply.isLive) return false;
    // A tick redraws from the values that the page had when it was sent, so any reply since then makes it out of date.
    if (reply.isTick) return last.answeredAt > reply.sentAt;
    return last.sentAt > reply.sentAt;
  }

  // New choices would move the rows of an open list under the pointer, and undo a search of it.
  function disturbsOpenList(id, property) {
    const focused = document.activeElement;
    return property === 'choices' && focused?.ariaExpanded === 'true' && controlOf(focused) === id;
  }

  // Return the updates of a reply that are still current, by component.
  function accept(reply) {
    const changes = Object.entries(reply.updates).flatMap(([id, update]) => Object.keys(update).map(name => [id, name]));
    const mustWait = ([id, property]) => isOvertaken(reply, id, property) || disturbsOpenList(id, property);
    if (reply.isTick && changes.some(mustWait)) return {};  // A later tick draws all of it.

    const updates = {};
    const answeredAt = ++clock;
    const sentAt = reply.isLive ? answeredAt : reply.sentAt;
    for (const [id, property] of changes) {
      if (isOvertaken(reply, id, property)) continue;
      if (property === 'value' && typedAt.get(id) > reply.sentAt) continue;
      updates[id] ??= {__type__: 'update'};
      updates[id][property] = reply.updates[id][property];
      if (!reply.isTick) lastSet.set(`${id} ${property}`, {sentAt, answeredAt});
    }
    return updates;
  }

  return {
    // `trigger` runs one of the events that read a request's inputs.
    readWith: trigger => setReader(trigger),

    async read(name) {
      const trigger = await reader;
      return new Promise(resolve => {
        reads.push({name, resolve});
        trigger(name);
      });
    },

    handOver(name, values) {
      const [read] = reads.splice(reads.findIndex(each => each.name === name), 1);
      read.resolve(values);
    },

    // Make a request of the values and the time. Its replies bring that back as `sentAt`.
    stamp(values) {
      return [{values: Array.isArray(values) ? values : [values], sentAt: ++clock}];
    },

    // An event that follows another reads its inputs before the other's reply is drawn. This gives it the new values.
    currentValues(ids, values) {
      return ids.map((id, index) => {
        const latest = deliveries.findLast(({updates}) => updates[id]?.value !== undefined);
        return latest ? latest.updates[id].value : values[index];
      });
    },

    // Return an update for each of the outputs, once the previous reply has been drawn.
    async deliver(reply, outputIds) {
      const previous = deliveries.at(-1);
      const delivery = {updates: accept(reply)};
      delivery.drawn = new Promise(resolve => delivery.finish = resolve);
      deliveries.push(delivery);
      await previous?.drawn;
      return outputIds.map(id => delivery.updates[id]);
    },

    finishDelivery() {
      deliveries.shift().finish();
    },
  };
})();
