// The entry point for the report. All data is embedded in the page.

import { mount } from "./app.js";

function createEmbeddedSource({ examples, scenes, opening, complete }) {
  const findSiblingSlices = (scene) =>
    scenes.filter(
      (other) =>
        other.image === scene.image &&
        other.cuts.length === 1 &&
        other.cuts[0].dim === scene.cuts[0]?.dim &&
        String([other.origin, other.step, other.shape]) ===
          String([scene.origin, scene.step, scene.shape]),
    );
  let slices = [];
  return {
    isLive: false,
    isComplete: complete,
    async fetchExamples(query, start, count) {
      const cases = new Set();
      const isMatch = (item) =>
        Object.entries(query).every(([field, value]) => item[field] === value);
      const matches = examples.filter(
        (item) => isMatch(item) && !cases.has(item.case) && cases.add(item.case),
      );
      return { items: matches.slice(start, start + count), total: matches.length };
    },
    async fetchScene({ image, scene, where }) {
      if (!where) return scenes[scene ?? opening[image]];
      return slices.find(({ cuts: [cut] }) => cut.index === where[cut.dim]);
    },
    listSlices(scene) {
      slices = findSiblingSlices(scene);
      return slices.map(({ cuts }) => cuts[0].index).sort((a, b) => a - b);
    },
    hasImage: (image) => image in opening,
  };
}

const data = JSON.parse(document.getElementById("data").textContent);
const { showExamples } = mount(
  document.querySelector(".pk-explorer"),
  data,
  createEmbeddedSource(data),
);
if (data.examples.length) showExamples({ query: {}, title: "Examples" });
