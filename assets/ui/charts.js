// Gradio replaces a Plotly chart whenever its data change. This gives the new one the zoom of the old, for as long as
// the figure's `uirevision` stays the same.
(() => {
  const zooms = new Map();
  const watched = new WeakSet();

  // Gradio's charts have no click event. A trace of a training run has the run's name as its `meta`.
  function announce(chart, {x, y, data}) {
    if (!data.meta && chart !== 'group-chart') return;
    window.onChartClick?.({chart, x, y, run: data.meta ?? ''});
  }

  // The groups' chart is drawn a moment after its data have come, and makes the page longer.
  window.agileRevealGroups = (tries = 20) => {
    const groups = document.getElementById('groups');
    if (tries && !groups.querySelector('#group-chart .main-svg')) return void setTimeout(agileRevealGroups, 100, tries - 1);
    groups.scrollIntoView({block: 'start'});
  };

  function watch(chart) {
    const holder = chart.closest('[id$="-chart"]');
    if (watched.has(chart) || !chart.on || !chart.layout || !holder) return;
    watched.add(chart);
    chart.on('plotly_click', ({points: [point]}) => announce(holder.id, point));
    if (!chart.layout.uirevision) return;
    const key = `${holder.id} ${chart.layout.uirevision}`;
    if (zooms.has(key)) window.Plotly.relayout(chart, {...zooms.get(key)});
    chart.on('plotly_doubleclick', () => zooms.delete(key));
    chart.on('plotly_relayout', changes => {
      const ranges = Object.entries(changes).filter(([name]) => /\.range\[\d\]$/.test(name));
      if (ranges.length) zooms.set(key, {...zooms.get(key), ...Object.fromEntries(ranges)});
      else if (Object.keys(changes).some(name => /range$/.test(name))) zooms.delete(key);
    });
  }

  new MutationObserver(() => document.querySelectorAll('.js-plotly-plot').forEach(watch))
    .observe(document.documentElement, {childList: true, subtree: true});
})();
