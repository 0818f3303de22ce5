// The viewer of one image: its layers side by side or overlaid, with a shared zoom.

import {
  createAxisControl,
  createErrorOptions,
  createLayerControls,
  createOpacityControl,
  createSliceControl,
} from "./controls.js";
import { coalesceCalls, createButton, createElement, createSwatch } from "./dom.js";
import { addGestureListeners } from "./gestures.js";
import { computeFrame, paintScene } from "./paint.js";
import {
  clampBox,
  decodeScene,
  describeSegment,
  findBoundingBox,
  getExtent,
  getPairAt,
} from "./scene.js";

const HINT =
  "Point at a segment for its details. Drag to move; click and scroll, or press + and −, to zoom.";

function listPanels(vocabulary, scene, { layers, overlaid }) {
  const panels = !overlaid && layers.truth ? [["Truth", 0, { truth: true }]] : [];
  const names = vocabulary.models;
  if (overlaid || !Object.values(layers).includes(true)) {
    const note = layers.truth && layers.pred ? ". The dashed lines are the prediction." : "";
    return scene.models.map((model, i) => [`${names[i]}: ${model.score}${note}`, i, layers]);
  }
  for (const [i, model] of layers.pred ? scene.models.entries() : []) {
    panels.push([`${names[i]}: ${model.score}`, i, { pred: true }]);
  }
  for (const [i, model] of layers.errors ? scene.models.entries() : []) {
    const title = names.length > 1 ? `${names[i]}'s errors` : "Errors";
    panels.push([`${title}: ${model.counts}`, i, { errors: true }]);
  }
  return panels;
}

export class Viewer {
  settings = { layers: { truth: true, pred: true, errors: true }, overlaid: false, opacity: 0.5 };
  panels = [];

  constructor(vocabulary, source, onclose) {
    Object.assign(this, { vocabulary, source });
    this.title = createElement("h3", { tabIndex: -1 });
    this.sceneControls = createElement("div", { className: "pk-bar" });
    this.errorSelect = createElement("select", { "aria-label": "Go to an error" });
    this.errorSelect.onchange = () => this.focusSegment(this.errorSelect.value);
    this.grid = createElement("div", { className: "pk-panels" });
    this.details = createElement("div", { className: "pk-details", role: "status" });
    const zoomButtons = [
      createButton("−", () => this.zoom(1 / 1.5), { "aria-label": "Zoom out" }),
      createButton("+", () => this.zoom(1.5), { "aria-label": "Zoom in" }),
      createButton("Whole image", () => this.fit()),
    ];
    const layers = createLayerControls(this.settings, () => this.scene && this.layOutPanels());
    this.node = createElement(
      "div",
      { className: "pk-viewer", hidden: true },
      createElement("div", { className: "pk-title" }, this.title, createButton("Close", onclose)),
      createElement(
        "div",
        { className: "pk-bar" },
        ...layers,
        createElement("span", {}, ...zoomButtons),
        this.errorSelect,
      ),
      this.sceneControls,
      this.grid,
      this.details,
      createElement(
        "div",
        { className: "pk-key" },
        ...vocabulary.key.map((entry) =>
          createElement("span", {}, createSwatch(entry.colour), entry.name),
        ),
      ),
    );
    this.resizeObserver = new ResizeObserver(() => this.draw());
    this.resizeObserver.observe(this.grid);
  }

  /** `request` has an image index, and optionally a segment key and an axis. */
  open(request) {
    this.node.hidden = false;
    this.title.textContent = "Reading…";
    this.title.focus({ preventScroll: true });
    this.node.scrollIntoView({ block: "nearest" });
    this.request = request;
    this.load(request, true);
  }

  load = coalesceCalls(async (request, isNew) => {
    try {
      this.scene = await decodeScene(await this.source.fetchScene(request));
    } catch (error) {
      this.title.textContent = "This image cannot be shown";
      this.details.textContent = error.message;
      this.scene = null;
      this.grid.replaceChildren();
      return;
    }
    this.title.textContent = `Image ${this.scene.name}`;
    this.errorSelect.replaceChildren(...createErrorOptions(this.vocabulary, this.scene));
    this.errorSelect.hidden = this.errorSelect.length < 2;
    if (!isNew) return this.draw();
    this.cuts = Object.fromEntries(this.scene.cuts.map(({ dim, index }) => [dim, index]));
    this.box = getExtent(this.scene);
    this.updateSceneControls();
    this.layOutPanels();
    this.focusSegment(request.segment);
    this.node.scrollIntoView({ block: "nearest" });
  });

