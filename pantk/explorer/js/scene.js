// Decoding of scene payloads, scene geometry, and segment descriptions.

import { formatNumber } from "./dom.js";

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Return each pixel's index into `model.pairs`. */
async function decodePairMap({ widths, data }, pixelCount) {
  const bytes = await inflate(data);
  const runCount = bytes.length / (widths[0] + widths[1]);
  const readInteger = (run, firstPlane, width) => {
    let value = 0;
    for (let plane = width - 1; plane >= 0; plane--) {
      value = value * 256 + bytes[(firstPlane + plane) * runCount + run];
    }
    return value;
  };
  const pixels = new [Uint8Array, Uint16Array, Uint32Array, Uint32Array][widths[1] - 1](pixelCount);
  for (let run = 0, offset = 0; run < runCount; run++) {
    pixels.fill(
      readInteger(run, widths[0], widths[1]),
      offset,
      (offset += readInteger(run, 0, widths[0])),
    );
  }
  return pixels;
}

export async function decodeScene(payload) {
  const pixelCount = payload.shape[0] * payload.shape[1];
  const models = await Promise.all(
    payload.models.map(async (model) => ({
      ...model,
      pixels: await decodePairMap(model.runs, pixelCount),
    })),
  );
  const photo = payload.photo && Object.assign(new Image(), { src: payload.photo });
  await photo?.decode();
  return { ...payload, models, photo };
}

/** Return, for each pair, whether it includes one of the segments at `indices`. */
export function getPairMask(model, indices) {
  const { truth, pred } = model.pairs;
  return truth.map(
    (index, pair) =>
      (index >= 0 && indices.includes(index)) || (pred[pair] >= 0 && indices.includes(pred[pair])),
  );
}

/** Return the scene's box in image coordinates. */
export function getExtent({ origin, shape, step }) {
  const [top, left] = origin;
  return { left, top, right: left + shape[1] * step[1], bottom: top + shape[0] * step[0] };
}

/** Translate `box` into the scene's extent, and clip it where it is larger. */
export function clampBox(scene, box) {
  const extent = getExtent(scene);
  const clampAxis = (low, high) => {
    const length = Math.min(box[high] - box[low], extent[high] - extent[low]);
    const start = Math.min(Math.max(box[low], extent[low]), extent[high] - length);
    return { [low]: start, [high]: start + length };
  };
  return { ...clampAxis("left", "right"), ...clampAxis("top", "bottom") };
}

/** Return `index` and the indices of all segments in the same merge or split. */
export function getInvolvedIndices({ segments: { event } }, index) {
  return event[index] >= 0
    ? [...event.keys()].filter((other) => event[other] === event[index])
    : [index];
}

/** Return the box of the involved segments and a same-cause counterpart; null if not visible. */
export function findBoundingBox(scene, key) {
  const [height, width] = scene.shape;
  let [left, top, right, bottom] = [width, height, 0, 0];
  for (const model of scene.models) {
    const { key: keys, counterpart, cause } = model.segments;
    const index = keys.indexOf(key);
    const indices = getInvolvedIndices(model, index);
    if (cause[counterpart[index]] === cause[index]) indices.push(counterpart[index]);
    const pairMask = getPairMask(model, indices);
    for (let y = 0, offset = 0; y < height; y++) {
      for (let x = 0; x < width; x++, offset++) {
        if (!pairMask[model.pixels[offset]]) continue;
        left = Math.min(left, x);
        right = Math.max(right, x + 1);
        top = Math.min(top, y);
        bottom = Math.max(bottom, y + 1);
      }
    }
  }
  if (right === 0) return null;
  const origin = [scene.origin[0] + top * scene.step[0], scene.origin[1] + left * scene.step[1]];
  return getExtent({ origin, shape: [bottom - top, right - left], step: scene.step });
}

/** Return the pair index at the image coordinates (x, y), or undefined outside the scene. */
export function getPairAt(scene, model, x, y) {
  const column = Math.floor((x - scene.origin[1]) / scene.step[1]);
  const row = scene.drawn.length > 1 ? Math.floor((y - scene.origin[0]) / scene.step[0]) : 0;
  const [height, width] = scene.shape;
  return column >= 0 && column < width && row < height
    ? model.pixels[row * width + column]
    : undefined;
}

export function describeSegment(vocabulary, { segments, unit }, index) {
  if (index < 0) return index === -2 ? "background" : "no label";
  const getField = (column) => segments[column][index];
  const getClassName = (classIndex) => vocabulary.classes[classIndex] ?? "unlisted class";
  const outcome = vocabulary.outcomes[getField("outcome")];
  const id = getField("track") ? `track ${getField("track")}` : `id ${getField("key").slice(1)}`;
  const parts = [
    `${getClassName(getField("class"))} (${id})`,
    `${formatNumber(getField("area"))} ${unit}`,
  ];
  if (getField("score") !== null) parts.push(`confidence ${getField("score")}`);
  if (outcome === "matched") parts.push(`matched at IoU ${getField("iou").toFixed(2)}`);
  else if (getField("cause") < 0) parts.push(outcome);
  else {
    parts.push(`${outcome}: ${vocabulary.causes[getField("cause")].name}`);
    if (getField("beside")) parts.push(`opposite: ${getField("beside")}`);
  }
  return parts.join(", ");
}
