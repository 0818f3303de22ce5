// Zooming and panning by mouse, touch and keyboard. All distances are in CSS pixels.

const PAN_DIRECTIONS = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
const ZOOM_FACTORS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

export function addGestureListeners(canvas, { zoom, pan, fit, inspect }) {
  let lastDragEvent = null;
  const handleWheel = (event) => {
    // The wheel scrolls the page until the canvas has focus. A pinch gesture sets ctrlKey.
    if (!event.ctrlKey && !canvas.matches(":focus")) return;
    event.preventDefault();
    zoom(
      Math.exp(-Math.max(-100, Math.min(100, event.deltaY)) / 300),
      event.offsetX,
      event.offsetY,
    );
  };
  canvas.addEventListener("wheel", handleWheel, { passive: false });
  canvas.ondblclick = (event) => zoom(2, event.offsetX, event.offsetY);
  canvas.onpointerdown = (event) => {
    lastDragEvent = event;
    canvas.setPointerCapture(event.pointerId);
    inspect(event.offsetX, event.offsetY);
  };
  canvas.onpointermove = (event) => {
    if (lastDragEvent) {
      pan(event.clientX - lastDragEvent.clientX, event.clientY - lastDragEvent.clientY);
    } else inspect(event.offsetX, event.offsetY);
    lastDragEvent &&= event;
  };
  canvas.onpointerup = canvas.onpointercancel = () => (lastDragEvent = null);
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PAN_DIRECTIONS) {
      pan(...PAN_DIRECTIONS[event.key].map((direction) => 40 * direction));
    } else if (event.key in ZOOM_FACTORS) zoom(ZOOM_FACTORS[event.key]);
    else if (event.key === "0") fit();
    else return;
    event.preventDefault();
    inspect(canvas.clientWidth / 2, canvas.clientHeight / 2);
  };
}
