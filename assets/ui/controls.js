// A button of the class "once" acts on what is on show, which its own reply may replace between two clicks. The second
// click of a double click would then act on something that nobody has seen, so it is ignored.
(() => {
  const QUIET_MS = 700;
  document.addEventListener('click', event => {
    const button = event.target.closest?.('button.once, button[data-pick]:not(.repeats)');
    if (!button) return;
    if (event.detail > 1 || button.ariaDisabled === 'true') return event.stopImmediatePropagation();
    if (!button.matches('.once')) return;
    const neighbours = button.parentElement.querySelectorAll('button.once');
    neighbours.forEach(each => each.ariaDisabled = 'true');
    setTimeout(() => neighbours.forEach(each => each.ariaDisabled = null), QUIET_MS);
  }, true);
})();

// The page is light or dark as the computer is, until the person chooses.
(() => {
  const apply = () => localStorage.agileLook && document.body.classList.toggle('dark', localStorage.agileLook === 'dark');
  new MutationObserver(apply).observe(document.body, {attributeFilter: ['class']});
  apply();
  document.addEventListener('click', ({target}) => {
    if (!target.closest?.('#light-or-dark')) return;
    localStorage.agileLook = document.body.classList.contains('dark') ? 'light' : 'dark';
    apply();
  });
})();

// The transcript, the room and the timeline each scroll to the step that is on show, once for each step.
(() => {
  const followed = new WeakMap();

  function follow(box) {
    const marked = box.querySelector('.current, .here, [aria-current="true"]');
    if (followed.get(box) === marked) return;
    followed.set(box, marked);
    if (!marked) return box.scrollTo(0, 0);
    const outer = box.getBoundingClientRect(), inner = marked.getBoundingClientRect();
    box.scrollTop += Math.max(0, inner.bottom - outer.bottom) + Math.min(0, inner.top - outer.top);
    box.scrollLeft += Math.max(0, inner.right - outer.right) + Math.min(0, inner.left - outer.left);
  }

  new MutationObserver(() => document.querySelectorAll('#stage :is(.transcript, .room, .track)').forEach(follow))
    .observe(document.documentElement, {childList: true, subtree: true, attributeFilter: ['class', 'aria-current']});
})();