  updateSceneControls() {
    const { scene, source } = this;
    const hadFocus = this.sceneControls.contains(document.activeElement);
    const onslice = (dim, index) => {
      this.cuts[dim] = index;
      this.reload();
    };
    const cuts = source.isLive || scene.cuts.length === 1 ? scene.cuts : [];
    const controls = cuts.map((cut) => createSliceControl(cut, source.listSlices(scene), onslice));
    if (scene.cuts.length && source.isLive) {
      const { image, segment } = this.request;
      controls.unshift(
        createAxisControl(scene, (axis) => this.load({ image, segment, axis }, true)),
      );
    }
    if (scene.photo) controls.push(createOpacityControl(this.settings, () => this.draw()));
    this.sceneControls.replaceChildren(...controls);
    if (hadFocus) this.sceneControls.querySelector("select")?.focus();
  }

  /** Request the current slice; for a subsampled or cropped scene, only the visible box. */
  reload() {
    const where = { ...this.cuts };
    if (this.isPartial()) {
      const { left, top, right, bottom } = this.getVisibleBox();
      const toRange = (start, stop) => [Math.max(0, Math.floor(start)), Math.ceil(stop)];
      const [xDim, yDim] = [...this.scene.drawn].reverse();
      where[xDim] = toRange(left, right);
      if (yDim) where[yDim] = toRange(top, bottom);
    }
    this.load({ image: this.request.image, where }, false);
  }

  isPartial() {
    return (
      this.source.isLive && this.scene.shape.some((side, axis) => side < this.scene.plane[axis])
    );
  }

  layOutPanels() {
    const [height, width] = this.source.isLive ? this.scene.plane : this.scene.shape;
    const heightRatio = (this.scene.aspect * height) / width;
    const minRatio = this.scene.drawn.length > 1 ? 0.3 : 0.12;
    this.panels = listPanels(this.vocabulary, this.scene, this.settings).map(
      ([title, model, layers]) => {
        const canvas = createElement("canvas", { tabIndex: 0, role: "img", "aria-label": title });
        canvas.style.aspectRatio = 1 / Math.min(Math.max(heightRatio, minRatio), 1.5);
        addGestureListeners(canvas, {
          zoom: (...args) => this.zoom(...args),
          pan: (x, y) => this.pan(x, y),
          fit: () => this.fit(),
          inspect: (x, y) => this.inspect(model, x, y),
        });
        return {
          canvas,
          model,
          layers,
          node: createElement("figure", {}, createElement("figcaption", {}, title), canvas),
        };
      },
    );
    this.grid.classList.toggle("pk-wide", heightRatio < 0.6);
    // With two or three models, each has a column: its prediction above its errors.
    const modelCount = this.scene.models.length;
    const inColumns = modelCount > 1 && modelCount < 4 && this.panels.length === 1 + 2 * modelCount;
    this.grid.style.gridTemplateColumns = inColumns ? `repeat(${modelCount + 1}, 1fr)` : "";
    if (inColumns) this.panels[modelCount + 1].node.style.gridColumn = 2;
    this.grid.replaceChildren(...this.panels.map((panel) => panel.node));
    this.draw();
  }

  get size() {
    const { clientWidth, clientHeight } = this.panels[0].canvas;
    return [clientWidth, clientHeight];
  }

  get frame() {
    return computeFrame(this.box, this.scene.aspect, ...this.size);
  }

  getVisibleBox() {
    const { left, top } = this.frame;
    const [right, bottom] = this.toImageCoordinates(...this.size);
    return { left, top, right, bottom };
  }

  draw() {
    if (!this.scene || !this.panels.length || !this.size[0]) return;
    const { frame, size, focus, scene } = this;
    const style = { frame, size, focus, opacity: this.settings.opacity };
    for (const { canvas, model, layers } of this.panels) {
      paintScene(canvas, this.vocabulary, scene, scene.models[model], { ...style, layers });
    }
  }

