// Dragging across a plot zooms in on that stretch. The server draws it anew, from `from` to `to`.

const LEAST_PX = 6; // Less is a click, or a finger that is scrolling.

export function zoomOnDrag(go) {
  let plot, startX;

  const shares = (x) => {
    const { left, width } = plot.getBoundingClientRect();
    return [startX, x].map((each) => Math.min(Math.max((each - left) / width, 0), 1)).sort((a, b) => a - b);
  };
  const mark = ([low, high]) => {
    const band = plot.querySelector(".dragged");
    band.setAttribute("x", `${100 * low}%`);
    band.setAttribute("width", `${100 * (high - low)}%`);
  };
  const end = () => {
    if (plot) mark([0, 0]);
    plot = null;
  };

  document.addEventListener("pointerdown", (event) => {
    plot = event.button === 0 ? event.target.closest("[data-zoom]") : null;
    startX = event.clientX;
  });
  document.addEventListener("pointermove", (event) => plot && mark(shares(event.clientX)));
  document.addEventListener("pointercancel", end);
  document.addEventListener("pointerup", (event) => {
    if (plot && Math.abs(event.clientX - startX) >= LEAST_PX) {
      const [first, last] = plot.dataset.zoom.split(" ").map(Number);
      const [from, to] = shares(event.clientX).map((share) => Math.round(first + share * (last - first)));
      const query = new URLSearchParams(location.search);
      query.set("from", from);
      query.set("to", to);
      go(`?${query}`);
    }
    end();
  });
}
