// The examples for a query: a card for each, with a crop of the truth and of each prediction.

import { createButton, createElement, createSwatch, formatNumber } from "./dom.js";
import { computeFrame, paintScene } from "./paint.js";
import { clampBox, decodeScene, findBoundingBox, getExtent } from "./scene.js";

const [PAGE_SIZE, THUMBNAIL_SIDE] = [12, 120];

/** Return a square around a box, with a margin for context, clamped to the scene. */
function computeSquareCrop({ left, top, right, bottom }, scene) {
  const halfWidth = Math.max(0.8 * (right - left), 0.8 * scene.aspect * (bottom - top), 8);
  const [x, y, halfHeight] = [(left + right) / 2, (top + bottom) / 2, halfWidth / scene.aspect];
  return clampBox(scene, {
    left: x - halfWidth,
    top: y - halfHeight,
    right: x + halfWidth,
    bottom: y + halfHeight,
  });
}

export class Gallery {
  constructor(vocabulary, source, onopen) {
    Object.assign(this, { vocabulary, source, onopen });
    this.title = createElement("h2", { tabIndex: -1 });
    this.status = createElement("span", { className: "pk-dim", role: "status" });
    this.facets = createElement("div", { className: "pk-bar" });
    this.head = createElement(
      "div",
      {},
      createElement("div", { className: "pk-title" }, this.title, this.status),
      this.facets,
    );
    this.cards = createElement("div", { className: "pk-cards" });
    this.cards.style.setProperty("--panels", vocabulary.models.length + 1);
    this.moreButton = createButton("Show more", () => this.loadNextPage(), { hidden: true });
    this.body = createElement("div", {}, this.cards, this.moreButton);
  }

  /** `counts` has the segment count of each facet, if the examples can be filtered by facet. */
  async show({ query, title, counts }) {
    const { facet, facets } = this.vocabulary;
    const { [facet]: selectedValue, ...rest } = query;
    const createChip = (value, ...content) => {
      const facetQuery = value === undefined ? rest : { ...rest, [facet]: value };
      const onclick = () => {
        this.show({ query: facetQuery, title, counts });
        this.facets.querySelector('[aria-pressed="true"]').focus();
      };
      return createButton(createElement("span", {}, ...content), onclick, {
        "aria-pressed": value === selectedValue,
      });
    };
    const facetButtons = (counts ?? []).flatMap((count, value) =>
      count
        ? [
            createChip(
              value,
              createSwatch(facets[value].colour),
              `${facets[value].name} ${formatNumber(count)}`,
            ),
          ]
        : [],
    );
    this.facets.replaceChildren(...(counts ? [createChip(undefined, "all"), ...facetButtons] : []));
    this.title.textContent = title;
    this.cards.replaceChildren();
    this.query = { ...query };
    await this.loadNextPage();
  }

  async loadNextPage() {
    const { query, cards, source } = this;
    const isNextPage = cards.childElementCount > 0;
    this.moreButton.hidden = true;
    this.status.textContent = "Waiting for Python…";
    let page;
    try {
      page = await source.fetchExamples(query, cards.childElementCount, PAGE_SIZE);
    } catch (error) {
      this.status.textContent = error.message;
      return;
    }
    if (query !== this.query) return;
    const newCards = page.items.map((item) => this.createCard(item));
    cards.append(...newCards);
    this.status.textContent = this.formatSummary(cards.childElementCount, page.total);
    this.moreButton.hidden = cards.childElementCount >= page.total;
    if (isNextPage) newCards[0]?.focus();
    // Requests are sequential, so that a click is not queued behind all of them.
    for (const [i, item] of page.items.entries()) {
      if (this.vocabulary.hasPixels && query === this.query) {
        await this.drawCrops(newCards[i], item);
      }
    }
  }

  formatSummary(shownCount, total) {
    const scope = this.source.isComplete ? "" : " in this report";
    if (!total) return `There is no example of this${scope}.`;
    const note = this.vocabulary.hasPixels
      ? ""
      : " This result holds no pixels, so they are not drawn.";
    const noun = total > 1 ? "cases" : "case";
    return `${shownCount} of ${formatNumber(total)} ${noun}${scope}, costliest first.${note}`;
  }

  createCard(item) {
    const { vocabulary } = this;
    const { name, colour: color } = vocabulary.facets[item[vocabulary.facet]];
    const side = item.segment[0] === "t" ? "truth" : "predicted";
    const modelSuffix = vocabulary.models.length > 2 ? ` by ${vocabulary.models[item.model]}` : "";
    const category = createElement("b", {}, vocabulary.classes[vocabulary.scored[item.category]]);
    const head = createElement("span", {}, category, " ", createSwatch(color), name + modelSuffix);
    const id = item.track ? `track ${item.track}` : `id ${item.segment.slice(1)}`;
    const locationText = `image ${item.name}, ${side} ${id}`;
    const footer = createElement(
      "span",
      { className: "pk-dim" },
      `${locationText}, `,
      createElement("span", {}, `${formatNumber(item.area)} px`),
    );
    if (!vocabulary.hasPixels) {
      return createElement("div", { className: "pk-card", tabIndex: -1 }, head, footer);
    }
    const crops = createElement("span", { className: "pk-crops" });
    const card = createElement(
      "button",
      { type: "button", className: "pk-card" },
      head,
      crops,
      footer,
    );
    card.onclick = () => this.onopen(item, card);
    return card;
  }

  async drawCrops(card, item) {
    const crops = card.querySelector(".pk-crops");
    try {
      const scene = await decodeScene(await this.source.fetchScene({ ...item, crop: true }));
      const box = computeSquareCrop(
        findBoundingBox(scene, item.segment) ?? getExtent(scene),
        scene,
      );
      card.lastChild.lastChild.textContent = `${formatNumber(item.area)} ${scene.models[0].unit}`;
      const size = [THUMBNAIL_SIDE, THUMBNAIL_SIDE];
      const style = {
        frame: computeFrame(box, scene.aspect, ...size),
        size,
        focus: item.segment,
        opacity: 0.45,
        dimOthers: true,
      };
      const createCrop = (title, model, layers) => {
        const canvas = createElement("canvas");
        paintScene(canvas, this.vocabulary, scene, model, { ...style, layers });
        return createElement("span", {}, canvas, createElement("small", { title }, title));
      };
      const formatCaption = (title, model, side) => {
        const { key, class: classes, iou, beside } = model.segments;
        const index = key.indexOf(item.segment);
        if (scene.models.length > 1 || index < 0) return title;
        const className = this.vocabulary.classes[classes[index]];
        const counterpartText = beside[index] || `${className}, IoU ${iou[index].toFixed(2)}`;
        const text = item.segment[0] === side ? className : counterpartText;
        return `${side === "t" ? "true" : "predicted"}: ${text}`;
      };
      crops.append(
        createCrop(formatCaption("Truth", scene.models[0], "t"), scene.models[0], { truth: true }),
        ...scene.models.map((model, i) =>
          createCrop(formatCaption(this.vocabulary.models[i], model, "p"), model, { pred: true }),
        ),
      );
    } catch (error) {
      crops.append(createElement("span", { className: "pk-error" }, error.message));
    }
  }
}