  /** Show this box, translated so that its center stays within the image. */
  showBox({ left, top, right, bottom }) {
    const [height, width] = this.scene.plane;
    const getClampOffset = (center, length) => Math.min(Math.max(center, 0), length) - center;
    const [x, y] = [
      getClampOffset((left + right) / 2, width),
      getClampOffset((top + bottom) / 2, height),
    ];
    this.box = { left: left + x, top: top + y, right: right + x, bottom: bottom + y };
    cancelAnimationFrame(this.animationFrameId);
    this.animationFrameId = requestAnimationFrame(() => this.draw());
    clearTimeout(this.reloadTimeoutId);
    if (this.isPartial()) this.reloadTimeoutId = setTimeout(() => this.scene && this.reload(), 250);
  }

  fit() {
    if (!this.scene) return;
    const [bottom, right] = this.scene.plane;
    this.showBox(this.source.isLive ? { left: 0, top: 0, right, bottom } : getExtent(this.scene));
  }

  toImageCoordinates(x, y) {
    const { left, top, scale } = this.frame;
    return [left + x / scale, top + y / (scale * this.scene.aspect)];
  }

  zoom(factor, ...position) {
    if (!this.scene) return;
    const { left, top, right, bottom } = this.getVisibleBox();
    const [height, width] = this.scene.plane;
    if (factor > 1 ? right - left < 4 : right - left > width && bottom - top > height) return;
    const [x, y] = this.toImageCoordinates(
      ...(position.length ? position : this.size.map((side) => side / 2)),
    );
    const scaleEdge = (edge, anchor) => anchor + (edge - anchor) / factor;
    this.showBox({
      left: scaleEdge(left, x),
      top: scaleEdge(top, y),
      right: scaleEdge(right, x),
      bottom: scaleEdge(bottom, y),
    });
  }

  pan(deltaX, deltaY) {
    const [x, y] = [deltaX / this.frame.scale, deltaY / (this.frame.scale * this.scene.aspect)];
    const { left, top, right, bottom } = this.box;
    this.showBox({ left: left - x, top: top - y, right: right - x, bottom: bottom - y });
  }

  /** Outline the segment `key`, and zoom in on it if it is small. */
  focusSegment(key) {
    this.focus = key || null;
    const box = key && findBoundingBox(this.scene, key);
    const side = key?.[0] === "p" ? "Prediction" : "Truth";
    const lines = this.scene.models.flatMap((model, i) => {
      const index = model.segments.key.indexOf(key);
      const role = this.scene.models.length > 1 ? this.vocabulary.models[i] : side;
      return index < 0 ? [] : [[role, describeSegment(this.vocabulary, model, index)]];
    });
    this.showDetails(lines);
    const extent = getExtent(this.scene);
    if (!box || !this.size[0]) return this.showBox(extent);
    const margin = Math.max(2 * (box.right - box.left), 2 * (box.bottom - box.top), 40);
    this.box = {
      left: Math.max(box.left - margin, extent.left),
      top: Math.max(box.top - margin, extent.top),
      right: Math.min(box.right + margin, extent.right),
      bottom: Math.min(box.bottom + margin, extent.bottom),
    };
    // The panels show more than that box. Keep the surplus within the scene too.
    this.showBox(clampBox(this.scene, this.getVisibleBox()));
  }

  inspect(modelIndex, ...position) {
    const [x, y] = this.toImageCoordinates(...position);
    const model = this.scene.models[modelIndex];
    const pair = getPairAt(this.scene, model, x, y);
    if (pair === undefined) return;
    const coordinates = [y, x].slice(-this.scene.drawn.length);
    this.showDetails([
      ["Truth", describeSegment(this.vocabulary, model, model.pairs.truth[pair])],
      [
        this.vocabulary.models[modelIndex],
        describeSegment(this.vocabulary, model, model.pairs.pred[pair]),
      ],
      [
        "At",
        this.scene.drawn.map((dim, axis) => `${dim} = ${Math.floor(coordinates[axis])}`).join(", "),
      ],
    ]);
  }

  showDetails(lines) {
    const rows = lines.map(([role, text]) =>
      createElement("div", {}, createElement("b", {}, `${role}: `), text),
    );
    if (rows.length < 3) rows.push(createElement("div", { className: "pk-dim" }, HINT));
    this.details.replaceChildren(...rows);
  }
}
