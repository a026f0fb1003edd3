// A reply from the server may come late. This filters every reply before Gradio sees it, so that none overwrites what
// the person has typed since its request was sent, or what a later request has drawn. See docs/architecture.md.
(() => {
  const SKIP = {__type__: 'update'};
  const requests = new Map();  // By event id.
  const joining = new Set();  // Requests whose event id has not come back yet.
  const typed = new Map();  // By component: when the person last changed it, and the text that they left in it.
  const drawn = new Map();  // By component and property: when the request that last set it was sent, and when it did.
  let clock = 0;

  const config = () => window.gradio_config;
  const isUpdate = value => value?.__type__ === 'update';
  const properties = value => isUpdate(value) ? Object.keys(value).filter(name => name !== '__type__') : ['value'];

  function componentOf(element) {
    const holder = element.closest('.block[id]:not([id=""])');
    return holder && config().components.find(each => each.props.elem_id === holder.id);
  }

  function notice({type, target}) {
    const component = (type === 'input' || target.closest?.('[role=option]')) && componentOf(target);
    const isText = ['textbox', 'number'].includes(component?.type);
    if (component) typed.set(component.id, {at: ++clock, text: isText ? target.value : undefined});
  }
  for (const type of ['input', 'mousedown']) document.addEventListener(type, notice, true);

  function describe({fn_index, trigger_id, data}) {
    const event = config().dependencies.find(each => each.id === fn_index);
    const isTick = config().components.some(each => each.id === trigger_id && each.type === 'timer');
    return {event, isTick, data, sent: ++clock, parts: 0};
  }

  function wasTypedOver(request, id) {
    const change = typed.get(id), input = request.event.inputs.indexOf(id);
    if (!change) return false;
    // Gradio may hold a request back and send it later, with the values that it had gathered before.
    const sent = request.data[input] ?? '', now = typeof sent === 'number' ? Number(change.text) : change.text;
    const sentOther = input >= 0 && change.text !== undefined && sent !== now;
    return change.at > request.sent || sentOther;
  }

  // A timer's reply may have been computed before any other that has arrived since it was sent.
  function wasOvertaken(request, id, name) {
    const last = drawn.get(`${id} ${name}`);
    return last && !LIVE_EVENTS.includes(request.event.id) && (request.isTick ? last.at : last.sent) > request.sent;
  }

  // New choices would move the rows of an open list under the pointer, and undo a search of it.
  function disturbsOpenList(id, value) {
    const focused = document.activeElement;
    return focused?.ariaExpanded === 'true' && componentOf(focused)?.id === id && properties(value).includes('choices');
  }

  function current(request, values) {
    const ids = request.event.outputs;
    const overtaken = (value, index) => properties(value).some(name => wasOvertaken(request, ids[index], name));
    const mustWait = (value, index) => overtaken(value, index) || disturbsOpenList(ids[index], value);
    if (request.isTick && values.some(mustWait)) return values.map(() => SKIP);  // A later tick draws it all.
    return values.map((value, index) => {
      const id = ids[index], kept = {...SKIP};
      for (const name of properties(value)) {
        if (wasOvertaken(request, id, name) || (name === 'value' && wasTypedOver(request, id))) continue;
        kept[name] = isUpdate(value) ? value[name] : value;
        if (name === 'value') typed.delete(id);
        if (!request.isTick) drawn.set(`${id} ${name}`, {sent: LIVE_EVENTS.includes(request.event.id) ? ++clock : request.sent, at: ++clock});
      }
      return isUpdate(value) || !('value' in kept) ? kept : value;
    });
  }

  async function filtered(line) {
    const message = line.startsWith('data: ') && JSON.parse(line.slice(6));
    const isLast = message.msg === 'process_completed';
    if (!isLast && message.msg !== 'process_generating') return line;
    if (!requests.has(message.event_id)) await Promise.allSettled(joining);
    const request = requests.get(message.event_id), data = message.output?.data;
    if (isLast) requests.delete(message.event_id);
    if (!request || data?.length !== request.event.outputs.length) return line;
    if (!request.parts++) message.output.data = current(request, data);
    else if (isLast) message.output.data = data.map(() => SKIP);  // It repeats a generator's last part.
    else message.output.data = current(request, data.map(([edit]) => edit[2])).map(value => [['replace', [], value]]);
    return `data: ${JSON.stringify(message)}`;
  }

  function filter(response) {
    let rest = '';
    const lines = new TransformStream({
      async transform(text, output) {
        const whole = (rest + text).split('\n');
        rest = whole.pop();
        for (const line of whole) output.enqueue(`${await filtered(line)}\n`);
      },
    });
    const text = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(lines);
    return new Response(text.pipeThrough(new TextEncoderStream()), response);
  }

  const send = window.fetch.bind(window);
  window.fetch = async (resource, options) => {
    const url = String(resource.url ?? resource), response = send(resource, options);
    if (url.includes('/queue/join')) {
      const request = describe(JSON.parse(options.body));
      const joined = response.then(reply => reply.clone().json()).then(({event_id}) => requests.set(event_id, request));
      joining.add(joined);
      joined.catch(() => {}).then(() => joining.delete(joined));
    }
    return url.includes('/queue/data') && (await response).ok ? filter(await response) : response;
  };
})();
