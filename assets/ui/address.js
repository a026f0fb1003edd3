// The address, #/PAGE/ITEM, says what is on show. See playground/ui/navigation.py.
window.agileAddress = (() => {
  const listeners = new Map();  // By page: what to call on arriving there.
  const items = new Map();  // By page: what it last showed.
  const arriving = new Map();  // By page: how many arrivals the server has yet to answer.
  let page = null, firstPage = null, onChange = () => {};
  let handled = null;  // The address as last seen. If it differs, a link has been followed and an arrival is due.

  const href = (name, item) => `#/${name}${item ? `/${item.split('/').map(encodeURIComponent).join('/')}` : ''}`;
  const tabOf = name => document.querySelector(`#pages > .tab-wrapper [role="tab"][data-tab-id="${CSS.escape(name)}"]`);

  function read() {
    const [, name, ...parts] = location.hash.split('/');
    if (name === 'stream') return ['ask', `stream.${parts[0] ?? ''}`];  // Streams are shown in Ask.
    try {
      return listeners.has(name) ? [name, parts.map(decodeURIComponent).join('/')] : [firstPage, ''];
    } catch {
      return [name, parts.join('/')];
    }
  }

  function markLinks() {
    for (const each of document.querySelectorAll('#top-bar [data-pages], #top-bar [data-page]')) {
      const here = (each.dataset.pages ?? each.dataset.page).split(' ').includes(page);
      each.ariaCurrent = here ? 'page' : null;
      if (here && each.matches('a[data-pages]')) each.href = href(page);  // A place reopens at its last page.
    }
    writeTitle();
  }

  // The title begins with the number of waiting requests, which then shows on the tab or the installed app's window.
  function writeTitle() {
    const waiting = parseInt(document.getElementById('waiting')?.textContent);
    const name = document.querySelector(`#top-bar [data-page="${page}"]`).textContent;
    document.title = `${waiting ? `(${waiting}) ` : ''}${name} · AGILE Playground`;
  }

  function arrive() {
    const [name, item] = read();
    if (name !== page) window.scrollTo(0, 0);
    [page, handled] = [name, location.hash];
    tabOf(name).click();
    markLinks();
    arriving.set(name, (arriving.get(name) ?? 0) + 1);
    onChange();
    listeners.get(name)(item);
  }

  function write(name, item, replace) {
    items.set(name, item);
    if (name !== page || arriving.get(name) || location.hash !== handled || location.hash === href(name, item)) return;
    history[replace ? 'replaceState' : 'pushState'](null, '', href(name, item));
    handled = location.hash;
  }

  return {
    // The page whose timer may tick. Until an arrival is answered, a tick would draw another item than the address names.
    get tickingPage() { return arriving.get(page) ? null : page; },
    listen: (name, listener) => listeners.set(name, listener),
    onChange(listener) { onChange = listener; },
    // Back undoes a change of item, but not the filling in of one, nor another step of the same episode.
    show(name, item) {
      const [last] = (items.get(name) ?? '').split('/');
      write(name, item ?? '', !last || last === (item ?? '').split('/')[0]);
    },
    settle(name, item) {
      arriving.set(name, arriving.get(name) - 1);
      write(name, item ?? '', true);
      onChange();
    },
    start(first = firstPage) {
      firstPage = first;
      const links = document.querySelectorAll('#top-bar [data-page]');
      if (!links.length || listeners.size < links.length || !tabOf('play')) return void setTimeout(agileAddress.start, 20);
      window.addEventListener('hashchange', arrive);
      arrive();
      new MutationObserver(writeTitle).observe(document.getElementById('status'), {childList: true, subtree: true, characterData: true});
    },
  };
})();

// A table's row leads where its link does.
document.addEventListener('click', ({target}) => {
  const row = !target.closest?.('a') && target.closest?.('[data-href]');
  if (row) location.hash = row.dataset.href;
});
