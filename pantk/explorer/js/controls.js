// The viewer's controls. They are stateless: each updates `settings` or invokes a callback.

import { createElement } from "./dom.js";
import { describeSegment } from "./scene.js";

const createLabel = (...children) => createElement("label", {}, ...children);

export function createLayerControls(settings, onchange) {
  const createCheckbox = (target, name, text) => {
    const input = createElement("input", { type: "checkbox", checked: target[name] });
    input.onchange = () => {
      target[name] = input.checked;
      onchange();
    };
    return createLabel(input, text);
  };
  return [
    createCheckbox(settings.layers, "truth", "Truth"),
    createCheckbox(settings.layers, "pred", "Prediction"),
    createCheckbox(settings.layers, "errors", "Errors"),
    createCheckbox(settings, "overlaid", "Overlay them"),
  ];
}

export function createOpacityControl(settings, oninput) {
  const input = createElement("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.05,
    value: settings.opacity,
  });
  input.oninput = () => {
    settings.opacity = input.valueAsNumber;
    oninput();
  };
  return createLabel("Opacity", input);
}

/** `indices` are the available slice indices, or null for all. */
export function createSliceControl({ dim, index, length }, indices, onslice) {
  const getSliceIndex = (step) => (indices ? indices[step] : step);
  const max = (indices?.length ?? length) - 1;
  const value = indices ? indices.indexOf(index) : index;
  const input = createElement("input", {
    type: "range",
    min: 0,
    max,
    value,
    "aria-label": `Slice along ${dim}`,
  });
  const output = createElement("output");
  const note = max + 1 < length ? ` (${max + 1} of ${length} slices are in this report)` : "";
  const updateOutput = () => {
    output.textContent = `${dim} = ${getSliceIndex(input.valueAsNumber)}${note}`;
    input.setAttribute("aria-valuetext", output.textContent);
  };
  input.oninput = () => {
    updateOutput();
    onslice(dim, getSliceIndex(input.valueAsNumber));
  };
  updateOutput();
  return createElement("label", { className: "pk-slices" }, input, output);
}

export function createAxisControl(scene, onaxis) {
  const select = createElement(
    "select",
    {},
    ...scene.dims.map((dim) => createElement("option", { value: dim }, dim)),
  );
  select.value = scene.cuts[0].dim;
  select.onchange = () => onaxis(select.value);
  return createLabel("Slice along", select);
}

/** Return an option for each visible unmatched segment, for access without a pointer. */
export function createErrorOptions(vocabulary, scene) {
  const options = new Map([["", "Go to an error…"]]);
  for (const model of scene.models) {
    const { key, cause, area } = model.segments;
    const indices = [...key.keys()]
      .filter((index) => cause[index] > 0)
      .sort((a, b) => area[b] - area[a]);
    for (const index of indices) {
      const isShared = scene.models.length === 1 || key[index][0] === "t";
      if (isShared && !options.has(key[index])) {
        options.set(key[index], describeSegment(vocabulary, model, index));
      }
    }
  }
  return [...options]
    .slice(0, 300)
    .map(([value, text]) => createElement("option", { value }, text));
}
