// Draws a scene's layers at the screen resolution, so that borders stay thin at any zoom.

import { getExtent, getInvolvedIndices, getPairMask } from "./scene.js";

const [CORRECT, OUTLINE, BACKGROUND] = [-1, -3, -2];
const [BLACK, WHITE] = [0xff000000, 0xffffffff];

const toRgb = (color) => {
  const value = typeof color === "string" ? parseInt(color.slice(1), 16) : color;
  return [value >> 16, (value >> 8) & 255, value & 255];
};
const mixColors = (a, b, weight) => a.map((value, i) => value + weight * (b[i] - value));
const packRgba = ([r, g, b], alpha) => ((255 * alpha) << 24) | (b << 16) | (g << 8) | r;

/** Return a pair's RGB color, and its alpha over a photo. */
function getFill(vocabulary, model, pair, layers, opacity) {
  const { truth, pred, blame: attribution } = model.pairs;
  const side = layers.truth ? truth : layers.pred ? pred : null;
  if (layers.errors && (attribution[pair] >= 0 || attribution[pair] === OUTLINE || !side)) {
    const cause = vocabulary.causes[model.segments.cause[attribution[pair]]];
    const color = toRgb(cause?.colour ?? vocabulary.blames[attribution[pair]]);
    if (attribution[pair] !== CORRECT) return [color, Math.max(opacity, 0.8)];
    return [mixColors(color, [0, 0, 0], truth[pair] >= 0 ? 0.06 : 0), 0.7];
  }
  if (!side) return [toRgb(vocabulary.blanks[BACKGROUND]), 0];
  const color = toRgb(model.segments.colour[side[pair]] ?? vocabulary.blanks[side[pair]]);
  return [
    mixColors(color, [255, 255, 255], layers.errors ? 0.7 : 0),
    side[pair] === BACKGROUND ? 0 : opacity,
  ];
}

/** Map each canvas pixel along `axis` to the scene's pixel index, or to -1 outside the scene. */
function buildIndexMap(count, start, scale, scene, axis) {
  return Int32Array.from({ length: count }, (_, i) => {
    const index = Math.floor((start + (i + 0.5) / scale - scene.origin[axis]) / scene.step[axis]);
    return index >= 0 && index < scene.shape[axis] ? index : -1;
  });
}

/** Return the origin (in image coordinates) and scale that center `box` in a canvas. */
export function computeFrame(box, aspect, width, height) {
  const scale = Math.min(
    width / (box.right - box.left),
    height / (aspect * (box.bottom - box.top)),
  );
  const left = (box.left + box.right - width / scale) / 2;
  return { left, top: (box.top + box.bottom - height / (scale * aspect)) / 2, scale };
}

/**
 * `layers` enables truth, pred and errors. With both sides, the prediction is a dashed line.
 * `frame.scale` is CSS pixels per image pixel along x. `focus` is a segment key. `dimOthers`
 * fades every segment except the focus, its merge or split, and its counterpart.
 */
export function paintScene(
  canvas,
  vocabulary,
  scene,
  model,
  { layers, frame, size, focus, opacity, dimOthers },
) {
  const pixelRatio = Math.min(window.devicePixelRatio || 1, 2);
  const [width, height] = size.map((side) => Math.max(1, Math.round(side * pixelRatio)));
  const [scaleX, scaleY] = [frame.scale * pixelRatio, frame.scale * pixelRatio * scene.aspect];
  const columns = buildIndexMap(width, frame.left, scaleX, scene, 1);
  const isStrip = scene.drawn.length === 1;
  const rows = isStrip
    ? new Int32Array(height)
    : buildIndexMap(height, frame.top, scaleY, scene, 0);

  const { truth, pred, blame: attribution } = model.pairs;
  const focusIndex = model.segments.key.indexOf(focus);
  const highlighted = [
    ...getInvolvedIndices(model, focusIndex),
    model.segments.counterpart[focusIndex],
  ];
  const isHighlighted = (segment) => segment >= 0 && highlighted.includes(segment);
  const colors = (layers.truth ? truth : pred).map((segment, pair) => {
    const [rgb, alpha] = getFill(vocabulary, model, pair, layers, opacity);
    if (!dimOthers || isHighlighted(segment)) return [rgb, alpha];
    return [mixColors(rgb, toRgb(vocabulary.blanks[BACKGROUND]), 0.65), alpha / 3];
  });
  const fills = Uint32Array.from(colors, ([rgb, alpha]) => packRgba(rgb, scene.photo ? alpha : 1));
  const borders = Uint32Array.from(colors, ([rgb]) => {
    const isDark = 2 * rgb[0] + 5 * rgb[1] + rgb[2] < 500;
    return packRgba(mixColors(rgb, isDark ? [255, 255, 255] : [0, 0, 0], 0.35), 1);
  });
  const errors = attribution.map((code, pair) =>
    code >= 0 ? code : code === CORRECT ? truth[pair] : NaN,
  );
  const regions = layers.truth ? truth : layers.pred ? pred : layers.errors ? errors : [];
  const isDashed = layers.truth && layers.pred;
  const focusMask = getPairMask(model, [focusIndex]);

  const imageData = new ImageData(width, height);
  const pixels = new Uint32Array(imageData.data.buffer);
  const pairs = new Int32Array(width * height).fill(-1);
  const outlineOffsets = [];
  const drawBorder = (i, pair, other, dashPhase) => {
    if (focusMask[pair] !== focusMask[other]) outlineOffsets.push(i);
    if (isDashed && pred[pair] !== pred[other]) pixels[i] = dashPhase & 4 ? BLACK : WHITE;
    else if (Math.abs(regions[pair] - regions[other]) > 0) pixels[i] = borders[pair];
  };
  for (let y = 0; y < height; y++) {
    for (let x = 0, i = y * width; x < width && rows[y] >= 0; x++, i++) {
      if (columns[x] < 0) continue;
      const pair = (pairs[i] = model.pixels[rows[y] * scene.shape[1] + columns[x]]);
      pixels[i] = fills[pair];
      if (x && pairs[i - 1] >= 0 && pairs[i - 1] !== pair) drawBorder(i, pair, pairs[i - 1], x + y);
      if (y && pairs[i - width] >= 0 && pairs[i - width] !== pair) {
        drawBorder(i, pair, pairs[i - width], x + y);
      }
    }
  }

  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.putImageData(imageData, 0, 0);
  for (const [color, cssWidth] of [
    ["#000", 3],
    ["#fff", 1],
  ]) {
    const strokeWidth = cssWidth * Math.round(pixelRatio);
    const shift = strokeWidth >> 1;
    context.fillStyle = color;
    for (const i of outlineOffsets) {
      context.fillRect(
        (i % width) - shift,
        Math.floor(i / width) - shift,
        strokeWidth,
        strokeWidth,
      );
    }
  }
  if (scene.photo) {
    const { left, top, right, bottom } = getExtent(scene);
    const origin = [(left - frame.left) * scaleX, (top - frame.top) * scaleY];
    context.globalCompositeOperation = "destination-over";
    context.drawImage(scene.photo, ...origin, (right - left) * scaleX, (bottom - top) * scaleY);
  }
}
